package client

import (
	"cmp"
	"context"
	"iter"
	"net/http"

	"github.com/hostd-project/hostd/api"
)

// Lister reads the resources of one kind in a scope.
type Lister[T any] struct {
	client *Client
	scope  api.Scope
	plural string
}

// Collection is the resources of one kind in a scope. N is the request that
// creates a T. A scope of several namespaces can only be listed and watched.
type Collection[T, N any] struct{ Lister[T] }

func collection[T, N any](c *Client, scope api.Scope, plural string) Collection[T, N] {
	return Collection[T, N]{Lister[T]{c, scope, plural}}
}

// Credentials returns the BMC accounts in a scope.
func (c *Client) Credentials(scope api.Scope) Collection[api.Credential, api.NewCredential] {
	return collection[api.Credential, api.NewCredential](c, scope, "credentials")
}

// Images returns the named OS images in a scope.
func (c *Client) Images(scope api.Scope) Collection[api.Image, api.NewImage] {
	return collection[api.Image, api.NewImage](c, scope, "images")
}

// Profiles returns the declarations of hardware in a scope.
func (c *Client) Profiles(scope api.Scope) Collection[api.Profile, api.NewProfile] {
	return collection[api.Profile, api.NewProfile](c, scope, "profiles")
}

// Tombstones returns what remains of the deleted objects of a scope.
func (c *Client) Tombstones(scope api.Scope) Lister[api.Tombstone] {
	return Lister[api.Tombstone]{c, scope, "tombstones"}
}

// at starts a request for a path below the scope. Every element must be a
// valid name, so none can be empty, climb or need escaping.
func (l Lister[T]) at(elements ...string) request {
	if l.scope.Namespace != "" {
		elements = append([]string{"namespaces", l.scope.Namespace}, elements...)
	}
	if l.scope != (api.Scope{}) {
		elements = append([]string{"tenants", l.scope.Tenant}, elements...)
	}
	return at(elements...)
}

func at(elements ...string) request {
	r := request{path: "/v1"}
	for _, element := range elements {
		r.err = cmp.Or(r.err, api.ValidateName(element))
		r.path += "/" + element
	}
	return r
}

// List returns one page.
func (l Lister[T]) List(ctx context.Context, o api.ListOptions) (api.List[T], error) {
	r := l.at(l.plural)
	r.query = query("selector", o.Selector, "find", o.Find, "limit", optional(o.Limit), "after", o.After)
	return call[api.List[T]](ctx, l.client, r)
}

// All yields every resource, fetching pages as they are needed. An error is the last thing yielded.
func (l Lister[T]) All(ctx context.Context, o api.ListOptions) iter.Seq2[T, error] {
	return items(l.pages(ctx, o))
}

func (l Lister[T]) pages(ctx context.Context, o api.ListOptions) iter.Seq2[api.List[T], error] {
	return func(yield func(api.List[T], error) bool) {
		o := o
		for {
			page, err := l.List(ctx, o)
			if size := cmp.Or(o.Limit, api.MaxPageSize); api.HasCode(err, api.CodeTooLarge) && size > 1 {
				o.Limit = size / 2 // a full page of heavily annotated objects is over the reply limit
				continue
			}
			if err == nil && page.Next != "" && page.Next == o.After {
				err = api.Errorf(api.CodeInternal, "the list of %s does not advance past %q", l.plural, o.After)
			}
			if !yield(page, err) || err != nil || page.Next == "" {
				return
			}
			o.After = page.Next
		}
	}
}

func items[T any](pages iter.Seq2[api.List[T], error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for page, err := range pages {
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

// Get returns one resource.
func (c Collection[T, N]) Get(ctx context.Context, name string) (T, error) {
	return call[T](ctx, c.client, c.at(c.plural, name))
}

// Create stores a new resource. Of the preconditions only the key applies.
func (c Collection[T, N]) Create(ctx context.Context, object N, pre api.Preconditions) (T, error) {
	r := c.at(c.plural)
	r.method, r.body, r.key = http.MethodPost, object, pre.IdempotencyKey
	return call[T](ctx, c.client, r)
}

// Patch is a JSON merge patch: what it leaves out is kept, and a nil value removes its key.
type Patch struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
	// Spec has the JSON names of the resource's spec.
	Spec map[string]any `json:"spec,omitempty"`
	// Login replaces a host's BMC account.
	Login *api.Login `json:"login,omitempty"`
	// Version, unless it is zero, refuses the patch if the resource has another.
	Version uint64 `json:"version,omitempty"`
}

// Patch edits a resource and returns the result.
func (c Collection[T, N]) Patch(ctx context.Context, name string, patch Patch, pre api.Preconditions) (T, error) {
	r := c.at(c.plural, name)
	r.method, r.key = http.MethodPatch, pre.IdempotencyKey
	r.body = struct {
		Patch
		UID string `json:"uid,omitempty"`
	}{patch, pre.UID}
	return call[T](ctx, c.client, r)
}

// Delete starts to delete a resource.
func (c Collection[T, N]) Delete(ctx context.Context, name string, o api.DeleteOptions, pre api.Preconditions) (api.Operation, error) {
	r := c.at(c.plural, name)
	r.method, r.key = http.MethodDelete, pre.IdempotencyKey
	r.query = query("force", optional(o.Force), "wipe", optional(o.Wipe), "keepRunning", optional(o.KeepRunning),
		"evict", optional(o.Evict), "deadline", optional(o.Deadline), "uid", pre.UID)
	return call[api.Operation](ctx, c.client, r)
}

func (c Collection[T, N]) act(ctx context.Context, name string, verb api.Verb, body any, pre api.Preconditions) (api.Operation, error) {
	r := c.at(c.plural, name, string(verb))
	r.method, r.body, r.key, r.query = http.MethodPost, body, pre.IdempotencyKey, query("uid", pre.UID)
	return call[api.Operation](ctx, c.client, r)
}
