package provisioner

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/explain"
)

// ExplainHost says what a host is doing or waiting for, or how the last one of that name was left.
func (p *Provisioner) ExplainHost(call Call, ref api.Ref) (api.Explanation, error) {
	s := p.live.Load()
	h, err := lookup[*hostRecord](s, hosts, ref, "")
	if err != nil {
		return s.explainGone(api.KindHost, ref, err)
	}
	return explain.Host(p.facts(s, call, h)), nil
}

// ExplainClaim is ExplainHost for the holder of a claim.
func (p *Provisioner) ExplainClaim(call Call, ref api.Ref) (api.Explanation, error) {
	s := p.live.Load()
	c, err := lookup[*claimRecord](s, claims, ref, "")
	if err != nil {
		return s.explainGone(api.KindClaim, ref, err)
	}
	claim, h := p.viewClaim(s, c), s.hostOf(c)
	if h == nil {
		return explain.Claim(claim), nil
	}
	facts := p.facts(s, call, h)
	facts.Claim = &claim
	return explain.Host(facts), nil
}

func (p *Provisioner) facts(s *state, call Call, h *hostRecord) explain.Facts {
	f := explain.Facts{
		Host: p.viewHost(s, h), Life: h.Life, Env: p.env(s, h), Now: now(), Confined: call.Confined,
		ServesDHCP: p.cfg.ServesLoaders, BootURL: p.cfg.BootURL, AgentURL: p.cfg.AgentURL, MaxDeploys: p.cfg.MaxDeploys,
	}
	if h.Life.Queued() {
		for other := range scanIndex[*hostRecord](s, queued) {
			if other.UID == h.UID {
				break
			}
			f.Ahead++
		}
	}
	return f
}

// explainGone returns notFound if there is no tombstone either.
func (s *state) explainGone(kind api.Kind, ref api.Ref, notFound error) (api.Explanation, error) {
	var last *tombstoneRecord
	for t := range scan[*tombstoneRecord](s, tombstones.key(ref)+"/") {
		if t.Ref == ref && t.Status.Of == kind {
			last = t
		}
	}
	if last == nil {
		return api.Explanation{}, notFound
	}
	return explain.Tombstone(last.Tombstone), nil
}
