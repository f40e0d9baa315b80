package provisioner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// simOperation is one thing that the operator does.
type simOperation func(*simulation)

// onHost does something to a host, most often to the same one as last time.
func onHost(do func(*simulation, *simObject)) simOperation {
	return func(s *simulation) {
		if host := s.someMachine().host; host != nil && host.goneAt.IsZero() {
			do(s, host)
		} else {
			s.createHost()
		}
	}
}

func asking(verb api.Verb) simOperation {
	return onHost(func(s *simulation, host *simObject) { s.ask(host, verb) })
}

func deleting(kinds ...api.Kind) simOperation {
	return func(s *simulation) {
		o := s.some(anyOf(s.dice, kinds...))
		if o == nil {
			return
		}
		if o.held != nil { // then the host goes to the next tenant
			s.focus = o.held.machine
			s.next(anyOf(s.dice, idle, (*simulation).changeDisks, s.someInterruption()), (*simulation).createClaims)
		}
		s.delete(o, s.deleteOptions(o.Kind))
	}
}

func deleteHost(s *simulation, host *simObject) { s.delete(host, s.deleteOptions(api.KindHost)) }

type simChoice struct {
	weight int
	do     simOperation
}

func idle(*simulation) {}

// someInterruption is something that can befall work which is under way or has stopped.
func (s *simulation) someInterruption() simOperation {
	return anyOf(s.dice,
		asking(api.VerbAbort), asking(api.VerbAbort), asking(api.VerbRetry), onHost(deleteHost), onHost(deleteHost),
		onHost((*simulation).editKeepList), onHost((*simulation).editCleaning), onHost((*simulation).editMaintenance),
		onHost((*simulation).mendPassword), onHost((*simulation).editAddress), onHost((*simulation).repair), onHost((*simulation).replaceHardware),
		(*simulation).changeDisks, (*simulation).changeBoard, (*simulation).takeBackup, (*simulation).restore, (*simulation).sleepLong,
	)
}

var simChoices = []simChoice{
	{1, (*simulation).createTenant},
	{1, (*simulation).createNamespace},
	{2, (*simulation).createHost},
	{2, (*simulation).createPool},
	{1, (*simulation).editPool},
	{5, (*simulation).editWarm},
	{12, (*simulation).createClaims},
	{4, (*simulation).handOver},
	{5, (*simulation).useClaim},
	{6, (*simulation).startRollout},
	{1, (*simulation).steerRollout},
	{24, onHost((*simulation).useHost)},
	{4, onHost((*simulation).moveHost)},
	{8, onHost((*simulation).interruptKexec)},
	{2, onHost((*simulation).rescue)},
	{7, onHost((*simulation).useAndRescue)},
	{4, onHost((*simulation).bootOnce)},
	{1, onHost((*simulation).editLabel)},
	{1, onHost((*simulation).editProtection)},
	{2, onHost((*simulation).editMaintenance)},
	{2, onHost((*simulation).editCleaning)},
	{3, onHost((*simulation).editKeepList)},
	{2, onHost((*simulation).mendPassword)},
	{1, onHost((*simulation).editAddress)},
	{1, onHost((*simulation).loseCredential)},
	{3, onHost((*simulation).repair)},
	{1, onHost((*simulation).replaceHardware)},
	{7, deleting(api.KindClaim)},
	{2, (*simulation).deleteBatch},
	{3, onHost(deleteHost)},
	{3, deleting(api.KindPool, api.KindNamespace, api.KindTenant)},
	{8, (*simulation).changeDisks},
	{2, (*simulation).changeBoard},
	{3, (*simulation).breakBMC},
	{3, (*simulation).breakStore},
	{2, (*simulation).restartSomehow},
	{2, (*simulation).takeBackup},
	{2, (*simulation).restore},
	{1, (*simulation).sleepLong},
	{1, func(s *simulation) { s.pass(upTo(s.dice, time.Hour)) }},
}

// pickHabits makes each seed's operator do some things often and others never. That
// reaches long sequences of a few operations, which an even mix hardly ever does.
func (s *simulation) pickHabits() {
	s.habits = append(s.habits, onHost((*simulation).useHost))
	for _, choice := range simChoices {
		for range choice.weight * anyOf(s.dice, 0, 1, 1, 3) {
			s.habits = append(s.habits, choice.do)
		}
	}
	if s.conforms {
		s.addHabits(simConformChoices)
	}
	if s.holds {
		s.addHabits(simHoldChoices)
	}
	if s.holds && s.conforms { // few seeds have both
		s.next(onHost((*simulation).holdInPool))
	}
}

// addHabits adds the habits of some seeds, and has the operator begin with one of them.
func (s *simulation) addHabits(choices []simChoice) {
	var habits []simOperation
	for _, choice := range choices {
		habits = append(habits, slices.Repeat([]simOperation{choice.do}, choice.weight)...)
	}
	s.habits = append(s.habits, habits...)
	s.next(anyOf(s.dice, habits...))
}

// next has the operator do these things before any other, to the same machine.
func (s *simulation) next(operations ...simOperation) { s.agenda = append(operations, s.agenda...) }

// maybeInterrupt follows a request for work. Often the work is then stopped by a rejected login, interrupted, or both.
func (s *simulation) maybeInterrupt() {
	if s.habits == nil || s.oneIn(2) {
		return
	}
	s.next(s.someInterruption(), anyOf(s.dice, asking(api.VerbRetry), s.someInterruption()))
	if m := s.focus; s.oneIn(3) {
		m.fault, m.faultUntil = simRejected, time.Now().Add(time.Second)
		s.logf("every call to %s meets a fault for a second: %s", m.name, m.fault)
		s.pass(time.Second)
	}
}

// someMachine is mostly the one that the operator dealt with last.
func (s *simulation) someMachine() *simMachine {
	if !s.following && s.oneIn(3) {
		s.focus = anyOf(s.dice, s.machines...)
	}
	return s.focus
}

// operate does one thing, and lets a moment or a while pass.
func (s *simulation) operate() {
	do := anyOf(s.dice, s.habits...)
	if s.following = len(s.agenda) > 0; s.following {
		do, s.agenda = s.agenda[0], s.agenda[1:]
	}
	do(s)
	longest := anyOf(s.dice, 3*time.Millisecond, time.Second, 10*time.Second, time.Minute, time.Minute)
	if len(s.agenda) > 0 {
		longest = min(longest, 10*time.Second)
	}
	s.pass(upTo(s.dice, longest))
	s.checkNobodyWaitsInVain()
}

// furnish gives most seeds a site on which claims can be bound.
func (s *simulation) furnish() {
	s.noteTenant(s.daemon.p.db.State().Tenant(api.Default).Meta)
	s.createTenant()
	s.createNamespace()
	s.createPool()
	for range s.machines {
		s.createHost()
	}
	s.pass(30 * time.Second)
	for _, host := range s.every(api.KindHost) {
		if host.dormant && !s.oneIn(4) {
			s.ask(host, api.VerbRegister)
			s.pass(time.Second)
		}
		if !s.oneIn(5) {
			s.clean(host, anyOf(s.chance("first wipe", 0), api.CleanFull, api.CleanFull, api.CleanFull, api.CleanMetadata))
		}
	}
	s.pass(upTo(s.dice, 2*time.Minute))
	s.pickHabits()
}

// simAsk makes a request, and reports whether it was acknowledged.
func simAsk[T any](s *simulation, what string, request func(context.Context, *Provisioner) (T, error)) (answer T, ok bool) {
	var err error
	p := s.daemon.p
	s.unlocked(func() { answer, err = request(context.Background(), p) })
	if err != nil {
		code := api.AsError(err).Code
		if s.logf("%s: refused, %s", what, code); code == api.CodeInternal {
			s.failf("%s: %v", what, err)
		}
		return answer, false
	}
	s.logf("%s", what)
	if op, ok := any(answer).(api.Operation); ok && op.ID != "" {
		s.operations = append(s.operations, op)
	}
	return answer, true
}

// some returns one of a kind, or nil.
func (s *simulation) some(kind api.Kind) *simObject {
	if all := s.every(kind); len(all) > 0 {
		return anyOf(s.dice, all...)
	}
	return nil
}

// someScope favours the scope of a pool, if asked to.
func (s *simulation) someScope(nearPool bool) api.Scope {
	if pool := s.some(api.KindPool); pool != nil && nearPool {
		return pool.Scope
	}
	if ns := s.some(api.KindNamespace); ns != nil {
		return api.Scope{Tenant: ns.Tenant, Namespace: ns.Name}
	}
	return api.Scope{Tenant: api.Default, Namespace: api.Default}
}

// named draws from few names, so that they are reused.
func (s *simulation) named(prefix string, among int) api.NewMeta {
	return api.NewMeta{Name: fmt.Sprint(prefix, s.dice.IntN(among)), Labels: map[string]string{"rack": anyOf(s.dice, "a", "a", "a", "a", "a", "b")}}
}

func (s *simulation) createTenant() {
	meta := s.named("t", 2)
	if tenant, ok := simAsk(s, "create tenant "+meta.Name, func(ctx context.Context, p *Provisioner) (api.Tenant, error) {
		return p.Tenants().Create(ctx, Call{}, api.Scope{}, api.NewScope{NewMeta: meta})
	}); ok {
		s.noteTenant(tenant.Meta)
	}
}

func (s *simulation) noteTenant(meta api.Meta) {
	s.note(meta)
	s.note(s.daemon.p.db.State().Namespace(api.Scope{Tenant: meta.Name, Namespace: api.Default}).Meta)
}

func (s *simulation) createNamespace() {
	scope, meta := api.Scope{Tenant: s.someScope(false).Tenant}, s.named("n", 2)
	if ns, ok := simAsk(s, "create namespace "+scope.Ref(meta.Name).String(), func(ctx context.Context, p *Provisioner) (api.Namespace, error) {
		return p.Namespaces().Create(ctx, Call{}, scope, api.NewScope{NewMeta: meta})
	}); ok {
		s.note(ns.Meta)
	}
}

func (s *simulation) createPool() {
	scope, meta := s.someScope(s.oneIn(2)), s.named("p", 2)
	spec := api.PoolSpec{
		Selector: anyOf(s.dice, "", "", "rack=a"), Level: anyOf(s.dice, api.DisksErased, api.DisksCleared),
		Tenants: map[string]api.Grant{record.EveryTenant: {Quota: anyOf(s.dice, nil, nil, new(2))}}, Warm: anyOf(s.dice, 0, 0, 0, 0, 1),
	}
	if pool, ok := simAsk(s, fmt.Sprintf("create pool %s, %s", scope.Ref(meta.Name), spec.Level), func(ctx context.Context, p *Provisioner) (api.Pool, error) {
		return p.Pools().Create(ctx, Call{}, scope, api.NewPool{NewMeta: meta, Spec: spec})
	}); ok {
		s.note(pool.Meta).level = spec.Level
	}
}

func (s *simulation) editPool() {
	pool, level := s.some(api.KindPool), anyOf(s.dice, api.DisksErased, api.DisksCleared)
	if pool == nil {
		return
	}
	if _, ok := simAsk(s, fmt.Sprintf("set %s to %s", pool.key, level), func(ctx context.Context, p *Provisioner) (api.Pool, error) {
		return p.Pools().Patch(ctx, Call{}, pool.Ref, fmt.Appendf(nil, `{"spec":{"level":%q}}`, level))
	}); ok {
		pool.level = level
		for _, c := range s.every(api.KindClaim) {
			if c.pool == pool && c.boundAt.Equal(time.Now()) { // in the same commit, so at either level
				c.level, c.wipe = api.DisksCleared, api.CleanFull
			}
			if c.pool == pool && c.held != nil && level == api.DisksErased { // a raised level holds for the claims that have a host
				c.wipe = api.CleanFull
				s.strengthen(c.held, c.wipe)
			}
		}
	}
}

func (s *simulation) breakBMC() {
	m, d := s.someMachine(), upTo(s.dice, anyOf(s.dice, 20*time.Second, 3*time.Minute))
	if s.oneIn(5) {
		m.settingsTake = d
		s.logf("%s has settings pending, which take %s", m.name, d)
		return
	}
	m.fault, m.faultUntil = anyOf(s.dice, simFaults...), time.Now().Add(d)
	s.logf("every call to %s meets a fault for %s: %s", m.name, d, m.fault)
	if m.fault == simRefused { // chance alone seldom has a refusal outlast a delete
		s.focus = m
		s.next(onHost(deleteHost))
	}
}

func (s *simulation) deleteOptions(kind api.Kind) (opts api.DeleteOptions) {
	switch s.dice.IntN(6) {
	case 0:
		opts.Force = true
	case 1, 2, 3:
		opts.Deadline = upTo(s.dice, anyOf(s.dice, 10*time.Second, time.Minute, 10*time.Minute))
	}
	opts.Evict = kind != api.KindClaim && !s.oneIn(4)
	if kind != api.KindClaim && kind != api.KindPool {
		opts.Wipe = s.oneIn(5)
		opts.KeepRunning = !opts.Wipe && s.oneIn(4)
	}
	return opts
}

func (s *simulation) delete(o *simObject, opts api.DeleteOptions) {
	if _, ok := simAsk(s, "delete "+o.key+" "+rules.DescribeDelete(opts), func(ctx context.Context, p *Provisioner) (api.Operation, error) {
		return map[api.Kind]func(context.Context, Call, api.Ref, api.DeleteOptions) (api.Operation, error){
			api.KindTenant: p.Tenants().Delete, api.KindNamespace: p.Namespaces().Delete,
			api.KindHost: p.Hosts().Delete, api.KindPool: p.Pools().Delete, api.KindClaim: p.Claims().Delete,
		}[o.Kind](ctx, Call{}, o.Ref, opts)
	}); ok {
		s.promise(o, opts, s.deadline(o, opts))
		if !s.ending && s.oneIn(4) { // what happens to a delete under way matters most
			s.pass(upTo(s.dice, anyOf(s.dice, 3*time.Millisecond, time.Second)))
			anyOf(s.dice, (*simulation).breakStore, (*simulation).breakBMC, (*simulation).restartSomehow, s.someInterruption())(s)
		}
	}
}

// deadline is the one that was asked for, or else the one that the daemon announces.
func (s *simulation) deadline(o *simObject, opts api.DeleteOptions) time.Time {
	if opts.Force || opts.Deadline > 0 {
		return time.Now().Add(opts.Deadline)
	}
	due := time.Now()
	switch r := record.Get[record.Record](s.daemon.p.db.State(), o.key).(type) {
	case *record.Host:
		due = r.Life.Deletion.Deadline
	case *record.Claim:
		due = r.Deletion.Deadline
	case *record.Pool:
		due = r.Deletion.Deadline
	case *record.Scope:
		due = r.Deletion.Deadline
	}
	if time.Until(due) > 48*time.Hour {
		s.failf("%s was given %s to go", o.key, time.Until(due))
	}
	if due.Before(time.Now()) && o.due.IsZero() {
		return time.Now()
	}
	return due
}

// deleteEverything deletes the tenants, with the machines as faulty as ever.
func (s *simulation) deleteEverything() {
	s.ending = true
	s.pass(max(0, time.Until(s.db.brokenUntil)) + time.Second)
	for _, host := range s.every(api.KindHost) {
		if host.protected {
			s.editProtection(host)
		}
	}
	for _, tenant := range s.every(api.KindTenant) {
		opts := api.DeleteOptions{Evict: true, KeepRunning: s.oneIn(8), Deadline: upTo(s.dice, 5*time.Minute)}
		if s.delete(tenant, opts); opts.KeepRunning && tenant.goneAt.IsZero() { // which can be refused
			opts.KeepRunning = false
			s.delete(tenant, opts)
		}
		if tenant.due.IsZero() {
			s.failf("%s cannot be deleted", tenant.key)
		}
	}
	for wait := time.Minute; len(s.all) > 0 && s.failure == ""; wait *= 2 {
		s.pass(wait)
	}
}
