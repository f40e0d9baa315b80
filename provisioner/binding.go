package provisioner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// link ties a claim and a host together, and puts the claim.
func (tx *txn) link(c *claimRecord, h *hostRecord) {
	h.Hold = &hold{UID: c.UID, Claim: c.Ref, Wipe: c.Wipe, Since: h.Events}
	c.Host, c.HostName, c.Deployment = h.UID, h.Name, nil
	tx.put(c)
}

// bindWaiting binds every group of claims that can be, oldest first.
func (tx *txn) bindWaiting() error {
	var groups []*claimRecord
	for c := range scanIndex[*claimRecord](tx.state, unbound) {
		if len(groups) == 0 || groups[len(groups)-1].Group != c.Group {
			groups = append(groups, c)
		}
	}
	empty := map[string]bool{} // the pools that are known to have no free host
	for _, first := range groups {
		pool := tx.pool(first.Pool)
		if pool == nil || empty[pool.UID] {
			continue
		}
		bound, err := tx.bindGroup(first, pool)
		if err != nil {
			return err
		}
		if !bound {
			empty[pool.UID] = viewPool(tx.state, pool).Status.Free == 0
		}
	}
	return nil
}

// bindGroup binds all the claims of a group, or none.
func (tx *txn) bindGroup(first *claimRecord, pool *poolRecord) (bool, error) {
	picked, _ := tx.match(first)
	if picked == nil {
		return false, nil
	}
	for i, c := range slices.SortedFunc(scanIndex[*claimRecord](tx.state, first.groupPrefix()), byNumber) {
		if err := tx.bind(edit(c), edit(picked[i]), pool); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (tx *txn) bind(c *claimRecord, h *hostRecord, pool *poolRecord) error {
	h.Pending, c.Wipe = c.Deployment.onHost(h), pool.wipe()
	tx.link(c, h)
	tx.endOperation(h.Operation, api.Errorf(api.CodeCancelled, "the host was claimed"))
	h.Operation = c.Operation
	tx.addEvents(h, tx.requestEvent(Call{}, h, "bound to claim "+c.String()))
	return tx.advance(h, statemachine.Request{Verb: api.VerbProvision})
}

// match picks a host for every claim in c's group, or says what they wait for.
func (s *state) match(c *claimRecord) (picked []*hostRecord, waiting string) {
	pool, need := s.pool(c.Pool), s.countIndex(c.groupPrefix())
	switch {
	case pool == nil || pool.Deletion != nil || s.checkActive(pool.Scope) != nil:
		return nil, fmt.Sprintf("pool %q, which has been deleted; delete the claim", c.Spec.Pool)
	case !pool.offeredTo(c.Tenant):
		return nil, fmt.Sprintf("pool %q to be offered to tenant %q again", pool.Name, c.Tenant)
	case s.checkActive(c.Scope) != nil:
		return nil, "its own deletion"
	case c.Held:
		return nil, "`hostctl claim retry`, as hostd was restored from a backup"
	case s.groupHeld(c):
		return nil, "`hostctl claim retry` of the rest of its batch"
	}
	if why := s.overQuota(pool, c.Tenant, need); why != "" {
		return nil, why
	}
	const unfit standing = "free but not what the claim asks for"
	selector, _ := api.ParseSelector(c.Spec.Selector) // checked when the claim was made
	counts, total := map[standing]int{}, 0
	for h := range pool.hosts(s) {
		is := h.standing(pool.wipe())
		if is == free && (!selector.Matches(h.Labels) || !h.fits(c.Spec) || h.checkRuns(c.Deployment) != nil) {
			is = unfit
		}
		if total, counts[is] = total+1, counts[is]+1; is == free {
			picked = append(picked, h)
		}
	}
	if len(picked) >= need {
		// The smallest that will do, so that the large ones are there for those who need them.
		slices.SortStableFunc(picked, func(a, b *hostRecord) int {
			x, y := a.hardware(), b.hardware()
			return cmp.Or(cmp.Compare(x.MemoryBytes, y.MemoryBytes), cmp.Compare(x.CPUs, y.CPUs))
		})
		return picked[:need], ""
	}
	waiting = fmt.Sprintf("%s: pool %q has %s", counted(need, "free host"), pool.Name, counted(total, "host"))
	for _, is := range []standing{free, unfit, claimed, quarantined, unclean, occupied} {
		if counts[is] > 0 {
			waiting += fmt.Sprintf(", %d %s", counts[is], is)
		}
	}
	return nil, waiting
}

// held includes the hosts that are still being wiped, or forced releases could empty a pool.
func (s *state) held(pool *poolRecord, tenant string) int {
	return s.countIndex(byHolder(pool.UID, tenant)) + s.countIndex(byDebtor(pool.UID, tenant))
}

func (s *state) overQuota(pool *poolRecord, tenant string, need int) (waiting string) {
	grant, _ := pool.grant(tenant)
	if held := s.held(pool, tenant); grant.Quota != nil && held+need > *grant.Quota {
		return fmt.Sprintf("room in the quota: tenant %q holds %d of its %d in pool %q, and this is %d more",
			tenant, held, *grant.Quota, pool.Name, need)
	}
	return ""
}

func (h *hostRecord) hardware() *api.Hardware { return cmp.Or(h.Hardware, &api.Hardware{}) }

func (h *hostRecord) fits(spec api.ClaimSpec) bool {
	has := h.hardware()
	return (spec.Host == "" || spec.Host == h.Name) && has.CPUs >= spec.MinCPUs && has.MemoryBytes >= spec.MinMemoryBytes &&
		(spec.MinDiskBytes == 0 || slices.ContainsFunc(has.DiskBytes, func(size int64) bool { return size >= spec.MinDiskBytes }))
}
