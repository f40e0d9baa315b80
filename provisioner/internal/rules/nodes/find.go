package nodes

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Find returns the host that has a key, or nil. One with no node's record goes by its uid, its name and its spec's MAC address.
func Find(s *record.State, scope api.Scope, key nodeapi.Key) *record.Host {
	if h := record.Find[*record.Host](s, record.ByNodeKey(scope, key)); h != nil {
		return h
	}
	plain := func(h *record.Host) bool { return h != nil && h.Node == nil && h.Scope == scope }
	switch key.Kind {
	case nodeapi.ByUUID:
		if h := s.Host(key.Value); plain(h) {
			return h
		}
	case nodeapi.ByName:
		if h := record.Hosts.Get(s, scope.Ref(key.Value)); plain(h) {
			return h
		}
	case nodeapi.ByMAC:
		for h := range record.Hosts.Indexed(s, record.ByMAC(key.Value)) {
			if plain(h) && h.Spec.MAC == key.Value {
				return h
			}
		}
	}
	return nil
}

// Show returns a host as a node.
func Show(s *record.State, h *record.Host) nodeapi.Node {
	n := nodeapi.Node{Meta: &h.Meta, Spec: &h.Spec, Life: &h.Life, Driver: h.Link.Capabilities, Operation: h.Operation, Claimed: h.Binding != nil}
	n.DriverName, n.Address = h.Link.Driver, h.Address()
	if h.Node != nil {
		n.Record, n.Sealed, n.Conformed = &h.Node.Record, h.Node.Fields, h.Node.Conformed
		op := s.Operation(h.Node.Operation)
		n.Cancelled = op != nil && api.HasCode(op.Error, api.CodeCancelled)
	} else {
		n.PlainName, n.PlainMAC = unlessTaken(s, h.Scope, nodeapi.ByName, h.Name), unlessTaken(s, h.Scope, nodeapi.ByMAC, h.Spec.MAC)
	}
	if c := s.Credential(h.Link.Credential); c != nil {
		n.Username = c.Username
	}
	return n
}

// unlessTaken returns "" for a key that is in a record. A host can be added, moved or edited after a node has taken its name or MAC address.
func unlessTaken(s *record.State, scope api.Scope, kind nodeapi.KeyKind, value string) string {
	if record.Find[*record.Host](s, record.ByNodeKey(scope, nodeapi.Key{Kind: kind, Value: value})) != nil {
		return ""
	}
	return value
}
