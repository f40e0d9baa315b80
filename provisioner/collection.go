package provisioner

import (
	"context"
	"encoding/base64"
	"maps"

	"github.com/hostd-project/hostd/api"
)

// Reader reads one kind of resource.
type Reader[T any] struct {
	p     *Provisioner
	table table
	view  func(*state, object) T
}

// Collection reads and changes one kind of resource, which is made from a New.
type Collection[T, New any] struct {
	Reader[T]
	create func(*txn, Call, api.Scope, New) (object, error)
	patch  func(*txn, Call, object, mergePatch) error
	remove func(*txn, Call, object, api.DeleteOptions) (*operationRecord, error)
}

// lookup finds an object, or says which part of the reference is wrong.
func lookup[O object](s *state, t table, ref api.Ref, uid string) (O, error) {
	r, ok := s.objects.Get(t.key(ref))
	if !ok {
		var none O
		if err := s.checkScope(ref.Scope); err != nil {
			return none, err
		}
		return none, api.Errorf(api.CodeNotFound, "there is no %s %q%s", t.noun(), ref.Name, inScope(ref.Scope))
	}
	o := r.(O)
	if uid != "" && uid != o.meta().UID {
		return o, api.Errorf(api.CodeConflict, "the name %q now belongs to another %s, with uid %s", ref.Name, t.noun(), o.meta().UID)
	}
	return o, nil
}

// Get returns one resource.
func (r Reader[T]) Get(ref api.Ref) (T, error) {
	s := r.p.live.Load()
	o, err := lookup[object](s, r.table, ref, "")
	if err != nil {
		var none T
		return none, err
	}
	return r.view(s, o), nil
}

// List returns a page of the resources in a scope, by tenant, namespace and name.
func (r Reader[T]) List(scope api.Scope, opts api.ListOptions) (api.List[T], error) {
	return r.ListFor(Call{}, scope, opts)
}

// ListFor is List for a caller who may be confined, and so finds nothing by what is hidden from it.
func (r Reader[T]) ListFor(call Call, scope api.Scope, opts api.ListOptions) (api.List[T], error) {
	s := r.p.live.Load()
	list := api.List[T]{Items: []T{}, Version: s.revision}
	selector, err := r.selection(s, scope, opts.Selector)
	if err != nil {
		return list, err
	}
	found, err := r.finder(s, call, opts.Find)
	if err != nil {
		return list, err
	}
	limit, err := pageSize(opts.Limit)
	if err != nil {
		return list, err
	}
	after, err := base64.RawURLEncoding.DecodeString(opts.After)
	if err != nil {
		return list, api.Errorf(api.CodeInvalid, "after must be the next of an earlier page")
	}
	var page []object
	for o := range scanAfter[object](s, r.table.prefix(scope), string(after)) {
		if !selector.Matches(o.meta().Labels) || !found(o) {
			continue
		}
		if len(page) == limit {
			list.Next = base64.RawURLEncoding.EncodeToString([]byte(page[limit-1].key()))
			break
		}
		page = append(page, o)
	}
	list.Items = make([]T, len(page)) // views are large, and growing the list would copy them often
	for i, o := range page {
		list.Items[i] = r.view(s, o)
	}
	return list, nil
}

func (r Reader[T]) selection(s *state, scope api.Scope, selector string) (api.Selector, error) {
	if r.table != tombstones { // they outlive their scope
		if err := s.checkScope(scope); err != nil {
			return api.Selector{}, err
		}
	}
	return api.ParseSelector(selector)
}

func pageSize(limit int) (int, error) {
	switch {
	case limit < 0 || limit > api.MaxPageSize:
		return 0, api.Errorf(api.CodeInvalid, "limit must be from 1 to %d", api.MaxPageSize)
	case limit == 0:
		return api.MaxPageSize, nil
	}
	return limit, nil
}

// Create stores a new resource. A request that is refused stores nothing.
func (c Collection[T, New]) Create(ctx context.Context, call Call, scope api.Scope, request New) (created T, err error) {
	err = c.p.update(ctx, func(tx *txn) error {
		o, err := c.create(tx, call, scope, request)
		if err == nil {
			tx.audit(call, api.AuditEntry{Verb: api.VerbCreate}, o.meta())
			created = c.view(tx.state, o)
		}
		return err
	})
	return created, err
}

// Patch applies a JSON merge patch to a resource's labels, annotations and
// spec. A version or uid in the patch is a precondition.
func (c Collection[T, New]) Patch(ctx context.Context, call Call, ref api.Ref, patch []byte) (patched T, err error) {
	parsed, err := parsePatch(patch)
	if err != nil {
		return patched, err
	}
	err = c.p.update(ctx, func(tx *txn) error {
		o, err := lookup[object](tx.state, c.table, ref, parsed.UID)
		if err != nil {
			return err
		}
		if version := o.meta().Version; parsed.Version != 0 && parsed.Version != version {
			return api.Errorf(api.CodeConflict, "%s %q is at version %d, not %d; read it again and repeat the change",
				c.table.noun(), ref.Name, version, parsed.Version)
		}
		if err := c.patch(tx, call, o, parsed); err != nil {
			return err
		}
		if after := get[object](tx.state, o.key()); after != nil {
			o = after
		}
		call.detail = parsed.describe()
		tx.audit(call, api.AuditEntry{Verb: api.VerbEdit}, o.meta())
		patched = c.view(tx.state, o)
		return nil
	})
	return patched, err
}

// Delete starts a resource's deletion.
func (c Collection[T, New]) Delete(ctx context.Context, call Call, ref api.Ref, opts api.DeleteOptions) (api.Operation, error) {
	if err := validateDelete(opts); err != nil {
		return api.Operation{}, err
	}
	call.detail = describeDelete(opts)
	return c.p.operate(ctx, call, api.VerbDelete, ref, requestDigest(c.p, api.VerbDelete, c.table.key(ref), opts),
		func(tx *txn) (*operationRecord, error) {
			o, err := lookup[object](tx.state, c.table, ref, call.UID)
			if err != nil {
				return nil, err
			}
			return c.remove(tx, call, o, opts)
		})
}

func validateDelete(opts api.DeleteOptions) error {
	switch {
	case opts.Deadline < 0 || opts.Deadline > api.MaxDeletionDeadline:
		return api.Errorf(api.CodeInvalid, "a deadline must be from zero to %d days", int(api.MaxDeletionDeadline.Hours()/24))
	case opts.Force && opts.Deadline > 0:
		return api.Errorf(api.CodeInvalid, "force is a deadline of zero, so it cannot go with another deadline")
	case opts.Wipe && opts.KeepRunning:
		return api.Errorf(api.CodeInvalid, "a host cannot be both wiped and kept running")
	}
	return nil
}

// admit checks that a new object may be made, and returns its metadata.
func (tx *txn) admit(t table, kind api.Kind, scope api.Scope, m api.NewMeta) (api.Meta, error) {
	if m.Kind != "" && m.Kind != kind {
		return api.Meta{}, api.Errorf(api.CodeInvalid, "kind is %.40q, and this route makes a %s", m.Kind, kind)
	}
	if err := m.Validate(); err != nil {
		return api.Meta{}, err
	}
	if err := tx.checkActive(scope); err != nil {
		return api.Meta{}, err
	}
	if _, taken := tx.objects.Get(t.key(scope.Ref(m.Name))); taken {
		article := "a"
		if t == imageNames {
			article = "an"
		}
		return api.Meta{}, api.Errorf(api.CodeAlreadyExists, "there is already %s %s %q%s", article, t.noun(), m.Name, inScope(scope))
	}
	return tx.newMeta(kind, scope, m), nil
}

func (tx *txn) newMeta(kind api.Kind, scope api.Scope, m api.NewMeta) api.Meta {
	return api.Meta{
		Kind: kind, Ref: scope.Ref(m.Name), UID: tx.p.cfg.seams.newUID(), CreatedAt: tx.now,
		Labels: maps.Clone(m.Labels), Annotations: maps.Clone(m.Annotations),
	}
}

// viewMeta makes sure that labels and annotations are objects in JSON, never null.
func viewMeta(m api.Meta) api.Meta {
	if m.Labels == nil {
		m.Labels = map[string]string{}
	}
	if m.Annotations == nil {
		m.Annotations = map[string]string{}
	}
	return m
}
