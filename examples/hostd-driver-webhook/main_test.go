package main

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/drivers/plugin"
)

var login = api.Login{Username: "pdu", Password: "the-right-password"}

type outlet struct {
	mu    sync.Mutex
	Power api.Power `json:"power"`
}

func (o *outlet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch user, password, _ := r.BasicAuth(); {
	case user != login.Username || password != login.Password.Reveal():
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodPut:
		_ = json.NewDecoder(r.Body).Decode(o)
	default:
		_ = json.NewEncoder(w).Encode(o)
	}
}

func (o *outlet) view() drivertest.View {
	o.mu.Lock()
	defer o.mu.Unlock()
	return drivertest.View{Power: o.Power}
}

func TestConformance(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hostd-driver-webhook")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	_, _ = os.Chmod(path, 0o700), os.Chmod(filepath.Dir(path), 0o700) // whatever the umask; New checks them
	d, err := plugin.New(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	o := &outlet{Power: api.PowerOff}
	service, dead := httptest.NewTLSServer(o), httptest.NewServer(o)
	defer service.Close()
	dead.Close()
	address := &url.URL{Scheme: "webhook", Host: service.Listener.Addr().String(), Path: "/outlet/1"}
	certificate := service.Certificate().Raw
	drivertest.Run(t, drivertest.Subject{
		Driver: d, Address: address.String(), Login: login, Observe: o.view,
		Trust:       drivers.Trust{Fingerprint: fmt.Sprintf("sha256:%x", sha256.Sum256(certificate))},
		DeadAddress: "webhook://" + dead.Listener.Addr().String() + "/outlet/1",
	})

	for trust, accepted := range map[drivers.Trust]bool{
		{CACert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))}: true,
		{Fingerprint: "sha256:" + strings.Repeat("0", 64)}:                                        false,
		{}: false,
	} {
		m, err := d.Open(drivers.Target{Address: address, Login: login, Trust: trust})
		if err == nil {
			_, err = m.Identify(t.Context())
		}
		if (accepted && err != nil) || (!accepted && !api.HasCode(err, api.CodeCertificateInvalid)) {
			t.Errorf("with %+v: %v", trust, err)
		}
	}
}
