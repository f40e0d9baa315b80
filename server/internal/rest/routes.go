package rest

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
	"github.com/hostd-project/hostd/server/internal/problem"
)

// route describes one operation of the API.
type route struct {
	id, method, path, summary string
	roles                     access.Roles
	reach                     access.Reach
	// status is the HTTP status of a request that succeeds. The default is 200.
	status int
	// body bounds the JSON that the route takes. The default is optionsBody.
	body bodyLimit
	load load
	// describe adds to the OpenAPI document what the types do not say.
	describe func(*huma.Operation)
}

// request is what every handler needs to know. Each input type has one as its field Request.
type request struct {
	// ref is the object or scope in the path, narrowed to what the caller may reach.
	ref api.Ref
	who access.Caller
}

type refKey struct{}

// Resolve is called by huma before the handler.
func (r *request) Resolve(ctx huma.Context) []error {
	r.ref, r.who = ctx.Context().Value(refKey{}).(api.Ref), access.CallerOf(ctx.Context())
	return nil
}

func (r *request) call(idempotencyKey, uid string) provisioner.Call {
	return provisioner.Call{
		Actor: r.who.Actor, Role: r.who.Role, Confined: r.who.Tenant != "",
		Preconditions: api.Preconditions{IdempotencyKey: idempotencyKey, UID: uid},
	}
}

func pathRef(ctx huma.Context) api.Ref {
	param := func(name string) string {
		value, err := url.PathUnescape(ctx.Param(name))
		if err != nil || strings.Contains(value, "/") {
			return ctx.Param(name) // left escaped, it matches no name and cannot address another object
		}
		return value
	}
	return api.Scope{Tenant: param("tenant"), Namespace: param("namespace")}.Ref(param("name"))
}

type plainInput struct{ Request request }

// reply is the same type for every route. huma's code for a route is compiled again for each pair of input and output types, at 40 KB a time.
type reply struct{ Body any }

// replying returns the route with the type of its reply's body in its description.
func (r route) replying(a *restAPI, body reflect.Type) route {
	describe := r.describe
	r.describe = func(op *huma.Operation) {
		schema := a.huma.OpenAPI().Components.Schemas.Schema(body, true, "")
		op.Responses = map[string]*huma.Response{strconv.Itoa(cmp.Or(r.status, http.StatusOK)): {Content: content{"application/json": {Schema: schema}}}}
		if describe != nil {
			describe(op)
		}
	}
	return r
}

// add registers a route whose reply is one JSON value.
func add[In, Out any](a *restAPI, r route, handle func(context.Context, *In) (Out, error)) {
	redact := access.NewRedactor[Out]()
	register(a, r.replying(a, reflect.TypeFor[Out]()), func(ctx context.Context, in *In) (*reply, error) {
		body, err := handle(ctx, in)
		if err == nil && !redact(access.CallerOf(ctx), &body) {
			err = api.Errorf(api.CodeNotFound, "there is no such thing in this token's tenant")
		}
		return &reply{body}, err
	})
}

// addList registers a route whose reply is a list. It leaves out the items that the caller may not see.
func addList[In, T any](a *restAPI, r route, handle func(context.Context, *In) (api.List[T], error)) {
	redact := access.NewRedactor[T]()
	register(a, r.replying(a, reflect.TypeFor[api.List[T]]()), func(ctx context.Context, in *In) (*reply, error) {
		list, err := handle(ctx, in)
		if who, all := access.CallerOf(ctx), list.Items; who.Tenant != "" {
			list.Items = make([]T, 0, len(all))
			for _, item := range all {
				if redact(who, &item) {
					list.Items = append(list.Items, item)
				}
			}
		}
		return &reply{list}, err
	})
}

// addStream registers a route that writes its own reply, which response describes. Nothing
// redacts that reply, so a handler that a tenant's token can reach must do so itself.
func addStream[In any](a *restAPI, r route, response huma.Response, open func(context.Context, *In) (http.HandlerFunc, error)) {
	r.load = streaming
	status := strconv.Itoa(cmp.Or(r.status, http.StatusOK))
	r.status, r.describe = 0, func(op *huma.Operation) { op.Responses = map[string]*huma.Response{status: &response} }
	register(a, r, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		serve, err := open(ctx, in)
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humachi.Unwrap(ctx)
			serve(w, r)
		}}, err
	})
}

type content = map[string]*huma.MediaType

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// register puts the access check in front of a handler. It redacts nothing, so routes use add, addList, addReader or addStream.
func register[In, Out any](a *restAPI, r route, handle func(context.Context, *In) (*Out, error)) {
	op := huma.Operation{
		OperationID: r.id, Method: r.method, Path: r.path, Summary: r.summary, DefaultStatus: r.status,
		MaxBodyBytes: -1, BodyReadTimeout: -1, // admit has read the body by the time that huma does
		Extensions: map[string]any{"x-roles": append(access.Roles{api.RoleAdmin}, r.roles...)},
	}
	for _, match := range pathParameter.FindAllStringSubmatch(r.path, -1) {
		op.Parameters = append(op.Parameters, &huma.Param{
			Name: match[1], In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString},
		})
	}
	if r.describe != nil {
		r.describe(&op)
	}
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		if err := a.admit(r, ctx, next); err != nil {
			problem.Write(ctx.BodyWriter().(http.ResponseWriter), err)
		}
	}}
	huma.Register(a.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		if err == nil {
			return out, nil
		}
		if api.AsError(err).Code == api.CodeInternal && ctx.Err() == nil {
			a.log.Error("a request has failed", "route", r.id, "error", err)
		}
		return nil, problem.From(access.CallerOf(ctx).RedactError(err))
	})
}

// admit calls next unless the request is refused. It checks the caller's access and waits for its turn before it reads the body.
func (a *restAPI) admit(r route, ctx huma.Context, next func(huma.Context)) error {
	who := access.CallerOf(ctx.Context())
	ref, err := who.Authorize(r.id, r.roles, r.reach, pathRef(ctx))
	if err != nil {
		return err
	}
	request, w := humachi.Unwrap(ctx)
	done, err := a.turns.take(who.Tenant, r.load, request)
	if err != nil {
		return err
	}
	defer done()
	switch {
	case r.method == http.MethodGet:
	case ctx.Operation().RequestBody == nil:
		err = refuseBody(request.Body)
	case r.body == applyBody && who.Tenant == "":
		err = adminApplyBody.enforce(w, request)
	case r.load != streaming:
		err = cmp.Or(r.body, optionsBody).enforce(w, request)
	}
	if err == nil {
		next(huma.WithValue(ctx, refKey{}, ref))
	}
	return err
}

// refuseBody rejects a body on a route that takes its options in the query. If the body were ignored, a
// delete with {"keepRunning": true} would wipe the host.
func refuseBody(body io.Reader) error {
	start, _ := io.ReadAll(io.LimitReader(body, 64))
	if text := strings.Join(strings.Fields(string(start)), ""); (text != "" && text != "{}") || len(start) == 64 {
		return api.Errorf(api.CodeInvalid, "this route takes no body; its options go in the query")
	}
	return nil
}
