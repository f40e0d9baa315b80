package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/ipmibmc"
)

func TestIPMILifecycle(t *testing.T) {
	t.Parallel()
	for name, quirks := range map[string][]ipmibmc.Quirk{
		"plain": nil,
		"odd":   {ipmibmc.OnlySuite3, ipmibmc.Supermicro, ipmibmc.BadChecksums, ipmibmc.StrictPower, ipmibmc.ForgetsBoot, ipmibmc.FixedBootTimer, ipmibmc.BackwardsGUID},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, sim.Config{BMC: sim.IPMI, IPMIQuirks: quirks})
			h := s.rack.Hosts[0]
			s.ctl(s.add(h, "--mac", h.MAC)...)
			if got := s.host(h.Name).Status; got.State != api.StateAvailable || len(got.Hardware.DiskBytes) != 1 {
				t.Fatalf("after enrolment: %+v", got)
			}
			s.ctl(s.provision(h, "--wait")...)
			eventually(t, "the OS boots", func() bool { return h.Counters().DiskBoots == 1 })
			if !s.holdsImage(h.Disks[0]) || h.Override().Mode != api.BootUEFI {
				t.Errorf("the disk must hold the image and boot by UEFI; the override is %+v", h.Override())
			}
			s.ctl("host", "deprovision", h.Name, "--wait")
			if got := s.host(h.Name).Status; got.State != api.StateAvailable || !s.wiped(h.Disks[0]) {
				t.Errorf("after deprovisioning: %+v", got)
			}
			s.ctl("host", "delete", h.Name, "--wait")
			eventually(t, "every session is closed", func() bool { return h.Counters().OpenSessions == 0 })
			if h.Power() != api.PowerOff || h.Counters().FailedLogins != 0 || strings.Contains(s.log(), h.Login().Password.Reveal()) {
				t.Errorf("after deletion: power %s, counters %+v, or the password is in the log", h.Power(), h.Counters())
			}
		})
	}
}

func TestIPMIWrongPasswordIsTriedOnce(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{BMC: sim.IPMI}, "--power-poll", "20ms")
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "bmc")...)
	h.SetPassword("changed")
	eventually(t, "a poll is rejected", func() bool { return h.Counters().FailedLogins > 0 })
	s.expect(1, "rejected", "host", "power", h.Name, "on", "--wait")
	if got := h.Counters().FailedLogins; got != 1 {
		t.Errorf("%d failed logins", got)
	}
}

func TestOneBMCIsNotEnrolledByBothProtocols(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{BMC: sim.Both})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "bmc")...)
	s.expect(1, h.Name, s.add(&sim.Host{Name: "again", BMC: h.IPMI}, "--inspect", "bmc")...)
}

func TestIPMIKeyIsKeptSecretAndOutlastsThePassword(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{BMC: sim.IPMI, IPMIQuirks: []ipmibmc.Quirk{ipmibmc.HasKey}})
	h, key := s.rack.Hosts[0], writeFile(t, ipmibmc.Key+"\n")
	s.ctl("bmc", "probe", h.BMC, "--username", sim.Username, "--password-file", s.rack.PasswordFile, "--ipmi-key-file", key)
	s.expect(1, "--ipmi-key-file", s.add(h, "--inspect", "bmc")...)
	credential := func() string { return s.host(h.Name).Spec.BMC.Credential }
	s.expect(0, "hostctl credential set "+credential()+" --ipmi-key-file FILE", "host", "explain", h.Name)
	s.expect(2, "20 bytes", "credential", "set", credential(), "--ipmi-key-file", writeFile(t, strings.Repeat("k", 21)))
	s.ctl("credential", "set", credential(), "--ipmi-key-file", key)
	eventually(t, "the host is enrolled", func() bool { return s.host(h.Name).Status.State == api.StateAvailable })

	manifest := "kind: Credential\nname: " + credential() + "\nspec: {username: admin, ipmiKey: " + ipmibmc.Key + "}\n"
	s.expect(0, "unchanged", "apply", "-f", writeFile(t, manifest))
	s.ctl("host", "set", h.Name, "--password-file", s.rack.PasswordFile)
	op := must(s.client.Hosts(home).ChangePassword(t.Context(), h.Name, api.ChangePassword{Password: "another"}, anyway))(t)
	s.ctl("operation", "wait", op.ID)
	s.ctl("credential", "add", "keyless", "--username", sim.Username, "--password-file", writeFile(t, "a third"))
	s.expect(1, "another IPMI key", "credential", "rotate", credential(), "--to", "keyless")
	s.ctl("host", "power", h.Name, "on", "--wait")
	shown := s.expect(0, `"hasIPMIKey": true`, "credential", "get", credential(), "-o", "json").stdout
	if stored := must(os.ReadFile(filepath.Join(s.dir, "hostd.db")))(t); strings.Contains(shown+s.log()+string(stored), ipmibmc.Key) {
		t.Error("the key is shown, logged or stored in the clear")
	}

	s.ctl("credential", "set", credential(), "--ipmi-key-file", writeFile(t, "0x00"))
	s.expect(1, "Kg", "host", "power", h.Name, "off", "--hard", "--wait")
}
