package server

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
)

// This file is the one place that decides who may reach what. Every route is
// registered through it, and one that names no roles is for administrators.

// roles are those besides admin that may use a route.
type roles []api.Role

var (
	adminOnly roles
	operators = roles{api.RoleOperator}
	users     = roles{api.RoleOperator, api.RoleUser}
	overseers = roles{api.RoleOperator, api.RoleViewer}
	viewers   = roles{api.RoleViewer}
	everyone  = roles{api.RoleOperator, api.RoleUser, api.RoleViewer}
)

// reach says what a route with no tenant in its path is to a tenant's token.
type reach int

const (
	// siteWide is refused.
	siteWide reach = iota
	// ownTenant answers for the token's tenant alone.
	ownTenant
	// namedTenant is about the tenant in the path's {name}.
	namedTenant
)

// caller is an authenticated client.
type caller struct {
	api.Caller
	// since is when its tenant was made. What is older belonged to another of that name.
	since time.Time
	// valid is asked again during a watch, which can outlast a token.
	valid func() error
}

type callerKey struct{}

func callerOf(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }

func serveAs(who caller, next http.Handler, w http.ResponseWriter, r *http.Request) {
	next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
}

// asAdmin serves the Unix socket, where the file's mode has done the checking.
func asAdmin(next http.Handler) http.Handler {
	who := caller{Caller: api.Caller{Actor: "socket", Role: api.RoleAdmin}, valid: func() error { return nil }}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serveAs(who, next, w, r) })
}

// byToken serves TCP. Only the health and readiness checks need no token.
func byToken(p *provisioner.Provisioner, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := bearer(r)
		identity, err := p.Authenticate(token)
		if path := r.URL.EscapedPath(); err != nil && (path == healthPath || path == readyPath) {
			identity, err = api.Caller{Role: api.RoleViewer}, nil
		}
		if err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeProblem(w, err)
			return
		}
		serveAs(caller{identity, p.TenantSince(identity.Tenant), func() error {
			_, err := p.Authenticate(token)
			return err
		}}, next, w, r)
	})
}

// authorize returns what the caller may reach of the reference in a route's path.
func (who caller) authorize(r route, ref api.Ref) (api.Ref, error) {
	if who.Role != api.RoleAdmin && !slices.Contains(r.roles, who.Role) {
		return ref, api.Errorf(api.CodeForbidden, "a token with the role %s may not %s", who.Role, r.id)
	}
	asked := ref.Tenant
	switch {
	case who.Tenant == "":
		return ref, nil
	case asked != "":
	case r.reach == ownTenant:
		ref.Tenant, asked = who.Tenant, who.Tenant
	case r.reach == namedTenant:
		asked = ref.Name
	}
	if asked != who.Tenant {
		return ref, api.Errorf(api.CodeForbidden, "this token reaches only tenant %q", who.Tenant)
	}
	return ref, nil
}

// sees reports whether something from a tenant of that name, at that time, is the caller's to see.
func (who caller) sees(tenant string, at time.Time) bool {
	return who.Tenant == "" || (tenant == who.Tenant && !at.Before(who.since))
}
