package provisioner

import (
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Only an acknowledged request gives consent to change a disk. Consent ends when its job
// has been done, by another request, or with time. What hostd says of a host, that its
// work has stopped or is over, can take consent away too, and never gives any.

const simDay = 24 * time.Hour

// simIntent is consent to one write, one wipe or one conform.
type simIntent struct {
	// verb is claim for the write of a claim, and simRelease for the wipe after it.
	verb api.Verb
	// simWork has the host name of the write, or the strongest wipe that is allowed.
	simWork
	// floor is the part of the wipe that does not come from spec.cleaning.
	floor   api.CleaningMode
	keep    string
	conform *simConform
	// byScope is set if it came with the delete of a tenant or a namespace, which takes a moment to reach a host.
	byScope bool
	// byPool is set if a conforming pool has asked, which may destroy no data.
	byPool bool

	// askedAt is when it was given, or last asked for again.
	askedAt time.Time
	// underWay is set once the machine could have been sent its job.
	underWay bool
	// stoppedAt is set while it waits for a person. rejected says that a login stopped it.
	stoppedAt time.Time
	rejected  bool
	// endedAt and endedBy say when and why it is over. endsSlowly is byScope for its end.
	endedAt    time.Time
	endedBy    string
	endsSlowly bool
	// lapsed is set if time ended it, which hostd stores only once it runs.
	lapsed bool
}

const simRelease api.Verb = "release"

var simModes = []api.CleaningMode{"", api.CleanMetadata, api.CleanFull}

func strongest(modes ...api.CleaningMode) api.CleaningMode {
	most := 0
	for _, mode := range modes {
		most = max(most, slices.Index(simModes, mode))
	}
	return simModes[most]
}

// settled is when the daemon and its agents must have acted on what was acknowledged at a time.
func (s *simulation) settled(at time.Time) time.Time {
	const backOnTrack = 8 * time.Second
	by := at.Add(2 * time.Second)
	for _, gap := range s.gaps {
		if !gap.from.After(by) && gap.to.Add(backOnTrack).After(by) {
			by = gap.to.Add(backOnTrack)
		}
	}
	return by
}

// inTransit reports whether an intent may not have reached its host yet, so that nothing can end it.
func (s *simulation) inTransit(i *simIntent) bool {
	return i.byScope && time.Now().Before(s.settled(i.askedAt))
}

// live returns a host's intents that have not ended, after ending those whose time is up.
func (s *simulation) live(host *simObject) (live []*simIntent) {
	for _, i := range host.intents {
		if !i.endedAt.IsZero() {
			continue
		}
		if at, why := s.lapse(host, i); why != "" && !time.Now().Before(at) {
			if i.endedAt, i.endedBy, i.lapsed = at, why, true; i.conform == nil {
				host.failed = ""
			}
			s.reached["intent ended by "+why] = true
		} else {
			live = append(live, i)
		}
	}
	return live
}

// lapse says when an intent runs out if nothing more happens.
func (s *simulation) lapse(host *simObject, i *simIntent) (at time.Time, why string) {
	consider := func(from time.Time, cause string) {
		if end := from.Add(simDay); !from.IsZero() && (why == "" || end.Before(at)) {
			at, why = end, cause
		}
	}
	consider(i.stoppedAt, "a day stopped")
	if !host.due.IsZero() { // a delete has a deadline instead
		return at, why
	}
	asked := i.askedAt
	if i.byScope {
		asked = s.settled(asked)
	}
	if !i.underWay && i.stoppedAt.IsZero() {
		consider(asked, "a day without starting")
	}
	if !host.pausedAt.IsZero() && i.verb != simRelease {
		consider(slices.MaxFunc([]time.Time{asked, host.pausedAt}, time.Time.Compare), "a day paused")
	}
	longestStep := 6 * time.Hour
	if i.wipe == api.CleanFull {
		longestStep = 7 * simDay
	}
	for _, gap := range s.gaps {
		if gap.down && !gap.from.Before(asked) && gap.to.Sub(gap.from) > longestStep+simDay {
			consider(gap.from.Add(longestStep), "downtime")
		}
	}
	return at, why
}

// end ends those of a host's intents that which picks, or all with nil.
func (s *simulation) end(host *simObject, why string, which func(*simIntent) bool) (ended []*simIntent) {
	for _, i := range s.live(host) {
		// A binding, or a pool's request, can share a commit with a request, and come after it.
		justBound := (i.verb == api.VerbClaim || i.byPool) && i.askedAt.Equal(time.Now())
		if !s.inTransit(i) && !justBound && (which == nil || which(i)) {
			i.endedAt, i.endedBy, ended = time.Now(), why, append(ended, i)
			s.reached["intent ended by "+why] = true
		}
	}
	return ended
}

// withdraw is end for a request, after which not even a retry asks for the wipe again.
func (s *simulation) withdraw(host *simObject, why string, which func(*simIntent) bool) {
	if slices.ContainsFunc(s.end(host, why, which), func(i *simIntent) bool { return i.conform == nil }) {
		host.failed = ""
	}
}

// useUp is end for work that has been tried. If that was a wipe, a retry in quarantine is a new one like it.
func (s *simulation) useUp(host *simObject, why string, which func(*simIntent) bool) {
	for _, i := range s.end(host, why, which) {
		host.failed = strongest(host.failed, i.wipe)
	}
}

func (i *simIntent) isTask() bool { return i.verb != api.VerbDelete }

// intend notes a request for work, which takes the place of any other but a delete.
func (s *simulation) intend(host *simObject, i simIntent) {
	if !i.byScope {
		s.end(host, "other work", (*simIntent).isTask)
	}
	if host.adopted && host.adoptedByRequest {
		s.reached["work on a host that was adopted by request"] = true
	}
	host.adopted, host.mayBeWritten = false, host.mayBeWritten || i.write != ""
	s.give(host, i)
}

func (s *simulation) give(host *simObject, i simIntent) {
	m := host.machine
	// hostd orders a job at once from an agent that it has not yet missed.
	i.askedAt, i.underWay = time.Now(), m.backend || m.agentUp || time.Since(m.unpluggedAt) < 2*time.Minute
	if i.verb != api.VerbClaim && !i.byScope {
		i.keep = host.keep
	}
	host.intents = append(host.intents, &i)
	host.giveLeave()
}

// resume notes a request that lets stopped work go on: a retry, or with mended a new password.
func (s *simulation) resume(host *simObject, mended bool) {
	live := s.live(host)
	for _, i := range live {
		if mended && !i.stoppedAt.IsZero() && !i.rejected {
			continue
		}
		if !i.stoppedAt.IsZero() {
			s.reached[map[bool]string{false: "resumed by retry", true: "resumed by a new password"}[mended]] = true
		}
		i.stoppedAt, i.askedAt = time.Time{}, time.Now()
	}
	// In quarantine a retry is a new clean.
	if mode := strongest(host.owed, host.failed); !mended && mode != "" {
		s.give(host, simIntent{verb: api.VerbClean, simWork: simWork{wipe: mode}})
	}
}

// stop notes that a host's work waits for a person.
func (s *simulation) stop(host *simObject, rejected bool) {
	for _, i := range s.live(host) {
		if host.due.IsZero() && i.stoppedAt.IsZero() && !s.inTransit(i) {
			i.stoppedAt, i.rejected = time.Now(), rejected
		}
	}
}

// release notes the delete of a claim that holds a host.
func (s *simulation) release(c *simObject, byScope bool) {
	host, mode := c.held, strongest(c.wipe, c.held.cleaning, c.held.owed)
	if c.released && (byScope || !c.releasedByScope) {
		return
	}
	c.released, c.releasedByScope, host.owed = true, byScope, mode
	s.intend(host, simIntent{verb: simRelease, simWork: simWork{wipe: mode}, byScope: byScope})
}

// deleteHost notes a delete that covers a host.
func (s *simulation) deleteHost(host *simObject, opts api.DeleteOptions, byScope bool) {
	first := !host.deletedItself
	host.deletedItself = host.deletedItself || !byScope
	if opts.Wipe && !byScope {
		host.nodeDeletedAt = time.Time{}
	}
	floor, lent := host.owed, false
	if c := s.claimOn(host); c != nil {
		if lent = c.Tenant != host.Tenant; lent || opts.Wipe || byScope || host.cleaning != api.CleanNone {
			floor = strongest(floor, c.wipe)
		}
		if c.hostname == "" {
			s.reached["eviction after a hand-over"] = true
		}
		host.adopted = false
	}
	host.spared = host.spared || opts.KeepRunning || (host.cleaning == api.CleanNone && !lent)
	switch {
	case byScope && !first:
		return // it keeps the terms of its own delete
	case opts.KeepRunning && !byScope:
		for _, i := range s.live(host) {
			i.byScope = false
		}
		s.withdraw(host, "a delete that keeps it running", nil)
		return
	case !first && !opts.Wipe:
		return
	}
	for _, i := range host.intents {
		// This delete may reach the host before an earlier one of its scope, which would have stopped the wipe.
		if i.endsSlowly && i.wipe != "" && !opts.KeepRunning && time.Now().Before(s.settled(i.endedAt)) {
			i.endedAt, i.endsSlowly = time.Time{}, false
		}
		if opts.Wipe && i.endedAt.IsZero() && i.stoppedAt.IsZero() { // it may be failing at this moment
			floor = strongest(floor, i.wipe)
		}
	}
	// Only a wipe that is running goes on.
	stops := func(i *simIntent) bool { return i.write != "" || i.conform != nil || !i.stoppedAt.IsZero() }
	if byScope {
		stops = func(i *simIntent) bool {
			return i.write != "" || i.conform != nil || (opts.KeepRunning && !host.coveredByScope)
		}
		host.coveredByScope = true
	}
	for _, i := range s.end(host, "a delete", stops) {
		i.endsSlowly = byScope
	}
	if opts.Wipe {
		floor, host.adopted = strongest(floor, api.CleanMetadata, host.failed), false
	}
	if !opts.KeepRunning && (floor != "" || (!host.adopted && host.mayBeWritten)) {
		s.give(host, simIntent{verb: api.VerbDelete, simWork: simWork{wipe: strongest(floor, host.cleaning)}, floor: floor, byScope: byScope})
	}
}

// strengthen lets an edit count for a scope's delete that has yet to reach the host.
func (s *simulation) strengthen(host *simObject, mode api.CleaningMode) {
	for _, i := range s.live(host) {
		if !s.inTransit(i) {
			continue
		}
		if i.wipe = strongest(i.wipe, mode); i.verb == simRelease {
			host.owed = strongest(host.owed, mode)
		}
	}
}

// setCleaning notes an edit of spec.cleaning.
func (s *simulation) setCleaning(host *simObject, mode api.CleaningMode) {
	weaker := strongest(mode, host.cleaning) != strongest(mode)
	host.cleaning = mode
	s.strengthen(host, mode)
	host.spared = host.spared || (mode == api.CleanNone && !host.due.IsZero())
	for _, i := range s.live(host) {
		switch {
		case s.inTransit(i), !weaker || i.underWay || (i.verb != api.VerbDeprovision && i.verb != api.VerbDelete):
		case i.floor != "": // a claim's wipe goes on as it was asked for
		default:
			s.withdraw(host, "weaker cleaning", func(other *simIntent) bool { return other == i })
		}
	}
}

// heardBy is when a step must have heard that its intent has ended.
func (s *simulation) heardBy(i *simIntent) time.Time {
	if i.endsSlowly {
		return s.settled(i.endedAt)
	}
	return i.endedAt.Add(time.Second)
}

// checkIntent fails on a write or wipe that nobody asked for. It returns the intents that allow the job.
func (s *simulation) checkIntent(m *simMachine, job simJob) (allowing []*simIntent) {
	host, last := m.host, "nobody asked for it"
	s.live(host)
	for _, i := range host.intents {
		if i.write != job.write || strongest(i.wipe, job.wipe) != i.wipe {
			continue
		}
		switch {
		case !i.endedAt.IsZero() && job.askedAt.After(s.heardBy(i)):
			last = "the " + string(i.verb) + " was ended by " + i.endedBy
		case !i.stoppedAt.IsZero() && job.askedAt.After(i.stoppedAt.Add(time.Second)):
			last = "the " + string(i.verb) + " had stopped, and nobody resumed it"
		case slices.ContainsFunc(job.targets, func(d *simDisk) bool { return d.serial == i.keep || d.serial == host.keep }):
			last = "it changes a kept disk"
		case i.byPool && slices.ContainsFunc(job.targets, host.conform.spares):
			last = "a pool may wipe no data"
		default:
			allowing = append(allowing, i)
		}
	}
	switch {
	case host.protected && job.askedAt.After(host.protectedAt):
		last = "the host is protected"
	case !m.backend && host.board != "" && host.board != m.board:
		last = "this is another machine"
	case len(allowing) > 0:
		return allowing
	}
	s.failf("by surprise: %s began %s, but %s", m.name, job.simWork, last)
	return nil
}

// checkNotStopped fails if an agent has gone on with a job long after the consent to it ended.
func (s *simulation) checkNotStopped(m *simMachine) {
	stillWanted := func(i *simIntent) bool { return i.endedAt.IsZero() || time.Now().Before(s.settled(i.endedAt)) }
	if job := m.job; len(job.intents) > 0 && !slices.ContainsFunc(job.intents, stillWanted) {
		// A wipe can be taken over by a later request for one as strong.
		if !slices.ContainsFunc(job.host.intents, func(i *simIntent) bool {
			return job.wipe != "" && strongest(i.wipe, job.wipe) == i.wipe && stillWanted(i)
		}) {
			s.failf("by surprise: %s went on %s, but that was ended by %s", m.name, job.simWork, job.intents[0].endedBy)
		}
	}
}
