package ironic

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// maxRestarts is how often a job is begun again that a restart of Ironic cut short.
const maxRestarts = 3

var eraseSteps = map[api.CleaningMode]string{api.CleanMetadata: "erase_devices_metadata", api.CleanFull: "erase_devices"}

// advance reads the node and lets next make at most one move. A locked node is
// left to the next poll, which reads it again: the lock's holder may change it.
func (m *machine) advance(ctx context.Context, t task, next func(*node, record) (bool, error)) (done bool, err error) {
	n, err := m.read(ctx)
	if err != nil {
		return false, err
	}
	r := n.record(t)
	made := m.made(n, r)
	if n.failed() || n.failedOurCleaning() { // to a lessee, the node may later look as if the wipe had worked
		m.wipes.Delete(n.UUID)
	}
	switch {
	case r.Done:
		return true, nil
	case !m.mayStop(n):
		return false, m.inUse(n)
	case made == "" || (!n.failed() && !n.in(nodes.Enroll)):
		done, err = next(n, r)
	case r.Restarts < maxRestarts && strings.Contains(string(n.LastError), "can't be resumed by conductor"): // Ironic has no code for this
		r.Move, r.Restarts = move{task: t}, r.Restarts+1
		err = m.update(ctx, n, set(recordPath, r))
	default:
		err = m.failure(n, "Ironic's "+t.Work+" failed")
	}
	if status(err) == http.StatusConflict {
		return false, nil
	}
	return done && err == nil, err
}

// manage takes a node that has no OS one move towards manageable.
func (m *machine) manage(ctx context.Context, n *node, r record) error {
	if n.busy() {
		return nil
	}
	return m.move(ctx, n, r, to(nodes.TargetManage))
}

// tearDown takes a node that has an OS one move towards having none.
func (m *machine) tearDown(ctx context.Context, n *node, r record) error {
	if n.busy() && !n.in(nodes.DeployWait, nodes.RescueWait) {
		return nil
	}
	if n.Protected {
		return api.Errorf(api.CodeProtected, "the node is protected in Ironic; end that, then retry")
	}
	verb, patch := nodes.TargetDeleted, r.hold(n)
	if n.in(nodes.AdoptFail) {
		verb = nodes.TargetManage
	}
	return m.move(ctx, n, r, to(verb), patch...)
}

// finish stores that the job is done, and that hostd has no instance on the node.
func (m *machine) finish(ctx context.Context, n *node, r record) (bool, error) {
	patch := n.dropInstance()
	r.Done, r.Instance = true, ""
	return true, m.update(ctx, n, append(patch, set(recordPath, r))...)
}

func (m *machine) Inspect(ctx context.Context, job drivers.Job) (bool, error) {
	return m.advance(ctx, task{job, "inspection"}, func(n *node, r record) (bool, error) {
		switch {
		case n.InspectInterface == "no-inspect": // the node's properties are all there is to know
			return true, nil
		case n.foreign():
			return false, m.inUse(n)
		case n.deployed():
			return false, api.Errorf(api.CodeWrongState, "the node is deployed in Ironic, and an inspection would stop its OS")
		case !n.in(nodes.Manageable):
			return false, m.manage(ctx, n, r)
		case m.made(n, r) != nodes.TargetInspect:
			return false, m.move(ctx, n, r, to(nodes.TargetInspect))
		case n.LastError.known():
			return false, m.failure(n, "Ironic's inspection failed")
		default:
			return m.finish(ctx, n, r)
		}
	})
}

func (m *machine) Undeploy(ctx context.Context, job drivers.Job) (bool, error) {
	done, err := m.advance(ctx, task{job, "undeploy"}, func(n *node, r record) (bool, error) {
		switch {
		case n.deployed():
			return false, m.tearDown(ctx, n, r)
		case n.in(nodes.Cleaning): // which it passes through, even with nothing to run
			return false, nil
		case n.busy():
			return true, nil
		case n.in(nodes.Available) && r.Dirty: // if it stayed available, Ironic's next user would get dirty disks
			return false, m.manage(ctx, n, r)
		default:
			return m.finish(ctx, n, r)
		}
	})
	if api.HasCode(err, api.CodeGone) {
		return true, nil
	}
	return done, err
}

func (m *machine) Clean(ctx context.Context, job drivers.Job, mode api.CleaningMode) (bool, error) {
	step, ok := eraseSteps[mode]
	if !ok {
		return false, invalid("there is no wipe of the mode %.40q", mode)
	}
	erase := nodes.ProvisionStateOpts{Target: nodes.TargetClean, CleanSteps: []nodes.CleanStep{{Interface: nodes.InterfaceDeploy, Step: step}}}
	return m.advance(ctx, task{job, step}, func(n *node, r record) (bool, error) {
		switch {
		case n.deployed():
			return false, m.tearDown(ctx, n, r)
		case n.foreign():
			return false, m.inUse(n)
		case n.failedOurCleaning():
			return false, m.update(ctx, n, set("/maintenance", false))
		case n.in(nodes.Cleaning, nodes.CleanWait) && slices.Contains(n.Internal.CleanSteps, cleanStep{step}):
			m.wipes.Store(n.UUID, r.Move)
			return false, nil
		case !n.in(nodes.Manageable):
			return false, m.manage(ctx, n, r)
		case m.made(n, r) != nodes.TargetClean:
			return false, m.move(ctx, n, r, erase)
		case n.LastError.known() || len(n.Internal.CleanSteps) > 0: // it failed, and someone has moved the node on
			return false, m.failure(n, "Ironic's "+step+" did not finish")
		case !m.witnessed(n, r):
			// A finished wipe leaves no trace, so the node looks the same if the
			// request was lost and someone else took it out of its state and back.
			return false, m.move(ctx, n, r, erase)
		default:
			r.Dirty, r.Wiped = false, true
			return m.finish(ctx, n, r)
		}
	})
}

// failedOurCleaning reports whether the maintenance is what Ironic began when a wipe of hostd's failed.
func (n *node) failedOurCleaning() bool {
	r := n.Extra.Record
	return n.Maintenance && n.Fault == "clean failure" && r != nil && r.Move.wipes() && !r.Done
}

// Leave offers the node again if it was found available and its disks are not
// dirty, and then restores its settings. An OS that it runs stays.
func (m *machine) Leave(ctx context.Context) error {
	err := m.until(ctx, func(n *node) (bool, error) {
		if n.Extra.Record == nil {
			return true, nil
		}
		m.wipes.Delete(n.UUID)
		r := n.record(task{Work: "leave"})
		switch {
		case n.in(nodes.Cleaning, nodes.Deleting): // automated cleaning has to stay off until this is over
			return false, nil
		case n.in(nodes.Manageable) && r.Offered && !r.Dirty && !n.foreign() && !n.Maintenance && !n.Retired && m.made(n, r) == "":
			// If Ironic will not offer the node, its settings are still restored.
			if err := m.move(ctx, n, r, to(nodes.TargetProvide)); !api.HasCode(err, api.CodeBMCRefused) && !api.HasCode(err, api.CodeForbidden) {
				return false, err
			}
		case n.in(nodes.Available) && r.Dirty && !n.foreign() && !n.Maintenance:
			return false, m.manage(ctx, n, r)
		}
		patch := append(n.dropInstance(), remove(recordPath))
		if !r.Denied && !n.mayCleanItself() && (r.AutomatedClean == nil || *r.AutomatedClean) { // hostd has turned it off
			patch = append(patch, set("/automated_clean", r.AutomatedClean))
		}
		return true, m.update(ctx, n, patch...)
	})
	if api.HasCode(err, api.CodeGone) {
		return nil
	}
	return err
}
