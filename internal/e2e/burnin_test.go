package e2e

import (
	"encoding/json"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/light"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func (d *daemon) burnInReport(name string) (report api.BurnInReport) {
	d.t.Helper()
	check(d.t, json.Unmarshal([]byte(d.ctl("host", "burn-in-report", name, "-o", "json")), &report))
	return report
}

func (s *site) startBurnIn(h *sim.Host, length string) {
	s.t.Helper()
	s.ctl("host", "burn-in", h.Name, "--for", length)
	eventually(s.t, "the burn-in shows progress", func() bool { p := s.host(h.Name).Status.Progress; return p != nil && p.Seconds })
}

func TestBurnInFindsFaultsAndKeepsTheHostFromClaims(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk}})
	h := s.rack.Hosts[0]
	s.eraseAll()
	s.ctl("pool", "create", poolName)
	disks, writes := s.host(h.Name).Status.Disks, h.Counters().DiskWrites
	s.expect(1, "has had no burn-in", "host", "burn-in-report", h.Name)
	s.expect(2, "from 1s to 48h", "host", "burn-in", h.Name, "--for", "49h")

	s.fault(h, sim.Faults{Machine: sim.MachineFaults{BurnInFaults: light.BurnInFaults{BadCPU: true, BadMemory: true, BadSector: 5000, MachineChecks: true}}})
	s.expect(1, "BurnInFailed", "host", "burn-in", h.Name, "--for", "2s", "--wait")
	expect.Text(t, s.ctl("host", "burn-in-report", h.Name), "failed", "wrong result", "memory under test", "/dev/sda at byte 4608", "machine checks")
	s.expect(0, "failed its burn-in", "host", "explain", h.Name)
	s.ctl("claim", "create", "web", "--image", s.imageURL, "--checksum", s.checksum, "--root-disk", "name=/dev/sda", "--yes")

	s.fault(h, sim.Faults{})
	s.ctl("host", "power", h.Name, "off", "--wait", "--yes")
	status := s.host(h.Name).Status
	if status.Claim != nil || status.Error == nil || status.Error.Code != api.CodeBurnInFailed || status.Disks != disks || h.Counters().DiskWrites != writes {
		t.Fatalf("the host must be unclaimed and still failed, with its disks as they were: %+v", status)
	}
	expect.Text(t, s.ctl("host", "burn-in", h.Name, "--for", "2s", "--wait"), "passed", "results checked", "nothing new")
	eventually(t, "the claim has the host", func() bool { return s.host(h.Name).Status.Claim != nil })
	s.expect(1, "held by claim", "host", "burn-in", h.Name)
	s.ctl("host", "locate", h.Name, "on")
	expect.Equal(t, "the light of a claimed host", h.Locator(), true)
}

func TestBurnInSurvivesARestartAndReportsNewEvents(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Profile: "dell", Disks: []int64{smallDisk}})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h)...)
	check(t, h.AddEvent(bmc.Event{Message: "an old fault"}))
	s.startBurnIn(h, "8s")
	s.kill()
	check(t, h.AddEvent(bmc.Event{Message: "CPU 1 is too hot"}))
	s.start()
	s.expect(1, "BurnInFailed", "operation", "wait", s.host(h.Name).Status.Operation)
	report := s.burnInReport(h.Name)
	if len(report.Events) != 1 || report.Events[0].Message != "CPU 1 is too hot" || report.Errors != 1 || report.Disks[0].ReadBytes == 0 || h.Counters().AgentBoots != 1 {
		t.Errorf("want one boot and only the new event, got %d and %+v", h.Counters().AgentBoots, report)
	}
	expect.Text(t, s.ctl("host", "sel", h.Name), "an old fault", "CPU 1 is too hot")
	s.ctl("host", "retry", h.Name)
	expect.Equal(t, "the error after a retry", s.host(h.Name).Status.Error, nil)
}

func TestAPowerCutFailsABurnInAndEndsItsReport(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Profile: "dell", Disks: []int64{smallDisk}}, "--power-poll", "100ms")
	h := s.rack.Hosts[0]
	s.ctl(s.add(h)...)
	s.startBurnIn(h, "1h")
	check(t, h.AddEvent(bmc.Event{Message: "thermal trip"}))
	check(t, h.SetPower(api.PowerOff))
	s.expect(1, "BurnInFailed", "operation", "wait", s.host(h.Name).Status.Operation)
	expect.Text(t, s.ctl("host", "burn-in-report", h.Name), "failed (errors: 2)", "power went off", "thermal trip")
}

func TestBurnInStopsForAbortAndDeleteButNotForTheLight(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk}})
	h := s.rack.Hosts[0]
	s.eraseAll()
	s.ctl("pool", "create", poolName)
	s.startBurnIn(h, "48h")
	s.ctl("claim", "create", "web", "--image", s.imageURL, "--checksum", s.checksum, "--yes")
	before := s.host(h.Name)
	s.ctl("host", "locate", h.Name, "on")
	if after := s.host(h.Name); !h.Locator() || after.Version != before.Version || after.Status.Claim != nil || after.Status.Task != api.VerbBurnIn {
		t.Fatalf("the light must be on, and the burn-in go on with no claim: %+v", after)
	}
	s.ctl("claim", "delete", "web", "--yes", "--wait")
	s.ctl("host", "abort", h.Name, "--wait")
	eventually(t, "the machine is off", func() bool { return h.Power() == api.PowerOff })
	expect.Equal(t, "the result", s.burnInReport(h.Name).Result, api.BurnInUnfinished)

	s.ctl("host", "set", h.Name, "--protected", "--maintenance", "a fan")
	s.ctl("host", "locate", h.Name, "off")
	expect.Equal(t, "the light in maintenance", h.Locator(), false)
	s.expect(0, "locate", "audit", "list")
	s.ctl("host", "set", h.Name, "--protected=false", "--maintenance", "")

	s.startBurnIn(h, "48h")
	s.ctl("host", "delete", h.Name, "--yes", "--wait")
	expect.Equal(t, "the power after a delete", h.Power(), api.PowerOff)
}
