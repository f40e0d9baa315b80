package provisioner

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// simLedger is what the daemon has acknowledged, as its clients would note it.
type simLedger struct {
	// objects are those that are stored, by key, and all is them in the order of creation.
	objects map[string]*simObject
	all     []*simObject
	gaps    []simGap
	// operations were acknowledged, and can be asked about for a day.
	operations []api.Operation
}

// simGap is a time in which the daemon could not be relied on to store anything.
type simGap struct {
	from, to time.Time
	down     bool
}

type simObject struct {
	// osState is what a host last showed of its OS.
	osState api.OSState

	api.Meta
	key   string
	label string
	// due is the earliest deadline of the deletes that cover it.
	due, goneAt time.Time
	// ownDue leaves out those that cover a claim only while it holds its host.
	ownDue time.Time

	// A host's:
	machine *simMachine
	// board is the motherboard that the host stands for. It is empty while any would do.
	board string
	// replacing is the operation of a replace-hardware that waits for maintenance to end.
	replacing  string
	replacedAt time.Time
	// toAdopt is set by spec.adopt or an adopt, and adopted until hostd is asked to do away with the OS that it found.
	toAdopt, adopted, protected bool
	protectedAt, pausedAt       time.Time
	cleaning                    api.CleaningMode
	// keep is the serial number on the keep list.
	keep   string
	shown  simShown
	warmth api.Warmth
	// unhealthyAndUnclaimed is what watchHealth last saw.
	unhealthyAndUnclaimed bool
	// intents are the requests that allow, or once allowed, its disks to be changed.
	intents []*simIntent
	// owed is the wipe that a release owes, and failed the mode of the last one that was tried.
	owed, failed api.CleaningMode
	// mayBeWritten is set once it was adopted or a write was asked for, and touched once it was written, wiped or restored.
	mayBeWritten, touched bool
	wipes                 []*simWipe
	simDeletes
	simHold
	// node is set if it has a node's record, and read is how a client last saw it as a node.
	node *simNode
	read *nodeapi.Node
	// conform is the last that it was asked for.
	conform *simConform
	// poolOperation is the last that a pool has asked for.
	poolOperation string

	// A pool's: mayConform is set from before spec.conform is until after it is cleared, and mustConform only in between.
	mayConform, mustConform bool

	// A profile's:
	spec api.ProfileSpec

	// A pool's, and that of a claim's pool when it was bound:
	level api.DiskState

	// A claim's:
	batch, hostname string
	pool, held      *simObject
	boundAt         time.Time
	// wipe is what its release owes.
	wipe api.CleaningMode
	// runs is set once its OS is on the host that it holds.
	runs                      bool
	released, releasedByScope bool
}

// simDeletes is what the deletes that cover a host have asked for.
type simDeletes struct {
	deletedItself, coveredByScope bool
	// nodeDeletedAt is set by the delete of its node, unless a later delete asks for a wipe.
	nodeDeletedAt time.Time
	// spared is set if the delete may leave a tenant's data on the disks.
	spared bool
	// wipeOutcome is from its tombstone, and leftDirty the truth at that time.
	wipeOutcome api.Outcome
	leftDirty   []simDisk
}

func (s *simulation) note(meta api.Meta) *simObject {
	o := &simObject{Meta: meta, key: record.TableOf(meta.Kind).Key(meta.Ref), label: meta.Labels["rack"]}
	s.objects[o.key], s.all = o, append(s.all, o)
	return o
}

func (s *simulation) every(kind api.Kind) (found []*simObject) {
	for _, o := range s.all {
		if o.Kind == kind && o.goneAt.IsZero() {
			found = append(found, o)
		}
	}
	return found
}

// within reports whether o is the scope or lies in it.
func (o *simObject) within(scope *simObject) bool {
	_, path, _ := strings.Cut(o.key, "/")
	return o == scope || (o.Kind != api.KindTenant && strings.HasPrefix(path, scope.String()+"/"))
}

// claimOn returns the claim that holds a host, or nil.
func (s *simulation) claimOn(host *simObject) *simObject {
	for _, c := range s.all {
		// A claim that has gone in this instant went with the request that is being noted.
		if c.held == host && (c.goneAt.IsZero() || c.goneAt.Equal(time.Now())) {
			return c
		}
	}
	return nil
}

// promise notes an acknowledged delete of target, and all that it covers.
func (s *simulation) promise(target *simObject, opts api.DeleteOptions, due time.Time) {
	scoped := target.Kind == api.KindTenant || target.Kind == api.KindNamespace
	covers := func(o *simObject) bool { return o != nil && (o == target || (scoped && o.within(target))) }
	for _, o := range s.all {
		if !covers(o) && !covers(o.held) && (o.held == nil || !covers(o.pool)) {
			continue
		}
		switch {
		case o.Kind == api.KindHost:
			o.machine.disturbedAt = time.Now()
			s.noteDeleteInRollout(target, o)
			s.deleteHost(o, opts, scoped)
		case o.held != nil:
			o.held.machine.disturbedAt = time.Now()
			s.noteDeleteInRollout(target, o.held)
			if !covers(o.held) { // a host that is deleted too goes on its own terms
				s.release(o, scoped)
			}
		}
		if o.due.IsZero() || due.Before(o.due) {
			o.due = due
		}
		if covers(o) && (o.ownDue.IsZero() || due.Before(o.ownDue)) {
			o.ownDue = due
		}
	}
}

// latest is when a delete has to be over. A gap puts it off, and the first
// downtime that it falls in gives it one more minute.
func (s *simulation) latest(due time.Time) time.Time {
	const slack = 2 * time.Second
	var minute time.Duration
	asked := due
	skipGaps := func() {
		for _, gap := range s.gaps {
			if !gap.from.After(due.Add(slack)) && gap.to.After(asked) {
				if gap.to.After(due) {
					due = gap.to
				}
				if gap.down {
					minute = time.Minute
				}
			}
		}
	}
	skipGaps()
	due = due.Add(minute)
	skipGaps()
	return due.Add(slack)
}

// checkLedger fails on a delete that is late, and on anything acknowledged that is lost.
func (s *simulation) checkLedger() {
	live := s.daemon.p.db.State()
	for _, o := range s.all {
		if !o.due.IsZero() && cmp.Or(o.goneAt, time.Now()).After(s.latest(o.due)) {
			s.failf("%s was still there %s after its deadline", o.key, cmp.Or(o.goneAt, time.Now()).Sub(o.due))
		}
		switch stored := record.Get[record.Object](live, o.key); {
		case !o.goneAt.IsZero() && o.due.IsZero():
			s.failf("%s is gone, and nobody deleted it", o.key)
		case !o.goneAt.IsZero():
			s.checkWipeOutcome(o)
		case stored == nil || stored.Metadata().UID != o.UID || stored.Metadata().Labels["rack"] != o.label:
			s.failf("%s is not as it was acknowledged", o.key)
		}
	}
	if s.watchMachines(); s.holds {
		s.checkNodes()
	}
	s.all = slices.DeleteFunc(s.all, func(o *simObject) bool { return !o.goneAt.IsZero() })
	for _, op := range s.operations {
		if time.Since(op.StartedAt) < DefaultRetention().Operations && live.Operation(op.ID) == nil {
			s.failf("the operation to %s %s is lost", op.Verb, op.Target)
		}
	}
}
