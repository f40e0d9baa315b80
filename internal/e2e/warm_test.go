package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

// eraseAll enrols and erases every machine. Their agents stay up.
func (s *site) eraseAll() {
	s.t.Helper()
	for _, h := range s.rack.Hosts {
		s.ctl(s.add(h, "--inspect", "none")...)
		s.ctl("host", "clean", h.Name, "--wait")
	}
}

func (s *site) powerOffAll() {
	s.t.Helper()
	for _, h := range s.rack.Hosts {
		s.ctl("host", "power", h.Name, "off", "--wait", "--yes")
	}
}

func (s *site) awaitWarm(h *sim.Host) {
	s.t.Helper()
	eventually(s.t, h.Name+" is warm", func() bool { return s.host(h.Name).Status.Warm == api.Warm })
}

// agentBoots counts the times that hostd has booted the agent on a machine.
func (s *site) agentBoots(h *sim.Host) int {
	s.t.Helper()
	return len(slices.DeleteFunc(s.events(h.Name), func(e api.Event) bool { return e.Step != "boot-agent" }))
}

func TestWarmPool(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 3, Disks: []int64{smallDisk}})
	cold, first, spare := s.rack.Hosts[0], s.rack.Hosts[1], s.rack.Hosts[2]
	s.eraseAll()
	s.ctl("host", "power", cold.Name, "off", "--wait", "--yes")
	s.ctl("host", "power", spare.Name, "off", "--wait", "--yes")

	s.expect(1, "from 0 to 10000", "pool", "create", poolName, "--warm", "-1")
	s.ctl("pool", "create", poolName, "--warm", "1")
	s.awaitWarm(first)
	s.expect(0, "1 of 1", "pool", "get", poolName)
	s.expect(0, "1/1", "pool", "list")
	s.expect(0, "warm", "host", "list")
	s.expect(0, "It is warm", "host", "explain", first.Name)

	s.kill()
	s.start()
	s.ctl("claim", "create", "web", "--image", s.imageURL, "--checksum", s.checksum, "--root-disk", "name=/dev/sda", "--wait", "--yes")
	if !s.holdsImage(first.Disks[0]) || s.agentBoots(first) != 1 {
		t.Fatalf("the claim must get the warm host, in the agent that wiped it: %+v", s.events(first.Name))
	}

	s.awaitWarm(cold)
	s.ctl("host", "power", cold.Name, "off", "--wait", "--yes")
	s.awaitWarm(spare)
	if got := s.host(cold.Name).Status; got.Warm != api.WarmSuspended || cold.Power() != api.PowerOff {
		t.Errorf("a host that was powered off must stay off: %+v", got)
	}

	// The agent that a new ramdisk outdates is not kept.
	check(t, sim.BuildRamdisk(filepath.Join(s.dir, "ramdisks", "default")))
	s.kill()
	s.flags = []string{"--agent-idle", "1s"}
	s.start()
	eventually(t, "a fresh agent is warm", func() bool { return s.agentBoots(spare) == 3 && s.host(spare.Name).Status.Warm == api.Warm })

	file := filepath.Join(t.TempDir(), "pool.yaml")
	check(t, os.WriteFile(file, []byte("{kind: Pool, name: "+poolName+", spec: {warm: 2}}"), 0o600))
	s.ctl("apply", "-f", file)
	s.expect(0, "1 of 2", "pool", "get", poolName)
	s.expect(0, "someone has changed its power", "host", "explain", cold.Name)
	s.ctl("host", "retry", cold.Name)
	s.awaitWarm(cold)

	s.ctl("pool", "set", poolName, "--warm", "0")
	eventually(t, "the surplus is powered off", func() bool { return spare.Power() == api.PowerOff && cold.Power() == api.PowerOff })
	if !blank(t, cold) || !blank(t, spare) {
		t.Error("warming has changed a disk")
	}
}

func TestDeleteDuringAWarmWait(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Config{Hosts: 3, Disks: []int64{smallDisk}})
	var agent gate
	s.flags = []string{"--agent-advertise", gatedProxy(t, s.agent, &agent)}
	s.start()
	warm, warming, unreachable := s.rack.Hosts[0], s.rack.Hosts[1], s.rack.Hosts[2]
	s.eraseAll()
	s.powerOffAll()
	s.ctl("pool", "create", poolName, "--warm", "1")
	s.awaitWarm(warm)

	deleted := func(h *sim.Host) {
		t.Helper()
		s.ctl("host", "delete", h.Name, "--wait", "--yes")
		steps := s.cleanupOf(home.Ref(h.Name))
		if h.Power() != api.PowerOff || steps["power-off"].Outcome != api.OutcomeDone || steps["eject"].Outcome != api.OutcomeDone ||
			!strings.Contains(steps["wipe"].Reason, "already erased") {
			t.Errorf("%s is %s after its delete: %+v", h.Name, h.Power(), steps)
		}
	}
	waitsForAgent := func(h *sim.Host) {
		t.Helper()
		eventually(t, "hostd waits for the agent of "+h.Name, func() bool { return s.host(h.Name).Status.Step == "wait-for-agent" })
	}
	agent.shut()
	deleted(warm)
	waitsForAgent(warming)
	deleted(warming)

	waitsForAgent(unreachable)
	check(t, unreachable.Close())
	s.expect(3, "power-off", "host", "delete", unreachable.Name, "--deadline", "1s", "--wait", "--yes")
	s.wantSkipped(home.Ref(unreachable.Name), "power-off", "eject")
}
