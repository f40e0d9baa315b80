package placement

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Availability is whether a host can be claimed, or why not. Its value is used in messages, as in "3 claimed".
type Availability string

// The availabilities.
const (
	Free          Availability = "free"
	Claimed       Availability = "claimed"
	Quarantined   Availability = "quarantined"
	Unclean       Availability = "not wiped to the pool's level (an operator can run `hostctl host clean`)"
	Unhealthy     Availability = "with critical health or a failed burn-in"
	Unconfirmed   Availability = "yet to be checked or conformed"
	Nonconforming Availability = "with no profile, or unable to conform to it"
	held          Availability = "held"
	occupied      Availability = "busy, protected, in maintenance or out of reach"
	unfit         Availability = "free but not what the claim asks for"
)

// AvailabilityOf says whether a pool that promises a wipe can hand the host to a
// claim. It is the one rule that keeps a dirty host from being handed on.
func AvailabilityOf(h *record.Host, wipe api.CleaningMode) Availability {
	life := h.Life
	switch failure := life.Failure(); {
	case h.Binding != nil:
		return Claimed
	case life.State == api.StateQuarantined:
		return Quarantined
	case h.Spec.Held:
		return held
	case life.State != api.StateAvailable || h.Spec.Protected || h.Spec.Maintenance != "" || record.NeedsMAC(h.Spec) != "":
		return occupied
	case life.Task.Verb == api.VerbBurnIn:
		return occupied
	case h.Unhealthy():
		return Unhealthy
	case life.Task.Verb == api.VerbConform || life.Unsettled.Staged:
		return occupied
	case !life.WipedTo(wipe):
		return Unclean
	case failure != nil && (failure.FromBMC || failure.Code == api.CodeMissing):
		return occupied
	}
	return Free
}

// barred says what keeps every claim from c's namespace to c's pool from being bound, or returns "".
func barred(s *record.State, c *record.Claim) (waiting string) {
	switch pool := s.Pool(c.Pool); {
	case pool == nil || pool.Deletion != nil || s.CheckActive(pool.Scope) != nil:
		return fmt.Sprintf("pool %q, which has been deleted; delete the claim", c.Spec.Pool)
	case !pool.OfferedTo(c.Tenant):
		return fmt.Sprintf("pool %q to be offered to tenant %q again", pool.Name, c.Tenant)
	case s.CheckActive(c.Scope) != nil:
		return "its own deletion"
	}
	return ""
}

// Match picks the hosts that Plan would for c's group, or says what the group waits for.
func Match(s *record.State, c *record.Claim, now time.Time) (picked []*record.Host, waiting string) {
	if why := barred(s, c); why != "" {
		return nil, why
	}
	q, pool := queueOf(s), s.Pool(c.Pool)
	g, waits := q.groups.Get(record.ByGroup(c))
	switch {
	case !waits: // a watcher can be shown a claim as it was before it was bound or deleted
		return nil, ""
	case c.Held:
		return nil, "`hostctl claim retry`, as hostd was restored from a backup"
	case g.held:
		return nil, "`hostctl claim retry` of the rest of its batch"
	}
	if why := OverQuota(s, pool, c.Tenant, g.size); why != "" {
		return nil, why
	}
	st := q.stockOf(pool)
	free := g.fit.countIn(st.free)
	if free < g.size {
		return nil, st.shortage(pool, g.size, free, c.Spec.MinGPUs)
	}
	r := newRound(s, now)
	for served, numbers := range r.turns {
		if served == g && numbers != nil {
			return r.records(numbers), ""
		}
		if served == g || !g.fit.overlaps(r.left) {
			break
		}
	}
	return nil, fmt.Sprintf("its turn: the free hosts that fit it in pool %q are kept for older claims", pool.Name)
}

// shortage says that a group needs more hosts than the free ones that fit it.
func (st *stock) shortage(pool *record.Pool, need, free, gpus int) string {
	wanted := record.Counted(need, "free host")
	if gpus > 0 {
		wanted += " with at least " + record.Counted(gpus, "GPU")
	}
	waiting := fmt.Sprintf("%s: pool %q has %s", wanted, pool.Name, record.Counted(st.total, "host"))
	for _, is := range []Availability{Free, unfit, Claimed, Quarantined, Unhealthy, Unclean, Unconfirmed, Nonconforming, held, occupied} {
		n := st.counts[is]
		switch is {
		case Free:
			n = free
		case unfit:
			n = st.counts[Free] - free
		}
		if n > 0 {
			waiting += fmt.Sprintf(", %d %s", n, is)
		}
	}
	if st.stopped() {
		waiting += "; it has stopped conforming hosts, since several have failed"
	}
	return waiting
}

// OverQuota says what a tenant waits for if need more hosts would take it past its quota, or returns "".
func OverQuota(s *record.State, pool *record.Pool, tenant string, need int) (waiting string) {
	grant, _ := pool.Grant(tenant)
	if grant.Quota == nil {
		return ""
	}
	if held := s.QuotaUsed(pool, tenant); held+need > *grant.Quota {
		return fmt.Sprintf("room in the quota: tenant %q holds %d of its %d in pool %q, and this is %d more",
			tenant, held, *grant.Quota, pool.Name, need)
	}
	return ""
}

// MayLetBind reports whether the change of a record could let a waiting claim be bound. Either can be nil.
func MayLetBind(before, after record.Record) bool {
	switch r := cmp.Or(after, before).(type) {
	case *record.Host:
		// A host that stops being of use counts too, since a batch may then stop keeping others.
		old, _ := before.(*record.Host)
		if old == nil || after == nil {
			return after == nil || standingOf(r).cleared == Free
		}
		is, was := standingOf(r), standingOf(old)
		is.warmth = was.warmth // which decides only which host a claim gets
		return is != was || old.QuotaKey != r.QuotaKey || ((is.cleared == Free || is.returning) && !alike(entryOf(old), entryOf(r)))
	case *record.Claim:
		// A new claim is tried as it is made, but a batch needs to be tried again at NextTurn.
		return after == nil || (r.Host == "" && (before != nil || r.Batch != ""))
	case *record.Pool:
		return true
	}
	return false
}
