package rest

import (
	"log/slog"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/go-chi/chi/v5"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
	"github.com/hostd-project/hostd/server/internal/problem"
)

// The path prefixes of the whole site, of a tenant and of a namespace.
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
	// kinds has each kind that can be created and changed, for apply to look up its roles.
	kinds map[api.Kind]kind
	turns turns

	encodedHosts encodedHosts
}

// New returns the handler of the API. It must be wrapped in access.AsAdmin or access.ByToken.
func New(p *provisioner.Provisioner, log *slog.Logger, metrics http.Handler) http.Handler {
	router := chi.NewRouter()
	router.Use(refuseEmptySegments)
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		problem.Write(w, api.Errorf(api.CodeNotFound, "there is no such route; /openapi.json lists them"))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		problem.Write(w, api.Errorf(api.CodeMethodNotAllowed, "this route does not take %.20s", r.Method))
	})

	config := huma.DefaultConfig("hostd", "1")
	config.Info.Description = "Bare-metal provisioning. Errors are RFC 9457 problems with a stable code."
	// huma's docs page loads scripts from outside, and its hooks add a field to every reply.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Formats = map[string]huma.Format{"application/json": jsonFormat, "json": jsonFormat}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {
		Type: "http", Scheme: "bearer", Description: "Needed over TCP. A route's x-roles lists the roles that may use it.",
	}}
	config.Security = []map[string][]string{{"token": {}}}
	// Unknown parameters are refused, so that a delete with a misspelt keepRunning does not wipe.
	config.RejectUnknownQueryParameters = true
	a := &restAPI{huma: humachi.New(router, config), p: p, log: log, kinds: map[api.Kind]kind{}, turns: turns{shares: map[shareKey]share{}}}

	a.addScopes()
	a.addHosts()
	a.addClaims()
	a.addRollouts()
	addCollection(a, p.Credentials(), roles{read: access.AdminOnly, create: access.AdminOnly, change: access.AdminOnly})
	a.addImages()
	// A profile names the firmware that a BMC is given, which is more than a tenant may decide.
	addCollection(a, p.Profiles(), roles{read: access.OperatorsAndViewers, create: access.AdminOnly, change: access.AdminOnly})
	addCollection(a, p.Pools(), roles{read: access.OperatorsAndViewers, create: access.Operators, change: access.Operators})
	addReader(a, p.Tombstones(), roles{read: access.Everyone})
	a.addErasures()
	a.addApply()
	a.addOperations()
	a.addAccess()
	a.addInstalled()
	a.addLeases()
	a.addBackup()
	a.addMonitoring(metrics)
	skipBase64Check(config.Components.Schemas)
	return router
}

// refuseEmptySegments keeps an empty tenant or namespace from being read as all of them.
func refuseEmptySegments(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "//") {
			problem.Write(w, api.Errorf(api.CodeNotFound, "the path has an empty name in it"))
			return
		}
		next.ServeHTTP(w, r)
	})
}
