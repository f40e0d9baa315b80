package ironic

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/drivertest"
	"github.com/hostd-project/hostd/internal/base/certs"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestConformance(t *testing.T) {
	for auth, login := range map[string]api.Login{"": {}, "basic": right, "keystone": right} {
		t.Run("auth="+auth, func(t *testing.T) {
			t.Parallel()
			m := newMock(t, "available")
			m.auth = auth
			dead := newMock(t, "available")
			dead.hook = func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }
			drivertest.Run(t, drivertest.Subject{
				Driver: New(), Address: m.address(), Login: login, Deployment: deployment, DeadAddress: dead.address(),
				Requests: func() (count int) { m.with(func(object) { count = m.requests }); return count },
			})
		})
	}
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"ironic+http://H:6385/n1":                                     "h:6385 n1",
		"ironic+https://h/bare/metal/v1/nodes/n1/":                    "h:443/bare/metal n1",
		"ironic+http://[::1]/v1/AAAAAAAA000040008000000000000000":     "[::1]:80 aaaaaaaa-0000-4000-8000-000000000000",
		"ironic+https://h/n?keystone=https://k:5000/v3&project-id=42": "h:443 via https://k:5000 n",
		"ironic+http://h":                                    "ends in the node",
		"ironic+http://h/v1/nodes":                           "ends in the node",
		"ironic+http://h/a/../n":                             "may hold only",
		"ironic+http://h:99999/n":                            "port",
		"ironic+http://h/n?password=x":                       "no option",
		"ironic+http://h/n?project=p":                        "needs keystone",
		"ironic+http://h/n?keystone=http://k":                "needs one of",
		"ironic+http://h/n?keystone=http://u:p@k&system=all": "holds a login",
		"ironic+http://h/n?keystone=k&system=all":            "must be of the form",
	} {
		u, _ := url.Parse(address)
		at, err := New().Locate(u)
		if got := at.Endpoint + " " + at.System; got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %q and %v, want %q", address, got, err, want)
		}
	}
}

func TestNodesShareOneLogin(t *testing.T) {
	wrong := api.Login{Username: "admin", Password: "wrong"}
	for _, c := range []struct {
		auth        string
		login       api.Login
		projectGone bool
		want        api.Code
	}{
		{"keystone", right, false, ""},
		{"keystone", right, true, api.CodeTenantTerminating},
		{"keystone", wrong, false, api.CodeCredentialsRejected},
		{"basic", wrong, false, api.CodeCredentialsRejected},
	} {
		m, d := newMock(t, "available"), New()
		m.auth, m.projectGone = c.auth, c.projectGone
		handles, errs := make([]*machine, 20), make([]error, 20)
		for i := range handles {
			handles[i] = openAt(t, d, m.address(), drivers.Target{Login: c.login})
		}
		// The second round is a retry, or finds the token revoked.
		for round := 1; round <= 2; round++ {
			var all sync.WaitGroup
			for i, h := range handles {
				all.Go(func() { _, errs[i] = h.Power(t.Context()) })
			}
			all.Wait()
			for _, err := range errs {
				wantCode(t, err, c.want)
			}
			m.with(func(object) {
				if m.token++; m.passwords != round {
					t.Errorf("%+v: the password was sent %d times in %d rounds", c, m.passwords, round)
				}
			})
		}
	}
}

func TestRefusedTokenIsNotBlamedOnThePassword(t *testing.T) {
	m := newMock(t, "available")
	m.auth, m.hook = "keystone", func(_ http.ResponseWriter, r *http.Request) bool {
		r.Header.Del(tokenHeader)
		return false
	}
	_, err := openAt(t, New(), m.address(), drivers.Target{Login: right}).Power(t.Context())
	expect.Code(t, err, api.CodeBMCRefused, "accepts the password")
}

func TestNoRedirectIsFollowed(t *testing.T) {
	for _, auth := range []string{"basic", "keystone"} {
		m, other := newMock(t, "available"), newMock(t, "available")
		m.auth, m.hook = auth, func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("Location", other.URL+r.URL.Path)
			w.WriteHeader(http.StatusTemporaryRedirect)
			return true
		}
		_, err := openAt(t, New(), m.address(), drivers.Target{Login: right}).Identify(t.Context())
		wantCode(t, err, api.CodeBMCRefused)
		if other.requests != 0 {
			t.Errorf("%s: another origin got a request", auth)
		}
	}
}

func TestTrust(t *testing.T) {
	m := newMock(t, "available")
	secure := httptest.NewTLSServer(m)
	defer secure.Close()
	pin, address := certs.Fingerprint(secure.Certificate().Raw), "ironic+"+secure.URL+"/baremetal/"+nodeID
	keystone := m.address() + "?project=lab&keystone=" + secure.URL + "/identity"
	for _, c := range []struct {
		address string
		trust   drivers.Trust
		want    api.Code
		learned string
	}{
		{address, drivers.Trust{}, api.CodeCertificateInvalid, ""},
		{address, drivers.Trust{Fingerprint: "sha256:" + strings.Repeat("0", 64)}, api.CodeCertificateChanged, ""},
		{keystone, drivers.Trust{FirstContact: true}, api.CodeCertificateInvalid, ""},
		{address, drivers.Trust{FirstContact: true}, "", pin},
		{keystone + "&keystone-fingerprint=" + pin, drivers.Trust{}, "", ""},
	} {
		id, err := openAt(t, New(), c.address, drivers.Target{Login: right, Trust: c.trust}).Identify(t.Context())
		wantCode(t, err, c.want)
		if err != nil && !strings.Contains(err.Error(), pin) {
			t.Errorf("%q does not name the certificate", err)
		}
		if id.Fingerprint != c.learned || (err != nil && m.requests != 0) {
			t.Errorf("%+v: learned %q, with %d requests", c, id.Fingerprint, m.requests)
		}
	}
}

func TestVersionFollowsIronic(t *testing.T) {
	m := newMock(t, "available")
	h := m.open(t)
	for _, c := range [][2]int{{99, newestVersion}, {60, 60}} {
		m.with(func(object) { m.newest = c[0] })
		_, err := h.Power(t.Context())
		if want := fmt.Sprint("1.", c[1]); err != nil || m.version != want {
			t.Errorf("spoke %s with %v, want %s", m.version, err, want)
		}
	}
	for _, c := range [][2]int{{1, oldestVersion - 1}, {newestVersion + 1, 120}} {
		m.with(func(object) { m.oldest, m.newest = c[0], c[1] })
		_, err := m.open(t).Power(t.Context())
		wantCode(t, err, api.CodeUnsupported)
	}
}

func TestPowerWaitsForALock(t *testing.T) {
	m := newMock(t, "available")
	m.locked = 2
	h := m.open(t)
	wantCode(t, h.SetPower(t.Context(), api.PowerOn), "")
	before := m.requests
	if power, err := h.Power(t.Context()); power != api.PowerOn || m.requests != before+1 {
		t.Errorf("read %s with %v in %d requests", power, err, m.requests-before)
	}
}

func TestInventoryPrefersAnInspection(t *testing.T) {
	m := newMock(t, "available")
	want := &api.Inventory{
		Source: api.InspectBMC, System: api.System{UUID: nodeID}, CPU: api.CPU{Arch: "amd64", Threads: 8},
		MemoryBytes: 1 << 30, NICs: []api.NIC{{MAC: "52:54:00:00:00:01"}},
	}
	for range 2 {
		if got, err := m.open(t).Inventory(t.Context()); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
		m.with(func(n object) {
			n["inventory"] = object{"cpu": object{"count": 64}, "disks": []object{{"name": "/dev/sda", "size": 512, "by_path": "/dev/disk/by-path/p"}}}
		})
		want.CPU.Threads, want.Disks = 64, []api.Disk{{Name: "/dev/sda", SizeBytes: 512, BusPath: "p"}}
	}
}

func TestListPagesAndOnlyReads(t *testing.T) {
	m := newMock(t, "active")
	m.auth = "keystone"
	m.add("a", "available")["automated_clean"] = false
	m.add("b", "manageable")["power_state"] = "power on"
	m.add("c", "available")["instance_uuid"] = "theirs"
	m.add("d", "active")["maintenance"] = true
	m.add("e", "deploying")
	all, err := List(t.Context(), strings.Replace(m.base(), "/NODE", "/v1", 1), right, drivers.Trust{})
	wantCode(t, err, "")
	var got []string
	for _, n := range all {
		got = append(got, fmt.Sprintf("%t %t %s:%s", n.Spec.Adopt, n.Spec.AllowReboot, n.Spec.Cleaning, n.Skip))
	}
	want := []string{
		"true false :", "false true none:", "false false :", "false true :it is reserved for the instance theirs",
		"true false :it is in maintenance: no reason is given", `false true :its state is "deploying"`,
	}
	if !reflect.DeepEqual(got, want) || all[0].Spec.BMC.Address != m.address() || m.writes != 0 {
		t.Errorf("got %q and %+v, with %d writes", got, all, m.writes)
	}
	m.notIronic = true
	_, err = List(t.Context(), strings.Replace(m.base(), "/NODE", "/v1", 1), right, drivers.Trust{})
	wantCode(t, err, api.CodeBMCRefused)
}

func TestFinishedDriveGoesToIronicAsItCame(t *testing.T) {
	if _, ok := any(&machine{}).(drivers.DriveDeployer); !ok {
		t.Error("the driver would be given no finished drive")
	}
	sent, err := configDrive(drivers.Deployment{FirstBoot: api.FirstBoot{Drive: []byte("gzipped")}})
	expect.NoError(t, err)
	expect.Equal(t, "the config drive", sent, "Z3ppcHBlZA==")
}
