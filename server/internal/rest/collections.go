package rest

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
)

// roles says who besides an administrator may do what to a kind of resource.
type roles struct{ read, create, change access.Roles }

// kind is a kind of resource as the routes see it.
type kind struct {
	roles
	name api.Kind
	// depth says whether its objects belong to the site, a tenant or a namespace. It is an index into scopes.
	depth int
}

// scopes run from the widest to the narrowest. The suffixes go into the ids and summaries of routes.
var scopes = []struct{ path, idSuffix, summarySuffix string }{
	{sitePath, "", ""},
	{tenantPath, "-of-tenant", " of a tenant"},
	{namespacePath, "-of-namespace", " of a namespace"},
}

func (k kind) noun() string     { return strings.ToLower(string(k.name)) }
func (k kind) plural() string   { return k.noun() + "s" }
func (k kind) path() string     { return scopes[k.depth].path + "/" + k.plural() }
func (k kind) itemPath() string { return k.path() + "/{name}" }

// reach says how the routes of one object treat a tenant's token, which may read its own tenant.
func (k kind) reach() access.Reach {
	if k.name == api.KindTenant {
		return access.NamedTenant
	}
	return access.SiteWide
}

// action is the route of a verb on one object.
func (k kind) action(verb api.Verb, summary string) route {
	r := route{
		id: string(verb) + "-" + k.noun(), method: http.MethodPost, path: k.itemPath() + "/" + string(verb),
		summary: summary, status: http.StatusAccepted, roles: k.change,
	}
	if verb == api.VerbPower || verb == api.VerbAbort || verb == api.VerbPause {
		r.load = urgent
	}
	return r
}

// detail is the route that reads something below one object, such as its events.
func (k kind) detail(name, summary string) route {
	return route{id: "get-" + k.noun() + "-" + name, method: http.MethodGet, path: k.itemPath() + "/" + name, summary: summary, roles: k.read}
}

type listInput struct {
	Request  request
	Selector string `query:"selector" doc:"Label terms, all of which must hold: k=v, k!=v, k, !k, k in (a,b), k notin (a,b)."`
	Find     string `query:"find" doc:"For hosts only: a whole name, serial number, UUID, MAC, IP address or BMC address, or a node's name or UUID."`
	Limit    int    `query:"limit" minimum:"0" maximum:"1000"`
	After    string `query:"after" doc:"The next of the previous page."`
}

type createInput[New any] struct {
	Request        request
	IdempotencyKey string `header:"Idempotency-Key"`
	Body           New
}

type patchInput struct {
	Request request
	RawBody []byte `contentType:"application/merge-patch+json"`
}

type deleteInput struct {
	Request        request
	IdempotencyKey string `header:"Idempotency-Key"`
	UID            string `query:"uid" doc:"Refuse if the name now belongs to another object."`
	Deadline       string `query:"deadline" doc:"How long cleanup may take, such as 30m. Zero is the same as force."`
	Force          bool   `query:"force" doc:"Remove now and skip all cleanup."`
	Wipe           bool   `query:"wipe" doc:"Also wipe a host that is adopted or has cleaning off."`
	KeepRunning    bool   `query:"keepRunning" doc:"Leave power and disks alone."`
	Evict          bool   `query:"evict" doc:"Take hosts away from their claims."`
}

func parseDuration(name, text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, api.Errorf(api.CodeInvalid, "%s is %.40q, and must be a duration such as 90s, 30m or 2h", name, text)
	}
	return d, nil
}

// addReader adds the lists and watches of a kind, in its own scope and every wider one.
func addReader[T any](a *restAPI, reader provisioner.Reader[T], allowed roles) kind {
	k := kind{roles: allowed}
	k.name, k.depth = reader.Kind()
	reach, redact := access.OwnTenant, access.NewRedactor[T]()
	if k.depth == 0 {
		reach = access.SiteWide
	}
	for _, scope := range scopes[:k.depth+1] {
		register(a, route{
			id: "list-" + k.plural() + scope.idSuffix, method: http.MethodGet, path: scope.path + "/" + k.plural(),
			summary: "List the " + k.plural() + scope.summarySuffix, roles: k.read, reach: reach,
		}.replying(a, reflect.TypeFor[api.List[T]]()), func(_ context.Context, in *listInput) (*reply, error) {
			opts := api.ListOptions{Selector: in.Selector, Find: in.Find, Limit: in.Limit, After: in.After}
			found, err := reader.Page(in.Request.call("", ""), in.Request.ref.Scope, opts)
			return &reply{page[T]{found, in.Request.who, redact, &a.encodedHosts}}, err
		})
		addWatch(a, route{
			id: "watch-" + k.plural() + scope.idSuffix, method: http.MethodGet, path: scope.path + "/watch/" + k.plural(),
			summary: "Watch the " + k.plural() + scope.summarySuffix, roles: k.read, reach: reach,
		}, reader)
	}
	return k
}

// addCollection adds all the standard routes of a kind, and lets apply check its roles.
func addCollection[T, New any](a *restAPI, c provisioner.Collection[T, New], allowed roles) kind {
	k := addReader(a, c.Reader, allowed)
	a.kinds[k.name] = k
	newBody, newLoad := objectBody, ordinary
	switch k.name {
	case api.KindClaim:
		newBody = firstBootBody
	case api.KindRollout:
		newLoad = heavy
	}
	add(a, route{
		id: "create-" + k.noun(), method: http.MethodPost, path: k.path(),
		summary: "Create one " + k.noun(), status: http.StatusCreated, roles: k.create, body: newBody, load: newLoad,
	}, func(ctx context.Context, in *createInput[New]) (T, error) {
		return c.Create(ctx, in.Request.call(in.IdempotencyKey, ""), in.Request.ref.Scope, in.Body)
	})
	add(a, route{
		id: "get-" + k.noun(), method: http.MethodGet, path: k.itemPath(), summary: "Get one " + k.noun(), roles: k.read, reach: k.reach(),
	}, func(_ context.Context, in *plainInput) (T, error) { return c.Get(in.Request.ref) })
	add(a, route{
		id: "patch-" + k.noun(), method: http.MethodPatch, path: k.itemPath(), summary: "Change one " + k.noun(), roles: k.change, body: objectBody,
		describe: func(op *huma.Operation) {
			op.SkipValidateBody = true
			op.Description = "A JSON merge patch of labels, annotations and spec. A version or uid in it is a precondition."
		},
	}, func(ctx context.Context, in *patchInput) (T, error) {
		return c.Patch(ctx, in.Request.call("", ""), in.Request.ref, in.RawBody)
	})
	addDelete(a, route{id: "delete-" + k.noun(), path: k.itemPath(), summary: "Delete one " + k.noun(), roles: k.change}, c.Delete)
	return k
}

func addDelete(a *restAPI, r route, remove func(context.Context, provisioner.Call, api.Ref, api.DeleteOptions) (api.Operation, error)) {
	r.method, r.status, r.load = http.MethodDelete, http.StatusAccepted, urgent
	add(a, r, func(ctx context.Context, in *deleteInput) (_ api.Operation, err error) {
		opts := api.DeleteOptions{Force: in.Force, Wipe: in.Wipe, KeepRunning: in.KeepRunning, Evict: in.Evict}
		if in.Deadline != "" {
			if opts.Deadline, err = parseDuration("deadline", in.Deadline); err != nil {
				return api.Operation{}, err
			}
			opts.Force = opts.Force || opts.Deadline == 0
		}
		return remove(ctx, in.Request.call(in.IdempotencyKey, in.UID), in.Request.ref, opts)
	})
}
