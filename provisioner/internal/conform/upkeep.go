package conform

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// NewUpkeep returns the record of a pool's check or change of a host, which has a profile and is wiped to the pool's level.
func NewUpkeep(s *record.State, h *record.Host, pool *record.Pool, stage record.UpkeepStage) *record.Upkeep {
	wiped := &record.Wiped{Mode: pool.Wipe(), Disks: seenDisks(h)}
	for other := range record.Pools.In(s, h.Scope) { // the host is to be free again wherever it was
		if other.Wipe() == api.CleanFull && h.Life.WipedTo(api.CleanFull) && other.Has(h) {
			wiped.Mode = api.CleanFull
		}
	}
	return &record.Upkeep{Stage: stage, Pool: pool.UID, Digest: s.ProfileOf(h).Digest, Wiped: wiped}
}

func seenDisks(h *record.Host) (all []api.Disk) {
	if h.Life.Seen != nil {
		for _, seen := range h.Life.Seen.Disks {
			all = append(all, seen.Disk)
		}
	}
	return all
}

// NextWithUpkeep is Next within the limits of a pool, if one has asked for the conform. It also returns the host's new upkeep.
func (p *Plan) NextWithUpkeep() (Step, *record.Upkeep, error) {
	f, u := p.facts, p.facts.Host.Upkeep
	if !u.In(record.UpkeepChecking, record.UpkeepChanging) {
		step, err := p.Next()
		return step, u, err
	}
	u = record.Edit(u)
	u.Wiped = followWiped(u.Wiped, f.Reading.Controllers)
	refusal := cmp.Or(p.Refusal, refuseUnwiped(u.Wiped, p.Loses, f.Reading.Controllers))
	if f.Conform.Tried == nil && f.Power == api.PowerOn && !f.Host.Life.Boot.On { // someone has switched it on since the last poll
		u.Stage = record.UpkeepChecking
	}
	switch {
	case u.Stage == record.UpkeepChecking: // what it finds is not the host's own error, which could keep it out of other pools
		if refusal = cmp.Or(refusal, p.refuseFutile()); refusal != nil {
			u.Error = failure(f.Host, refusal, f.Reading.At)
		}
		return Step{Conform: f.Conform}, u, nil
	case refusal != nil:
		return Step{}, nil, refusal
	}
	step, err := p.Next()
	u.Began = u.Began || step.Round.Planned
	return step, u, err
}

// refuseFutile refuses a plan that has only what a conform leaves as it is.
func (p *Plan) refuseFutile() *api.Error {
	if len(p.Changes) > 0 {
		return nil
	}
	return p.refuseProblems(p.Left)
}

func failure(h *record.Host, err *api.Error, at time.Time) *api.Failure {
	f := &api.Failure{Error: *err, Step: string(api.VerbConform), At: at}
	f.Message = h.FillName(f.Message)
	return f
}

// FailUpkeep returns the upkeep of a host for which a pool's request was refused.
func FailUpkeep(h *record.Host, err error, now time.Time) *record.Upkeep {
	return h.Upkeep.Failed(failure(h, api.AsError(err), now))
}

// Track returns the upkeep of h, the new version of the host old, as it follows from the lifecycle.
func Track(s *record.State, old, h *record.Host, now time.Time) *record.Upkeep {
	u, life := h.Upkeep, &h.Life
	switch {
	case u == nil:
		return nil
	case u.In(record.UpkeepWiping) && (life.State == api.StateCleaning || life.Deleting()): // a delete can let the wipe go on, which keeps its limits
		return u
	case life.Deleting():
		return nil
	case u.In(record.UpkeepFailed):
		if old.Upkeep == u && h.Operation != old.Operation && h.Binding == nil && mends(s.Operation(h.Operation)) {
			return nil
		}
		return u
	case u.In(record.UpkeepPassed, record.UpkeepDrifted):
		if h.Binding != nil || life.InRescue() || !life.WipedTo(api.CleanMetadata) { // an OS may run, or has since a backup
			return nil
		}
		return u
	case life.Task.Verb == api.VerbConform:
		return u
	}
	return ended(s, h, now)
}

// mends reports whether an operation is a person's answer to a failure, after which the pool tries again.
func mends(op *record.Operation) bool {
	return op != nil && slices.Contains([]api.Verb{api.VerbRetry, api.VerbConform, api.VerbClean, api.VerbInspect}, op.Verb)
}

// ended returns the upkeep of a host whose check, change or wipe is over.
func ended(s *record.State, h *record.Host, now time.Time) *record.Upkeep {
	u := h.Upkeep
	next := &record.Upkeep{Stage: record.UpkeepPassed, Pool: u.Pool, Digest: u.Digest}
	switch why := cmp.Or(h.Life.Error, u.Error); {
	case why != nil:
		return u.Failed(why)
	case u.Stage == record.UpkeepChanging && !h.Life.WipedTo(api.CleanMetadata):
		seen := seenDisks(h)
		if err := refuseStrangers(u.Wiped, seen); err != nil {
			return FailUpkeep(h, err, now)
		}
		next.Stage, next.Began, next.Wiped = record.UpkeepWipeDue, true, &record.Wiped{Mode: u.Wiped.Mode, Disks: seen}
	case s.UpkeepOf(h) == nil:
		return nil
	case s.Conformance(h).State == api.Conforms:
	case u.Stage == record.UpkeepChecking:
		next.Stage = record.UpkeepDrifted
	default:
		next = FailUpkeep(h, api.Errorf(api.CodeChangeFailed, "it still differs from profile %q after a conform; see `hostctl host drift NAME`", h.Spec.Profile), now)
		next.Began = next.Began && (h.Verdict == nil || h.Verdict.Settings != api.Conforms) // a missing part is no sign of a bad profile
	}
	return next
}
