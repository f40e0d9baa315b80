package provisioner

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func init() {
	simGoals = append(simGoals, "conformed by a pool", "new volumes wiped by a pool", "claim bound in a conforming pool", "pool's consent ends during a conform")
}

// simUpkeep is set in a conform that a pool has asked for.
type simUpkeep struct {
	pool *simObject
	// checks is set if it is only to read the machine.
	checks bool
	// empty are the disks that seemed clean when it began, and the drives beneath them.
	empty []*simDisk
	// unkeptAt is when the pool was seen to have lost its consent.
	unkeptAt time.Time
}

// spares reports whether a pool has to leave a disk alone. A volume that it has made is judged by its drives, when it is made.
func (u *simUpkeep) spares(d *simDisk) bool {
	return d.seems() == api.DisksDirty && !slices.Contains(u.empty, d) && (d.volume == nil || d.changed)
}

func (s *simulation) setPoolConforms(pool *simObject, on bool) {
	may, must := pool.mayConform, pool.mustConform
	pool.mayConform, pool.mustConform = may || on, must && on
	if _, ok := simAsk(s, fmt.Sprintf("have %s conform: %t", pool.key, on), func(ctx context.Context, p *Provisioner) (api.Pool, error) {
		return p.Pools().Patch(ctx, Call{}, pool.Ref, fmt.Appendf(nil, `{"spec":{"conform":%t}}`, on))
	}); ok {
		may, must = on, on
	}
	pool.mayConform, pool.mustConform = may, must
}

// conformPool has a pool keep the host conforming, and then claims from it.
func (s *simulation) conformPool(host *simObject) {
	pools := slices.DeleteFunc(s.every(api.KindPool), func(pool *simObject) bool { return pool.Scope != host.Scope })
	if len(pools) == 0 || !s.bringToRest(host) {
		return
	}
	if s.giveProfile(host); host.shown.state != api.StateProvisioned && host.shown.disks != api.DisksErased {
		s.clean(host, api.CleanFull)
		waitAMinute(s)
	}
	s.setPoolConforms(pools[0], true)
	s.next(waitAMinute, (*simulation).createClaims, waitAMinute, onHost((*simulation).tamper), deleting(api.KindClaim), waitAMinute)
	s.pass(3 * time.Second) // for the check
	switch c := host.conform; {
	case c == nil || c.pool == nil || c.checks || !host.machine.conforming():
	case s.holds && !s.oneIn(4):
		s.editHold(host)
		waitAMinute(s)
	case s.oneIn(3):
		s.reached["pool's consent ends during a conform"] = true
		s.stopConformingPool()
	case s.oneIn(2):
		s.interruptConform(host.machine)
	}
}

func (s *simulation) stopConformingPool() {
	for _, pool := range s.every(api.KindPool) {
		if pool.mayConform {
			s.setPoolConforms(pool, false)
		}
	}
}

// watchUpkeep takes a pool's request for an intent, if the pool has the consent to make it.
func (s *simulation) watchUpkeep(host *simObject, stored []byte) {
	if !bytes.Contains(stored, []byte(`"upkeep"`)) {
		return
	}
	h, m := simDecode[struct {
		Operation string
		Upkeep    *record.Upkeep
		Conform   struct {
			Profile struct{ Spec api.ProfileSpec }
		}
	}](stored), host.machine
	u := h.Upkeep
	if !u.In(record.UpkeepChecking, record.UpkeepChanging, record.UpkeepWiping) {
		return
	}
	if h.Operation == host.poolOperation || !s.startedByPool(h.Operation) {
		// A change turns back into a check if someone has switched the machine on.
		if c := host.conform; c != nil && u.Stage == record.UpkeepChecking {
			c.checks = true
		}
		return
	}
	host.poolOperation = h.Operation
	s.logf("  %s: its pool begins %s", m.name, u.Stage)
	i := slices.IndexFunc(s.all, func(o *simObject) bool { return o.UID == u.Pool })
	if i < 0 || !s.all[i].mayConform || s.all[i].Scope != host.Scope || s.claimOn(host) != nil || host.onHold {
		s.failf("by surprise: a pool began %s %s, without the consent, under a claim or while it is held", u.Stage, m.name)
		return
	}
	if m.disturbedAt = time.Now(); u.Stage == record.UpkeepWiping {
		s.reached["new volumes wiped by a pool"] = true
		s.intend(host, simIntent{verb: api.VerbClean, simWork: simWork{wipe: u.Wiped.Mode}, byPool: true})
		return
	}
	c := &simConform{
		host: host, operation: h.Operation, spec: h.Conform.Profile.Spec, Conform: api.Conform{AllowDataLoss: true},
		simUpkeep: simUpkeep{pool: s.all[i], checks: u.Stage == record.UpkeepChecking},
	}
	for _, d := range m.disks {
		if d.seems() == api.DisksDirty {
			continue
		}
		if c.empty = append(c.empty, d); d.volume != nil {
			c.empty = append(c.empty, m.raid.drives(d.volume.Drives)...)
		}
	}
	s.noteConform(c)
}

// startedByPool tells a pool's operation from that of an abort or a retry of it.
func (s *simulation) startedByPool(id string) bool {
	verb := simDecode[struct{ Verb api.Verb }](s.db.tables[store.Objects][string(record.Operations)+id]).Verb
	return verb == api.VerbConform || verb == api.VerbClean
}

func (s *simulation) watchPoolsConsent(c *simConform) {
	switch {
	case c.pool == nil:
	case c.pool.mayConform && c.pool.due.IsZero() && !c.host.onHold:
		c.unkeptAt = time.Time{}
	case c.unkeptAt.IsZero():
		c.unkeptAt = time.Now()
	}
}

// checkBindingConforms fails if a conforming pool hands out a machine that has drifted, unless that happened unseen while it was free.
func (s *simulation) checkBindingConforms(claim *simObject, m *simMachine) {
	if claim.pool == nil || !claim.pool.mustConform {
		return
	}
	s.reached["claim bound in a conforming pool"] = true
	profile, c := s.profileOf(m.host), m.host.conform
	if profile == nil || c == nil {
		s.failf("claim %s got %s, which its pool has not checked", claim.Ref, m.name)
	} else if what := m.differs(profile.spec); what != "" && (!c.meddled || c.tampered) {
		s.failf("claim %s got %s from a conforming pool, and %s", claim.Ref, m.name, what)
	}
}
