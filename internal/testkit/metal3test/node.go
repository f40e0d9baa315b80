package metal3test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"
)

// get returns the node with a UUID or a name, or nil.
func (p *pass) get(id string) *nodes.Node {
	if id == "" {
		return nil
	}
	n, err := nodes.Get(p.t.Context(), p.client, id).Extract()
	if gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
		return nil
	}
	p.check(err)
	if why := p.trouble(n); why != "" && n.UUID == p.NodeID {
		p.t.Fatalf("the operator %s: %+v", why, n)
	}
	return n
}

// cancellable has the states of work that the operator can end. A login, or an undeploy with no wipe, ends by itself.
var cancellable = []nodes.ProvisionState{nodes.InspectWait, nodes.CleanWait, nodes.DeployWait, nodes.ServiceWait}

// trouble says how a node would make the operator loop or hang, or returns "".
func (p *pass) trouble(n *nodes.Node) string {
	state := nodes.ProvisionState(n.ProvisionState)
	atWork := slices.Contains(cancellable, state) || state == nodes.Verifying || state == nodes.Deleting
	switch {
	case n.Fault != "":
		return "sends no verb to a node with a fault"
	case n.Maintenance != p.inMaintenance:
		return "finds a maintenance other than the one that it set"
	case slices.Contains([]nodes.ProvisionState{nodes.Deploying, nodes.Inspecting, nodes.Cleaning, nodes.Servicing}, state):
		return "cannot cancel work in this state"
	case !atWork && n.TargetProvisionState != "":
		return "never changes the power of a node with a target state"
	case state == nodes.DeployFail && n.LastError == "":
		return "polls with no pause for the error of a failed deploy"
	case n.LastError != "" && (atWork || n.TargetPowerState != "" && state != nodes.Error && !strings.HasSuffix(n.ProvisionState, " failed")):
		return "would count an old error against new work"
	case strings.Contains(n.LastError, "aborted") && !p.aborted:
		return "does not count an error that says aborted"
	case state == nodes.InspectFail && p.aborted && !p.switched && !strings.Contains(n.LastError, "aborted"):
		return "counts its own abort as a failure"
	}
	return ""
}

func (p *pass) is(states ...nodes.ProvisionState) bool {
	return slices.Contains(states, nodes.ProvisionState(p.node.ProvisionState))
}

// values has the values that are wanted in a node, by their paths. Nil is for one that is not to be there.
type values map[string]any

func jsonOf(value any) string {
	data, _ := json.Marshal(value) // all of them have come from JSON, or are made of strings
	return string(data)
}

// differences returns the patch that gives the node the values.
func (p *pass) differences(want values) (patch nodes.UpdateOpts) {
	var document map[string]any
	p.check(json.Unmarshal([]byte(jsonOf(p.node)), &document))
	for _, path := range slices.Sorted(maps.Keys(want)) {
		field, key, nested := strings.Cut(path, "/")
		have := document[field]
		if inner, _ := have.(map[string]any); nested {
			have = inner[key]
		}
		switch {
		case want[path] == nil && have != nil && have != "":
			patch = append(patch, nodes.UpdateOperation{Op: nodes.RemoveOp, Path: "/" + path})
		case want[path] != nil && jsonOf(want[path]) != jsonOf(have):
			patch = append(patch, nodes.UpdateOperation{Op: nodes.AddOp, Path: "/" + path, Value: want[path]})
		}
	}
	return patch
}

func (p *pass) patch(patch nodes.UpdateOpts) {
	if len(patch) > 0 {
		var err error
		p.node, err = nodes.Update(p.t.Context(), p.client, p.NodeID, patch).Extract()
		p.check(err)
	}
}

// set patches what differs, which must then read back as it was sent.
func (p *pass) set(want values) {
	p.patch(p.differences(want))
	if left := p.differences(want); len(left) > 0 {
		p.t.Fatalf("the operator would send the patch %+v on every pass; the node is %+v", left, p.node)
	}
}

// ask sends a verb, and waits for its work.
func (p *pass) ask(verb nodes.TargetProvisionState) bool {
	return p.askWith(nodes.ProvisionStateOpts{Target: verb})
}

func (p *pass) askWith(request nodes.ProvisionStateOpts) bool {
	if p.node.Maintenance {
		return p.setMaintenance(false)
	}
	err := nodes.ChangeProvisionState(p.t.Context(), p.client, p.NodeID, request).ExtractErr()
	if gophercloud.ResponseCodeIs(err, http.StatusBadRequest) && p.get(p.NodeID).ProvisionState != p.node.ProvisionState {
		return false // the node has moved on since it was read, which the next pass sees
	}
	p.check(err)
	p.aborted, p.switched = request.Target == nodes.TargetAbort, false
	return p.wait()
}

func (p *pass) setMaintenance(on bool) bool {
	if p.inMaintenance = on; on {
		p.check(nodes.SetMaintenance(p.t.Context(), p.client, p.NodeID, nodes.MaintenanceOpts{Reason: "the host is being removed"}).ExtractErr())
	} else {
		p.check(nodes.UnsetMaintenance(p.t.Context(), p.client, p.NodeID).ExtractErr())
	}
	return p.wait()
}
