package ironic

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

// node is what hostd reads of a node.
type node struct {
	UUID  string               `json:"uuid"`
	Name  string               `json:"name"`
	State nodes.ProvisionState `json:"provision_state"`
	// Changed is when the state last changed. It is only ever compared with itself.
	Changed     string                 `json:"provision_updated_at"`
	Power       nodes.TargetPowerState `json:"power_state"`
	TargetPower nodes.TargetPowerState `json:"target_power_state"`
	LastError   lastError              `json:"last_error"`
	Instance    string                 `json:"instance_uuid"`

	Maintenance       bool   `json:"maintenance"`
	MaintenanceReason string `json:"maintenance_reason"`
	Fault             string `json:"fault"`
	Protected         bool   `json:"protected"`
	Retired           bool   `json:"retired"`
	AutomatedClean    *bool  `json:"automated_clean"`
	InspectInterface  string `json:"inspect_interface"`

	Properties   fields `json:"properties"`
	InstanceInfo fields `json:"instance_info"`
	DriverInfo   fields `json:"driver_info"`
	Internal     struct {
		// CleanSteps is emptied only by a cleaning that has run them all, or was aborted.
		CleanSteps []cleanStep `json:"clean_steps"`
	} `json:"driver_internal_info"`
	Extra struct {
		Record *record `json:"hostd"`
	} `json:"extra"`
}

// lastError is why the node's last job failed. Ironic shows it only to the node's
// owner and to system accounts. Others get a notice in its place, whether or not there is one.
type lastError string

func (e lastError) redacted() bool { return strings.HasPrefix(string(e), "** Value Redacted") }

func (e lastError) known() bool { return e != "" && !e.redacted() }

type cleanStep struct {
	Step string `json:"step"`
}

// fields is a free-form object, in which a number is as often a string.
type fields map[string]json.RawMessage

func (f fields) text(key string) (text string) {
	if json.Unmarshal(f[key], &text) != nil {
		return string(f[key])
	}
	return text
}

func (n *node) in(states ...nodes.ProvisionState) bool { return slices.Contains(states, n.State) }

// deployed reports whether the node has an OS, or a part of one.
func (n *node) deployed() bool {
	return !n.in(nodes.Enroll, nodes.Verifying, nodes.Manageable, nodes.Available, nodes.Inspecting, nodes.InspectWait,
		nodes.InspectFail, nodes.Cleaning, nodes.CleanWait, nodes.CleanFail)
}

func (n *node) failed() bool {
	return n.State == nodes.Error || strings.HasSuffix(string(n.State), " failed")
}

// busy reports whether Ironic is taking the node to another state.
func (n *node) busy() bool {
	return !n.failed() && !n.in(nodes.Enroll, nodes.Manageable, nodes.Available, nodes.Active, nodes.Rescue)
}

// mayCleanItself reports whether Ironic may wipe the disks when it tears the node down or offers it.
func (n *node) mayCleanItself() bool { return n.AutomatedClean == nil || *n.AutomatedClean }

// ours reports whether the node's instance is one that hostd made or has taken over.
func (n *node) ours() bool {
	r := n.Extra.Record
	// Ironic drops the instance before a tear-down is over, and if it fails.
	return r != nil && r.Instance != "" && (r.Instance == n.Instance || (n.Instance == "" && n.in(nodes.Deleting, nodes.Error)))
}

// foreign reports whether someone else uses the node.
func (n *node) foreign() bool { return (n.deployed() || n.Instance != "") && !n.ours() }

// mayStop reports whether hostd may stop what the node runs. An adoption ends
// with hostd's first change, after which the record says what is hostd's.
func (m *machine) mayStop(n *node) bool {
	return !n.foreign() || (m.adopted && n.Extra.Record == nil && n.Instance == m.instance)
}

func (m *machine) inUse(n *node) error {
	owner := "something that hostd did not deploy"
	if n.Instance != "" {
		owner = "the instance " + m.hide(n.Instance) + ", which hostd did not deploy"
	}
	advice := "free it in Ironic"
	if m.mayStop(n) {
		advice = "deprovision the host first"
	}
	return api.Errorf(api.CodeInUse, "the node is %s in Ironic with %s, so it was left alone; %s", m.hide(string(n.State)), owner, advice)
}

// failure reports what went wrong, in Ironic's words.
func (m *machine) failure(n *node, what string) error {
	reason := cmp.Or(m.hide(string(n.LastError), n.secrets()...), "Ironic gives no reason")
	if n.LastError.redacted() {
		reason = "Ironic hides the reason from this account; the node's owner can read its last_error"
	}
	return api.Errorf(api.CodeBMCRefused, "%s, and the node is in the state %q: %s", what, m.hide(string(n.State)), reason)
}

func (n *node) secrets() []string {
	var secrets []string
	for key := range n.DriverInfo {
		if strings.Contains(key, "password") {
			secrets = append(secrets, n.DriverInfo.text(key))
		}
	}
	return append(secrets, urlSecrets(n.InstanceInfo.text("image_source"))...)
}

// urlSecrets includes each long value of the query, such as a signature.
func urlSecrets(text string) []string {
	secrets := redact.URLSecrets(text)
	if u, err := url.Parse(text); err == nil {
		for _, values := range u.Query() {
			secrets = append(secrets, slices.DeleteFunc(values, func(v string) bool { return len(v) < 8 })...)
		}
	}
	return secrets
}

func (m *machine) read(ctx context.Context) (*node, error) {
	n, err := get[node](ctx, m.conn, "nodes/"+url.PathEscape(m.id))
	if err == nil && (n.UUID == "" || n.State == "") {
		err = api.Errorf(api.CodeBMCUnreachable, "Ironic's reply does not describe a node")
	}
	return &n, err
}

// update patches the node, and replaces n with the result.
func (m *machine) update(ctx context.Context, n *node, patch ...nodes.Patch) error {
	return m.call(ctx, func(s *gophercloud.ServiceClient) error {
		var updated node
		err := nodes.Update(ctx, s, n.UUID, patch).ExtractInto(&updated)
		if err == nil {
			*n = updated
		}
		return err
	})
}

// operation is one step of a JSON patch. gophercloud's own drops a value of false.
type operation map[string]any

func (o operation) ToNodeUpdateMap() (map[string]any, error) { return o, nil }

func set[T any](path string, value T) nodes.Patch {
	return operation{"op": "add", "path": path, "value": value}
}

func remove(path string) nodes.Patch { return operation{"op": "remove", "path": path} }
