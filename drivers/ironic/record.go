package ironic

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

const recordPath = "/extra/hostd"

// record is what hostd keeps in a node's extra, from its first change until Leave.
type record struct {
	// AutomatedClean and Offered are how the node was found.
	AutomatedClean *bool `json:"automated_clean"`
	Offered        bool  `json:"offered"`
	// Instance is the instance UUID under which hostd holds the node.
	Instance string `json:"instance"`
	// Dirty says that the disks have held an OS since they were last wiped.
	Dirty bool `json:"dirty"`
	// Wiped says that hostd has wiped them at some time.
	Wiped bool `json:"wiped,omitempty"`
	// Denied says that the account was not allowed to turn automated cleaning off.
	Denied bool `json:"denied,omitempty"`

	Move     move `json:"move"`
	Restarts int  `json:"restarts"`
	Done     bool `json:"done"`
}

// task is a job, and what kind of work it is.
type task struct {
	Job  drivers.Job `json:"job"`
	Work string      `json:"work"`
}

const deployWork = "deploy"

func (t task) wipes() bool { return strings.HasPrefix(t.Work, "erase_devices") }

// move is a request for another state. Ironic allows no patch while it works, so
// a move is stored first, and counts as made once the node has left where it was.
type move struct {
	task
	Verb    nodes.TargetProvisionState `json:"verb"`
	From    nodes.ProvisionState       `json:"from"`
	Changed string                     `json:"changed"`
}

// record returns the node's record for a task, which may be the first.
func (n *node) record(t task) record {
	r := record{AutomatedClean: n.AutomatedClean, Offered: n.in(nodes.Available)}
	if n.Extra.Record != nil {
		r = *n.Extra.Record
	}
	if r.Move.task != t {
		r.Move, r.Restarts, r.Done = move{task: t}, 0, false
	}
	return r
}

// hold makes the node's instance hostd's, and gives the node one if it has none.
// Ironic allows a node one instance, which settles a race with its other users.
func (r *record) hold(n *node) []nodes.Patch {
	if r.Instance, r.Dirty = n.Instance, true; r.Instance != "" {
		return nil
	}
	r.Instance = uuid.NewString()
	return []nodes.Patch{set("/instance_uuid", r.Instance)}
}

// made returns the verb of the record's move, if Ironic has acted on it.
func (m *machine) made(n *node, r record) nodes.TargetProvisionState {
	if r.Move == m.refused || (r.Move.From == n.State && r.Move.Changed == n.Changed) {
		return ""
	}
	return r.Move.Verb
}

// witnessed reports whether this process has seen Ironic begin the record's wipe.
func (m *machine) witnessed(n *node, r record) bool {
	seen, _ := m.wipes.Load(n.UUID)
	return seen == r.Move
}

// cleans reports whether the move starts Ironic's automated cleaning, if that is on.
func (v move) cleans() bool { return v.Verb == nodes.TargetDeleted || v.Verb == nodes.TargetProvide }

// risksData reports whether automated cleaning during the record's move could wipe what nobody has given up.
// It cannot if the job is a wipe, or is a deploy to disks that Ironic or hostd has wiped already.
func (r *record) risksData() bool {
	blank := !r.Dirty && (r.Offered || r.Wiped)
	return r.Move.cleans() && !r.Move.wipes() && (r.Move.Work != deployWork || !blank)
}

// prepare stores the record with the patch, and turns automated cleaning off where the move calls for that.
// By default only a system administrator may, so other accounts go on without it where no data is at risk.
func (m *machine) prepare(ctx context.Context, n *node, r *record, patch []nodes.Patch) error {
	// A deploy turns it off too, since that cannot be done once it has to be withdrawn.
	if n.mayCleanItself() && (r.Move.cleans() || r.Move.Verb == nodes.TargetActive || r.Move.Verb == nodes.TargetRebuild) {
		r.Denied = false
		err := m.update(ctx, n, append(slices.Clip(patch), set(recordPath, *r), set("/automated_clean", false))...)
		if status(err) != http.StatusForbidden {
			return err
		}
		if r.Denied = true; r.risksData() {
			unmoved := n.record(r.Move.task)
			unmoved.Denied = true
			return cmp.Or(m.update(ctx, n, set(recordPath, unmoved)), m.cleaningDenied(n))
		}
	}
	return m.update(ctx, n, append(patch, set(recordPath, *r))...)
}

func (m *machine) cleaningDenied(n *node) error {
	return api.Errorf(api.CodeForbidden, "the node's automated cleaning would wipe its disks, and this account cannot turn it off; "+
		"have a system administrator run `baremetal node set --no-automated-clean %s`, or wipe the host", m.hide(n.UUID))
}

// move stores the record with any other changes, and asks for the state.
func (m *machine) move(ctx context.Context, n *node, r record, ask nodes.ProvisionStateOpts, patch ...nodes.Patch) error {
	if n.Maintenance {
		return api.Errorf(api.CodeWrongState, "the node is in maintenance in Ironic (%q); end that, then retry",
			m.hide(n.MaintenanceReason, n.secrets()...))
	}
	r.Move.Verb, r.Move.From, r.Move.Changed = ask.Target, n.State, n.Changed
	if !n.busy() {
		instance := n.Instance
		if err := m.prepare(ctx, n, &r, patch); err != nil {
			return err
		}
		if n.State != r.Move.From || n.Changed != r.Move.Changed || (n.Instance != instance && !n.ours()) {
			return m.withdraw(ctx, n, r, errChanged)
		}
	}
	if r.risksData() && n.mayCleanItself() {
		if r.Denied {
			return m.cleaningDenied(n)
		}
		return api.Errorf(api.CodeBMCBusy, "the node's automated cleaning is still on, and would wipe its disks")
	}
	m.refused = move{}
	err := m.call(ctx, func(s *gophercloud.ServiceClient) error {
		return nodes.ChangeProvisionState(ctx, s, n.UUID, ask).ExtractErr()
	})
	if err == nil && ask.Target == nodes.TargetClean {
		m.wipes.Store(n.UUID, r.Move)
	}
	code := status(err)
	if code == http.StatusBadRequest {
		if now, readErr := m.read(ctx); readErr == nil && now.State != n.State {
			err = errChanged
		}
	}
	// After a gateway's error or none at all, only the node can tell what happened.
	if code != 0 && code != http.StatusBadGateway && code != http.StatusGatewayTimeout {
		return m.withdraw(ctx, n, r, err)
	}
	return err
}

var errChanged = replyError{http.StatusConflict, api.Errorf(api.CodeBMCBusy, "someone else has just changed the node's state in Ironic")}

// withdraw takes back a move that was not made, so that nobody else's is taken for it.
func (m *machine) withdraw(ctx context.Context, n *node, r record, cause error) error {
	m.refused, r.Move = r.Move, move{task: r.Move.task}
	_ = m.update(ctx, n, set(recordPath, r)) // if the node is locked, m.refused remembers
	return cause
}

func to(verb nodes.TargetProvisionState) nodes.ProvisionStateOpts {
	return nodes.ProvisionStateOpts{Target: verb}
}
