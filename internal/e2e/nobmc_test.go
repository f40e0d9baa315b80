package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/light"
	"github.com/hostd-project/hostd/internal/sim/machine"
)

// networkFirst is the boot order of a machine whose boot device hostd cannot set.
var networkFirst = machine.Boot{Device: drivers.DeviceNetwork, Mode: api.BootUEFI}

// bareMachine returns a twin of the rack's first machine, with no BMC.
func (s *site) bareMachine() (*sim.Host, *light.Machine) {
	h := s.rack.Hosts[0]
	m := must(light.New(light.Config{Dir: s.t.TempDir(), Hardware: h.Hardware(), BootURL: "http://" + s.boot}))(s.t)
	s.t.Cleanup(func() { _ = m.PowerOff() })
	return h, m
}

func TestAMachineWithNoBMC(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{}, "--agent-idle", "10ms", "--power-poll", "10ms")
	h, m := s.bareMachine()
	disk := m.DiskPaths()[0]
	asked := func() bool {
		return strings.Contains(s.host(h.Name).Status.Waiting, "boot the machine from the network")
	}
	bootByHand := func() {
		t.Helper()
		eventually(t, "hostd asks for a boot", asked)
		check(t, m.PowerOff())
		check(t, m.PowerOn(networkFirst))
	}

	s.expect(1, "--mac", "host", "add", h.Name, "--bmc", "manual://nuc", "--wait")
	s.ctl("host", "set", h.Name, "--mac", h.MAC)
	s.ctl("host", "retry", h.Name)
	bootByHand()
	s.ctl("host", "wait", h.Name, "--for", "available")
	s.expect(1, "cannot switch", "host", "power", h.Name, "off")

	s.ctl(s.provision(h, "--wait")...)
	eventually(t, "the agent restarts the machine into the OS", func() bool { return m.Counters().DiskBoots == 1 })
	if got := s.host(h.Name).Status; !s.holdsImage(disk) || got.Power != api.PowerUnknown || got.Error != nil || m.Counters().AgentBoots != 1 {
		t.Fatalf("after provisioning: %+v, %+v", got, m.Counters())
	}

	// A write that is cut off is wiped after a restart that needs nobody.
	m.SetFaults(light.Faults{HangWrite: true})
	s.ctl("host", "rebuild", h.Name)
	bootByHand()
	eventually(t, "the write hangs", func() bool { return m.Counters().HungWrites > 0 })
	s.ctl("host", "deprovision", h.Name)
	eventually(t, "the agent boots again", func() bool { return m.Counters().AgentBoots == 3 })
	m.SetFaults(light.Faults{})
	s.ctl("host", "wait", h.Name, "--for", "available")
	if !s.wiped(disk) {
		t.Error("the disk is not wiped")
	}

	s.ctl("host", "delete", h.Name, "--wait")
	eventually(t, "the agent leaves the machine", func() bool { return m.Counters().DiskBoots == 2 })

	// With nobody at the machine, a delete ends by its deadline and owns up to the wipe.
	s.ctl("host", "add", h.Name, "--bmc", "manual://nuc", "--mac", h.MAC, "--adopt", "--wait")
	s.expect(3, "wipe", "host", "delete", h.Name, "--wipe", "--deadline", "1s", "--wait")
}

func TestProvisionThroughAPowerOnlyPlugin(t *testing.T) {
	t.Parallel()
	plugins := t.TempDir()
	webhook := filepath.Join(plugins, "hostd-driver-webhook")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", webhook, "../../examples/hostd-driver-webhook").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	check(t, os.Chmod(plugins, 0o700))
	check(t, os.Chmod(webhook, 0o700))
	check(t, os.WriteFile(filepath.Join(plugins, "hostd-driver-broken"), []byte("#!/bin/sh\nexit 1\n"), 0o700)) //nolint:gosec // a program

	s := startSite(t, sim.Config{}, "--plugin-dir", plugins, "--log-level", "debug")
	h, m := s.bareMachine()
	secret := h.Login().Password.Reveal()
	pdu := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var want struct{ Power api.Power }
		_ = json.NewDecoder(r.Body).Decode(&want)
		switch _, password, _ := r.BasicAuth(); {
		case password != secret:
			w.WriteHeader(http.StatusUnauthorized)
		case want.Power == api.PowerOn:
			_ = m.PowerOn(networkFirst)
		case want.Power == api.PowerOff:
			_ = m.PowerOff()
		default:
			_ = json.NewEncoder(w).Encode(map[string]api.Power{"power": m.Power()})
		}
	}))
	t.Cleanup(pdu.Close)
	h.BMC = "webhook://" + pdu.Listener.Addr().String() + "/outlet/3?tls=off"

	s.ctl(s.add(h, "--mac", h.MAC)...)
	s.ctl(s.provision(h, "--wait")...)
	eventually(t, "the OS boots", func() bool { return m.Counters().DiskBoots == 1 })
	if !s.holdsImage(m.DiskPaths()[0]) {
		t.Error("the disk does not hold the image")
	}
	s.ctl("host", "power", h.Name, "off", "--wait") // the plugin has no soft shutdown
	if m.Power() != api.PowerOff {
		t.Error("the machine is still on")
	}
	s.ctl("host", "delete", h.Name, "--wait")
	if m.Power() != api.PowerOff || !s.wiped(m.DiskPaths()[0]) {
		t.Error("a delete must wipe the machine and power it off")
	}
	if log := s.log(); !strings.Contains(log, "hostd-driver-broken") || strings.Contains(log, secret) {
		t.Error("the log must name the broken plugin, and not hold the password")
	}
}
