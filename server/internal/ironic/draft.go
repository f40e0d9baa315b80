package ironic

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// maxStoredBytes is the most that a node and its ports can hold. It is written with each step of the host.
const maxStoredBytes = 128 << 10

var errTooMuch = faultf(http.StatusRequestEntityTooLarge, "a node and its ports can hold %d KiB", maxStoredBytes>>10)

// draft is a change to a node that has yet to be stored.
type draft struct {
	// node and before are as they were read. node is nil for a new one.
	node   *nodeapi.Node
	before fields
	now    time.Time

	stored
	record   nodeapi.Record
	spec     api.HostSpec
	login    *api.Login
	requests []nodeapi.Request
	// plain is set by a change that can be made without taking a host that was made by other means out of its pools.
	plain  bool
	dryRun bool
}

// find returns the node that has a UUID or a name.
func (f *front) find(id string) (*nodeapi.Node, error) {
	key := nodeapi.Key{Kind: nodeapi.ByName, Value: id}
	if parsed, err := uuid.Parse(id); err == nil {
		key = nodeapi.Key{Kind: nodeapi.ByUUID, Value: parsed.String()}
	} else if !isName(id) {
		return nil, badRequest("%.255q is neither a UUID nor a name", id)
	}
	if n := f.nodes.Find(key); n != nil {
		return n, nil
	}
	return nil, faultf(http.StatusNotFound, "there is no node %.255q", id)
}

// node returns the node in the request's path.
func (r *request) node() (*nodeapi.Node, error) { return r.find(r.PathValue("node")) }

// whileStale tries again for as long as the host moves on between a read and the change that follows from it.
func whileStale(try func() error) (err error) {
	const tries = 50
	for range tries {
		if err = try(); !errors.Is(err, nodeapi.ErrStale) {
			break
		}
	}
	return err
}

// change lets edit change a node, and stores the result. edit can be called several times. what is for the audit trail.
func (r *request) change(id, what string, edit func(*draft) error) (after *nodeapi.Node, _ error) {
	err := whileStale(func() error {
		n, err := r.find(id)
		if err != nil {
			return err
		}
		d := &draft{node: n, now: time.Now().UTC(), record: recordOf(n), spec: *n.Spec}
		if d.stored, err = r.open(n); err != nil {
			return err
		}
		d.before, d.record.Progress, d.record.Ports = d.fields, progressOf(n), slices.Clone(d.record.Ports)
		d.DriverInfo, d.InstanceInfo = maps.Clone(d.DriverInfo), maps.Clone(d.InstanceInfo)
		if err := edit(d); err != nil {
			return err
		}
		d.record.UpdatedAt = d.now
		after, err = r.store(d, what)
		return err
	})
	return after, err
}

// changeNode is change for the node in the request's path.
func (r *request) changeNode(what string, edit func(*draft) error) error {
	_, err := r.change(r.PathValue("node"), what, edit)
	return err
}

func (r *request) store(d *draft, what string) (*nodeapi.Node, error) {
	if err := d.followFields(); err != nil {
		return nil, err
	}
	c := nodeapi.Change{Of: d.node, Spec: d.spec, Login: d.login, Requests: d.requests, Detail: what + ", through Ironic's API", DryRun: d.dryRun}
	if !d.plain || d.node.Record != nil {
		d.record.Name, d.record.Instance = string(d.Name), string(d.InstanceUUID)
		c.Record, c.Fields = &d.record, encode(d.stored)
		// A node that is full can still be put in maintenance, and so deleted.
		if !d.plain && len(c.Fields)+len(encode(d.record.Ports)) > maxStoredBytes {
			return nil, errTooMuch
		}
	}
	return r.nodes.Change(r.Context(), r.call(), c)
}

// ask adds a request of the host.
func (d *draft) ask(request nodeapi.Request) { d.requests = append(d.requests, request) }

// askVerb adds a request that has no options.
func (d *draft) askVerb(verb api.Verb) { d.ask(nodeapi.Request{Verb: verb}) }
