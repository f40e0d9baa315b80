package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

// hang is a provision that is stuck, as seen by whatever it is stuck on.
type hang struct {
	// order has the image to ask for, if not the usual one.
	order api.Provision
	held  func() bool
	// droppedAt is when the call was given up, or zero.
	droppedAt func() time.Time
}

func hangInBMC(call bmc.Call) func(estate, *sim.Host) hang {
	return func(e estate, h *sim.Host) hang {
		e.fault(h, hangBMC(call))
		return hang{
			held:      func() bool { return h.Counters().HungCalls > 0 },
			droppedAt: func() time.Time { return h.Counters().CallDroppedAt },
		}
	}
}

func hangInAgent(e estate, h *sim.Host) hang {
	e.fault(h, sim.Faults{Machine: sim.MachineFaults{HangWrite: true}})
	return hang{
		held:      func() bool { return h.Counters().HungWrites > 0 },
		droppedAt: func() time.Time { return h.Counters().WriteDroppedAt },
	}
}

// hangInDownload serves the first half of an image.
func hangInDownload(e estate, h *sim.Host) hang {
	var droppedAt atomic.Pointer[time.Time]
	droppedAt.Store(&time.Time{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(e.image[:imageBytes/2])
		select {
		case <-r.Context().Done():
			droppedAt.Store(new(time.Now()))
		case <-e.t.Context().Done():
		}
	}))
	e.t.Cleanup(server.Close)
	return hang{
		order: api.Provision{Image: server.URL + "/half.raw", Checksum: "sha256:" + strings.Repeat("1", 64)},
		held: func() bool {
			status := e.hostStatus(h.Name)
			return status.Step == "fetch-image" && status.Progress != nil && status.Progress.Done > 0
		},
		droppedAt: func() time.Time { return *droppedAt.Load() },
	}
}

func TestClaimDeletedWhileProvisioningHangs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hang func(estate, *sim.Host) hang
		// rebuild hangs over an OS that is on the disk.
		rebuild bool
		dirty   bool
	}{
		"BMC/insert media":           {hang: hangInBMC(bmc.CallInsert)},
		"BMC/power on":               {hang: hangInBMC(bmc.CallPower)},
		"BMC/eject":                  {hang: hangInBMC(bmc.CallEject), dirty: true},
		"BMC/set boot, in a rebuild": {hang: hangInBMC(bmc.CallBoot), rebuild: true, dirty: true},
		"download/first":             {hang: hangInDownload},
		"download/in a rebuild":      {hang: hangInDownload, rebuild: true, dirty: true},
		"agent/first":                {hang: hangInAgent, dirty: true},
		"agent/in a rebuild":         {hang: hangInAgent, rebuild: true, dirty: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, ctx := startEstate(t, 1), t.Context()
			h := e.rack.Hosts[0]
			e.stock(enrolment(h))

			var stuck hang
			var provision string
			if claim := claimFor("web"); c.rebuild {
				e.await(e.claim(claim))
				stuck = c.hang(e, h)
				provision = must(e.claims().Rebuild(ctx, "web", stuck.order, anyway))(t).ID
			} else {
				if stuck = c.hang(e, h); stuck.order.Image != "" {
					claim.Spec.Image, claim.Spec.Checksum = stuck.order.Image, stuck.order.Checksum
				}
				provision = e.claim(claim)
			}
			eventually(t, "the provision hangs", stuck.held)
			if c.dirty {
				leaveData(t, h) // as a write that hung half way would have
			} else if !blank(t, h) {
				t.Fatal("the disk has been written already")
			}
			if !stuck.droppedAt().IsZero() {
				t.Fatal("the call was given up before the delete")
			}

			op := must(e.claims().Delete(ctx, "web", api.DeleteOptions{}, anyway))(t)
			// The second runs from the acknowledgement, which leaves out the fsync of a busy disk.
			accepted := time.Now()
			eventually(t, "the call is given up", func() bool { return !stuck.droppedAt().IsZero() })
			t.Logf("cancelled %v after the delete reached hostd", stuck.droppedAt().Sub(op.StartedAt))
			if took := stuck.droppedAt().Sub(accepted); took > time.Second {
				t.Errorf("the call was given up %v after the delete was accepted", took)
			}
			if got := e.ended(provision); got.Error == nil || got.Error.Code != api.CodeCancelled {
				t.Errorf("want the provision cancelled, got %+v", got)
			}

			e.fault(h, sim.Faults{})
			if op = e.await(op.ID); len(op.Skipped) > 0 || !blank(t, h) {
				t.Errorf("the disk is not erased, or the delete skipped something: %+v", op.Skipped)
			}
			if pool := e.poolStatus(); pool.Free != 1 || len(pool.Holders) != 0 {
				t.Errorf("the host is not back in its pool: %+v", pool)
			}
			e.wantNoKeys("claim/", "first-boot/")
			if e.await(e.claim(claimFor("next"))); !e.holdsImage(h.Disks[0]) {
				t.Error("the next claim did not get its image")
			}
		})
	}
}

// leaveData writes where only a full erase reaches.
func leaveData(t *testing.T, h *sim.Host) {
	f := must(os.OpenFile(h.Disks[0], os.O_WRONLY, 0))(t)
	defer f.Close()
	must(f.WriteAt([]byte("a tenant's data"), smallDisk/2+mib))(t)
}
