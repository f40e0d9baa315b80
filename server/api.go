package server

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/go-chi/chi/v5"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
)

// The prefixes of the routes of everything, of a tenant and of a namespace.
const (
	sitePath      = "/v1"
	tenantPath    = sitePath + "/tenants/{tenant}"
	namespacePath = tenantPath + "/namespaces/{namespace}"
)

// restAPI is the REST API while its routes are being added.
type restAPI struct {
	huma huma.API
	p    *provisioner.Provisioner
	log  *slog.Logger
}

func newAPI(p *provisioner.Provisioner, log *slog.Logger) http.Handler {
	router := chi.NewRouter()
	router.Use(refuseEmptySegments)
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		writeProblem(w, api.Errorf(api.CodeNotFound, "there is no such route; /openapi.json lists them"))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		writeProblem(w, api.Errorf(api.CodeMethodNotAllowed, "this route does not take %.20s", r.Method))
	})

	config := huma.DefaultConfig("hostd", "1")
	config.Info.Description = "Bare-metal provisioning. Errors are RFC 9457 problems with a stable code."
	// huma's docs page loads scripts from outside, and its hooks add a field to every reply.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	// A misspelt keepRunning must not become a wipe.
	config.RejectUnknownQueryParameters = true
	a := &restAPI{huma: humachi.New(router, config), p: p, log: log}

	a.addHosts()
	addCollection(a, kind{"credential", namespacePath}, p.Credentials())
	addCollection(a, kind{"image", namespacePath}, p.Images())
	addReader(a, kind{"tombstone", namespacePath}, p.Tombstones())
	a.addOperations()
	add(a, route{id: "get-health", method: http.MethodGet, path: "/healthz", summary: "Check that the daemon answers"},
		func(context.Context, *plainInput) (health, error) { return health{Status: "ok"}, nil })
	return router
}

// refuseEmptySegments keeps an empty tenant or namespace from being read as all of them.
func refuseEmptySegments(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "//") {
			writeProblem(w, api.Errorf(api.CodeNotFound, "the path has an empty name in it"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

type health struct {
	Status string `json:"status"`
}

// route describes one operation of the API.
type route struct {
	id, method, path, summary string
	// status is that of success. The default is 200.
	status int
	// describe adds to the OpenAPI document what the types do not say.
	describe func(*huma.Operation)
}

// located is what every handler is told. Each input has one as its Request.
type located struct {
	ref   api.Ref
	actor string
}

// Resolve is called by huma before the handler.
func (r *located) Resolve(ctx huma.Context) []error {
	param := func(name string) string {
		value, err := url.PathUnescape(ctx.Param(name))
		if err != nil || strings.Contains(value, "/") {
			return ctx.Param(name) // no name is spelled so, and it cannot reach into another key
		}
		return value
	}
	r.ref = api.Scope{Tenant: param("tenant"), Namespace: param("namespace")}.Ref(param("name"))
	r.actor = "socket"
	return nil
}

func (r *located) call(idempotencyKey, uid string) provisioner.Call {
	return provisioner.Call{Actor: r.actor, Preconditions: api.Preconditions{IdempotencyKey: idempotencyKey, UID: uid}}
}

type plainInput struct{ Request located }

type reply[T any] struct{ Body T }

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// add registers a route whose reply is one JSON value.
func add[In, Out any](a *restAPI, r route, handle func(context.Context, *In) (Out, error)) {
	register(a, r, func(ctx context.Context, in *In) (*reply[Out], error) {
		out, err := handle(ctx, in)
		return &reply[Out]{out}, err
	})
}

func register[In, Out any](a *restAPI, r route, handle func(context.Context, *In) (*Out, error)) {
	op := huma.Operation{
		OperationID: r.id, Method: r.method, Path: r.path, Summary: r.summary, DefaultStatus: r.status,
		MaxBodyBytes: api.MaxRequestBytes, BodyReadTimeout: stallTimeout,
	}
	for _, match := range pathParameter.FindAllStringSubmatch(r.path, -1) {
		op.Parameters = append(op.Parameters, &huma.Param{
			Name: match[1], In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString},
		})
	}
	if r.describe != nil {
		r.describe(&op)
	}
	huma.Register(a.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		if err == nil {
			return out, nil
		}
		p := newProblem(err)
		if p.Code == api.CodeInternal && ctx.Err() == nil {
			a.log.Error("a request has failed", "route", r.id, "error", err)
		}
		return nil, p
	})
}
