package provisioner

import (
	"context"
	"errors"
	"io"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/finisheddrive"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/catalog"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/provisioner/internal/view"
)

// Reader reads one kind of resource.
type Reader[T any] struct {
	p    *Provisioner
	kind kinds.Readable[T]
}

// Collection reads and changes one kind of resource, which is made from a New.
type Collection[T, New any] struct {
	Reader[T]
	writable kinds.Writable[T, New]
}

func collection[R record.Object, T, New any](p *Provisioner, kind *kinds.Kind[R, T, New]) Collection[T, New] {
	return Collection[T, New]{Reader[T]{p, kind}, kind}
}

// Tenants returns the tenants.
func (p *Provisioner) Tenants() Collection[api.Tenant, api.NewScope] {
	return collection(p, kinds.Tenants)
}

// Namespaces returns the namespaces.
func (p *Provisioner) Namespaces() Collection[api.Namespace, api.NewScope] {
	return collection(p, kinds.Namespaces)
}

// Credentials returns the BMC accounts.
func (p *Provisioner) Credentials() Collection[api.Credential, api.NewCredential] {
	return collection(p, kinds.Credentials)
}

// Images returns the named OS images.
func (p *Provisioner) Images() Collection[api.Image, api.NewImage] {
	return collection(p, kinds.Images)
}

// Profiles returns the declarations of what machines should be.
func (p *Provisioner) Profiles() Collection[api.Profile, api.NewProfile] {
	return collection(p, kinds.Profiles)
}

// Pools returns the pools.
func (p *Provisioner) Pools() Collection[api.Pool, api.NewPool] { return collection(p, kinds.Pools) }

// Hosts returns the hosts.
func (p *Provisioner) Hosts() Collection[api.Host, api.NewHost] { return collection(p, kinds.Hosts) }

// Claims returns the claims.
func (p *Provisioner) Claims() Collection[api.Claim, api.NewClaim] {
	return collection(p, kinds.Claims)
}

// Tokens returns the tokens of the TCP listener.
func (p *Provisioner) Tokens() Collection[api.Token, api.NewToken] {
	return collection(p, kinds.Tokens)
}

// Tombstones returns what is left of deleted objects. A name can have several,
// so they are listed and never got.
func (p *Provisioner) Tombstones() Reader[api.Tombstone] {
	return Reader[api.Tombstone]{p, kinds.Tombstones}
}

// Kind returns the kind, and where it lives: at depth 0 in the site, 1 in a tenant, or 2 in a namespace.
func (r Reader[T]) Kind() (kind api.Kind, depth int) { return r.kind.Name() }

// Get returns one resource.
func (r Reader[T]) Get(ref api.Ref) (T, error) { return r.kind.Get(r.p.view(), ref) }

// List returns a page of the resources in a scope, by tenant, namespace and name.
func (r Reader[T]) List(scope api.Scope, opts api.ListOptions) (api.List[T], error) {
	return r.ListFor(Call{}, scope, opts)
}

// ListFor is List for a caller who may be confined, and so finds nothing by what is hidden from it.
func (r Reader[T]) ListFor(call Call, scope api.Scope, opts api.ListOptions) (api.List[T], error) {
	page, err := r.Page(call, scope, opts)
	list := api.List[T]{Items: make([]T, page.Len), Next: page.Next, Version: page.Version}
	for i := range list.Items {
		list.Items[i] = page.Item(i)
	}
	return list, err
}

// Page is an api.List whose items are made as they are read, so that they are never all in memory.
type Page[T any] struct {
	Len int
	// Item makes one of the Len items.
	Item    func(int) T
	Next    string
	Version uint64
}

// Page is ListFor for a caller that is done with each item before it takes the next.
func (r Reader[T]) Page(call Call, scope api.Scope, opts api.ListOptions) (Page[T], error) {
	v := r.p.view()
	records, next, err := r.kind.List(v, rules.Call(call), scope, opts)
	item := func(i int) T { return r.kind.Show(v, records[i]) }
	return Page[T]{Len: len(records), Item: item, Next: next, Version: v.Revision}, err
}

// Watcher follows the changes to one kind of resource. It holds nothing that needs closing.
type Watcher[T any] struct {
	reader Reader[T]
	watch  *database.Watch
}

// Watch follows the changes after a version. With version zero it first reports
// every resource as added.
func (r Reader[T]) Watch(scope api.Scope, selector string, version uint64) (*Watcher[T], error) {
	s := r.p.db.State()
	selection, err := r.kind.Select(s, scope, selector)
	if err != nil {
		return nil, err
	}
	watch, err := r.p.db.Watch(s, scope.Tenant, selection, version)
	if err != nil {
		return nil, err
	}
	return &Watcher[T]{r, watch}, nil
}

// Next waits for the next changes. A watcher that is too far behind gets api.CodeWatchExpired.
func (w *Watcher[T]) Next(ctx context.Context) (out []api.Change[T], _ error) {
	changes, err := w.watch.Next(ctx)
	v := w.reader.p.view()
	for _, c := range changes {
		out = append(out, api.Change[T]{Type: c.Type, Version: c.Version, Object: w.reader.kind.Show(v, c.Object)})
	}
	return out, err
}

// Create stores a new resource. A request that is refused stores nothing.
func (c Collection[T, New]) Create(ctx context.Context, call Call, scope api.Scope, request New) (none T, _ error) {
	if claim, ok := any(request).(api.NewClaim); ok {
		if err := finisheddrive.Check(claim.FirstBoot.Drive); err != nil {
			return none, err
		}
	}
	return transact(ctx, c.p, c.kind.Show, limited(call, scope.Tenant, func(tx *rules.Tx) (record.Record, error) {
		return c.writable.Create(tx, rules.Call(call), scope, request)
	}))
}

// Patch applies a JSON merge patch to a resource's labels, annotations and
// spec. A version or uid in the patch is a precondition.
func (c Collection[T, New]) Patch(ctx context.Context, call Call, ref api.Ref, patch []byte) (none T, _ error) {
	var parsed rules.Patch
	if err := validate.DecodeStrictly(patch, &parsed); err != nil {
		return none, err
	}
	return transact(ctx, c.p, c.kind.Show, limited(call, ref.Tenant, func(tx *rules.Tx) (record.Record, error) {
		return c.writable.Patch(tx, rules.Call(call), ref, parsed)
	}))
}

// Delete starts a resource's deletion.
func (c Collection[T, New]) Delete(ctx context.Context, call Call, ref api.Ref, opts api.DeleteOptions) (api.Operation, error) {
	return c.p.operate(ctx, func(tx *rules.Tx) (*record.Operation, error) {
		return c.writable.Delete(tx, newRequest(call, ref, api.VerbDelete, opts))
	})
}

// Permit says whether the caller of Apply may edit or create a resource. It is asked about an
// edit before the resource is looked for, so that a refusal does not tell what exists.
type Permit func(api.Kind, api.Ref, api.Verb) error

var errDryRun = errors.New("a dry run stores nothing")

// Apply makes or changes resources in one transaction. Items that name no
// tenant or namespace get the scope's. If any is refused nothing is stored, and
// the error is an *api.ApplyError with every refusal.
func (p *Provisioner) Apply(ctx context.Context, call Call, scope api.Scope, items []api.ApplyItem, opts api.ApplyOptions, permit Permit) (applied api.Applied, _ error) {
	var drives [][]byte
	for _, item := range items {
		if item.FirstBoot != nil {
			drives = append(drives, item.FirstBoot.Drive)
		}
	}
	if err := finisheddrive.Check(drives...); err != nil {
		return applied, err
	}
	apply := limited(call, scope.Tenant, func(tx *rules.Tx) (api.Applied, error) {
		return kinds.Apply(tx, rules.Call(call), scope, items, opts, kinds.Permit(permit))
	})
	err := p.db.Update(ctx, func(tx *rules.Tx) (err error) {
		if applied, err = apply(tx); err == nil && opts.DryRun {
			return errDryRun
		}
		return err
	})
	if err != nil && !errors.Is(err, errDryRun) {
		return api.Applied{}, err
	}
	return applied, nil
}

// RetryImage fetches an image again, or checks that a ready one is cached and current.
func (p *Provisioner) RetryImage(ctx context.Context, call Call, ref api.Ref) (api.Image, error) {
	return transact(ctx, p, view.View.ShowImage, func(tx *rules.Tx) (*record.Image, error) { return catalog.RetryImage(tx, rules.Call(call), ref) })
}

// UploadImage stores the file of an image that awaits one. length is negative if it is not known.
func (p *Provisioner) UploadImage(ctx context.Context, call Call, ref api.Ref, file io.Reader, length int64) (api.Image, error) {
	i, err := p.runner.Images.Upload(ctx, rules.Call(call), ref, file, length)
	if err != nil {
		return api.Image{}, err
	}
	return p.view().ShowImage(i), nil
}
