package record

import (
	"cmp"
	"encoding/json"
	"iter"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// Table is the first part of the keys of the records of type R. The rest of an
// object's key is tenant/namespace/name, so a scope is a range of keys.
type Table[R Record] string

// The tables.
const (
	Tenants     Table[*Scope]        = "tenant/"
	Namespaces  Table[*Scope]        = "namespace/"
	Hosts       Table[*Host]         = "host/"
	Credentials Table[*Credential]   = "credential/" //nolint:gosec // a table's name
	Images      Table[*Image]        = "image/"
	Profiles    Table[*Profile]      = "profile/"
	Pools       Table[*Pool]         = "pool/"
	Claims      Table[*Claim]        = "claim/"
	Rollouts    Table[*Rollout]      = "rollout/"
	Targets     Table[*Target]       = "rollout-target/"
	Tokens      Table[*Token]        = "token/"
	Tombstones  Table[*Tombstone]    = "tombstone/"
	Operations  Table[*Operation]    = "operation/"
	Rejections  Table[*Rejection]    = "rejection/"
	DHCPLeases  Table[*DHCPLease]    = "dhcp-lease/"
	Uploads     Table[*Upload]       = "upload/"
	FirstBoots  Table[*FirstBoot]    = "first-boot-of/"
	Counts      Table[*AuditCount]   = "count/"
	Chains      Table[*ErasureChain] = "chain/"
)

// TableOf returns the table of a kind of resource, which is named after the kind.
func TableOf(kind api.Kind) Table[Object] { return Table[Object](strings.ToLower(string(kind)) + "/") }

// Key is the key of an object.
func (t Table[R]) Key(ref api.Ref) string { return string(t) + ref.String() }

// Prefix starts the keys of the objects in a scope. The zero scope is the whole site.
func (t Table[R]) Prefix(scope api.Scope) string {
	if scope.Tenant == "" {
		return string(t)
	}
	return t.Key(scope.Ref(""))
}

// Noun is the table's name in messages.
func (t Table[R]) Noun() string { return strings.TrimSuffix(string(t), "/") }

// Decode reads one of the table's records as it is stored.
func (t Table[R]) Decode(data []byte) (Record, error) {
	var r R
	err := json.Unmarshal(data, &r)
	if h, ok := Record(r).(*Host); ok && h != nil {
		h.upgrade()
	}
	return r, err
}

// Get returns an object, or nil.
func (t Table[R]) Get(s *State, ref api.Ref) R { return Get[R](s, t.Key(ref)) }

// In yields the records in a scope. Nothing may be put or removed while it runs.
func (t Table[R]) In(s *State, scope api.Scope) iter.Seq[R] { return Scan[R](s, t.Prefix(scope), "") }

// All is In for the whole site.
func (t Table[R]) All(s *State) iter.Seq[R] { return t.In(s, api.Scope{}) }

// Indexed yields the records that have an index key which starts with prefix.
func (t Table[R]) Indexed(s *State, prefix string) iter.Seq[R] { return ScanIndex[R](s, prefix) }

// Count counts the records in a scope.
func (t Table[R]) Count(s *State, scope api.Scope) int { return countKeys(s.records, t.Prefix(scope)) }

// Lookup finds an object, or says which part of the reference is wrong. A uid
// that is not empty must be the object's.
func (t Table[R]) Lookup(s *State, ref api.Ref, uid string) (none R, _ error) {
	o := Get[Object](s, t.Key(ref))
	switch {
	case o == nil:
		return none, cmp.Or[error](s.CheckScope(ref.Scope), api.Errorf(api.CodeNotFound, "there is no %s %q%s", t.Noun(), ref.Name, InScope(ref.Scope)))
	case uid != "" && uid != o.Metadata().UID:
		return none, api.Errorf(api.CodeConflict, "the name %q now belongs to another %s, with uid %s", ref.Name, t.Noun(), o.Metadata().UID)
	}
	return o.(R), nil
}
