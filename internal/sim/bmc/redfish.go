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
	managerPath  = rootPath + "/Managers/1"
	mediaPath    = managerPath + "/VirtualMedia/CD"
	// SystemPath is the path of the BMC's one system.
	SystemPath = rootPath + "/Systems/1"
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

// routes is shared by every BMC, which is what keeps one cheap.
var routes = func() *http.ServeMux {
	mux := http.NewServeMux()
	public := func(pattern string, call Call, handle func(exchange)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			x := r.Context().Value(exchangeKey{}).(exchange)
			x.w, x.r = w, r
			if status := x.suffer(r.Context(), call); status != 0 {
				x.refuse(status, "InternalError", "The request failed because of an injected fault.")
				return
			}
			handle(x)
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
	private("PATCH "+SystemPath, CallBoot, exchange.patchSystem)
	private("POST "+resetPath, CallPower, exchange.reset)
	private("POST "+insertPath, CallInsert, exchange.insert)
	private("POST "+ejectPath, CallEject, exchange.eject)
	private("/", CallRead, exchange.read)
	return mux
}()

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
		routes.ServeHTTP(w, r)
	})
}

func (x exchange) read() {
	resource := x.resource(x.r.URL.Path)
	if resource == nil {
		x.refuse(http.StatusNotFound, "ResourceMissingAtURI", "There is no resource at this URI.")
		return
	}
	allow := "GET, HEAD"
	switch x.r.URL.Path {
	case SystemPath:
		allow += ", PATCH"
	case sessionsPath:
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

// refuse answers with a message id of the Base registry.
func (x exchange) refuse(status int, id, text string) {
	if status == http.StatusUnauthorized {
		x.w.Header().Set("WWW-Authenticate", `Basic realm="hostsim"`)
	}
	id = "Base.1.16." + id
	x.reply(status, object{"error": object{
		"code":    id,
		"message": text,
		"@Message.ExtendedInfo": []object{{
			"@odata.type": "#Message.v1_1_1.Message", "MessageId": id, "Message": text, "Severity": "Critical",
		}},
	}})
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
