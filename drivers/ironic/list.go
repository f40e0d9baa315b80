package ironic

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

const (
	pageSize = 100
	maxNodes = 100_000
)

// Node is a node as hostd would enrol it.
type Node struct {
	UUID, Name string
	// Spec enrols the node without a change to it. It names no credential.
	Spec api.HostSpec
	// Skip says why the node should not be enrolled now, if there is a reason.
	Skip string
}

// List reads every node of the Ironic at base: a node's address without the
// node, whose scheme may also be plain http or https. It changes nothing.
func List(ctx context.Context, base string, login api.Login, t drivers.Trust) ([]Node, error) {
	u, err := url.Parse(base)
	if err != nil || len(base) > api.MaxURLLength {
		return nil, invalid("Ironic's URL must be of the form http(s)://HOST[:PORT][/PATH], in at most %d bytes", api.MaxURLLength)
	}
	s, err := parseSite(u)
	if err != nil {
		return nil, err
	}
	c, err := connect(&accounts{}, s, login, t, nil)
	if err != nil {
		return nil, err
	}
	defer c.close()

	var all []Node
	seen := map[string]bool{}
	// The link to the next page is not followed, as it could name any origin.
	for query := (url.Values{"limit": {fmt.Sprint(pageSize)}}); ; {
		page, err := get[struct {
			Nodes []node
			Next  string
		}](ctx, c, "nodes/detail?"+query.Encode())
		if err != nil {
			return nil, err
		}
		if page.Nodes == nil {
			return nil, api.Errorf(api.CodeBMCRefused, "the answer has no list of nodes; check that this is Ironic's URL")
		}
		for _, n := range page.Nodes {
			if seen[n.UUID] || !segmentPattern.MatchString(n.UUID) || len(all) == maxNodes {
				return nil, api.Errorf(api.CodeBMCRefused, "Ironic's list repeats a node, has one without a UUID, or has more than %d", maxNodes)
			}
			seen[n.UUID] = true
			query.Set("marker", n.UUID)
			address := url.URL{Path: s.prefix + "/" + n.UUID, RawQuery: u.RawQuery}
			all = append(all, Node{UUID: n.UUID, Name: n.Name, Spec: n.spec("ironic+" + s.origin + address.String()), Skip: c.hide(n.unfit(), n.secrets()...)})
		}
		if page.Next == "" || len(page.Nodes) == 0 {
			return all, nil
		}
	}
}

func (n *node) spec(address string) api.HostSpec {
	spec := api.HostSpec{BMC: api.BMC{Address: address}, Inspect: api.InspectNone, Adopt: n.in(nodes.Active), Protected: n.Protected}
	// Only an available node is known to run nothing that matters. Any other that is on waits for the operator.
	spec.AllowReboot = !spec.Adopt && (n.in(nodes.Available) || n.power() != api.PowerOn)
	if clean := n.record(task{}).AutomatedClean; clean != nil && !*clean {
		spec.Cleaning = api.CleanNone
	}
	return spec
}

func (n *node) unfit() string {
	switch {
	case n.Maintenance:
		return "it is in maintenance: " + cmp.Or(n.MaintenanceReason, "no reason is given")
	case n.Retired:
		return "it is retired"
	case !n.in(nodes.Active, nodes.Available, nodes.Manageable, nodes.Enroll):
		return fmt.Sprintf("its state is %q", n.State)
	case !n.in(nodes.Active) && n.Instance != "":
		return "it is reserved for the instance " + n.Instance
	default:
		return ""
	}
}
