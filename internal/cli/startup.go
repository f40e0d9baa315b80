package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

// startupFlags adds --ready, --ready-timeout and --handover. defaults says what holds for one that is left out.
func startupFlags(cmd *cobra.Command, s *api.Startup, defaults string) {
	f := cmd.Flags()
	f.Func("ready", "the `SIGN` that the OS is up: none, phone-home or tcp:PORT; "+defaults+" none", func(text string) error {
		if s.Ready = api.Ready(text); s.Ready != api.ReadyNone && s.Ready != api.ReadyPhoneHome && s.Ready.Port() == 0 {
			return errors.New("want none, phone-home or tcp:PORT, with a port from 1 to 65535")
		}
		return nil
	})
	_ = cmd.RegisterFlagCompletionFunc("ready", cobra.FixedCompletions([]string{"none", "phone-home", "tcp:22"}, cobra.ShellCompDirectiveNoFileComp))
	f.Func("ready-timeout", "the `DURATION` that the OS has to come up; "+defaults+" 20m", func(text string) error {
		d, err := parseDuration(text)
		if err == nil && (d < time.Second || d > api.MaxReadyTimeout) {
			err = fmt.Errorf("want from 1s to %dh", api.MaxReadyTimeout/time.Hour)
		}
		s.ReadyTimeoutSeconds = int(d / time.Second)
		return err
	})
	f.Var(oneOf(&s.Handover, api.HandoverReboot, api.HandoverKexec), "handover", "how the written OS is started; "+defaults+" reboot")
}

// startup puts the flags of startupFlags in the patch.
func (e specEdit) startup(s api.Startup) {
	e.set("ready", s.Ready, "ready")
	e.set("ready-timeout", s.ReadyTimeoutSeconds, "readyTimeoutSeconds")
	e.set("handover", s.Handover, "handover")
}

func describeStartup(t *table, s api.Startup) {
	t.field("Ready", when(s.Ready.Checked(), fmt.Sprintf("%s, within %s", s.Ready, s.ReadyTimeout())))
	t.field("Hand-over", string(s.Handover))
}

func describeOS(t *table, os *api.OS) {
	if os != nil {
		t.field("OS", string(os.State)+prefixed(" for ", age(os.Since)))
		t.field("OS addresses", os.Addresses...)
		t.field("SSH host keys", os.SSHHostKeys...)
	}
}

// osCells are the state of an OS and its first address.
func osCells(os *api.OS) (state, address string) {
	if os == nil {
		return "", ""
	}
	if len(os.Addresses) > 0 {
		address = os.Addresses[0]
	}
	return string(os.State), address
}

// osText is such as "OS up at 192.0.2.7", or empty.
func osText(os *api.OS) string {
	state, address := osCells(os)
	return prefixed("OS ", state) + prefixed(" at ", address)
}
