package sim

import (
	"encoding/json"
	"net/http"
	"net/netip"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

const maxControlBytes = 64 << 10

// Status is how the control endpoint shows a host.
type Status struct {
	Name        string       `json:"name"`
	Power       api.Power    `json:"power"`
	Media       string       `json:"media,omitempty"`
	Override    bmc.Override `json:"override"`
	Locator     bool         `json:"locator,omitempty"`
	Fingerprint string       `json:"fingerprint,omitempty"`
	Faults      Faults       `json:"faults"`
	Counters    Counters     `json:"counters"`
	RAID        *raid.State  `json:"raid,omitempty"`
}

// Status returns the host's state as it is now.
func (h *Host) Status() Status {
	s := Status{
		Name: h.Name, Power: h.Power(), Media: h.Media(), Override: h.Override(), Locator: h.Locator(),
		Fingerprint: h.Fingerprint(), Faults: h.Faults(), Counters: h.Counters(),
	}
	if h.raid != nil {
		s.RAID = new(h.raid.State())
	}
	return s
}

func (r *Rack) routes() http.Handler {
	control := http.NewServeMux()
	control.HandleFunc("GET /hosts", func(w http.ResponseWriter, _ *http.Request) {
		all := make([]Status, len(r.Hosts))
		for i, h := range r.Hosts {
			all[i] = h.Status()
		}
		reply(w, http.StatusOK, all)
	})
	onHost := func(pattern string, act func(*Host, *http.Request) error) {
		control.HandleFunc(pattern, func(w http.ResponseWriter, req *http.Request) {
			h := r.Host(req.PathValue("name"))
			if h == nil {
				refuse(w, api.Errorf(api.CodeNotFound, "the rack has no host %q", req.PathValue("name")))
			} else if err := act(h, req); err != nil {
				refuse(w, err)
			} else {
				reply(w, http.StatusOK, h.Status())
			}
		})
	}
	onHost("GET /hosts/{name}", func(*Host, *http.Request) error { return nil })
	onHost("PUT /hosts/{name}/faults", withBody((*Host).SetFaults))
	onHost("PUT /hosts/{name}/power", withBody(func(h *Host, body struct{ Power api.Power }) error {
		if body.Power != api.PowerOn && body.Power != api.PowerOff {
			return api.Errorf(api.CodeInvalid, `power must be "on" or "off"`)
		}
		return h.SetPower(body.Power)
	}))
	onHost("PUT /hosts/{name}/password", withBody(func(h *Host, body struct{ Password api.Secret }) error {
		if body.Password == "" {
			return api.Errorf(api.CodeInvalid, "password must not be empty")
		}
		h.SetPassword(body.Password)
		return nil
	}))
	onHost("PUT /hosts/{name}/bios", withBody((*Host).ChangeBIOS))
	onHost("POST /hosts/{name}/events", withBody((*Host).AddEvent))
	onHost("PUT /hosts/{name}/raid", withBody((*Host).SetRAID))
	onHost("GET /hosts/{name}/raid", func(h *Host, _ *http.Request) error {
		_, err := h.RAID()
		return err
	})
	onHost("POST /hosts/{name}/certificate", func(h *Host, _ *http.Request) error { return h.ChangeCertificate() })
	onHost("DELETE /hosts/{name}/sessions", func(h *Host, _ *http.Request) error {
		h.ExpireSessions()
		return nil
	})

	mux := http.NewServeMux()
	mux.Handle("/images/", http.StripPrefix("/images", http.FileServer(http.Dir(r.ImagesDir))))
	mux.Handle("/", http.NewCrossOriginProtection().Handler(loopbackOnly(control)))
	return mux
}

// loopbackOnly guards the controls, which have no login, on a rack that others can reach.
func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if peer, err := netip.ParseAddrPort(req.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
			refuse(w, api.Errorf(api.CodeForbidden, "the rack's controls answer only on loopback"))
			return
		}
		next.ServeHTTP(w, req)
	})
}

func withBody[T any](act func(*Host, T) error) func(*Host, *http.Request) error {
	return func(h *Host, req *http.Request) error {
		decoder := json.NewDecoder(http.MaxBytesReader(nil, req.Body, maxControlBytes))
		decoder.DisallowUnknownFields()
		var body T
		if err := decoder.Decode(&body); err != nil {
			return api.Errorf(api.CodeInvalid, "the body is not valid: %v", err)
		}
		return act(h, body)
	}
}

func refuse(w http.ResponseWriter, err error) {
	problem := api.AsError(err).Problem()
	reply(w, problem.Status, problem)
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
