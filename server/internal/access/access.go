package access

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/monitor"
	"github.com/hostd-project/hostd/server/internal/problem"
)

// Roles are those besides admin that may use a route.
type Roles []api.Role

// The sets of roles that routes use. A route that names none is for administrators only.
var (
	AdminOnly           Roles
	Operators           = Roles{api.RoleOperator}
	Users               = Roles{api.RoleOperator, api.RoleUser}
	OperatorsAndViewers = Roles{api.RoleOperator, api.RoleViewer}
	Viewers             = Roles{api.RoleViewer}
	Everyone            = Roles{api.RoleOperator, api.RoleUser, api.RoleViewer}
)

// Reach says how a route with no tenant in its path treats a token that belongs to a tenant.
type Reach int

const (
	// SiteWide refuses the token.
	SiteWide Reach = iota
	// OwnTenant answers for the token's tenant alone.
	OwnTenant
	// NamedTenant is about the tenant in the path's {name}.
	NamedTenant
)

// Caller is an authenticated client.
type Caller struct {
	api.Caller
	// tenantCreated is when the caller's tenant was made. Anything older belonged to an earlier tenant of the
	// same name.
	tenantCreated time.Time
	// Valid fails once the token has expired or been revoked. Watches and consoles can outlast a token, so they
	// keep calling it.
	Valid func() error
	// token finds a token by its name.
	token func(api.Ref) (api.Token, error)
	// imagePlaces are where tenants may fetch images from, and so are no secret from them.
	imagePlaces []*url.URL
}

type callerKey struct{}

// CallerOf returns the client of a request that has passed AsAdmin or ByToken.
func CallerOf(ctx context.Context) Caller { return ctx.Value(callerKey{}).(Caller) }

func serveAs(who Caller, next http.Handler, w http.ResponseWriter, r *http.Request) {
	next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
}

// Admin is an administrator who has shown no token. actor is its name in the audit trail.
func Admin(actor string) Caller {
	return Caller{Caller: api.Caller{Actor: actor, Role: api.RoleAdmin}, Valid: func() error { return nil }}
}

// Identify returns the holder of a token.
func Identify(p *provisioner.Provisioner, imagePlaces []*url.URL, token api.Secret) (Caller, error) {
	identity, err := p.Authenticate(token)
	return Caller{identity, p.TenantSince(identity.Tenant), func() error {
		_, err := p.Authenticate(token)
		return err
	}, p.Tokens().Get, imagePlaces}, err
}

// AsAdmin treats every client as an administrator. It is for the Unix socket, whose file mode decides who
// can connect.
func AsAdmin(next http.Handler) http.Handler {
	who := Admin("socket")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serveAs(who, next, w, r) })
}

// ByToken identifies each client by its bearer token. Only the health and readiness checks need none.
func ByToken(p *provisioner.Provisioner, imagePlaces []*url.URL, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, err := Identify(p, imagePlaces, Bearer(r))
		if path := r.URL.EscapedPath(); err != nil && (path == monitor.HealthPath || path == monitor.ReadyPath) {
			who.Caller, err = api.Caller{Role: api.RoleViewer}, nil
		}
		if err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			problem.Write(w, err)
			return
		}
		serveAs(who, next, w, r)
	})
}

// Authorize refuses an action unless the caller has one of the roles and may reach the tenant in ref. It
// returns ref, narrowed to the caller's tenant if the reach is OwnTenant.
func (who Caller) Authorize(action string, roles Roles, reach Reach, ref api.Ref) (api.Ref, error) {
	if who.Role != api.RoleAdmin && !slices.Contains(roles, who.Role) {
		return ref, api.Errorf(api.CodeForbidden, "a token with the role %s may not %s", who.Role, action)
	}
	asked := ref.Tenant
	switch {
	case who.Tenant == "":
		return ref, nil
	case asked != "":
	case reach == OwnTenant:
		ref.Tenant, asked = who.Tenant, who.Tenant
	case reach == NamedTenant:
		asked = ref.Name
	}
	if asked != who.Tenant {
		return ref, api.Errorf(api.CodeForbidden, "this token reaches only tenant %q", who.Tenant)
	}
	return ref, nil
}

// maySee reports whether the caller may see a record that a tenant of that name left at that time.
func (who Caller) maySee(tenant string, at time.Time) bool {
	return who.Tenant == "" || (tenant == who.Tenant && !at.Before(who.tenantCreated))
}

// Bearer returns the token in the Authorization header, or "" if there is none.
func Bearer(r *http.Request) api.Secret {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return api.Secret(strings.TrimSpace(token))
}
