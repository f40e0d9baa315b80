package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/conform"
	"github.com/hostd-project/hostd/provisioner/internal/erasure"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// Env is what a host's lifecycle depends on besides itself.
func (s Snapshot) Env(h *record.Host) statemachine.Env {
	env := h.PlanEnv()
	env.SlotFree, env.ScopeDeadline = h.Life.Task.Admitted || s.slotFree(h), s.scopeDeadline(h)
	env.Started, env.AgentIdle, env.BootStage = s.Stalls.Started(s.Started, &h.Life), s.AgentIdle, h.BootStage()
	return env
}

// scopeDeadline is the earliest deadline of a deleting host's tenant and namespace.
// One that passed while the daemon was down does not count.
func (s Snapshot) scopeDeadline(h *record.Host) (first time.Time) {
	if !h.Life.Deleting() {
		return first
	}
	for _, scope := range s.Terminating(h.Scope) {
		if by := scope.Deletion.Deadline; !s.Stalls.Missed(s.Started, by) && (first.IsZero() || by.Before(first)) {
			first = by
		}
	}
	return first
}

// NextInLine returns the queued hosts for which there are deploy slots.
func (s Snapshot) NextInLine() []*record.Host {
	return placement.NextInLine(s.State, s.MaxDeploys-s.CountIndex(record.Deploying))
}

func (s Snapshot) slotFree(h *record.Host) bool {
	line := s.NextInLine()
	return len(line) < s.MaxDeploys-s.CountIndex(record.Deploying) ||
		slices.ContainsFunc(line, func(other *record.Host) bool { return other.UID == h.UID })
}

// Capabilities is what the host's driver can do today at the address that its BMC last
// answered on. So a host that was enrolled long ago gains what its driver has gained since.
// The stored ones stay if the driver is gone, or if the host's task was planned with them.
func (s Snapshot) Capabilities(h *record.Host) api.Capabilities {
	stored := h.Link.Capabilities
	if h.Link.Driver == "" {
		return stored
	}
	// A backend and the agent keep different state and only the agent honours a
	// keep list, so it takes an edit of the address to go from one to the other.
	_, at, err := s.Locate(h.Address())
	if err != nil || at.Capabilities.Deploy != stored.Deploy {
		return stored
	}
	derived := at.Capabilities
	if h.Working() {
		derived.Power, derived.BootDevice, derived.Inventory, derived.Boot = stored.Power, stored.BootDevice, stored.Inventory, stored.Boot
	}
	return derived
}

// request hands a user's request to a host's lifecycle, and puts the host.
func (tx *Tx) request(call Call, h *record.Host, r statemachine.Request) (*record.Operation, error) {
	r.InWarmPool = placement.InWarmPool(tx.State, h)
	return tx.begin(call, h, r.Verb, r)
}

// begin starts an operation on a host, in place of any that is running, and puts the host.
func (tx *Tx) begin(call Call, h *record.Host, verb api.Verb, in statemachine.Input) (*record.Operation, error) {
	// A delete's operation is never replaced. Whatever else is accepted then only helps it along.
	op := tx.Operation(h.Operation)
	if !h.Life.Deleting() {
		if verb != api.VerbRetry || !op.Running() {
			tx.endOperation(h.Operation, api.Errorf(api.CodeCancelled, "the operation was cancelled by a request to %s", verb))
			op = tx.startOperation(verb, cmp.Or(call.claim, &h.Meta))
		}
		h.Operation = op.ID
	}
	tx.addRequestEvent(call, h, string(verb)+" requested")
	h.Asker = tx.asker(call, verb, cmp.Or(call.claim, &h.Meta))
	return op, tx.advance(h, in)
}

// decide asks a host's lifecycle about an input, and stores nothing.
func (s Snapshot) decide(h *record.Host, in statemachine.Input) (statemachine.Decision, error) {
	d, err := statemachine.Next(h.Life, s.Env(h), in, s.Now)
	return d, forHost(h, err)
}

// advance feeds one input to a host's lifecycle, and stores the host and all that follows.
func (tx *Tx) advance(h *record.Host, in statemachine.Input) error {
	d, err := tx.decide(h, in)
	if err != nil {
		return err
	}
	h.SettleNode(&d.Host)
	h.Life = d.Host
	if d.Remove {
		tx.removeHost(h)
		return nil
	}
	for i, e := range d.Events {
		d.Events[i].Error = withName(h, e.Error)
	}
	h.Life.Error, h.Life.Quarantine = nameFailure(h, h.Life.Error), nameFailure(h, h.Life.Quarantine)
	h.Life.Unsettled.Error = withName(h, h.Life.Unsettled.Error)
	h.Life.Park.Error, h.Life.Warm.Error = withName(h, h.Life.Park.Error), nameFailure(h, h.Life.Warm.Error)
	tx.addEvents(h, d.Events...)
	if d.Unbind {
		tx.unbind(h)
	}
	dropStale(h)
	tx.finishRelease(h)
	tx.settleOperation(h)
	if tx.putHost(h); h.Upkeep.In(record.UpkeepWipeDue) {
		tx.wipeNewVolumes(h)
	}
	// A delete or a release goes ahead during maintenance. A repair that was waiting must not go with
	// it: it could take the BMC away from the cleanup, or turn the wipe on another machine.
	// An inspection in service gives way even if it has begun.
	if (h.Repair.Waiting() && !h.Life.Paused(h.Spec)) || (h.Repair.Refreshes() && !h.InService()) {
		return tx.EndRepair(h.UID, h.Repair, api.Errorf(api.CodeCancelled, "the %s was withdrawn by a %s", h.Repair.Verb, h.Life.Task.Verb))
	}
	return nil
}

// dropStale clears the fields that belonged to a state or a boot that is over.
func dropStale(h *record.Host) {
	if h.Boot.ID != h.Life.Boot.ID {
		h.Boot = record.BootSeen{ID: h.Life.Boot.ID}
		if h.Boot.ID != "" {
			h.Boot.Ramdisk = h.WantedRamdisk()
			h.Boot.Network = hardware.AgentNetwork(h)
		}
	}
	if h.Life.Registered {
		h.Discoverer = ""
	}
	h.SettleRescues()
	h.SettleConform()
	h.SettleExtents()
	state := h.Life.State
	if state != api.StateProvisioning {
		h.Pending = nil
	}
	if state == api.StateAvailable || state == api.StateQuarantined {
		h.Running = nil
	}
	if state != api.StateDeprovisioning || h.Life.Task.Halted {
		h.QuotaKey = ""
	}
	if state != api.StateCleaning {
		h.AcceptMissingDisks, h.WipeShared = false, false
	}
	if state == api.StateAvailable {
		h.Released = false
	}
}

// settleOperation ends the host's operation when its task has ended or stopped.
func (tx *Tx) settleOperation(h *record.Host) {
	op := tx.Operation(h.Operation)
	if !op.Running() || h.Life.Deleting() || (h.Life.Busy() && !h.Life.Task.Halted) {
		return
	}
	failure := h.Life.WorkError()
	if h.Life.AwaitsOS() && failure == nil && slices.Contains([]api.Verb{api.VerbProvision, api.VerbRebuild, api.VerbClaim, api.VerbRetry}, op.Verb) {
		return // whoever waits for a deploy is waiting for its OS
	}
	if failure != nil && (op.Verb != api.VerbAbort || failure.Code != api.CodeCancelled) {
		tx.endOperationAt(op.ID, failure.Step, &failure.Error)
	} else {
		tx.endOperation(op.ID, nil)
	}
}

func (tx *Tx) putHost(h *record.Host) {
	old := tx.Host(h.UID)
	erasure.Track(tx.State, cmp.Or(old, h), h)
	if h.AcceptedFault != h.Hardware.Critical() {
		h.AcceptedFault = ""
	}
	h.Upkeep = conform.Track(tx.State, cmp.Or(old, h), h, tx.Now)
	tx.put(h)
	if old != nil {
		tx.recordErasures(old, h.Life)
		tx.dropUnused(old, h)
	}
}

// dropUnused removes what only the old version of a host needed.
func (tx *Tx) dropUnused(old, h *record.Host) {
	var returned *record.Deployment // to a claim that was sent back to wait
	if c := tx.ClaimOf(old); c != nil {
		returned = c.Deployment
	}
	for _, id := range []string{old.Running.ID(), old.Pending.ID()} {
		if id != "" && id != h.Running.ID() && id != h.Pending.ID() && id != returned.ID() {
			tx.dropFirstBoot(id)
		}
	}
	if uid := old.Link.Credential; uid != h.Link.Credential {
		tx.dropCredential(uid)
	}
	if endpoint := old.Link.Endpoint; endpoint != h.Link.Endpoint && !tx.AnyIndex(record.ByEndpoint(endpoint)) {
		tx.forgetRejections(endpoint)
	}
}

// resume lets a host go on that had stopped because of something that has now been changed, such as its password.
func (tx *Tx) resume(call Call, h *record.Host, mended statemachine.Mended) error {
	stopped := h.Life.Task.Halted && !h.Life.Deleting()
	if err := tx.advance(h, mended); err != nil {
		return err
	}
	if h = tx.Host(h.UID); h == nil || !stopped || h.Life.Task.Halted || !h.Life.Busy() {
		return nil
	}
	_, err := tx.begin(call, record.Edit(h), api.VerbRetry, nil)
	return err
}

// forHost puts the host's name in an error, which can be nil.
func forHost(h *record.Host, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("host %s: %w", h.Name, withName(h, api.AsError(err)))
}

func withName(h *record.Host, err *api.Error) *api.Error {
	if err != nil {
		err = record.Edit(err)
		err.Message = h.FillName(err.Message)
	}
	return err
}

func nameFailure(h *record.Host, f *api.Failure) *api.Failure {
	if f != nil {
		f = record.Edit(f)
		f.Message = h.FillName(f.Message)
	}
	return f
}
