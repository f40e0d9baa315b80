package ironic

import (
	"net/http"
	"path"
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
	// Ironic ignores a trailing slash, and takes a path with no version for one of version 1.
	asked := strings.TrimPrefix(strings.TrimRight(r.URL.Path, "/"), "/")
	if asked != "" && !strings.HasPrefix(asked+"/", "v1/") {
		asked = "v1/" + asked
	}
	r.URL.Path, r.URL.RawPath = "/"+asked, ""
	// The root says which versions there are, so it answers whichever was asked for.
	if err := negotiate(w.Header(), r.Header); err != nil && asked != "" {
		writeFault(w, err)
	} else if _, pattern := f.mux.Handler(r); pattern == "" || path.Clean(r.URL.Path) != r.URL.Path {
		writeFault(w, f.noRoute(w.Header(), r))
	} else {
		f.mux.ServeHTTP(w, r)
	}
}

// noRoute stands in for the mux's own errors, which are not JSON, and its redirects, which could turn the DELETE of a trait into that of its node.
func (f *front) noRoute(reply http.Header, r *http.Request) error {
	allowed := slices.DeleteFunc([]string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}, func(method string) bool {
		_, pattern := f.mux.Handler(&http.Request{Method: method, URL: r.URL})
		return pattern == ""
	})
	if len(allowed) == 0 || path.Clean(r.URL.Path) != r.URL.Path {
		return faultf(http.StatusNotFound, "hostd has no path %.200q", r.URL.Path)
	}
	reply.Set("Allow", strings.Join(allowed, ", "))
	return faultf(http.StatusMethodNotAllowed, "the path %.200q takes only %s", r.URL.Path, reply.Get("Allow"))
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
	if location := r.location(route, body); location != "" {
		w.Header().Set("Location", r.url(location))
	}
	writeJSON(w, route.status, body)
}

// location is the path of what a request has made, or of the states that it has begun to change. It is "" for any other.
func (r *request) location(route route, body any) string {
	switch created, _ := body.(object); {
	case route.status == http.StatusCreated:
		return r.URL.Path + "/" + created.text("uuid")
	case route.status == http.StatusAccepted && strings.Contains(route.pattern, "/states/"):
		return path.Dir(r.URL.Path)
	case r.Method == http.MethodPut && r.PathValue("trait") != "":
		return r.URL.Path
	}
	return ""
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
