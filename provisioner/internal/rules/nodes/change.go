package nodes

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Ask makes one request of a host.
type Ask func(*rules.Tx, api.Ref, nodeapi.Request) error

// Change makes a change, and returns the host. That is nil if the change has let a delete finish.
func Change(tx *rules.Tx, call rules.Call, scope api.Scope, c nodeapi.Change, ask Ask) (h *record.Host, err error) {
	verb := api.VerbEdit
	if c.Spec.Held = c.Spec.Held || c.Record != nil; c.Of == nil {
		verb = api.VerbCreate
		h, err = tx.CreateHost(call, scope, api.NewHost{NewMeta: api.NewMeta{Name: freeName(tx, scope, c.Record)}, Spec: c.Spec, Login: c.Login})
	} else {
		h, err = edit(tx, call, c)
	}
	if err != nil {
		return nil, err
	}
	// Each request has its own entry in the audit trail, which then stands for the change to the record too.
	edited, asked := c.Of == nil || tx.Host(h.UID) != h, false
	for _, r := range c.Requests {
		if now := tx.Host(h.UID); r.IfStopped && now != nil && now.Life.Busy() && now.Life.Error == nil {
			continue
		}
		if err := ask(tx, h.Ref, r); err != nil {
			return nil, err
		}
		asked = true
	}
	if h = tx.Host(h.UID); h == nil {
		return nil, nil
	}
	if c.Record != nil {
		if err := putRecord(tx, record.Edit(h), c); err != nil {
			return nil, err
		}
	}
	if edited || !asked {
		tx.AuditIfChanged(call, api.AuditEntry{Verb: verb, Detail: record.Clip(c.Detail, api.MaxTextLength)}, &h.Meta)
	}
	return tx.Host(h.UID), nil
}

// Check returns the host of a node that has not changed since it was read, and that no claim holds.
func Check(s *record.State, n *nodeapi.Node) (*record.Host, error) {
	switch h := s.Host(n.UID); {
	case h == nil || h.Version != n.Version:
		return nil, nodeapi.ErrStale
	case h.Binding != nil:
		return nil, api.Errorf(api.CodeInUse, "host %q is held by a claim, so it cannot be changed through Ironic's API", h.Name)
	default:
		return h, nil
	}
}

func edit(tx *rules.Tx, call rules.Call, c nodeapi.Change) (*record.Host, error) {
	h, err := Check(tx.State, c.Of)
	if err != nil || (c.Login == nil && reflect.DeepEqual(h.Spec, c.Spec)) {
		return h, err
	}
	patch := rules.Patch{Login: c.Login}
	if patch.Spec, err = jsonpatch.CreateMergePatch(record.JSON(h.Spec), record.JSON(c.Spec)); err != nil {
		return nil, err
	}
	// A new login would be tried at once, and BMCs lock accounts. A tenant must not learn that it has guessed the password.
	if stored, err := tx.HostLogin(h); err == nil && c.Login != nil && stored == *c.Login && !call.Confined {
		patch.Login, patch.Restated = nil, c.Login
	}
	return h, tx.PatchHost(call, h, patch)
}

func putRecord(tx *rules.Tx, h *record.Host, c nodeapi.Change) error {
	node := record.Edit(cmp.Or(h.Node, &record.Node{}))
	node.Record = *c.Record
	node.UUID, node.Operation, node.Since = cmp.Or(node.UUID, h.UID), h.Operation, h.Life.Since
	if c.Fields != nil {
		node.Fields = record.Seal(tx.Key, h.UID, c.Fields)
	}
	seen := map[nodeapi.Key]bool{}
	for _, key := range node.Keys() {
		switch other := Find(tx.State, h.Scope, key); {
		case other != nil && other.UID != h.UID && other.Life.Deleting():
			return api.Errorf(api.CodeAlreadyExists, "the %s %s belongs to host %q until its delete has finished", key.Kind, key.Value, other.Name)
		case other != nil && other.UID != h.UID, seen[key]:
			return api.Errorf(api.CodeAlreadyExists, "the %s %s is in use already, by the node of host %q", key.Kind, key.Value, cmp.Or(other, h).Name)
		}
		seen[key] = true
	}
	tx.PutNode(h, node)
	return nil
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// freeName is a name for a new node's host, as near to the node's as the rules for names allow.
func freeName(tx *rules.Tx, scope api.Scope, r *nodeapi.Record) string {
	const roomForNumber = 8
	base := strings.Trim(record.Clip(notInNames.ReplaceAllString(r.Name, "-"), api.MaxNameLength-roomForNumber), "._-")
	if base == "" {
		base = "node-" + record.Clip(cmp.Or(r.UUID, tx.NewUID()), 8)
	}
	name := base
	for n := 2; record.Hosts.Get(tx.State, scope.Ref(name)) != nil; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}
