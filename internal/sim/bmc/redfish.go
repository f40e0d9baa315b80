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
	public := func(pattern string, call Call, handle func(exchange)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			x := r.Context().Value(exchangeKey{}).(exchange)
			x.w, x.r = w, r
			if !x.injectFault(call) && x.admit() {
				handle(x)
			}
		})
	}
	private := func(pattern string, call Call, handle func(exchange)) {
		public(pattern, call, func(x exchange) {
			if x.authorise() {
				handle(x)
			}
		})
	}
	for _, path := range []string{"/redfish", rootPath, rootPath + "/odata"} {
		public("GET "+path, CallRead, exchange.read)
	}
	public("POST "+sessionsPath, CallLogin, exchange.logIn)
	public("POST "+sessionsPath+"/Members", CallLogin, exchange.logIn)
	private("DELETE "+sessionsPath+"/{id}", CallLogout, exchange.logOut)
	private("PATCH "+p.systemPath(), CallBoot, exchange.patchBoot)
	if p.settings != "" {
		private("PATCH "+p.settingsPath(), CallBoot, exchange.patchBoot)
	}
	if p.isDell {
		private("PATCH "+p.managerPath()+attributesSuffix, CallBoot, exchange.patchAttributes)
		private("POST "+p.managerPath()+importSuffix, CallBoot, exchange.importConfiguration)
	}
	private("POST "+p.systemPath()+resetSuffix, CallPower, exchange.reset)
	private("POST "+p.drivesPath()+"/{drive}"+insertSuffix, CallInsert, exchange.insert)
	private("POST "+p.drivesPath()+"/{drive}"+ejectSuffix, CallEject, exchange.eject)
	private("PATCH "+p.drivesPath()+"/{drive}", CallAll, exchange.patchDrive) // only its body tells the kind
	private("POST "+p.managerPath()+managerResetSuffix, CallReset, exchange.resetManager)
	private("PATCH "+p.accountPath(), CallPassword, exchange.patchAccount)
	private("GET "+tasksPath+"/{id}", CallRead, exchange.readTask)
	private("/", CallRead, exchange.read)
	return mux
}

func (b *BMC) redfish() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := exchange{BMC: b, w: w, r: r}
		// The server notices that a client has gone only once the body is read.
		var err error
		if x.body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes)); err != nil {
			x.refuse(http.StatusRequestEntityTooLarge, "PayloadTooLarge", "The request body cannot be read, or is larger than 1 MiB.")
			return
		}
		r = r.Clone(context.WithValue(r.Context(), exchangeKey{}, x))
		if r.URL.Path != "/" {
			r.URL.Path = strings.TrimSuffix(r.URL.Path, "/")
		}
		routes[b.profile].ServeHTTP(w, r)
	})
}

func (x exchange) read() {
	p, at := x.profile, x.r.URL.Path
	if p.unlicensed && at == p.systemPath()+"/SecureBoot" {
		x.refuse(http.StatusForbidden, "SMC.1.0.OemLicenseNotPassed", "This needs the DCMS licence.")
		return
	}
	x.countRead(at)
	resource := x.resource(at)
	if resource == nil {
		x.refuse(http.StatusNotFound, "ResourceMissingAtURI", "There is no resource at this URI.")
		return
	}
	allow := "GET, HEAD"
	switch {
	case at == p.systemPath(), at == p.settingsPath(), at == p.accountPath(), p.patchedMedia && p.driveAt(at) >= 0:
		allow += ", PATCH"
	case at == sessionsPath:
		allow += ", POST"
	}
	x.w.Header().Set("Allow", allow)
	if x.r.Method != http.MethodGet && x.r.Method != http.MethodHead {
		x.refuse(http.StatusMethodNotAllowed, "OperationNotAllowed", "This resource does not allow the method.")
		return
	}
	x.w.Header().Set("ETag", etag(resource))
	x.reply(http.StatusOK, resource)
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

func (x exchange) reply(status int, body object) {
	x.w.Header().Set("OData-Version", "4.0")
	if body == nil {
		x.w.WriteHeader(status)
		return
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	_ = json.NewEncoder(x.w).Encode(body)
}

// parse reads the request's body strictly, so that a client's mistakes show.
func (x exchange) parse(into any) bool {
	if !strings.HasPrefix(x.r.Header.Get("Content-Type"), "application/json") {
		x.refuse(http.StatusUnsupportedMediaType, "HeaderInvalid", "The Content-Type must be application/json.")
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(x.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		x.refuse(http.StatusBadRequest, "MalformedJSON", "The request body is not valid here: "+err.Error())
		return false
	}
	return true
}
