package kinds

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/provisioner/internal/view"
)

// Readable is a Kind as far as it is read.
type Readable[T any] interface {
	Name() (kind api.Kind, depth int)
	Get(view.View, api.Ref) (T, error)
	List(view.View, rules.Call, api.Scope, api.ListOptions) (page []record.Record, next string, _ error)
	Select(s *record.State, scope api.Scope, selector string) (Selection, error)
	Show(view.View, record.Record) T
}

// Selection is the objects of one kind that are in a scope and match a selector.
type Selection struct {
	// Prefix starts their keys.
	Prefix   string
	selector api.Selector
}

// Has reports whether a record, which can be nil, is selected.
func (s Selection) Has(r record.Record) bool {
	o, ok := r.(record.Object)
	return ok && strings.HasPrefix(o.Key(), s.Prefix) && s.selector.Matches(o.Metadata().Labels)
}

// Name returns the kind, and how many names its scope has.
func (k *Kind[R, T, New]) Name() (api.Kind, int) { return k.name, k.depth }

// Show shows one of the kind's records.
func (k *Kind[R, T, New]) Show(v view.View, r record.Record) T { return k.show(v, r.(R)) }

// Get returns one resource.
func (k *Kind[R, T, New]) Get(v view.View, ref api.Ref) (none T, _ error) {
	r, err := k.table.Lookup(v.State, ref, "")
	if err != nil {
		return none, err
	}
	return k.show(v, r), nil
}

// Select checks the scope and the selector of a list or a watch.
func (k *Kind[R, T, New]) Select(s *record.State, scope api.Scope, selector string) (Selection, error) {
	parsed, err := validate.Selector(selector)
	if k.withScope != outlives || k.depth == inSite {
		err = cmp.Or(s.CheckScope(scope), err)
	}
	return Selection{k.table.Prefix(scope), parsed}, err
}

// List returns a page of the records in a scope, by tenant, namespace and name, and where the next page starts.
func (k *Kind[R, T, New]) List(v view.View, call rules.Call, scope api.Scope, opts api.ListOptions) (page []record.Record, next string, _ error) {
	selection, badSelection := k.Select(v.State, scope, opts.Selector)
	found, badFind := k.finder(v, call, opts.Find)
	limit, badLimit := validate.PageSize(opts.Limit)
	if err := cmp.Or(badSelection, badFind, badLimit); err != nil {
		return nil, "", err
	}
	after, err := base64.RawURLEncoding.DecodeString(opts.After)
	if err != nil {
		return nil, "", api.Errorf(api.CodeInvalid, "after must be the next of an earlier page")
	}
	size := 0
	for r := range record.Scan[R](v.State, selection.Prefix, string(after)) {
		if !selection.selector.Matches(r.Metadata().Labels) || !found(r) {
			continue
		}
		if len(page) == limit || size >= validate.PageBytes {
			next = base64.RawURLEncoding.EncodeToString([]byte(page[len(page)-1].Key()))
			break
		}
		page, size = append(page, r), size+record.TextBytes(r)
	}
	return page, next, nil
}

func (k *Kind[R, T, New]) finder(v view.View, call rules.Call, text string) (func(R) bool, error) {
	switch {
	case text == "":
		return func(R) bool { return true }, nil
	case k.find == nil:
		return nil, api.Errorf(api.CodeInvalid, "find is only for hosts")
	}
	return k.find(v, call, text)
}

// Writable is a Kind that clients can change.
type Writable[T, New any] interface {
	Readable[T]
	Create(*rules.Tx, rules.Call, api.Scope, New) (record.Record, error)
	Patch(*rules.Tx, rules.Call, api.Ref, rules.Patch) (record.Record, error)
	Delete(*rules.Tx, rules.Request[api.DeleteOptions]) (*record.Operation, error)
}

// Create stores a new resource.
func (k *Kind[R, T, New]) Create(tx *rules.Tx, call rules.Call, scope api.Scope, request New) (record.Record, error) {
	r, err := k.create(tx, call, scope, request)
	if err == nil {
		tx.AuditIfChanged(call, api.AuditEntry{Verb: api.VerbCreate}, r.Metadata())
	}
	return r, err
}

// Patch edits a resource. A version or uid in the patch is a precondition.
func (k *Kind[R, T, New]) Patch(tx *rules.Tx, call rules.Call, ref api.Ref, patch rules.Patch) (record.Record, error) {
	old, err := k.table.Lookup(tx.State, ref, patch.UID)
	if err != nil {
		return nil, err
	}
	if version := old.Metadata().Version; patch.Version != 0 && patch.Version != version {
		return nil, api.Errorf(api.CodeConflict, "%s %q is at version %d, not %d; read it again and repeat the change",
			k.table.Noun(), ref.Name, version, patch.Version)
	}
	if err := k.patch(tx, call, old, patch); err != nil {
		return nil, err
	}
	tx.AuditIfChanged(call, api.AuditEntry{Verb: api.VerbEdit, Detail: patch.Fields()}, old.Metadata())
	return afterEdit(tx, old), nil
}

// afterEdit returns an object as it is now. An edit can let a delete finish, and then it returns the old one.
func afterEdit[R record.Object](tx *rules.Tx, old R) R {
	if after, ok := record.Get[record.Object](tx.State, old.Key()).(R); ok {
		return after
	}
	return old
}

// Delete starts a resource's deletion.
func (k *Kind[R, T, New]) Delete(tx *rules.Tx, r rules.Request[api.DeleteOptions]) (*record.Operation, error) {
	return rules.Operate(tx, r, k.table.Key(r.Target), func() (*record.Operation, error) {
		target, err := k.table.Lookup(tx.State, r.Target, r.UID)
		if err := cmp.Or(validate.Delete(r.Body), err); err != nil {
			return nil, err
		}
		return k.remove(tx, r.Call, target, r.Body)
	})
}
