package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/certs"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

func TestDeleteOutwaitsABMCThatIsStarting(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]sim.BMCFaults{
		"SWC0700":            {Starting: true},
		"an unknown refusal": {Fail: bmc.CallAll, FailStatus: http.StatusBadRequest},
		"no Redfish yet":     {Fail: bmc.CallAll, FailStatus: http.StatusNotFound},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, sim.Config{})
			h := s.rack.Hosts[0]
			s.ctl(s.add(h, "--inspect", "bmc")...)
			s.ctl(s.provision(h, "--wait")...)
			s.stop() // so that hostd has to log in again
			s.fault(h, sim.Faults{BMC: faults})
			s.start()
			before := h.Counters().Requests
			s.ctl("host", "delete", h.Name)
			eventually(t, "the delete has been refused", func() bool {
				return faults.Starting && h.Counters().Requests > before+3 || s.host(h.Name).Status.Error != nil
			})
			s.fault(h, sim.Faults{})
			s.ctl("host", "wait", h.Name, "--for", "deleted")
			if !s.wiped(h.Disks[0]) || h.Power() != api.PowerOff {
				t.Errorf("after deletion: %+v", h.Status())
			}
		})
	}
}

func TestDellAppliesItsPendingJobBeforeTheAgentBoots(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Profile: "dell"})
	h := s.rack.Hosts[0]
	s.fault(h, sim.Faults{BMC: sim.BMCFaults{PendingJob: true}})
	s.ctl(s.add(h)...)
	got := s.host(h.Name).Status
	if got.State != api.StateAvailable || got.Hardware.Serial != h.Hardware().System.Serial || h.Counters().PowerOns != 2 {
		t.Errorf("got %+v and %+v", got, h.Counters())
	}
}

func TestLiveISOLeavesNoOverrideBehind(t *testing.T) {
	t.Parallel()
	s, iso := startSite(t, sim.Config{Profile: "dell"}), serveLiveISO(t)
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "bmc", "--cleaning", "none")...)
	s.ctl(iso.provision(h)...)
	s.ctl("host", "deprovision", h.Name, "--wait")
	if got := h.Override(); got.Span != bmc.Disabled {
		t.Errorf("got %+v", got)
	}
}

// A BMC without SKU gives the serial number that earlier versions stored.
func TestDellStoredUnderItsBoardSerialIsTheSameMachine(t *testing.T) {
	t.Parallel()
	var tag atomic.Value
	tag.Store("")
	dell := func() string {
		return serveBMC(t, func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(map[string]any{
				"RedfishVersion": "1.0", "PowerState": "Off", "Manufacturer": "Dell Inc.", "SerialNumber": "CN0BOARD", "SKU": tag.Load(),
			})
		}) + "/redfish/v1/Systems/1"
	}
	for _, learn := range [][]string{{"inspect"}, {"set", "--bmc", dell(), "--password-file", writeFile(t, "pw")}} {
		d := newDaemon(t, "--power-poll", "20ms")
		d.start()
		add := func(name string) []string {
			return []string{"host", "add", name, "--bmc", dell(), "--username", "u", "--password-file", writeFile(t, "pw"), "--inspect", "bmc", "--wait"}
		}
		tag.Store("")
		d.ctl(add("old")...)
		tag.Store("TAG1234")
		d.expect(1, `already belongs to host "old"`, add("again")...)
		d.ctl(slices.Concat([]string{"host"}, learn, []string{"old"})...)
		eventually(t, "the host has its service tag", func() bool { return d.host("old").Status.Hardware.Serial == "TAG1234" })
	}
}

func TestAgentInspectionHasTheBMCsHealthAndFirmware(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{sim.MinDiskBytes}})
	h := s.rack.Hosts[0]
	s.fault(h, sim.Faults{BMC: sim.BMCFaults{Health: "Critical"}})
	s.ctl(s.add(h)...)
	for _, next := range []string{"clean", "inspect"} {
		inv := must(s.client.Hosts(home).Inventory(t.Context(), h.Name))(t)
		if inv.Source != api.InspectAgent || inv.Health != "Critical" || fmt.Sprint(inv.Firmware) != "[{BIOS 2.0} {BMC 1.0} {NIC 20.1}]" {
			t.Errorf("before %s: %+v", next, inv)
		}
		s.expect(0, "health as Critical", "host", "explain", h.Name)
		s.expect(0, "needs attention: the BMC rates", "host", "get", h.Name)
		s.fault(h, sim.Faults{})
		s.ctl("host", next, h.Name, "--wait")
	}
	s.explained(h.Name, api.CauseAllWell)
}

func TestExplainNamesTheNewFingerprint(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "bmc")...)
	check(t, h.ChangeCertificate())
	s.expect(1, "", "host", "power", h.Name, "on", "--wait")
	tries := must(s.client.Hosts(home).Explain(t.Context(), h.Name))(t).Try
	if want := "hostctl host set " + h.Name + " --bmc-fingerprint " + h.Fingerprint(); len(tries) == 0 || tries[0].Command != want {
		t.Errorf("got %+v, want %s", tries, want)
	}
}

func TestBootListenerServesHTTPSWithACertificateThatLasts(t *testing.T) {
	t.Parallel()
	s, iso := startSite(t, sim.Config{Profile: "openbmc"}), serveLiveISO(t)
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "bmc")...)
	s.ctl(iso.provision(h)...)
	if !strings.HasPrefix(h.Media(), "https://"+s.boot) {
		t.Fatalf("the BMC has %s", h.Media())
	}
	made := must(os.ReadFile(filepath.Join(s.dir, "boot-cert.pem")))(t)
	servedUnder := func(ca []byte, name string) {
		t.Helper()
		s.stop()
		s.start()
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca)
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name, MinVersion: tls.VersionTLS12}}
		defer transport.CloseIdleConnections()
		resp, err := transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodHead, h.Media(), nil))(t))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if resp.ContentLength != int64(len(iso.data)) {
			t.Errorf("got %s and %d bytes", resp.Status, resp.ContentLength)
		}
	}
	servedUnder(made, "127.0.0.1")

	own, key, err := certs.PEM(must(certs.New("site", "boot.example"))(t))
	check(t, err)
	s.flags = []string{"--boot-tls-cert", writeFile(t, string(own)), "--boot-tls-key", writeFile(t, string(key))}
	servedUnder(own, "boot.example")

	s.stop()
	s.flags = []string{"--boot-advertise", "localhost"}
	s.start()
	check(t, must(tls.LoadX509KeyPair(filepath.Join(s.dir, "boot-cert.pem"), filepath.Join(s.dir, "boot-key.pem")))(t).Leaf.VerifyHostname("localhost"))
}

func TestBackendThatMayNotUndeployWithoutAWipe(t *testing.T) {
	t.Parallel()
	d := newDaemon(t, "--enable-fake-driver")
	d.start()
	for cleaning, exit := range map[string]int{"metadata": 0, "none": 1} {
		d.ctl("host", "add", cleaning, "--bmc", "fake://"+cleaning+"?fail=undeploy:Forbidden", "--cleaning", cleaning, "--adopt", "--wait")
		d.expect(exit, "", "host", "deprovision", cleaning, "--yes", "--wait")
	}
	if got := d.host("metadata").Status; got.State != api.StateAvailable || got.Disks != api.DisksCleared {
		t.Errorf("got %+v", got)
	}
}
