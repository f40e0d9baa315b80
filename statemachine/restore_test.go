package statemachine

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Seeded walks reach every step of every plan, and the host is restored from each point of them.
func TestRestoreStartsNothing(t *testing.T) {
	moves := []string{
		"provision", "provision", "rebuild", "deprovision", "release full", "clean metadata", "clean full", "inspect",
		"power reboot", "power on", "power off hard", "retry", "abort", "delete", "delete wipe", "delete keep-running",
		"fail DiskFailed", "fail BMCUnreachable", "fail CredentialsRejected", "wait 11m", "run", "run", "run",
		"rescue id=a", "unrescue", "boot-once setup", "boot-once cd reboot",
	}
	reached := map[string]bool{}
	for kind := range driverKinds {
		for seed := range uint64(400) {
			dice := rand.New(rand.NewPCG(seed, 0))
			pick := func(of ...string) string { return of[dice.IntN(len(of))] }
			w := newWorld(t, "driver="+kind, "cleaning="+pick("metadata", "full", "none"), "inspect="+pick("agent", "bmc", "none"),
				pick("adopt", "allow-reboot", "found=on", "found=off", "found=off"))
			w.env.Live = seed%5 == 4 && (kind == "http" || kind == "virtual-media")
			switch seed % 20 {
			case 0:
				w.enter(api.StateDiscovered)
			case 1: // chance seldom gets a provisioned host with media in
				w = newWorld(t, "driver="+kind)
				w.enter(api.StateProvisioned)
				w.do("rebuild", nil)
				w.run(string(StepSelectDisk))
				w.do("abort", nil)
			case 2: // nor a claim, which needs wiped disks
				w = newWorld(t, "driver="+kind)
				w.enter(api.StateCleaning)
				w.run("")
				w.do("set", []string{"claim=full"})
				w.do("provision", nil)
			case 6: // nor a write ahead, which needs cleared disks
				w = newWorld(t, "driver="+kind)
				w.enter(api.StateAvailable)
				w.do("clean", []string{"metadata"})
				w.run("")
				w.do("provision", nil)
			case 3: // nor the end of a rescue
				w = newWorld(t, "driver="+kind)
				w.enter(api.StateProvisioned)
				w.do("rescue", []string{"id=a"})
				w.run("")
				w.do("unrescue", nil)
			case 4: // nor a quarantined host with media in
				w = newWorld(t, "driver="+kind)
				w.enter(api.StateCleaning)
				w.run(string(StepWipe))
				w.do("fail", []string{"DiskFailed"})
				w.run(string(StepEject))
				w.do("fail", []string{"Unsupported"})
				w.do("power", []string{"off"})
			}
			if seed%3 == 0 {
				w.env.Startup.Handover = api.HandoverKexec
			}
			for i := 0; i < 80 && !w.Remove; i++ {
				reached[string(w.Host.State)], reached[fmt.Sprint(w.Host.State, " ", w.Step)] = true, true
				checkRestore(t, *w, i%2 == 0)
				if w.Step != "" && dice.IntN(6) > 0 {
					_ = w.feed(Result{Run: w.Host.Run, Power: w.found, Arriving: seed%2 == 0})
				} else {
					words := strings.Fields(pick(moves...))
					w.do(words[0], words[1:])
				}
			}
		}
	}
	// These are in a plan that states share, and never apply in these.
	impossible := map[string]bool{
		"cleaning undeploy": true, "deleting undeploy": true, "available boot-os": true, "quarantined boot-os": true,
		"available attach-live-iso": true, "quarantined attach-live-iso": true,
	}
	for _, step := range []Step{StepFetchRescue, StepAttachRescue, StepBootRescue, StepEndRescue} {
		impossible["available "+string(step)], impossible["quarantined "+string(step)] = true, true
	}
	for state, row := range states {
		if !reached[string(state)] {
			t.Errorf("no walk reached %s", state)
		}
		for _, step := range row.plan {
			if at := fmt.Sprint(state, " ", step); reached[at] == impossible[at] {
				t.Errorf("%s: reached is %v", at, reached[at])
			}
		}
	}
}

func checkRestore(t *testing.T, w world, claimed bool) {
	before := w
	if err := w.feed(Restored{Claimed: claimed}); err != nil {
		t.Fatal(err)
	}
	disks := api.DisksUnknown
	if claimed {
		disks = api.DisksDirty
	}
	for _, power := range []api.Power{api.PowerOn, api.PowerOff, api.PowerOn} {
		h := w.Host
		if w.Step != "" || w.Remove || !w.WakeAt.IsZero() || h.Deleting() || h.Boot.ID != "" || h.InRescue() || h.Disks != disks ||
			(h.Registered && (h.Busy() || !h.Resting())) || h.Run <= before.Host.Run+1e6 {
			t.Fatalf("restored from %v: %v\n%+v", before.describe(), w.describe(), h)
		}
		w.now = w.now.Add(24 * time.Hour)
		w.env.Started = w.now
		_ = w.feed(Result{Run: before.Host.Run})
		_ = w.feed(Poll{Run: h.Run, Power: power})
	}
}
