package dhcp

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/hostd-project/hostd/provisioner"
)

const (
	offerHold   = time.Minute
	declineHold = 10 * time.Minute
)

// Store keeps leases across restarts.
type Store interface {
	DHCPLeases() []provisioner.DHCPLease
	SaveDHCPLease(ctx context.Context, l provisioner.DHCPLease) error
}

// client leaves out the client identifier, because firmware, iPXE, the agent
// and the OS each send another, and should share one address.
type client struct {
	subnet netip.Prefix
	mac    string
}

// slot is an address's stored lease, and the offer of it, which is not stored.
type slot struct {
	lease        provisioner.DHCPLease
	offeredTo    string
	offeredUntil time.Time
}

// pool decides who has which address. Its size is bounded by the ranges.
type pool struct {
	store     Store
	leaseTime time.Duration
	reserved  map[client]netip.Addr
	// withheld are never given out from a range.
	withheld map[netip.Addr]bool

	mu    sync.Mutex
	slots map[netip.Addr]slot
	// last is the address that a client was last offered or given.
	last map[client]netip.Addr
}

func newPool(store Store, leaseTime time.Duration, subnets []Subnet, reservations []Reservation, own []netip.Prefix) *pool {
	p := &pool{
		store: store, leaseTime: leaseTime, reserved: map[client]netip.Addr{}, withheld: map[netip.Addr]bool{},
		slots: map[netip.Addr]slot{}, last: map[client]netip.Addr{},
	}
	for _, a := range own {
		p.withheld[a.Addr()] = true
	}
	for _, s := range subnets {
		p.withheld[s.Router] = true
		for _, a := range s.DNS {
			p.withheld[a] = true
		}
	}
	for _, r := range reservations {
		p.reserved[client{subnetOf(subnets, r.Address).Prefix, r.MAC}], p.withheld[r.Address] = r.Address, true
	}
	for _, l := range store.DHCPLeases() {
		if s := subnetOf(subnets, l.Address); s != nil {
			p.slots[l.Address] = slot{lease: l}
			if c := (client{s.Prefix, l.MAC}); l.MAC != "" && l.Expires.After(p.slots[p.last[c]].lease.Expires) {
				p.last[c] = l.Address
			}
		}
	}
	return p
}

// ask is a client's request on a subnet.
type ask struct {
	subnet *Subnet
	mac    string
	relay  netip.Addr
	// known is false for a client that may only use up a lease that it has.
	known bool
}

func (a ask) client() client { return client{a.subnet.Prefix, a.mac} }

// mayHave needs p.mu.
func (p *pool) mayHave(a ask, address netip.Addr, now time.Time) bool {
	if reserved, ok := p.reserved[a.client()]; ok {
		if address != reserved {
			return false
		}
	} else if !a.subnet.Range.contains(address) || p.withheld[address] || address == a.relay {
		return false
	}
	s := p.slots[address]
	return (s.lease.MAC == a.mac || !s.lease.Expires.After(now)) && (s.offeredTo == a.mac || !s.offeredUntil.After(now))
}

// left needs p.mu. It is how long the client's lease of the address has to run.
func (p *pool) left(a ask, address netip.Addr, now time.Time) time.Duration {
	if l := p.slots[address].lease; l.MAC == a.mac {
		return max(0, l.Expires.Sub(now).Truncate(time.Second))
	}
	return 0
}

// holds says whether the client has a lease that has not run out.
func (p *pool) holds(a ask) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.left(a, p.last[a.client()], time.Now()) > 0
}

// offer sets an address aside for a minute. It prefers the client's last one,
// then the one it wishes for, then the one that has been unused for longest.
func (p *pool) offer(a ask, wish netip.Addr) (address netip.Addr, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, address = range []netip.Addr{p.reserved[a.client()], p.last[a.client()], wish} {
		if ok = p.mayHave(a, address, now) && (a.known || p.left(a, address, now) > 0); ok {
			break
		}
	}
	for next := a.subnet.Range.First; !ok && a.known && a.subnet.Range.contains(next); next = next.Next() {
		_, used := p.slots[next]
		if !used && p.mayHave(a, next, now) {
			address, ok = next, true
		}
	}
	if !ok && a.known {
		address, ok = p.stalest(a, now)
	}
	if ok {
		s := p.slots[address]
		s.offeredTo, s.offeredUntil = a.mac, now.Add(offerHold)
		p.put(a, address, s)
	}
	return address, ok
}

func (p *pool) stalest(a ask, now time.Time) (best netip.Addr, ok bool) {
	for next := a.subnet.Range.First; a.subnet.Range.contains(next); next = next.Next() {
		if p.mayHave(a, next, now) && (!ok || p.slots[next].lease.Expires.Before(p.slots[best].lease.Expires)) {
			best, ok = next, true
		}
	}
	return best, ok
}

// put needs p.mu. It forgets the address's earlier clients, which bounds p.last.
func (p *pool) put(a ask, address netip.Addr, s slot) {
	old := p.slots[address]
	for _, mac := range []string{old.lease.MAC, old.offeredTo} {
		if c := (client{a.subnet.Prefix, mac}); p.last[c] == address {
			delete(p.last, c)
		}
	}
	p.slots[address] = s
	if s.offeredTo == a.mac || s.lease.MAC == a.mac {
		p.last[a.client()] = address
	}
}

var errRefused = errors.New("the address is not available")

// bind returns how long the client may use the address, once that is durable.
func (p *pool) bind(ctx context.Context, a ask, address netip.Addr) (time.Duration, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, last := time.Now(), p.last[a.client()]
	left := p.left(a, address, now)
	// A client has one address: it cannot collect more by asking for them.
	hasAnother := last != address && p.mayHave(a, last, now)
	switch {
	case !p.mayHave(a, address, now) || hasAnother || (!a.known && left == 0):
		return 0, errRefused
	case !a.known || left > p.leaseTime*3/4:
		// A boot asks several times in a row, and needs only one commit.
		return min(left, p.leaseTime), nil
	}
	return p.leaseTime, p.save(ctx, a, provisioner.DHCPLease{Address: address, MAC: a.mac, Expires: now.Add(p.leaseTime)})
}

// release ends the client's lease, and remembers whose it was.
func (p *pool) release(ctx context.Context, a ask, address netip.Addr) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.left(a, address, now) == 0 {
		return errRefused
	}
	return p.save(ctx, a, provisioner.DHCPLease{Address: address, MAC: a.mac, Expires: now})
}

// decline rests an address that its client found to be in use.
func (p *pool) decline(ctx context.Context, a ask, address netip.Addr) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.left(a, address, now) == 0 && p.slots[address].offeredTo != a.mac {
		return errRefused
	}
	return p.save(ctx, a, provisioner.DHCPLease{Address: address, Expires: now.Add(declineHold)})
}

func (p *pool) save(ctx context.Context, a ask, l provisioner.DHCPLease) error {
	err := p.store.SaveDHCPLease(ctx, l)
	if err == nil {
		p.put(a, l.Address, slot{lease: l})
	}
	return err
}
