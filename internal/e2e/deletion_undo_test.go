package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

// part is a way to make a claim's provision fail at one step.
type part struct {
	step string
	code api.Code
	// heldAt is the call at which the provision gets its faults.
	heldAt bmc.Call
	// afterWrite lets it go on to the write before it gets them.
	afterWrite bool
	refuse     bmc.Call
	machine    sim.MachineFaults
	spoil      func(*api.ClaimSpec)
	// undo is the call to refuse as well, so that the undo fails.
	undo bmc.Call
	// undoRefused is set where the call that fails is one that the undo needs.
	undoRefused bool
}

var parts = []part{
	{step: "power-off-for-agent", code: api.CodeBMCRefused, heldAt: bmc.CallRead, refuse: bmc.CallRead},
	{step: "insert-media", code: api.CodeBMCRefused, heldAt: bmc.CallInsert, refuse: bmc.CallInsert, undo: bmc.CallRead},
	{step: "boot-agent", code: api.CodeBMCRefused, heldAt: bmc.CallBoot, refuse: bmc.CallBoot, undo: bmc.CallEject},
	{step: "boot-agent", code: api.CodeBMCRefused, heldAt: bmc.CallBoot, refuse: bmc.CallPower, undo: bmc.CallEject},
	{step: "wait-for-agent fetch-image", code: api.CodeChecksumMismatch, heldAt: bmc.CallBoot, undo: bmc.CallEject,
		spoil: func(s *api.ClaimSpec) { s.Checksum = "sha256:" + strings.Repeat("1", 64) }},
	{step: "select-disk", code: api.CodeNoRootDisk, heldAt: bmc.CallBoot, undo: bmc.CallEject,
		spoil: func(s *api.ClaimSpec) { s.RootDisk = api.DiskHints{Serial: "no such disk"} }},
	{step: "write-image", code: api.CodeDiskFailed, heldAt: bmc.CallBoot, machine: sim.MachineFaults{DiskErrors: true}, undo: bmc.CallEject},
	{step: "power-off", code: api.CodeBMCRefused, heldAt: bmc.CallBoot, afterWrite: true, refuse: bmc.CallPower, undoRefused: true},
	{step: "eject", code: api.CodeBMCRefused, heldAt: bmc.CallBoot, refuse: bmc.CallEject, undoRefused: true},
	{step: "boot-os", code: api.CodeBMCRefused, heldAt: bmc.CallBoot, afterWrite: true, refuse: bmc.CallBoot},
}

func provisionFailsAtEachStep(t *testing.T) {
	t.Parallel()
	run := func(name string, p part) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failProvision(t, p)
		})
	}
	for _, p := range parts {
		name := strings.TrimSpace(p.step + " " + string(p.refuse))
		if run(name, p); p.undo != "" {
			p.refuse, p.undoRefused = p.refuse+","+p.undo, true
			run(name+" and its undo", p)
		}
	}
}

func failProvision(t *testing.T, p part) {
	// An agent that is up outlasts a failure by its idle time. The one deploy slot must come back too.
	e, ctx := startEstate(t, 1, "--agent-idle", "10ms", "--max-deploys", "1", "--enable-fake-driver"), t.Context()
	h := e.rack.Hosts[0]
	e.stock(enrolment(h))
	claim := claimFor("web")
	claim.Spec.Image, claim.Spec.Checksum = e.imageURL, e.checksum
	if p.spoil != nil {
		p.spoil(&claim.Spec)
	}

	e.fault(h, hangBMC(p.heldAt))
	id := e.claim(claim)
	eventually(t, "the provision is held", func() bool { return h.Counters().HungCalls > 0 })
	media := h.Media()
	var boot agentapi.BootConfig
	if p.heldAt == bmc.CallBoot {
		status, iso := fetch(t, media)
		if status != http.StatusOK {
			t.Fatalf("the boot image of a live boot gets %d", status)
		}
		check(t, json.Unmarshal(must(images.ReadBootConfig(bytes.NewReader(iso)))(t), &boot))
	}
	if p.afterWrite {
		e.fault(h, sim.Faults{Machine: sim.MachineFaults{HangWrite: true}})
		eventually(t, "the write is held", func() bool { return h.Counters().HungWrites > 0 })
	}
	e.fault(h, sim.Faults{BMC: sim.BMCFaults{Fail: p.refuse, FailStatus: http.StatusBadRequest}, Machine: p.machine})

	op := e.ended(id)
	if !slices.Contains(strings.Fields(p.step), op.Step) || op.Error == nil || op.Error.Code != p.code {
		t.Fatalf("want %s at %s, got %+v at %q", p.code, p.step, op.Error, op.Step)
	}
	if p.undoRefused {
		e.wantBothErrors(h, op)
		e.wantBootOver(media, boot) // whatever the BMC still holds
		e.fault(h, sim.Faults{})
	}
	eventually(t, "the boot is undone", func() bool {
		return h.Media() == "" && h.Power() == api.PowerOff && e.hostStatus(h.Name).Error.Undo == nil
	})
	if s := e.claimStatus("web"); s.State != api.ClaimFailed || s.Error.Code != p.code {
		t.Errorf("want the claim failed with its first error, got %+v", s)
	}
	e.wantBootOver(media, boot)
	eventually(t, "no half of a download is left", func() bool {
		return len(must(filepath.Glob(filepath.Join(e.dir, "images", "*.partial")))(t)) == 0
	})
	e.enrol(fakeEnrolment("next", ""))
	e.finish(e.hosts().Provision(ctx, "next", api.Provision{Image: imageName}, anyway))
	e.finish(e.hosts().Delete(ctx, "next", api.DeleteOptions{}, anyway))

	e.fault(h, sim.Faults{})
	e.finish(e.claims().Delete(ctx, "web", api.DeleteOptions{}, anyway))
	if pool := e.poolStatus(); pool.Free != 1 || !blank(t, h) {
		t.Errorf("want the host erased and back in its pool, got %+v", pool)
	}
	e.wantNoKeys("claim/", "first-boot/")
	e.stop()
	if n := h.Counters().OpenSessions; n > 0 {
		t.Errorf("%d sessions are left on the BMC", n)
	}
}

// wantBothErrors waits for the undo to fail, and checks who is told.
func (e estate) wantBothErrors(h *sim.Host, op api.Operation) {
	eventually(e.t, "the undo fails", func() bool { return e.hostStatus(h.Name).Error.Undo != nil })
	for of, failure := range map[string]*api.Failure{"host": e.hostStatus(h.Name).Error, "claim": e.claimStatus("web").Error} {
		if failure.Code != op.Error.Code || failure.Step != op.Step || failure.Undo == nil || failure.Undo.Code != api.CodeBMCRefused {
			e.t.Errorf("want the %s to show both errors, got %+v", of, failure)
		}
	}
	undo := e.hostStatus(h.Name).Error.Undo
	e.expect(0, undo.Message, "--tenant", lender.Tenant, "-n", lender.Namespace, "host", "get", h.Name)
}

// wantBootOver checks that a boot's image is no longer served, and its token is refused.
func (e estate) wantBootOver(media string, boot agentapi.BootConfig) {
	e.t.Helper()
	if stage := e.hostStatus("host-1").Boot; stage != "" {
		e.t.Errorf("the host still has a boot, at %s", stage)
	}
	if media == "" {
		return // the BMC was never given one
	}
	if status, _ := fetch(e.t, media); status != http.StatusNotFound {
		e.t.Errorf("the boot image still gets %d", status)
	}
	ctx, cancel := context.WithTimeout(e.t.Context(), patience)
	defer cancel()
	if err := agent.Run(ctx, agent.Options{Boot: boot, Machine: agent.NewFileMachine(api.Inventory{}, nil)}); !errors.Is(err, agent.ErrBootOver) {
		e.t.Errorf("an agent with the boot's token: %v", err)
	}
}

func fetch(t testing.TB, url string) (status int, body []byte) {
	t.Helper()
	reply, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))(t))
	check(t, err)
	defer reply.Body.Close()
	return reply.StatusCode, must(io.ReadAll(reply.Body))(t)
}
