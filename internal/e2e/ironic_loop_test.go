package e2e

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/drivers/ironic"
	"github.com/hostd-project/hostd/internal/sim"
)

// TestIronicDriverAgainstOurOwnAPI holds the two sides of Ironic's protocol against each other.
func TestIronicDriverAgainstOurOwnAPI(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ auth, driver string }{{"none", "fake-hardware"}, {"basic", "fake-hardware"}, {"basic", "redfish"}} {
		t.Run(test.auth+"/"+test.driver, func(t *testing.T) {
			t.Parallel()
			listen := freePort(t)
			s := startSite(t, sim.Config{Disks: []int64{16 * mib}}, "--enable-fake-driver", "--ironic-listen", listen, "--ironic-auth", test.auth)
			h := s.rack.Hosts[0]
			subject := drivertest.Subject{
				Driver:     ironic.New(),
				Deployment: drivers.Deployment{ImageURL: s.imageURL, Checksum: s.checksum, RootDisk: firstDisk, InstanceID: "i-1", FirstBoot: api.FirstBoot{Hostname: "through-two"}},
			}
			scheme, web := "http", &http.Client{Timeout: patience}
			if test.auth == "basic" {
				token := must(s.client.Tokens().Create(t.Context(), api.NewToken{NewMeta: api.NewMeta{Name: "driver"}, Spec: api.TokenSpec{Role: api.RoleAdmin}}, api.Preconditions{}))(t)
				subject.Login = api.Login{Username: "anyone", Password: token.Status.Secret}
				subject.Trust.CACert = string(must(os.ReadFile(filepath.Join(s.dir, "api-cert.pem")))(t))
				roots := x509.NewCertPool()
				roots.AppendCertsFromPEM([]byte(subject.Trust.CACert))
				scheme, web.Transport = "https", &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
			}
			defer web.CloseIdleConnections()
			subject.Address, subject.DeadAddress = fmt.Sprintf("ironic+%s://%s/n1", scheme, listen), fmt.Sprintf("ironic+%s://%s/n1", scheme, freePort(t))
			send := func(method, path, body string) {
				t.Helper()
				request := must(http.NewRequestWithContext(t.Context(), method, scheme+"://"+listen+path, strings.NewReader(body)))(t)
				request.Header.Set("Content-Type", "application/json")
				request.SetBasicAuth("anyone", subject.Login.Password.Reveal())
				reply, err := web.Do(request)
				check(t, err)
				defer reply.Body.Close()
				if reply.StatusCode >= http.StatusMultipleChoices {
					t.Fatalf("%s %s: %d %s", method, path, reply.StatusCode, must(io.ReadAll(reply.Body))(t))
				}
			}

			node := `{"name":"n1","driver":"fake-hardware"}`
			if test.driver == "redfish" {
				bmc := must(url.Parse(h.BMC))(t)
				_, transport, _ := strings.Cut(bmc.Scheme, "+")
				node = fmt.Sprintf(`{"name":"n1","driver":"redfish","boot_interface":"redfish-virtual-media","driver_info":`+
					`{"redfish_address":"%s://%s","redfish_system_id":%q,"redfish_username":%q,"redfish_password":%q}}`,
					cmp.Or(transport, "https"), bmc.Host, bmc.Path, sim.Username, strings.TrimSpace(string(must(os.ReadFile(s.rack.PasswordFile))(t))))
				subject.Observe = func() drivertest.View { return drivertest.View{Power: h.Power()} }
			}
			send(http.MethodPost, "/v1/nodes", node)
			send(http.MethodPut, "/v1/nodes/n1/states/provision", `{"target":"manage"}`)
			eventually(t, "the node is managed", func() bool { return s.host("n1").Status.State == api.StateAvailable })

			drivertest.Run(t, subject)

			if got := s.host("n1").Status; got.State != api.StateAvailable || got.Disks != api.DisksErased {
				t.Errorf("the node's host is %s with %s disks, after the driver's last wipe", got.State, got.Disks)
			}
			if test.driver == "redfish" {
				s.wantOutput(string(must(os.ReadFile(h.Console))(t)), "os: started as through-two")
				if !s.wiped(h.Disks[0]) {
					t.Error("the disk still holds the OS")
				}
			}
		})
	}
}
