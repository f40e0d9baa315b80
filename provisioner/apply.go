package provisioner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/hostd-project/hostd/api"
)

// Permit says whether the caller may edit or create a resource. It is asked
// about an edit before the resource is looked for, so that a refusal does not
// tell what exists.
type Permit func(api.Kind, api.Ref, api.Verb) error

var errDryRun = errors.New("a dry run stores nothing")

// Apply makes or changes resources in one transaction. Items that name no
// tenant or namespace get the scope's. If any is refused nothing is stored, and
// the error is an *api.ApplyError with every refusal.
func (p *Provisioner) Apply(ctx context.Context, call Call, scope api.Scope, items []api.ApplyItem, opts api.ApplyOptions, permit Permit) (api.Applied, error) {
	if len(items) > api.MaxApplyItems {
		return api.Applied{}, api.Errorf(api.CodeTooLarge, "there are %d items, and the limit is %d", len(items), api.MaxApplyItems)
	}
	a := applying{
		call: call, scope: scope, opts: opts, permit: permit, kinds: p.applicableKinds(),
		seen: map[string]bool{}, restated: map[api.Ref]*api.Login{},
	}
	applied := api.Applied{DryRun: opts.DryRun, Items: make([]api.AppliedItem, len(items))}
	err := p.update(ctx, func(tx *txn) error {
		a.txn = tx
		// What could be bound already is not this apply's doing.
		if err := tx.bindWaiting(); err != nil {
			return err
		}
		earlier := len(tx.changes)
		if err := a.applyAll(items, applied.Items); err != nil {
			return err
		}
		applied.Boots, applied.Resumes = tx.setInMotion(tx.changes[earlier:])
		switch {
		case opts.DryRun:
			return errDryRun
		case len(applied.Resumes) > 0 && !opts.AllowWrites:
			return api.Errorf(api.CodeWrongState, "nothing was applied: a write or wipe that was asked for earlier would go ahead on %s, "+
				"which a dry run lists; that needs allowWrites", counted(len(applied.Resumes), "host"))
		}
		return nil
	})
	if err != nil && !errors.Is(err, errDryRun) {
		return api.Applied{}, err
	}
	return applied, nil
}

// applicable is a kind that can be applied.
type applicable struct {
	kind   api.Kind
	table  table
	create func(*txn, Call, api.ApplyItem) (object, error)
	patch  func(*txn, Call, object, mergePatch) error
}

// applicableKinds has each kind after those that it can refer to.
func (p *Provisioner) applicableKinds() []applicable {
	return []applicable{
		p.Tenants().applicable(api.KindTenant), p.Namespaces().applicable(api.KindNamespace),
		p.Credentials().applicable(api.KindCredential), p.Images().applicable(api.KindImage),
		p.Pools().applicable(api.KindPool), p.Hosts().applicable(api.KindHost), p.Claims().applicable(api.KindClaim),
	}
}

func (c Collection[T, New]) applicable(kind api.Kind) applicable {
	return applicable{kind, c.table, func(tx *txn, call Call, item api.ApplyItem) (object, error) {
		scope := item.Scope
		item.Scope = api.Scope{}
		data := mustJSON(item)
		if bytes.Contains(data, []byte("null")) {
			// Null must mean here what it will when the item is applied again.
			data, _ = jsonpatch.MergePatch([]byte("{}"), data) // both are objects
		}
		var request New
		if err := decodeStrictly(data, &request); err != nil {
			return nil, err
		}
		return c.create(tx, call, scope, request)
	}, c.patch}
}

// applying is one apply under way.
type applying struct {
	*txn
	call   Call
	scope  api.Scope
	opts   api.ApplyOptions
	permit Permit
	kinds  []applicable
	seen   map[string]bool
	// restated has the credentials whose passwords are in the request.
	restated  map[api.Ref]*api.Login
	newClaims int
}

func (a *applying) applyAll(items []api.ApplyItem, results []api.AppliedItem) error {
	var refusals []api.Refusal
	for i, item := range items {
		if !slices.ContainsFunc(a.kinds, func(k applicable) bool { return k.kind == item.Kind }) {
			refusals = append(refusals, api.Refusal{Item: i, Error: *api.Errorf(api.CodeInvalid,
				"kind is %.40q, and must be Tenant, Namespace, Credential, Image, Pool, Host or Claim", item.Kind)})
		}
	}
	for _, k := range a.kinds {
		// Claims come last. Those that wait get what the other items have freed, here and not later, so that it is reported.
		if k.kind == api.KindClaim {
			if err := a.bindWaiting(); err != nil {
				return err
			}
			a.caughtUp = true
		}
		for i, item := range items {
			if item.Kind != k.kind {
				continue
			}
			undo := a.savepoint()
			var err error
			if results[i], err = a.applyItem(k, item); err != nil {
				refusals = append(refusals, api.Refusal{Item: i, Error: *api.AsError(err)})
			}
			if err != nil || results[i].Result == api.ApplyUnchanged {
				undo()
			}
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	slices.SortFunc(refusals, func(a, b api.Refusal) int { return a.Item - b.Item })
	return &api.ApplyError{Refusals: refusals}
}

// savepoint returns a function that takes back all that the transaction does from now on.
func (tx *txn) savepoint() (undo func()) {
	revision, writes, changes := tx.revision, len(tx.writes), len(tx.changes)
	return func() {
		for _, c := range slices.Backward(tx.changes[changes:]) {
			tx.replace(cmp.Or(c.after, c.before).key(), c.before)
		}
		tx.revision, tx.writes, tx.changes = revision, tx.writes[:writes], tx.changes[:changes]
	}
}

// locate completes and checks an item's reference.
func (a *applying) locate(item api.ApplyItem) (api.Ref, error) {
	ref, names := item.Ref, []string{item.Name}
	if item.Kind != api.KindTenant {
		ref.Tenant = cmp.Or(ref.Tenant, a.scope.Tenant)
		names = append(names, ref.Tenant)
		if item.Kind != api.KindNamespace {
			ref.Namespace = cmp.Or(ref.Namespace, a.scope.Namespace)
			names = append(names, ref.Namespace)
		}
	}
	for _, name := range names {
		if err := api.ValidateName(name); err != nil {
			return ref, err
		}
	}
	switch {
	case item.Kind == api.KindTenant && ref.Scope != api.Scope{}, item.Kind == api.KindNamespace && ref.Namespace != "":
		return ref, api.Errorf(api.CodeInvalid, "a tenant is in no tenant, and neither it nor a namespace is in a namespace")
	case item.Login != nil && item.Kind != api.KindHost, item.FirstBoot != nil && item.Kind != api.KindClaim:
		return ref, api.Errorf(api.CodeInvalid, "only a host can have a login, and only a claim a firstBoot")
	}
	return ref, nil
}

func (a *applying) applyItem(k applicable, item api.ApplyItem) (result api.AppliedItem, err error) {
	if item.Ref, err = a.locate(item); err != nil {
		return result, err
	}
	if err := a.permit(item.Kind, item.Ref, api.VerbEdit); err != nil {
		return result, err
	}
	key := k.table.key(item.Ref)
	if a.seen[key] {
		return result, api.Errorf(api.CodeInvalid, "%s %q is given twice", k.table.noun(), item.Name)
	}
	a.seen[key] = true
	if item.Kind == api.KindCredential {
		var login api.Login
		if json.Unmarshal(item.Spec, &login) == nil && login.Password != "" {
			a.restated[item.Ref] = &login
		}
	}
	result = api.AppliedItem{Kind: item.Kind, Ref: item.Ref}
	old := get[object](a.state, key)
	if old == nil {
		err = a.create(k, item, &result)
	} else {
		err = a.change(k, item, old, &result)
	}
	if err == nil && !a.opts.DryRun {
		result.Operation = startedBy(old, get[object](a.state, key))
	}
	return result, err
}

func (a *applying) create(k applicable, item api.ApplyItem, result *api.AppliedItem) error {
	if err := a.permit(item.Kind, item.Ref, api.VerbCreate); err != nil {
		return err
	}
	if item.Kind == api.KindClaim {
		if a.newClaims++; a.newClaims > api.MaxBatch {
			return api.Errorf(api.CodeTooLarge, "one apply can make up to %d claims", api.MaxBatch)
		}
	}
	o, err := k.create(a.txn, a.call, item)
	if err != nil {
		return err
	}
	switch r := o.(type) {
	case *hostRecord:
		if r.Spec.BMC.Address == "" && r.Spec.MAC == "" {
			return api.Errorf(api.CodeInvalid, "there is no host %q%s, and a new one needs a BMC address or a MAC address", r.Name, inScope(r.Scope))
		}
	case *claimRecord:
		if result.Writes = !r.Spec.Adopt; result.Writes && !a.opts.AllowWrites && !a.opts.DryRun {
			return api.Errorf(api.CodeInvalid, "claim %q is new, and would have a disk written; that needs allowWrites", r.Name)
		}
	}
	if result.Result = api.ApplyCreated; a.opts.DryRun {
		result.Diff = contents{}.diff(a.contentsOf(o))
	}
	a.addAudit(a.call, api.AuditEntry{Verb: api.VerbCreate}, o.meta())
	return nil
}

func (a *applying) change(k applicable, item api.ApplyItem, old object, result *api.AppliedItem) error {
	before := a.contentsOf(old)
	patch, err := a.patchFor(item, old)
	if err != nil {
		return err
	}
	if err := k.patch(a.txn, a.call, old, patch); err != nil {
		return err
	}
	if item.FirstBoot != nil {
		result.Note = "firstBoot is used only when a claim is made; `hostctl claim rebuild` changes it"
	}
	// The edit can let a delete finish.
	after := cmp.Or(get[object](a.state, old.key()), old)
	result.Result, result.Diff = api.ApplyUnchanged, before.diff(a.contentsOf(after))
	if len(result.Diff) > 0 {
		result.Result = api.ApplyChanged
		call := a.call
		call.detail = patch.describe()
		a.addAudit(call, api.AuditEntry{Verb: api.VerbEdit}, old.meta())
	}
	return nil
}
