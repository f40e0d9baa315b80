package provisioner

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

func (s *simulation) createHost() {
	m := anyOf(s.dice, s.machines...)
	for _, spare := range s.machines {
		if spare.host == nil || !spare.host.goneAt.IsZero() {
			m = spare
		}
	}
	scope, request := s.someScope(!s.oneIn(10)), api.NewHost{
		NewMeta: s.named("h", 8), Login: &api.Login{Username: "admin", Password: "simulated"},
		Spec: api.HostSpec{
			BMC: api.BMC{Address: "sim://" + m.name}, Adopt: s.oneIn(6),
			Inspect:  anyOf(s.dice, api.InspectAgent, api.InspectBMC, api.InspectNone, api.InspectNone),
			Cleaning: anyOf(s.dice, api.CleanMetadata, api.CleanMetadata, api.CleanFull, api.CleanNone),
		},
	}
	request.Spec.RecordConsole = s.chance("record "+request.Name, 0).IntN(4) == 0
	request.Spec.Held = s.holds && s.oneIn(4)
	for _, other := range s.every(api.KindHost) {
		if other.renamed() {
			scope, request.Name = other.Scope, other.node.Name
		}
	}
	spec := request.Spec
	what := fmt.Sprintf("enrol %s as %s, backend=%t adopt=%t held=%t cleaning=%s", m.name, scope.Ref(request.Name), m.backend, spec.Adopt, spec.Held, spec.Cleaning)
	var host *simObject
	if s.holds && s.oneIn(4) {
		host = s.createNode(scope, what, request)
	} else if made, ok := simAsk(s, what, func(ctx context.Context, p *Provisioner) (api.Host, error) {
		return p.Hosts().Create(ctx, Call{}, scope, request)
	}); ok {
		host = s.note(made.Meta)
	}
	if host == nil {
		return
	}
	if m.host != nil && m.host.goneAt.IsZero() {
		s.failf("%s is enrolled twice", m.name)
	}
	m.host = host
	m.host.machine, m.host.cleaning = m, spec.Cleaning
	m.host.toAdopt, m.host.adopted, m.host.mayBeWritten = spec.Adopt, spec.Adopt, spec.Adopt
	// It has been somewhere else meanwhile.
	m.setPower(api.PowerOff)
	m.media, m.job = "", simJob{}
	m.distrust()
	for _, d := range m.disksAndDrives() {
		d.useElsewhere()
		d.host = m.host
	}
	if host.onHold = spec.Held || host.node != nil; host.onHold {
		host.dormant, s.reached["made held"] = true, true
	}
	if spec.Adopt || s.oneIn(15) || (host.onHold && s.oneIn(2)) {
		m.setPower(api.PowerOn)
	}
	if s.holds && !host.onHold && s.oneIn(10) {
		s.editHold(host)
	}
}

// askHost makes a request about a host, and reports whether it was acknowledged.
func (s *simulation) askHost(host *simObject, what string, request func(context.Context, *Provisioner) (api.Operation, error)) bool {
	op, ok := simAsk(s, host.machine.name+": "+what, request)
	if ok {
		host.machine.disturbedAt = time.Now()
		s.noteOperation(host, op.Verb)
	}
	return ok
}

// order is a request to write, with a host name that no other has.
func (s *simulation) order() api.Provision {
	hostname := fmt.Sprintf("os%x", s.dice.Uint32())
	ready, timeout := s.readiness(hostname)
	return api.Provision{
		Image: "http://localhost/never-fetched.img", Checksum: "sha256:" + strings.Repeat("ab", 32),
		FirstBoot: api.FirstBoot{Hostname: hostname}, Startup: api.Startup{Ready: ready, ReadyTimeoutSeconds: timeout, Handover: s.handover(hostname)},
		Mirroring: s.mirroring(hostname),
	}
}

// orderFor is an order that suits a machine.
func (s *simulation) orderFor(m *simMachine) api.Provision {
	order := s.order()
	if m.backend { // which refuses a kexec
		order.Handover = api.HandoverReboot
	}
	s.fitMirror(&order, m)
	return order
}

var simVerbs = []api.Verb{api.VerbProvision, api.VerbRebuild, api.VerbDeprovision, api.VerbClean, api.VerbInspect, api.VerbPower, api.VerbRetry, api.VerbAbort}

// useHost mostly asks for what has a chance of being accepted.
func (s *simulation) useHost(host *simObject) {
	switch {
	case s.oneIn(5):
		s.ask(host, anyOf(s.dice, simVerbs...))
	case host.shown.code == api.CodeFoundPoweredOn:
		s.letRegister(host)
	default:
		s.ask(host, anyOf(s.dice, s.likelyVerbs(host)...))
	}
}

func (s *simulation) likelyVerbs(host *simObject) []api.Verb {
	switch shown := host.shown; {
	case host.dormant:
		return []api.Verb{api.VerbRegister}
	case shown.state == api.StateAvailable && s.holds:
		return []api.Verb{api.VerbProvision, api.VerbProvision, api.VerbClean, api.VerbClean, api.VerbInspect, api.VerbPower, api.VerbAdopt}
	case shown.state == api.StateAvailable:
		return []api.Verb{api.VerbProvision, api.VerbProvision, api.VerbClean, api.VerbClean, api.VerbInspect}
	case shown.state == api.StateProvisioned:
		return []api.Verb{api.VerbRebuild, api.VerbDeprovision}
	case shown.state == api.StateQuarantined:
		return []api.Verb{api.VerbRetry, api.VerbClean}
	case shown.code != "":
		return []api.Verb{api.VerbRetry, api.VerbRetry, api.VerbAbort}
	}
	return simVerbs
}

func (s *simulation) ask(host *simObject, verb api.Verb) {
	if verb == api.VerbInspect && s.chanceNow("burn-in of "+host.Name).IntN(2) == 0 {
		verb = api.VerbBurnIn
	}
	r, shown := nodeapi.Request{Verb: verb, Provision: s.orderFor(host.machine), Power: s.powerRequest()}, host.shown.code
	if verb == api.VerbClean {
		s.clean(host, anyOf(s.dice, api.CleanMetadata, api.CleanFull, api.CleanFull))
		return
	}
	if s.askHost(host, string(verb), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		switch verb {
		case api.VerbProvision:
			return p.Provision(ctx, Call{}, host.Ref, r.Provision)
		case api.VerbRebuild:
			return p.Rebuild(ctx, Call{}, host.Ref, r.Provision)
		case api.VerbBurnIn:
			return p.BurnIn(ctx, Call{}, host.Ref, api.BurnIn{})
		case api.VerbPower:
			return p.SetPower(ctx, Call{}, host.Ref, r.Power)
		default:
			return p.Do(ctx, Call{}, host.Ref, verb)
		}
	}) {
		s.noteRequest(host, r, shown)
	}
}

// noteRequest notes an acknowledged request. shown is the error that the host had before it.
func (s *simulation) noteRequest(host *simObject, r nodeapi.Request, shown api.Code) {
	switch verb := r.Verb; verb {
	case api.VerbProvision, api.VerbRebuild:
		s.intend(host, simIntent{verb: verb, simWork: simWork{write: r.Provision.Hostname}})
		if r.Provision.Wanted() && verb == api.VerbProvision {
			s.rebuildMirror()
		}
		s.maybeInterrupt()
	case api.VerbDeprovision:
		s.intend(host, simIntent{verb: verb, simWork: simWork{wipe: strongest(host.cleaning)}})
		if s.maybeInterrupt(); s.oneIn(3) {
			s.next(onHost((*simulation).editCleaning))
		}
	case api.VerbClean:
		s.intend(host, simIntent{verb: verb, simWork: simWork{wipe: r.Clean.Mode}})
		if r.Clean.AcceptMissingDisks {
			host.machine.untrace()
		}
		s.maybeInterrupt()
	case api.VerbBurnIn:
		s.maybeInterrupt()
	case api.VerbRetry:
		if c := s.claimOn(host); c != nil && shown == api.CodeUnknownDisk { // the operator leaves the disks to the claim
			for _, d := range host.machine.disks {
				d.passesAs = c
			}
		}
		s.resume(host, false)
	case api.VerbAbort:
		s.withdraw(host, "an abort", nil)
	case api.VerbRegister:
		host.dormant, s.reached["registered by request"] = false, true
	case api.VerbAdopt:
		s.noteAdoption(host)
	default:
	}
}

func (s *simulation) powerRequest() api.SetPower {
	return api.SetPower{Action: anyOf(s.dice, api.TurnOn, api.TurnOff, api.Reboot), Hard: s.oneIn(2)}
}

func (s *simulation) clean(host *simObject, mode api.CleaningMode) {
	request := api.Clean{Mode: mode, AcceptMissingDisks: s.oneIn(2)}
	if s.askHost(host, fmt.Sprintf("clean %+v", request), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return p.Clean(ctx, Call{}, host.Ref, request)
	}) {
		s.noteRequest(host, nodeapi.Request{Verb: api.VerbClean, Clean: request}, "")
	}
}

func (s *simulation) moveHost(host *simObject) {
	to := s.someScope(s.oneIn(3))
	if !s.askHost(host, "move to "+to.Ref(host.Name).String(), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return p.Move(ctx, Call{}, host.Ref, api.Move(to))
	}) {
		return
	}
	if s.reached["move"] = true; to.Tenant != host.Tenant {
		s.checkMove(host, to.Tenant)
	}
	if host.node != nil {
		s.reached["node moved"] = true
	}
	host.Scope, host.goneAt, host.node = to, time.Time{}, nil
	host.key = record.Hosts.Key(host.Ref)
	s.objects[host.key] = host
}

func (s *simulation) createClaims() {
	pool, order := s.some(api.KindPool), s.order()
	if pool == nil {
		return
	}
	s.claim(pool, api.NewClaimBatch{Count: anyOf(s.dice, 0, 0, 0, 0, 0, min(2, len(s.machines))), NewClaim: api.NewClaim{
		NewMeta: s.named("c", 4), FirstBoot: order.FirstBoot,
		Spec: api.ClaimSpec{Pool: pool.String(), Selector: anyOf(s.dice, "", "", "", "rack=a"), Image: order.Image, Checksum: order.Checksum, Startup: order.Startup, Mirroring: order.Mirroring},
	}})
}

func (s *simulation) handOver() {
	for _, host := range s.every(api.KindHost) {
		if !host.adopted {
			continue
		}
		spec, pool := api.ClaimSpec{Adopt: true, Host: host.String()}, s.some(api.KindPool)
		if pool != nil && s.oneIn(2) {
			spec.Pool = pool.String()
		} else {
			pool = nil
		}
		s.claim(pool, api.NewClaimBatch{NewClaim: api.NewClaim{NewMeta: s.named("c", 4), Spec: spec}})
		if host.onHold && host.shown.state == api.StateProvisioned && s.claimOn(host) == nil {
			s.reached["hand-over of a held host refused"] = true
		}
		return
	}
}

func (s *simulation) claim(pool *simObject, request api.NewClaimBatch) {
	scope, applied := s.someScope(false), s.oneIn(6)
	what := fmt.Sprintf("claim %s, count=%d pool=%s host=%s", scope.Ref(request.Name), request.Count, request.Spec.Pool, request.Spec.Host)
	made, ok := simAsk(s, what, func(ctx context.Context, p *Provisioner) ([]api.Claim, error) {
		if request.Count > 0 {
			list, err := p.CreateClaimBatch(ctx, Call{}, scope, request)
			return list.Items, err
		}
		if applied && !request.Spec.Adopt {
			item := api.ApplyItem{
				Kind: api.KindClaim, Ref: scope.Ref(request.Name), Labels: record.JSON(request.Labels), Spec: record.JSON(request.Spec), FirstBoot: &request.FirstBoot,
			}
			if _, err := p.Claims().Get(item.Ref); err != nil { // or else it would be an edit
				if err := s.apply(ctx, p, item, api.ApplyOptions{AllowWrites: true}); err != nil {
					return nil, err
				}
				claim, err := p.Claims().Get(item.Ref)
				return []api.Claim{claim}, err
			}
		}
		claim, err := p.Claims().Create(ctx, Call{}, scope, request.NewClaim)
		return []api.Claim{claim}, err
	})
	if !ok {
		return
	}
	bound := false
	for i, claim := range made {
		c := s.note(claim.Meta)
		c.pool, c.hostname = pool, request.FirstBoot.Hostname
		if request.Count > 0 {
			c.batch, c.hostname = request.Name, fmt.Sprint(c.hostname, "-", i+1)
		}
		s.watchClaim(c, s.db.tables[store.Objects][c.key])
		if c.held != nil {
			s.focus, bound = c.held.machine, true
		} else {
			s.noteHeldHosts(c)
		}
	}
	if bound && request.Spec.Adopt && s.oneIn(2) {
		s.next(anyOf(s.dice, onHost(deleteHost), deleting(api.KindClaim)))
	} else if bound {
		s.maybeInterrupt()
	}
}

func (s *simulation) useClaim() {
	c, order, power := s.some(api.KindClaim), s.order(), s.powerRequest()
	switch {
	case c == nil:
	case c.held == nil && s.backup != nil:
		if _, ok := simAsk(s, "retry "+c.key, func(ctx context.Context, p *Provisioner) (api.Operation, error) {
			return p.RetryClaim(ctx, Call{}, c.Ref)
		}); ok {
			s.reached["claim retried after a restore"] = true
		}
	case s.oneIn(3):
		simAsk(s, "power "+c.key, func(ctx context.Context, p *Provisioner) (api.Operation, error) {
			return p.SetClaimPower(ctx, Call{}, c.Ref, power)
		})
	default:
		if _, ok := simAsk(s, "rebuild "+c.key+" as "+order.Hostname, func(ctx context.Context, p *Provisioner) (api.Operation, error) {
			return p.RebuildClaim(ctx, Call{}, c.Ref, order)
		}); !ok {
			return
		}
		if c.hostname = order.Hostname; c.held != nil { // or else it has been sent back to wait
			c.held.machine.disturbedAt = time.Now()
			s.intend(c.held, simIntent{verb: api.VerbRebuild, simWork: simWork{write: order.Hostname}})
		}
	}
}

func (s *simulation) deleteBatch() {
	var members []*simObject
	for _, c := range s.every(api.KindClaim) {
		if c.batch != "" && (members == nil || (c.batch == members[0].batch && c.Scope == members[0].Scope)) {
			members = append(members, c)
		}
	}
	if members == nil {
		return
	}
	ref, opts := members[0].Scope.Ref(members[0].batch), s.deleteOptions(api.KindClaim)
	if _, ok := simAsk(s, "delete batch "+ref.String()+" "+rules.DescribeDelete(opts), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return p.DeleteClaimBatch(ctx, Call{}, ref, opts)
	}); ok {
		for _, c := range members {
			s.promise(c, opts, s.deadline(c, opts))
		}
	}
}
