package bmc

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"strings"
)

// The paths of the Redfish service.
const (
	rootPath     = "/redfish/v1"
	sessionsPath = rootPath + "/SessionService/Sessions"
	chassisPath  = rootPath + "/Chassis/1"
	systemsPath  = rootPath + "/Systems"
	managersPath = rootPath + "/Managers"
	accountsPath = rootPath + "/AccountService/Accounts"
	tasksPath    = rootPath + "/TaskService/Tasks"
	// SystemPath is the path of the system of a BMC without a profile.
	SystemPath = systemsPath + "/1"

	resetSuffix        = "/Actions/ComputerSystem.Reset"
	managerResetSuffix = "/Actions/Manager.Reset"
	insertSuffix       = "/Actions/VirtualMedia.InsertMedia"
	ejectSuffix        = "/Actions/VirtualMedia.EjectMedia"
)

const maxRequestBytes = 1 << 20

// object is a Redfish resource, or part of one.
type object map[string]any

// exchange is one request to one BMC.
type exchange struct {
	*BMC
	w    http.ResponseWriter
	r    *http.Request
	body []byte
}

type exchangeKey struct{}

// answer is a reply or a refusal.
type answer interface{ send(exchange) }

// step is one stage of serving a request. It returns nil to pass the request on to the next.
type step func(exchange) answer

// router adds a route that needs a login.
type router func(pattern string, call Call, steps ...step)

// routes is shared by every BMC of a profile, which is what keeps one cheap.
var routes = func() map[*profile]*http.ServeMux {
	all := map[*profile]*http.ServeMux{}
	for _, p := range profiles {
		all[p] = p.routes()
	}
	return all
}()

func (p *profile) routes() *http.ServeMux {
	mux := http.NewServeMux()
	public := func(pattern string, call Call, steps ...step) {
		steps = append([]step{func(x exchange) answer { return x.injectFault(call) }, exchange.restarting, exchange.admit}, steps...)
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			x := r.Context().Value(exchangeKey{}).(exchange)
			x.w, x.r = w, r
			for _, step := range steps {
				if a := step(x); a != nil {
					a.send(x)
					return
				}
			}
		})
	}
	private := func(pattern string, call Call, steps ...step) {
		public(pattern, call, append([]step{exchange.authorise}, steps...)...)
	}
	for _, path := range []string{"/redfish", rootPath, rootPath + "/odata"} {
		public("GET "+path, CallRead, exchange.read)
	}
	public("POST "+sessionsPath, CallLogin, withBody(exchange.logIn))
	public("POST "+sessionsPath+"/Members", CallLogin, withBody(exchange.logIn))
	private("DELETE "+sessionsPath+"/{id}", CallLogout, exchange.logOut)
	private("PATCH "+p.systemPath(), CallBoot, exchange.checkETag, exchange.patchLocator, exchange.assertPresence, withBody(exchange.patchBoot))
	if p.settings != "" {
		private("PATCH "+p.settingsPath(), CallBoot, exchange.checkETag, withBody(exchange.patchBoot))
	}
	if p.isDell {
		private("PATCH "+p.managerPath()+attributesSuffix, CallBoot, exchange.checkETag, withBody(exchange.patchAttributes))
		private("POST "+p.managerPath()+importSuffix, CallBoot, withBody(exchange.importConfiguration))
	}
	private("POST "+p.systemPath()+resetSuffix, CallPower, withBody(exchange.reset))
	private("POST "+p.drivesPath()+"/{drive}"+insertSuffix, CallInsert, exchange.checkDrive, withBody(exchange.insert))
	private("POST "+p.drivesPath()+"/{drive}"+ejectSuffix, CallEject, exchange.checkDrive, exchange.eject)
	// Only its body tells whether this is an insert or an eject.
	private("PATCH "+p.drivesPath()+"/{drive}", CallAll, exchange.checkDrive, exchange.checkETag, withBody(exchange.patchDrive))
	private("POST "+p.managerPath()+managerResetSuffix, CallReset, withBody(exchange.resetManager))
	private("PATCH "+p.accountPath(), CallPassword, exchange.checkETag, withBody(exchange.patchAccount))
	p.jobRoutes(private)
	p.biosRoutes(private)
	p.raidRoutes(private)
	p.firmwareRoutes(private)
	private("GET "+p.entriesPath(), CallRead, exchange.readEntries)
	private("/", CallRead, exchange.read)
	return mux
}

func (b *BMC) redfish() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := exchange{BMC: b, w: w, r: r}
		// The server notices that a client has gone only once the body is read.
		var err error
		if x.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, b.profile.bodyLimit(r.URL.Path))); err != nil {
			refusal{http.StatusRequestEntityTooLarge, "PayloadTooLarge", "The request body cannot be read, or is too large."}.send(x)
			return
		}
		r = r.Clone(context.WithValue(r.Context(), exchangeKey{}, x))
		if r.URL.Path != "/" {
			r.URL.Path = strings.TrimSuffix(r.URL.Path, "/")
		}
		routes[b.profile].ServeHTTP(w, r)
	})
}

func (x exchange) read() answer {
	p, at := x.profile, x.r.URL.Path
	x.countRead(at)
	resource := x.resource(at)
	if resource == nil {
		return refusal{http.StatusNotFound, "ResourceMissingAtURI", "There is no resource at this URI."}
	}
	allow := "GET, HEAD"
	switch {
	case at == p.systemPath(), at == p.settingsPath(), at == p.accountPath(), at == p.biosTarget(), at == p.secureBootPath(), p.patchedMedia && p.driveAt(at) >= 0:
		allow += ", PATCH"
	case at == sessionsPath:
		allow += ", POST"
	}
	x.w.Header().Set("Allow", allow)
	if x.r.Method != http.MethodGet && x.r.Method != http.MethodHead {
		return refusal{http.StatusMethodNotAllowed, "OperationNotAllowed", "This resource does not allow the method."}
	}
	x.w.Header().Set("ETag", etag(resource))
	return reply{http.StatusOK, resource}
}

// countRead moves on the states that last for a number of reads.
func (b *BMC) countRead(at string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if at == b.profile.systemPath() {
		b.power.reads++
	} else if i := b.profile.driveAt(at); i >= 0 {
		b.discs[i].staleReads = max(0, b.discs[i].staleReads-1)
	}
}

func etag(resource object) string {
	sum := crc32.NewIEEE()
	_ = json.NewEncoder(sum).Encode(resource)
	return fmt.Sprintf(`W/"%08x"`, sum.Sum32())
}

// reply is an answer with a body as it is sent, or with none.
type reply struct {
	status int
	body   object
}

var noContent = reply{status: http.StatusNoContent}

func (r reply) send(x exchange) {
	x.w.Header().Set("OData-Version", "4.0")
	if r.body == nil {
		x.w.WriteHeader(r.status)
		return
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(r.status)
	_ = json.NewEncoder(x.w).Encode(r.body)
}

// withBody reads the request's body for a handler. It is strict, so that a client's mistakes show.
func withBody[T any](handle func(exchange, T) answer) step {
	return func(x exchange) answer {
		if !strings.HasPrefix(x.r.Header.Get("Content-Type"), "application/json") {
			return refusal{http.StatusUnsupportedMediaType, "HeaderInvalid", "The Content-Type must be application/json."}
		}
		decoder := json.NewDecoder(bytes.NewReader(x.body))
		decoder.DisallowUnknownFields()
		var body T
		if err := decoder.Decode(&body); err != nil {
			return refusal{http.StatusBadRequest, "MalformedJSON", "The request body is not valid here: " + err.Error()}
		}
		return handle(x, body)
	}
}
