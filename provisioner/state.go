package provisioner

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/store"
)

// record is something stored and held in memory. Once put, it is never changed.
type record interface {
	key() string
	// indexKeys are the other keys that find it.
	indexKeys() []string
}

// object is a record that the API shows as a resource.
type object interface {
	record
	meta() *api.Meta
}

// table is the first part of a record's key. The rest of an object's key is
// tenant/namespace/name, so a scope is a range of keys.
type table string

const (
	tenants     table = "tenant/"
	namespaces  table = "namespace/"
	hosts       table = "host/"
	credentials table = "credential/" //nolint:gosec // a table's name
	imageNames  table = "image/"
	pools       table = "pool/"
	claims      table = "claim/"
	tokens      table = "token/"
	tombstones  table = "tombstone/"
	operations  table = "operation/"
	rejections  table = "rejection/"
	dhcpLeases  table = "dhcp-lease/"
	uploads     table = "upload/"
	counts      table = "count/"
)

var newRecord = map[table]func() record{
	tenants:     func() record { return new(scopeRecord) },
	namespaces:  func() record { return new(scopeRecord) },
	hosts:       func() record { return new(hostRecord) },
	credentials: func() record { return new(credentialRecord) },
	imageNames:  func() record { return new(imageRecord) },
	uploads:     func() record { return new(uploadRecord) },
	pools:       func() record { return new(poolRecord) },
	claims:      func() record { return new(claimRecord) },
	tokens:      func() record { return new(tokenRecord) },
	tombstones:  func() record { return new(tombstoneRecord) },
	operations:  func() record { return new(operationRecord) },
	rejections:  func() record { return new(rejectionRecord) },
	dhcpLeases:  func() record { return new(DHCPLease) },
	counts:      func() record { return new(auditCount) },
}

func (t table) key(ref api.Ref) string { return string(t) + ref.String() }

func (t table) prefix(scope api.Scope) string {
	if scope.Tenant == "" {
		return string(t)
	}
	return t.key(scope.Ref(""))
}

// noun is the table's name for messages.
func (t table) noun() string { return strings.TrimSuffix(string(t), "/") }

// state is every record at one revision. Copies share structure, so a reader
// takes one with no lock, and a transaction that fails just drops its own.
type state struct {
	revision uint64
	objects  *btree.Map[string, record]
	index    *btree.Map[string, string]
}

func loadState(db store.Store) (*state, error) {
	const degree = 16 // small nodes, since every write copies a path of them
	s := &state{objects: btree.NewMap[string, record](degree), index: btree.NewMap[string, string](degree)}
	var err error
	s.revision, err = db.Load(context.Background(), func(key string, value []byte) error {
		kind, _, _ := strings.Cut(key, "/")
		blank, ok := newRecord[table(kind+"/")]
		if !ok {
			return fmt.Errorf("%q is of a kind that this version does not know", key)
		}
		r := blank()
		if err := json.Unmarshal(value, r); err != nil {
			return fmt.Errorf("%q is damaged: %w", key, err)
		}
		s.replace(key, r)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("load the database: %w", err)
	}
	return s, nil
}

func (s *state) copy() *state {
	return &state{revision: s.revision, objects: s.objects.Copy(), index: s.index.Copy()}
}

// replace puts r, or with nil removes the key, and returns what was there.
func (s *state) replace(key string, r record) (old record) {
	var was, is []string
	if r != nil {
		old, _ = s.objects.Set(key, r)
		is = r.indexKeys()
	} else {
		old, _ = s.objects.Delete(key)
	}
	if old != nil {
		was = old.indexKeys()
	}
	for _, k := range was {
		if !slices.Contains(is, k) {
			s.index.Delete(k)
		}
	}
	for _, k := range is {
		if !slices.Contains(was, k) {
			s.index.Set(k, key)
		}
	}
	return old
}

// get returns the record at a key, or nil.
func get[R record](s *state, key string) R {
	r, _ := s.objects.Get(key)
	typed, _ := r.(R)
	return typed
}

// find returns the record at an index key, or nil.
func find[R record](s *state, indexKey string) R {
	key, _ := s.index.Get(indexKey)
	return get[R](s, key)
}

func byUID(uid string) string { return "uid/" + uid }

// scan yields the records whose keys start with prefix. It must not run across a write.
func scan[R record](s *state, prefix string) iter.Seq[R] { return scanAfter[R](s, prefix, "") }

func scanAfter[R record](s *state, prefix, after string) iter.Seq[R] {
	return func(yield func(R) bool) {
		s.objects.Ascend(max(prefix, after+"\x00"), func(key string, r record) bool {
			return strings.HasPrefix(key, prefix) && yield(r.(R))
		})
	}
}

// scanIndex is scan by index key.
func scanIndex[R record](s *state, prefix string) iter.Seq[R] {
	return func(yield func(R) bool) {
		s.index.Ascend(prefix, func(indexKey, key string) bool {
			return strings.HasPrefix(indexKey, prefix) && yield(get[R](s, key))
		})
	}
}

func (s *state) countIndex(prefix string) (n int) {
	s.index.Ascend(prefix, func(indexKey, _ string) bool {
		if !strings.HasPrefix(indexKey, prefix) {
			return false
		}
		n++
		return true
	})
	return n
}

func (s *state) anyIndex(prefix string) bool { return len(take(scanIndex[record](s, prefix), 1)) > 0 }

func (s *state) count(prefix string) (n int) {
	for range scan[record](s, prefix) {
		n++
	}
	return n
}

// take returns the first n values.
func take[T any](values iter.Seq[T], n int) (first []T) {
	for v := range values {
		if len(first) >= n {
			break
		}
		first = append(first, v)
	}
	return first
}

// edit returns a copy of a record to change and put. Maps, slices and pointers
// in it are shared, and have to be replaced rather than changed.
func edit[T any](r *T) *T {
	c := *r
	return &c
}
