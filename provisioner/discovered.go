package provisioner

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// The only jobs of a visit.
const (
	jobDiscover = "discover"
	// jobDiscovered marks an agent that has been heard, so that it cannot bring a deleted host back.
	jobDiscovered = "discovered"
)

const (
	// discoveredHosts is the prefix of the index keys of hosts that were discovered and are not yet registered.
	discoveredHosts = "discovered/"
	// answerWait is how long registration waits for a sign of life from the agent that discovered a host.
	answerWait = 5 * time.Second
	// maxDiscoveredBytes bounds what a machine that nobody vouches for can have stored.
	maxDiscoveredBytes = 256 << 10
)

func byDiscoverer(agentKey string) string { return discoveredHosts + agentKey + "/" }

// The signals between registration and the agent that discovered a host.
func askedSignal(agentKey string) string    { return "asked/" + agentKey }
func answeredSignal(agentKey string) string { return "answered/" + agentKey }

// visitor is a call from the agent of a visit.
type visitor struct {
	visit
	key string
}

// nextForVisitor asks for the inventory, and then keeps the agent waiting until its host is registered.
func (p *Provisioner) nextForVisitor(ctx context.Context, v visitor, poll agentapi.Poll) (agentapi.Orders, error) {
	switch {
	case poll.Job == jobDiscovered:
		return agentapi.Orders{}, p.holdVisitor(ctx, v)
	case !p.cfg.Discovery.Enabled || v.expired():
		return agentapi.Orders{}, errVisitOver
	case poll.Job != jobDiscover:
		return agentapi.Orders{Job: &agentapi.Job{ID: jobDiscover, Kind: agentapi.JobInspect}}, nil
	case poll.Result == nil:
		return agentapi.Orders{}, nil
	}
	err := p.update(ctx, func(tx *txn) error { return tx.discover(v, poll.Result.Inventory) })
	if api.HasCode(err, api.CodeUnavailable) || ctx.Err() != nil {
		return agentapi.Orders{}, err
	}
	p.visits.end(v.mac)
	if err != nil {
		p.log.Info("a machine's report made no host", "mac", v.mac, "error", err)
		return agentapi.Orders{}, errVisitOver // the cause can name hosts
	}
	return agentapi.Orders{Job: &agentapi.Job{ID: jobDiscovered, Kind: agentapi.JobIdle}}, nil
}

func (p *Provisioner) holdVisitor(ctx context.Context, v visitor) error {
	if !p.live.Load().anyIndex(byDiscoverer(v.key)) {
		return errVisitOver
	}
	asked, cancel := p.signals.subscribe(askedSignal(v.key))
	defer cancel()
	p.signals.notify(answeredSignal(v.key))
	select {
	case <-asked:
	case <-time.After(agentapi.PollHold):
	case <-ctx.Done():
	case <-p.ctx.Done():
	}
	return nil
}

// discovererAnswers ends the agent's poll and waits for the next. An open
// connection proves nothing: a machine that is reset does not close it.
func (p *Provisioner) discovererAnswers(ctx context.Context, agentKey string) bool {
	answered, cancel := p.signals.subscribe(answeredSignal(agentKey))
	defer cancel()
	p.signals.notify(askedSignal(agentKey))
	select {
	case <-answered:
		return true
	case <-time.After(answerWait):
	case <-ctx.Done():
	}
	return false
}

// discoveredAs returns the discovered host that a machine is, or nil if it would be a new one.
func (p *Provisioner) discoveredAs(s *state, mac string, system api.System, otherMACs []string) (*hostRecord, error) {
	if !p.cfg.Discovery.Enabled {
		return nil, errVisitOver
	}
	found := slices.AppendSeq(s.hostsLike(system), scanIndex[*hostRecord](s, byMAC(mac)))
	for _, other := range otherMACs {
		for h := range scanIndex[*hostRecord](s, byMAC(other)) {
			if h.Spec.MAC == other { // any other could be one that every board shares
				found = append(found, h)
			}
		}
	}
	for _, h := range found {
		if h != found[0] || h.Life.State != api.StateDiscovered || h.Spec.Protected {
			return nil, duplicate("the machine", h)
		}
	}
	switch limit := p.cfg.Discovery.MaxHosts; {
	case len(found) > 0:
		return found[0], s.checkActive(found[0].Scope)
	case s.countIndex(discoveredHosts) >= limit:
		return nil, api.Errorf(api.CodeTooLarge, "there are %d discovered hosts, which is the limit", limit)
	}
	return nil, s.checkActive(p.cfg.Discovery.Scope)
}

// discover makes or updates the host of a machine that has reported.
func (tx *txn) discover(v visitor, inv *api.Inventory) error {
	if inv == nil || len(mustJSON(inv)) > maxDiscoveredBytes {
		return api.Errorf(api.CodeInvalid, "it has no inventory of up to %d KiB", maxDiscoveredBytes>>10)
	}
	macs := inventoryMACs(inv)
	if !slices.Contains(macs, v.mac) {
		return api.Errorf(api.CodeInvalid, "its inventory lacks the NIC that it booted from")
	}
	h, err := tx.p.discoveredAs(tx.state, v.mac, clipSystem(inv.System), macs)
	if err != nil {
		return err
	}
	if h != nil {
		h = edit(h)
	} else {
		name := "host-" + strings.ReplaceAll(v.mac, ":", "")
		h = &hostRecord{}
		if h.Meta, err = tx.admit(hosts, api.KindHost, tx.p.cfg.Discovery.Scope, api.NewMeta{Name: name}); err != nil {
			return err
		}
		if err := tx.setSpec(h, api.HostSpec{MAC: v.mac, BootMode: legacyOnly(inv.BootMode)}, nil); err != nil {
			return err
		}
		tx.addEvents(h, api.Event{At: tx.now, Type: api.EventState, State: api.StateDiscovered, Message: "discovered on the network"})
	}
	h.Discoverer = v.key
	tx.putInventory(h, api.InspectAgent, inv)
	return tx.advance(h, nil)
}

func legacyOnly(mode api.BootMode) api.BootMode {
	if mode == api.BootLegacy {
		return mode
	}
	return ""
}

// sameAsDiscovered compares who a BMC says that its machine is with the one that was discovered.
func (h *hostRecord) sameAsDiscovered(system api.System, macs []string) (same, known bool) {
	if same, known = sameSystem(h.hardware().System, system); known {
		return same, true
	}
	same = slices.Contains(cleanMACs(macs), h.Spec.MAC) // a BMC may list only some NICs
	return same, same
}

// checkDiscovered refuses a BMC that is not the discovered machine's, or is that of another host's.
func (tx *txn) checkDiscovered(h *hostRecord, system api.System, macs []string) error {
	if h.Discoverer != "" {
		if same, known := h.sameAsDiscovered(system, macs); known && !same {
			return api.Errorf(api.CodeWrongMachine, "the BMC's machine has %s, and the one that was discovered %s; check the BMC address",
				describeSystem(system), describeSystem(h.hardware().System))
		}
		return nil
	}
	for _, other := range tx.hostsLike(system) {
		if other.Discoverer != "" && !h.Life.Registered {
			return api.Errorf(api.CodeDuplicateMachine,
				"the machine has been discovered as host %q%s; give that the BMC, or delete it and retry", other.Name, inScope(other.Scope))
		}
	}
	return nil
}
