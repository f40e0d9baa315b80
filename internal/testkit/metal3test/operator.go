package metal3test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/apiversions"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/drivers"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"
)

const (
	version = "1.89"
	// readyFor is how long the operator trusts its last look at the version and the drivers.
	readyFor = 5 * time.Second
	// maxPasses is far more than any wait needs.
	maxPasses = 4000
	// The operator deploys an image five times, and a delete goes on after the fourth failure.
	maxDeploys, maxFailures = 5, 4
)

// Operator reconciles hosts, one pass at a time.
type Operator struct {
	t         testing.TB
	client    *gophercloud.ServiceClient
	transport http.RoundTripper
	pause     func()
	readyAt   time.Time
	// writes lists the requests other than GET. It leaves out those that got 409, after which the operator waits.
	writes []string
}

// New returns an operator for an endpoint that ends in /v1/. It calls pause after a pass that only waits.
func New(t testing.TB, endpoint string, transport http.RoundTripper, pause func()) *Operator {
	o := &Operator{t: t, transport: transport, pause: pause}
	provider := &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: o, Timeout: 30 * time.Second}}
	o.client = &gophercloud.ServiceClient{ProviderClient: provider, Endpoint: endpoint, Type: "baremetal", Microversion: version}
	return o
}

// RoundTrip implements http.RoundTripper.
func (o *Operator) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := o.transport.RoundTrip(r)
	if err == nil && r.Method != http.MethodGet && response.StatusCode != http.StatusConflict {
		o.writes = append(o.writes, r.Method+" "+r.URL.Path)
	}
	return response, err
}

// Until reconciles a host until a condition holds.
func (o *Operator) Until(h *Host, what string, holds func() bool) {
	o.t.Helper()
	o.run(h, what, func(bool) bool { return holds() })
}

// Settle reconciles a host until it rests, which must be in the state given. A further pass must change nothing.
func (o *Operator) Settle(h *Host, want State) {
	o.t.Helper()
	o.run(h, "the host rests", func(rests bool) bool { return rests })
	if h.State != want {
		o.t.Fatalf("%s rests in the state %q, and not %q; its failures were %q", h.Name, h.State, want, h.Failures)
	}
	o.writes = nil
	if !o.Pass(h) || len(o.writes) > 0 {
		o.t.Fatalf("a second pass over %s, which is %q, found work and sent %q", h.Name, want, o.writes)
	}
	if n := o.Node(h); n != nil && n.LastError != "" && !h.Detached && len(h.Failures) == 0 {
		o.t.Errorf("nothing has failed, and the node's last error is %q", n.LastError)
	}
}

func (o *Operator) run(h *Host, what string, ends func(rests bool) bool) {
	o.t.Helper()
	const manyWrites = 60
	o.writes = nil
	for range maxPasses {
		state, writes := h.State, len(o.writes)
		if ends(o.Pass(h)) {
			return
		}
		if h.aborted && !h.switched { // the operator repeats an abort at each poll, until the work has wound down
			o.writes = o.writes[:writes]
		}
		if len(o.writes) > manyWrites {
			break
		}
		if h.State == state && len(o.writes) == writes {
			o.pause()
		}
	}
	o.t.Fatalf("gave up waiting until %s: %s is %q, the last requests were %q, the last failures %q, and the node is %+v",
		what, h.Name, h.State, o.writes[max(len(o.writes)-6, 0):], h.Failures[max(len(h.Failures)-3, 0):], o.Node(h))
}

// Node returns a host's node, or nil.
func (o *Operator) Node(h *Host) *nodes.Node { return (&pass{Operator: o, Host: h}).get(h.NodeID) }

// pass is one reconciliation of a host.
type pass struct {
	*Operator
	*Host
	node *nodes.Node
}

// Pass reconciles a host once, and reports whether it found nothing to do or to wait for.
func (o *Operator) Pass(h *Host) (rests bool) {
	p := &pass{Operator: o, Host: h}
	if h.State == Gone {
		return true
	}
	if time.Since(o.readyAt) > readyFor {
		p.checkReady()
		o.readyAt = time.Now()
	}
	if slices.Contains([]State{Inspecting, Provisioning, Deprovisioning}, h.State) && !strings.Contains(h.BMC, "virtualmedia") {
		p.checkCapacity()
	}
	switch {
	case h.Deleted && p.beginDelete():
		return false
	case h.State == Deleting:
		return p.enter(Gone, p.remove())
	case h.Detached && (h.ForceDetach || slices.Contains([]State{Available, Provisioned, ExternallyProvisioned}, h.State)):
		return p.remove()
	}
	return p.register() && p.work()
}

// work does that of the host's state, and reports whether the host rests.
func (p *pass) work() bool {
	switch h := p.Host; {
	case h.State == Registering && h.ExternallyProvisioned:
		return p.enter(ExternallyProvisioned, true)
	case h.State == Registering, h.State == Available && h.InspectAgain:
		return p.enter(Inspecting, true)
	case h.State == Inspecting:
		return p.enter(Preparing, p.inspect())
	case h.State == Preparing:
		return p.enter(Available, p.prepare())
	case h.State == Available && len(p.cleanSteps()) > 0:
		return p.enter(Preparing, true)
	case h.State == Available && h.Online && h.hasImage() && h.failedDeploys < maxDeploys:
		return p.enter(Provisioning, true)
	case h.State == Available:
		return p.followOnline()
	case h.State == Provisioning && (h.failed != "" || !h.hasImage()), h.State == Provisioned && !h.hasImage():
		h.State = Deprovisioning
		return false
	case h.State == Provisioning:
		return p.enter(Provisioned, p.provision())
	case h.State == Deprovisioning && h.Deleted:
		return p.enterAnyway(PoweringOff, p.deprovision)
	case h.State == Deprovisioning:
		return p.enter(Available, p.deprovision())
	case h.State == PoweringOff:
		return p.enterAnyway(Deleting, p.powerOffForDelete)
	}
	return p.adopt() && p.followOnline()
}

// enter moves the host on if its work is done. It returns false, since the next state has yet to be looked at.
func (p *pass) enter(next State, done bool) bool {
	if done {
		p.State, p.failed, p.count = next, "", 0
	}
	return false
}

// enterAnyway is enter for the work of a delete, which is given up if it keeps failing.
func (p *pass) enterAnyway(next State, work func() bool) bool {
	before := p.count
	if done := work(); done || p.count == before || p.count < maxFailures {
		return p.enter(next, done)
	}
	p.State = next
	return false
}

// beginDelete reports whether a deleted host has moved to another state.
func (p *pass) beginDelete() bool {
	was := p.State
	switch {
	case was == Registering, p.Detached, p.failed == inRegistration && p.count >= maxFailures && (was == Deprovisioning || was == PoweringOff):
		p.State = Deleting
	case was == Provisioning, was == Provisioned:
		p.State = Deprovisioning
	case was != Deprovisioning && was != Deleting:
		p.State = PoweringOff
	}
	return p.State != was
}

// fail counts a failure. Like wait it returns false, for work that is not done.
func (p *pass) fail(kind failure, message string) bool {
	if message == "" {
		p.t.Fatalf("the node is in the state %q with no last error", p.node.ProvisionState)
	}
	p.failed, p.Failures = kind, append(p.Failures, message)
	p.count++
	return false
}

func (p *pass) wait() bool {
	p.failed = ""
	return false
}

// unexpected is for a state in which the operator fails for ever, and shows nothing.
func (p *pass) unexpected() bool {
	p.t.Fatalf("%s is %q, and does not expect its node in the state %q (%s)", p.Name, p.State, p.node.ProvisionState, p.node.LastError)
	return false
}

// check stops the test on an HTTP error.
func (p *pass) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("%s is %q, and the operator would try this for ever: %v", p.Name, p.State, err)
	}
}

func (p *pass) checkReady() {
	v, err := apiversions.Get(p.t.Context(), p.client, "").Extract() // the endpoint itself
	p.check(err)
	page, err := drivers.ListDrivers(p.client, drivers.ListDriversOpts{Detail: false}).AllPages(p.t.Context())
	p.check(err)
	listed, err := drivers.ExtractDrivers(page)
	p.check(err)
	// With a higher version the operator would expect more.
	if v.Version != version || len(listed) == 0 || len(listed[0].Hosts) == 0 {
		p.t.Fatalf("the operator is not ready with the version %q and the drivers %+v", v.Version, listed)
	}
}

// checkCapacity reads what the operator needs to count the network boots that are under way.
func (p *pass) checkCapacity() {
	page, err := nodes.List(p.client, nodes.ListOpts{Fields: []string{"uuid,name,provision_state,boot_interface"}}).AllPages(p.t.Context())
	p.check(err)
	listed, err := nodes.ExtractNodes(page)
	p.check(err)
	for _, n := range listed {
		if n.ProvisionState == "" || n.BootInterface == "" || (n.UUID == p.NodeID && strings.Contains(n.BootInterface, "virtual-media")) {
			p.t.Fatalf("the operator would miscount the node %+v", n)
		}
	}
}
