package record

import (
	"iter"

	"github.com/hostd-project/hostd/api"
)

// Pool offers hosts to tenants.
type Pool struct {
	api.Meta
	Spec     api.PoolSpec `json:"spec"`
	Deletion *Deletion    `json:"deletion,omitempty"`
}

// Metadata implements Object.
func (p *Pool) Metadata() *api.Meta { return &p.Meta }

// Key implements Record.
func (p *Pool) Key() string { return Pools.Key(p.Ref) }

// WarmPools starts the index keys of the pools that keep hosts warm.
const WarmPools = "warm-pool/"

// IndexKeys implements Record.
func (p *Pool) IndexKeys() []string {
	keys := []string{ByUID(p.UID)}
	if p.Spec.Warm > 0 && p.Deletion == nil {
		keys = append(keys, WarmPools+p.UID)
	}
	if p.Spec.Conform && p.Deletion == nil {
		keys = append(keys, ConformingPools+p.UID)
	}
	return keys
}

// Pool returns the pool with a uid, or nil.
func (s *State) Pool(uid string) *Pool { return Find[*Pool](s, ByUID(uid)) }

// OfferedTo reports whether a tenant may claim from the pool.
func (p *Pool) OfferedTo(tenant string) bool {
	_, ok := p.Grant(tenant)
	return ok
}

// Grant returns the terms on which a tenant may claim from the pool, if it may.
func (p *Pool) Grant(tenant string) (api.Grant, bool) {
	if grant, ok := p.Spec.Tenants[tenant]; ok || tenant == p.Tenant {
		return grant, true
	}
	grant, ok := p.Spec.Tenants[EveryTenant]
	return grant, ok
}

// Wipe is the cleaning that brings a host to the pool's level.
func (p *Pool) Wipe() api.CleaningMode {
	if p.Spec.Level == api.DisksCleared {
		return api.CleanMetadata
	}
	return api.CleanFull
}

// Has reports whether a host is in the pool.
func (p *Pool) Has(h *Host) bool {
	selector, err := api.ParseSelector(p.Spec.Selector)
	return err == nil && h.Scope == p.Scope && selector.Matches(h.Labels)
}

// QuotaUsed counts the hosts that a tenant has from a pool. That includes those which are
// still being wiped after a forced release, or else such releases could empty the pool.
func (s *State) QuotaUsed(p *Pool, tenant string) int {
	return s.CountIndex(ByPool(p.UID)+tenant+"/") + s.CountIndex(QuotaKey(p.UID, tenant))
}

// HostsOf yields the hosts of a pool.
func (s *State) HostsOf(p *Pool) iter.Seq[*Host] {
	return func(yield func(*Host) bool) {
		selector, err := api.ParseSelector(p.Spec.Selector)
		for h := range Hosts.In(s, p.Scope) {
			if err != nil || (selector.Matches(h.Labels) && !yield(h)) {
				return
			}
		}
	}
}
