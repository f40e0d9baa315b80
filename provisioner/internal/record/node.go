package record

import (
	"encoding/json"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/statemachine"
)

// Node is what is kept with a host that is managed through Ironic's API. It is replaced and never changed.
type Node struct {
	nodeapi.Record
	// Fields can hold a password and signed URLs.
	Fields    Sealed[json.RawMessage] `json:"fields"`
	Conformed *nodeapi.Conformed      `json:"conformed,omitempty"`
}

// Flashes returns the last update of each component. n can be nil.
func (n *Node) Flashes() map[string]nodeapi.Flash {
	if n == nil || n.Conformed == nil {
		return nil
	}
	return n.Conformed.Flashes
}

// ByNodeKey is the index key of the host whose node has a key.
func ByNodeKey(scope api.Scope, key nodeapi.Key) string {
	return "node/" + scope.Ref(string(key.Kind)).String() + "/" + key.Value
}

// ByPort finds the hosts whose nodes have a port with a MAC address. It is not part of ByMAC, which says
// whose disks an agent may touch, because nothing checks a port against the machine.
func ByPort(mac string) string { return "port/" + mac + "/" }

// SettleNode makes a node follow its host's move to next, which can end its offer for a deploy, or be the wipe that it owes.
func (h *Host) SettleNode(next *statemachine.Host) {
	if next.Task.Step == statemachine.StepChangeVolumes { // a new volume can show what its drives held before any wipe
		h.DoubtNode()
	}
	if h.Node == nil || !h.Node.Progress.OwesWipe {
		return
	}
	// A host with kept or shared disks never counts as wiped, so a wipe that has run to its end is enough.
	task := h.Life.Task
	finished := task.Wipe != "" && task.Touched && next.State == api.StateAvailable && next.Error == nil
	if finished || next.WipedTo(api.CleanMetadata) {
		h.Node = Edit(h.Node)
		h.Node.Progress.OwesWipe = false
	}
}

// DoubtNode stops offering a node for a deploy, as after a restore, when its machine may have had one since the backup.
func (h *Host) DoubtNode() {
	if h.Node != nil {
		h.Node = Edit(h.Node)
		p := &h.Node.Progress
		p.Provided, p.Shown, p.Error = false, "", nil
	}
}
