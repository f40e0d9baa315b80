package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/auto"
	"github.com/hostd-project/hostd/drivers/ipmi"
	"github.com/hostd-project/hostd/drivers/redfish"
)

const probeTimeout = 3 * time.Minute

// probeResult is what a probe prints.
type probeResult struct {
	drivers.Survey
	Error *api.Error `json:"error,omitempty"`
	Cure  string     `json:"cure,omitempty"`
}

var probeAdvice = map[api.Code]string{
	api.CodeBMCUnreachable:      "check the address and port, that this machine can route to the BMC's network, and that Redfish or IPMI over LAN is switched on there",
	api.CodeCredentialsRejected: "check --username and --password-file on the BMC's web page before you try again, since a few failures lock the account",
	api.CodeCertificateChanged:  "if the certificate was replaced on purpose, give its fingerprint to --bmc-fingerprint",
	api.CodeCertificateInvalid:  "give the CA that signed it to --bmc-ca, or leave that out to pin the certificate",
	api.CodeBMCBusy:             "try again in a minute; if it stays busy, close its other sessions or restart it",
	api.CodeUnsupported:         "check that the address is the BMC's and not the machine's own, or try ipmi://",
}

func (a *app) probeCommand() *cobra.Command {
	var s specFlags
	cmd := &cobra.Command{
		Use:   "probe URL",
		Short: "Say what a BMC is and how to enrol it; needs no daemon and changes nothing",
		Example: `  hostctl bmc probe 10.0.0.11 --username admin --password-file pw
  hostctl bmc probe redfish://10.0.0.11 --username admin --password-file - -o json`,
		Args: exactly(1, "one BMC address"),
	}
	s.registerOnly(cmd, "username", "password-file", "bmc-ca", "bmc-fingerprint")
	keyFile := cmd.Flags().String("ipmi-key-file", "", ipmiKeyUsage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		login, err := s.loadNew(cmd.Context(), a)
		if err != nil {
			return err
		}
		target := drivers.Target{Login: *cmp.Or(login, &api.Login{}), Trust: drivers.Trust{Fingerprint: s.spec.BMC.Fingerprint, CACert: s.spec.BMC.CACert}}
		target.Trust.FirstContact = target.Trust == drivers.Trust{}
		if target.IPMIKey, err = a.readIPMIKey(cmd.Context(), *keyFile); err != nil {
			return err
		}
		machine, err := openBMC(args[0], target)
		if err != nil {
			return usageError{err}
		}
		found := probe(cmd.Context(), machine)
		if login == nil && found.Error != nil && found.Error.Code == api.CodeCredentialsRejected {
			found.Cure = "give --username and --password-file"
		}
		if err := a.print(found, found.draw); err != nil || found.Error == nil {
			return err
		}
		return fmt.Errorf("%s%s", errorText(found.Error), prefixed("\nNext: ", found.Cure))
	}
	return cmd
}

func openBMC(address string, target drivers.Target) (drivers.Machine, error) {
	web, lan := redfish.New(), ipmi.New()
	registry, err := drivers.NewRegistry(web, lan, auto.New(web, lan))
	if err != nil {
		return nil, err
	}
	// People paste the address of the BMC's web page.
	if strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://") {
		address = "redfish+" + address
	}
	var driver drivers.Driver
	if driver, target.Address, err = registry.Lookup(address); err != nil {
		return nil, err
	}
	if _, err := driver.Locate(target.Address); err != nil {
		return nil, err
	}
	return driver.Open(target)
}

func probe(ctx context.Context, machine drivers.Machine) probeResult {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	survey, err := machine.(drivers.Surveyor).Survey(limited)
	// The session is closed also after Ctrl-C.
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_ = machine.Close(closing)

	found := probeResult{Survey: survey, Error: api.AsError(err)}
	found.Systems = append([]drivers.SurveyedSystem{}, found.Systems...)
	if err != nil {
		found.Cure = probeAdvice[found.Error.Code]
	}
	return found
}

func (p probeResult) draw(t *table) {
	t.field("Vendor", p.Vendor)
	t.field("BMC", join(", ", p.Model, prefixed("firmware ", p.Firmware)))
	t.field("Certificate", p.Fingerprint)
	for _, s := range p.Systems {
		t.row()
		t.field("System", s.ID+when(!s.Bootable, " (not a machine that can be booted)"))
		t.field("Model", s.Model)
		t.field("Serial", s.Serial)
		t.field("Power", string(s.Power))
		t.field("Boot options", strings.Join(s.BootOptions, ", "))
		t.field("Media slots", s.MediaSlots...)
		t.field("Enrol with", s.Address)
	}
}
