package provisioner

import (
	"cmp"
	"crypto/subtle"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
)

// Discovery says whether unknown machines are given the agent, and become hosts.
type Discovery struct {
	Enabled bool
	// Scope is the namespace of new hosts. The default is default/default.
	Scope api.Scope
	// MaxHosts limits the hosts that were discovered and are not yet registered. The default is 1,000.
	MaxHosts int
	// MaxBoots limits the machines that were given the agent and have yet to report. The default is 100.
	MaxBoots int
}

func (d Discovery) withDefaults() Discovery {
	d.Scope = cmp.Or(d.Scope, api.Scope{Tenant: api.Default, Namespace: api.Default})
	d.MaxHosts, d.MaxBoots = cmp.Or(d.MaxHosts, 1000), cmp.Or(d.MaxBoots, 100)
	return d
}

const (
	// visitPrefix starts the name of a visit, and no host's uid.
	visitPrefix = "discovery."
	// visitLifetime is how long a machine has to boot and report.
	visitLifetime = 20 * time.Minute
)

// visit is one boot of an unknown machine. Its name holds all of it and its
// secrets are derived from that, so nothing is stored and it outlasts a restart.
type visit struct {
	mac   string
	began time.Time
}

func (v visit) name() string {
	return fmt.Sprintf("%s%s.%d", visitPrefix, strings.ReplaceAll(v.mac, ":", "-"), v.began.Unix())
}

func (v visit) expired() bool { return now().Sub(v.began) > visitLifetime }

// openVisit returns a visit, given one of its secrets.
func (p *Provisioner) openVisit(purpose, name, secret string) (visit, error) {
	if subtle.ConstantTimeCompare([]byte(secret), []byte(p.digest(purpose, name))) != 1 {
		return visit{}, api.Errorf(api.CodeUnauthenticated, "this is not one of this daemon's boots")
	}
	mac, began, _ := strings.Cut(strings.TrimPrefix(name, visitPrefix), ".")
	seconds, err := strconv.ParseInt(began, 10, 64)
	return visit{mac: strings.ReplaceAll(mac, "-", ":"), began: time.Unix(seconds, 0)}, err
}

// visits counts the boots in progress.
type visits struct {
	mu    sync.Mutex
	byMAC map[string]visit
}

// room reports whether the machine has a place, or could have one. The caller holds mu.
func (vs *visits) room(mac string, limit int) bool {
	if _, ok := vs.byMAC[mac]; ok {
		return true
	}
	if len(vs.byMAC) >= limit {
		maps.DeleteFunc(vs.byMAC, func(_ string, v visit) bool { return v.expired() })
	}
	return len(vs.byMAC) < limit
}

func (vs *visits) begin(mac string, limit int) (visit, error) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if !vs.room(mac, limit) {
		return visit{}, api.Errorf(api.CodeUnavailable, "%d machines are being discovered, which is the limit", limit)
	}
	if vs.byMAC == nil {
		vs.byMAC = map[string]visit{}
	}
	vs.byMAC[mac] = visit{mac: mac, began: now()}
	return vs.byMAC[mac], nil
}

func (vs *visits) end(mac string) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	delete(vs.byMAC, mac)
}

// mayDiscover reports whether a machine that is none of the enrolled hosts should get the agent.
func (p *Provisioner) mayDiscover(s *state, mac string, system api.System) bool {
	if _, err := p.discoveredAs(s, mac, system, nil); err != nil {
		return false
	}
	p.visits.mu.Lock()
	defer p.visits.mu.Unlock()
	return p.visits.room(mac, p.cfg.Discovery.MaxBoots)
}

// beginVisit gives an unknown machine a boot of the agent.
func (b Boots) beginVisit(mac, arch string) (BootFiles, error) {
	v, err := b.p.visits.begin(mac, b.p.cfg.Discovery.MaxBoots)
	if err != nil {
		return BootFiles{}, err
	}
	files, err := b.visitFiles(v, arch)
	if err != nil {
		b.p.visits.end(mac)
	}
	return files, err
}

func (b Boots) visitFiles(v visit, arch string) (BootFiles, error) {
	if !b.p.cfg.Discovery.Enabled || v.expired() {
		return BootFiles{}, errVisitOver
	}
	return b.bootFiles(v.name(), b.p.live.Load().ramdiskFor(v.mac, arch), arch, b.bootConfig(v.name()))
}

var errVisitOver = api.Errorf(api.CodeGone, "this boot is over")
