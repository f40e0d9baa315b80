package provisioner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// simRollout is the consent that an acknowledged rollout holds.
type simRollout struct {
	api.Meta
	limit int
	// listed has, by the uid of each pending target's host, how that was when the rollout was made.
	listed map[string]simListed
	// started has the deployment that it asked for on each host.
	started map[string]string
	// progressAt is when it was made or resumed, or last started a rebuild.
	progressAt time.Time
	// stoppedBy is what has paused or ended it.
	stoppedBy string
}

// simListed is all that has to stay the same for a rollout to rebuild a host.
type simListed struct {
	key, keep   string
	claim       *simObject
	protectedAt time.Time
	replacedAt  time.Time
	// requests counts the writes, deprovisions, releases and deletes that were ever asked for.
	requests int
}

func (s *simulation) listing(host *simObject) simListed {
	l := simListed{key: host.key, keep: host.keep, claim: s.claimOn(host), protectedAt: host.protectedAt, replacedAt: host.replacedAt}
	for _, i := range host.intents {
		if i.verb != api.VerbClean && i.conform == nil {
			l.requests++
		}
	}
	return l
}

// startRollout gives the hosts an OS, for themselves or for claims, rolls another over them, and interrupts that.
func (s *simulation) startRollout() {
	claims := s.oneIn(3)
	for _, host := range s.every(api.KindHost) {
		switch order := s.order(); {
		case host.shown.state != api.StateAvailable:
		case claims:
			s.createClaims()
		case s.askHost(host, "provision", func(ctx context.Context, p *Provisioner) (api.Operation, error) {
			return p.Provision(ctx, Call{}, host.Ref, order)
		}):
			s.intend(host, simIntent{verb: api.VerbProvision, simWork: simWork{write: order.Hostname}})
		}
	}
	s.pass(upTo(s.dice, 5*time.Minute))
	r := s.createRollout(claims)
	if r == nil {
		return
	}
	changeOfHands := anyOf(s.dice, onHost(deleteHost), asking(api.VerbRebuild), asking(api.VerbDeprovision), onHost((*simulation).editKeepList),
		onHost((*simulation).moveHost), onHost((*simulation).editProtection), onHost((*simulation).replaceHardware), deleting(api.KindPool, api.KindNamespace))
	if s.holds && s.oneIn(2) {
		changeOfHands = onHost((*simulation).editHold)
	}
	if claims && s.oneIn(2) {
		changeOfHands = anyOf(s.dice, deleting(api.KindClaim), deleting(api.KindClaim), (*simulation).useClaim)
	}
	// The first three come before the first rebuild, so that a rack of one machine has a target that waits.
	switch s.focus = anyOf(s.dice, s.machines...); s.dice.IntN(8) {
	case 0, 1:
		s.steer(r, api.VerbPause)
		s.next(anyOf(s.dice, changeOfHands, changeOfHands, onHost((*simulation).editKeepList), s.someInterruption()), func(s *simulation) { s.steer(r, api.VerbResume) })
	case 2:
		s.restart("crash", anyOf(s.dice, time.Second, 25*time.Hour))
	case 3, 4:
		s.pass(upTo(s.dice, time.Second))
		for _, host := range s.every(api.KindHost) {
			if r.started[host.UID] != "" {
				s.ask(host, api.VerbAbort) // which makes the target fail
			}
		}
		s.next(idle, (*simulation).steerRollout)
	default:
		s.pass(upTo(s.dice, time.Second))
		anyOf(s.dice, changeOfHands, changeOfHands, s.someInterruption(), (*simulation).steerRollout)(s)
	}
}

func (s *simulation) createRollout(claims bool) *simRollout {
	order, scope := s.order(), s.someScope(true)
	spec := api.RolloutSpec{Selector: "rack", Image: order.Image, Checksum: order.Checksum, Rewrite: true}
	spec.MaxUnavailable, spec.MaxFailures = anyOf(s.dice, 1, 1, 2), anyOf(s.dice, 1, 2)
	if c := s.some(api.KindClaim); c != nil && claims {
		spec.Claims, scope = true, c.Scope
	}
	request := api.NewRollout{NewMeta: s.named("r", 4), Spec: spec}
	made, ok := simAsk(s, fmt.Sprintf("roll out %s, claims=%t %+v", scope.Ref(request.Name), spec.Claims, spec.RolloutLimits),
		func(ctx context.Context, p *Provisioner) (api.Rollout, error) {
			return p.Rollouts().Create(ctx, Call{}, scope, request)
		})
	if !ok {
		return nil
	}
	r := &simRollout{Meta: made.Meta, limit: spec.MaxUnavailable, listed: map[string]simListed{}, started: map[string]string{}, progressAt: time.Now()}
	for t := range record.Targets.Indexed(s.daemon.p.db.State(), record.InState(api.TargetPending).Of(r.UID)) {
		r.listed[t.Host] = s.listing(s.hostWithUID(t.Host))
	}
	s.rollouts = append(s.rollouts, r)
	return r
}

func (s *simulation) steerRollout() {
	if n := len(s.rollouts); n > 0 {
		s.steer(s.rollouts[n-1], anyOf(s.dice, api.VerbPause, api.VerbResume, api.VerbResume, api.VerbAbort, api.VerbDelete))
	}
}

func (s *simulation) steer(r *simRollout, verb api.Verb) {
	call := Call{Preconditions: api.Preconditions{UID: r.UID}}
	if _, ok := simAsk(s, string(verb)+" rollout "+r.String(), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		if verb == api.VerbDelete {
			return p.Rollouts().Delete(ctx, call, r.Ref, api.DeleteOptions{})
		}
		return p.SteerRollout(ctx, call, r.Ref, verb)
	}); !ok {
		return
	}
	switch {
	case verb != api.VerbResume:
		r.stoppedBy = string(verb)
	case r.stoppedBy == "" || r.stoppedBy == string(api.VerbPause):
		r.stoppedBy, r.progressAt = "", time.Now()
	}
}

// watchRollout notes what hostd says of a rollout.
func (s *simulation) watchRollout(stored []byte) {
	r := simDecode[record.Rollout](stored)
	s.logf("  rollout %s is %s: %s", r.Ref, r.State, r.Reason)
	if s.reached["rollout "+string(r.State)] = true; r.ForFailures {
		s.reached["rollout paused by failures"] = true
	}
	s.reached["rollout stopped: "+r.Reason] = true
}

// watchTarget holds a rollout to its consent at the moment that it starts a rebuild, and only then gives the intent.
func (s *simulation) watchTarget(stored []byte) {
	t := simDecode[record.Target](stored)
	i, host := slices.IndexFunc(s.rollouts, func(r *simRollout) bool { return r.UID == t.Rollout }), s.hostWithUID(t.Host)
	if i < 0 || host == nil { // then it can have no intent, so any write fails the run
		return
	}
	r, m := s.rollouts[i], host.machine
	was, listed := r.listed[t.Host]
	if listed && t.State == api.TargetSkipped {
		s.reached["target skipped: "+t.Reason] = true
	}
	if t.Deployment == "" || r.started[t.Host] == t.Deployment {
		return
	}
	storedHost := func(o *simObject) record.Host { return simDecode[record.Host](s.db.tables[store.Objects][o.key]) }
	s.logf("  %s: rollout %s starts its rebuild", m.name, r.Ref)
	if _, there := s.db.tables[store.Objects][host.key]; !there {
		return // a delete in the same commit has removed it
	}
	d, underWay := storedHost(host).Pending, 0
	for _, other := range s.every(api.KindHost) {
		if id := r.started[other.UID]; id != "" && s.db.tables[store.Objects][other.key] != nil {
			if h := storedHost(other); h.Pending.ID() == id && h.Life.Task.Verb == api.VerbRebuild && !h.Life.Task.Halted {
				underWay++
			}
		}
	}
	switch {
	case !listed || r.started[t.Host] != "":
		s.failf("by surprise: rollout %s rebuilds %s, which it did not list or has rebuilt before", r.Name, m.name)
	case r.stoppedBy != "":
		s.failf("by surprise: rollout %s rebuilds %s after a %s", r.Name, m.name, r.stoppedBy)
	case time.Since(r.progressAt) > simDay+time.Second:
		s.failf("by surprise: rollout %s rebuilds %s after %s with no progress", r.Name, m.name, time.Since(r.progressAt))
	case was != s.listing(host) || !host.due.IsZero() || !host.pausedAt.IsZero() || (host.onHold && was.claim == nil):
		s.failf("by surprise: rollout %s rebuilds %s, which has changed hands, is held or is in maintenance", r.Name, m.name)
	case underWay >= r.limit:
		s.failf("rollout %s rebuilds %s beside %d others", r.Name, m.name, underWay)
	}
	r.started[t.Host], r.progressAt = t.Deployment, time.Now()
	if d.ID() != t.Deployment {
		return // a request in the same commit has taken its place
	}
	if !slices.ContainsFunc(host.intents, func(i *simIntent) bool { return i.write == d.Hostname }) {
		s.failf("rollout %s gives %s the host name %s, which nobody asked for", r.Name, m.name, d.Hostname)
	}
	if s.reached["rollout rebuilds a host"] = true; was.claim != nil {
		was.claim.hostname, s.reached["rollout rebuilds a claim"] = d.Hostname, true
	}
	if len(r.started) > 1 {
		s.reached["rollout rebuilds a second target"] = true
	}
	m.disturbedAt = time.Now()
	s.intend(host, simIntent{verb: api.VerbRebuild, simWork: simWork{write: d.Hostname}})
}

// noteDeleteInRollout notes the goals that a delete reaches by covering a target of a live rollout.
func (s *simulation) noteDeleteInRollout(target, host *simObject) {
	for _, r := range s.rollouts {
		if _, listed := r.listed[host.UID]; listed && slices.ContainsFunc(s.live(host), func(i *simIntent) bool { return i.verb == api.VerbRebuild }) && r.started[host.UID] != "" {
			s.reached["delete of a "+string(target.Kind)+" during a rollout's rebuild"] = true
		}
	}
}
