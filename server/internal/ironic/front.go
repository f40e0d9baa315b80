package ironic

import (
	"net/http"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
)

// Config is what the front serves, and to whom.
type Config struct {
	Provisioner *provisioner.Provisioner
	Scope       api.Scope
	// PlainHTTP is set if clients reach the listener without TLS. A request does not show that once a follower has passed it on.
	PlainHTTP bool
	// Identify says who has sent a request.
	Identify func(*http.Request) (access.Caller, error)
}

type front struct {
	Config
	nodes provisioner.Nodes
	mux   *http.ServeMux
	// largeBodies has a value for each large request that is being read.
	largeBodies chan struct{}
}

// New returns the handler of Ironic's API.
func New(cfg Config) http.Handler {
	f := &front{Config: cfg, nodes: cfg.Provisioner.Nodes(cfg.Scope), mux: http.NewServeMux(), largeBodies: make(chan struct{}, 2)}
	for _, route := range routes() {
		f.mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { f.serve(route, w, r) })
	}
	return f
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := negotiate(w.Header(), r.Header); err != nil {
		writeFault(w, err)
		return
	}
	// Ironic ignores a trailing slash, and takes a path with no version for one of version 1.
	path := strings.TrimRight(r.URL.Path, "/")
	if path != "" && !strings.HasPrefix(path+"/", "/v1/") {
		path = "/v1" + path
	}
	r.URL.Path, r.URL.RawPath = "/"+strings.TrimPrefix(path, "/"), ""
	f.mux.ServeHTTP(w, r)
}

// request is one call by a client.
type request struct {
	*http.Request
	*front
	who access.Caller
}

func (f *front) serve(route route, w http.ResponseWriter, incoming *http.Request) {
	r := &request{Request: incoming, front: f}
	var body any
	err := r.authorize(route)
	if err == nil {
		body, err = route.handle(r)
	}
	if err != nil {
		writeFault(w, r.who.RedactError(err))
		return
	}
	writeJSON(w, route.status, body)
}

func (r *request) authorize(route route) (err error) {
	if slices.Equal(route.roles, anyone) {
		return nil
	}
	if r.who, err = r.Identify(r.Request); err == nil {
		_, err = r.who.Authorize(route.pattern, route.roles, access.SiteWide, r.Scope.Ref(""))
	}
	return err
}

// isAdmin reports whether the caller may say how a BMC is reached.
func (r *request) isAdmin() bool { return r.who.Role == api.RoleAdmin && r.who.Tenant == "" }

func (r *request) call() provisioner.Call {
	return provisioner.Call{Actor: r.who.Actor, Role: r.who.Role, Confined: r.who.Tenant != ""}
}

// url is where the client reaches a path. Some clients go on to use the links that they are given.
func (r *request) url(path string) string {
	if r.PlainHTTP {
		return "http://" + r.Host + path
	}
	return "https://" + r.Host + path
}

type link struct {
	Href string `json:"href"`
	Rel  string `json:"rel"`
}

// links are those of a path below /v1.
func (r *request) links(path string) []link {
	return []link{{r.url("/v1" + path), "self"}, {r.url(path), "bookmark"}}
}
