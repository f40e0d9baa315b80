package ironic

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// portFields are what a client can set in a port, and patch.
type portFields struct {
	Address   string `json:"address"`
	Node      string `json:"node_uuid"`
	PXE       *flag  `json:"pxe_enabled"`
	PortGroup text   `json:"portgroup_uuid"`
	portNotes
}

// portNotes are only read back.
type portNotes struct {
	Name            text   `json:"name"`
	Extra           object `json:"extra"`
	LocalLink       object `json:"local_link_connection"`
	PhysicalNetwork text   `json:"physical_network"`
	SmartNIC        flag   `json:"is_smartnic"`
}

var portCollection = collection{
	name: "ports", short: []string{"uuid", "address"}, others: []string{"node", "node_uuid"},
	filters:  map[string]filter{"address": equals("address").of(api.ParseMAC), "portgroup": lacks("port groups")},
	sortKeys: []string{"uuid", "address", "created_at", "updated_at", "pxe_enabled", "physical_network", "name"},
}

type portEntry struct {
	nodeapi.Port
	node string
}

func (p portEntry) id() (string, time.Time) { return p.UUID, p.CreatedAt }

func (p portEntry) fields() portFields {
	f := portFields{Address: p.MAC, Node: p.node, PXE: new(flag(p.PXE))}
	_ = json.Unmarshal(p.Fields, &f.portNotes) // a host that was made by other means has none
	return f
}

func (p portEntry) show(r *request, _ []string) (object, error) {
	shown := objectOf(p.fields())
	maps.Copy(shown, object{
		"uuid": encode(p.UUID), "created_at": encode(moment(p.CreatedAt)), "updated_at": encode(moment(p.UpdatedAt)),
		"internal_info": encode(object{}), "links": encode(r.links("/ports/" + p.UUID)),
	})
	return shown, nil
}

func portsOf(nodes ...*nodeapi.Node) (ports []portEntry) {
	for _, n := range nodes {
		record := recordOf(n)
		for _, port := range record.Ports {
			ports = append(ports, portEntry{port, record.UUID})
		}
	}
	return ports
}

func (r *request) listPorts() (object, error) {
	query := r.URL.Query()
	var nodes []*nodeapi.Node
	mac, _ := api.ParseMAC(query.Get("address")) // the filter reports a bad one
	owner, badOwner := parseUUID("node_uuid", query.Get("node_uuid"))
	switch id := cmp.Or(r.PathValue("node"), owner, query.Get("node")); {
	case badOwner != nil:
		return nil, badOwner
	case id != "":
		n, err := r.find(id)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	case mac == "":
		nodes = r.nodes.All()
	default:
		if n := r.nodes.Find(nodeapi.Key{Kind: nodeapi.ByMAC, Value: mac}); n != nil {
			nodes = append(nodes, n)
		}
	}
	var entries []entry
	for _, port := range portsOf(nodes...) {
		entries = append(entries, port)
	}
	return portCollection.list(r, entries)
}

// port returns the port in the request's path.
func (r *request) port() (portEntry, error) {
	id, err := parseUUID("the port", r.PathValue("port"))
	if err != nil {
		return portEntry{}, err
	}
	nodes := []*nodeapi.Node{r.nodes.Find(nodeapi.Key{Kind: nodeapi.ByPort, Value: id})}
	if nodes[0] == nil { // the port of a host that was made by other means is in no index
		nodes = r.nodes.All()
	}
	return findPort(id, portsOf(nodes...))
}

func findPort(id string, ports []portEntry) (portEntry, error) {
	if i := slices.IndexFunc(ports, func(p portEntry) bool { return p.UUID == id }); i >= 0 {
		return ports[i], nil
	}
	return portEntry{}, faultf(http.StatusNotFound, "there is no port %s", id)
}

func (r *request) getPort() (object, error) {
	port, err := r.port()
	if err != nil {
		return nil, err
	}
	return showOne(r, port)
}

func (r *request) createPort() (object, error) {
	var body struct {
		portFields
		UUID string `json:"uuid"`
	}
	if err := readBody(r, maxBody, &body); err != nil {
		return nil, err
	}
	id, badID := parseUUID("uuid", cmp.Or(body.UUID, uuid.NewString()))
	if badID != nil {
		return nil, badID
	}
	if _, missing := r.find(body.Node); missing != nil || uuid.Validate(body.Node) != nil {
		return nil, badRequest("node_uuid %.80q is not the UUID of a node", body.Node)
	}
	return r.changePorts(body.Node, id, func(d *draft) error {
		port := nodeapi.Port{UUID: id, CreatedAt: d.now}
		err := body.setIn(&port)
		d.record.Ports = append(d.record.Ports, port)
		return err
	})
}

func (r *request) patchPort() (object, error) {
	p, badPatch := r.readPatch()
	port, err := r.port()
	if err := cmp.Or(badPatch, err); err != nil {
		return nil, err
	}
	return r.changePorts(port.node, port.UUID, func(d *draft) error {
		now, err := findPort(port.UUID, portsOf(d.node))
		if err != nil {
			return err
		}
		f, err := applyPatch(p, now.fields(), portFields{})
		if err == nil && f.Node != now.node {
			err = badRequest("hostd moves no port to another node; delete it, and make it there")
		}
		stored := &d.record.Ports[slices.IndexFunc(d.record.Ports, func(p nodeapi.Port) bool { return p.UUID == port.UUID })]
		stored.UpdatedAt = d.now
		return cmp.Or(err, f.setIn(stored))
	})
}

func (r *request) deletePort() error {
	port, err := r.port()
	if err == nil {
		_, err = r.changePorts(port.node, "", func(d *draft) error {
			d.record.Ports = slices.DeleteFunc(d.record.Ports, func(p nodeapi.Port) bool { return p.UUID == port.UUID })
			return nil
		})
	}
	return err
}

func (f portFields) setIn(port *nodeapi.Port) (err error) {
	if f.PortGroup != "" {
		return badRequest("hostd has no port groups")
	}
	port.PXE, port.Fields = !f.PXE.is(false), nil
	if notes := objectOf(f.portNotes); !notes.equal(objectOf(portNotes{})) {
		port.Fields = encode(notes)
	}
	port.MAC, err = api.ParseMAC(f.Address)
	return err
}

// bootMAC is the address of the first port that boots from the network, or "".
func bootMAC(ports []nodeapi.Port) string {
	if i := slices.IndexFunc(ports, func(p nodeapi.Port) bool { return p.PXE }); i >= 0 {
		return ports[i].MAC
	}
	return ""
}

// changePorts edits a node's ports, and shows the one with the UUID id, unless that is "".
func (r *request) changePorts(node, id string, edit func(*draft) error) (object, error) {
	n, err := r.change(node, "ports", func(d *draft) error {
		before := bootMAC(d.record.Ports)
		err := edit(d)
		if mac := bootMAC(d.record.Ports); mac != before {
			d.spec.MAC = mac
		}
		return err
	})
	if err != nil || id == "" {
		return nil, err
	}
	port, err := findPort(id, portsOf(n))
	if err != nil {
		return nil, err
	}
	return port.show(r, nil)
}
