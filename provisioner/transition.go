package provisioner

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

func (p *Provisioner) env(s *state, h *hostRecord) statemachine.Env {
	return statemachine.Env{
		Spec: h.Spec, Driver: h.Link.Capabilities, Live: h.Pending.live(), SlotFree: h.Life.Task.Admitted || p.slotFree(s, h),
		Started: p.started, AgentIdle: p.cfg.AgentIdle, BootStage: h.bootStage(), ScopeDeadline: p.scopeDeadline(s, h),
	}
}

// scopeDeadline is the first deadline of a deleting host's scopes that was not missed during downtime.
func (p *Provisioner) scopeDeadline(s *state, h *hostRecord) (first time.Time) {
	if !h.Life.Deleting() {
		return first
	}
	for _, scope := range s.terminating(h.Scope) {
		if by := scope.Deletion.Deadline; !p.started.After(by) && (first.IsZero() || by.Before(first)) {
			first = by
		}
	}
	return first
}

// nextInLine returns the queued hosts for which there are slots, first come first served.
func (p *Provisioner) nextInLine(s *state) []*hostRecord {
	return take(scanIndex[*hostRecord](s, queued), p.cfg.MaxDeploys-s.countIndex(deploying))
}

func (p *Provisioner) slotFree(s *state, h *hostRecord) bool {
	line := p.nextInLine(s)
	return len(line) < p.cfg.MaxDeploys-s.countIndex(deploying) ||
		slices.ContainsFunc(line, func(other *hostRecord) bool { return other.UID == h.UID })
}

// request hands a user's request to a host's lifecycle. Like begin and advance
// it takes a copy of the host, and puts it.
func (tx *txn) request(call Call, h *hostRecord, r statemachine.Request) (*operationRecord, error) {
	return tx.begin(call, h, r.Verb, r)
}

// begin starts an operation on a host, in place of any that is running.
func (tx *txn) begin(call Call, h *hostRecord, verb api.Verb, in statemachine.Input) (*operationRecord, error) {
	// A delete is never replaced. Whatever else is accepted then only helps it along.
	op := tx.operation(h.Operation)
	if !h.Life.Deleting() {
		if verb != api.VerbRetry || op == nil || op.State != api.OperationRunning {
			tx.endOperation(h.Operation, api.Errorf(api.CodeCancelled, "the operation was cancelled by a request to %s", verb))
			op = tx.startOperation(verb, cmp.Or(call.through, &h.Meta))
		}
		h.Operation = op.ID
	}
	tx.addEvents(h, tx.requestEvent(call, h, string(verb)+" requested"))
	return op, tx.advance(h, in)
}

// advance feeds one input to a host's lifecycle and stores all that follows.
func (tx *txn) advance(h *hostRecord, in statemachine.Input) error {
	d, err := statemachine.Next(h.Life, tx.p.env(tx.state, h), in, tx.now)
	if err != nil {
		return forHost(h, err)
	}
	h.Life = d.Host
	if d.Remove {
		tx.removeHost(h)
		return nil
	}
	for i, e := range d.Events {
		d.Events[i].Error = withName(h, e.Error)
	}
	h.Life.Error, h.Life.Quarantine = nameFailure(h, h.Life.Error), nameFailure(h, h.Life.Quarantine)
	h.Life.Park.Error = withName(h, h.Life.Park.Error)
	tx.addEvents(h, d.Events...)
	h.dropStale()
	tx.finishRelease(h)
	tx.settleOperation(h)
	tx.putHost(h)
	return nil
}

// dropStale forgets what belonged to a state or a boot that is over.
func (h *hostRecord) dropStale() {
	if h.Boot.ID != h.Life.Boot.ID {
		h.Boot = bootSeen{ID: h.Life.Boot.ID}
		if h.Boot.ID != "" {
			h.Boot.Network, h.Boot.Ramdisk = h.agentNetwork(), h.wantedRamdisk()
		}
	}
	if h.Life.Registered {
		h.Discoverer = ""
	}
	state := h.Life.State
	if state != api.StateProvisioning {
		h.Pending = nil
	}
	if state == api.StateAvailable || state == api.StateQuarantined {
		h.Running = nil
	}
	if state != api.StateDeprovisioning || h.Life.Task.Halted {
		h.Debt = ""
	}
	if state != api.StateCleaning {
		h.AcceptMissingDisks, h.WipeShared = false, false
	}
	if state == api.StateAvailable {
		h.Released = false
	}
}

// settleOperation ends the host's operation when its task has ended or stopped.
func (tx *txn) settleOperation(h *hostRecord) {
	op := tx.operation(h.Operation)
	if op == nil || op.State != api.OperationRunning || h.Life.Deleting() || (h.Life.Busy() && !h.Life.Task.Halted) {
		return
	}
	if failure := h.Life.Error; failure != nil && (op.Verb != api.VerbAbort || failure.Code != api.CodeCancelled) {
		tx.failOperation(op, failure)
	} else {
		tx.endOperation(op.ID, nil)
	}
}

func (tx *txn) putHost(h *hostRecord) {
	old := tx.host(h.UID)
	tx.put(h)
	if old != nil {
		tx.dropUnused(old, h)
	}
}

// dropUnused removes what only the old version of a host needed.
func (tx *txn) dropUnused(old, h *hostRecord) {
	for _, id := range []string{old.Running.id(), old.Pending.id()} {
		if id != "" && id != h.Running.id() && id != h.Pending.id() {
			tx.putData(firstBootKey(id), nil)
		}
	}
	if uid := old.Link.Credential; uid != h.Link.Credential {
		tx.dropCredential(uid)
	}
	if endpoint := old.Link.Endpoint; endpoint != h.Link.Endpoint && !tx.anyIndex(byEndpoint(endpoint)) {
		tx.forgetRejections(endpoint)
	}
}

// forHost puts the host's name in an error.
func forHost(h *hostRecord, err error) error {
	return fmt.Errorf("host %s: %w", h.Name, withName(h, api.AsError(err)))
}

// hintPattern finds the commands that the layers below suggest, not knowing the host's name.
var hintPattern = regexp.MustCompile("(`hostctl host [a-z-]+) NAME\\b")

func withName(h *hostRecord, err *api.Error) *api.Error {
	if err == nil {
		return nil
	}
	err = edit(err)
	err.Message = hintPattern.ReplaceAllString(err.Message, "${1} "+h.Name)
	return err
}

func nameFailure(h *hostRecord, f *api.Failure) *api.Failure {
	if f == nil {
		return nil
	}
	f = edit(f)
	f.Error = *withName(h, &f.Error)
	return f
}
