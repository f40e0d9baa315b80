//go:build recordings

package e2e

import (
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/testkit/daemontest"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// replay serves a recording of a real BMC, and returns its address.
func replay(t *testing.T, name string) string {
	tree := testtool.Recording(t, name)
	return serveBMC(t, func(w http.ResponseWriter, r *http.Request) {
		switch resource, ok := tree[strings.TrimSuffix(r.URL.Path, "/")]; {
		case r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/Sessions"):
			w.Header().Set("X-Auth-Token", "token")
			w.Header().Set("Location", r.URL.Path+"/1")
		case r.Method != http.MethodGet:
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done() // a recording cannot change, and a refusal would be the host's error
		case ok:
			_, _ = w.Write(resource)
		default:
			http.NotFound(w, r)
		}
	})
}

// enrolInProcess returns the host once it has been inspected, or its enrolment has met an error.
func enrolInProcess(t *testing.T, address string) (client.Hosts, api.HostStatus) {
	c := must(client.New(client.Config{Server: daemontest.Start(t, daemontest.Options{}).Server}))(t)
	t.Cleanup(c.Close)
	hosts := c.Hosts(home)
	status := must(hosts.Create(t.Context(), byBMC("node", address), anyway))(t).Status
	eventually(t, "the enrolment ends", func() bool {
		status = must(hosts.Get(t.Context(), "node"))(t).Status
		return status.Error != nil || status.Hardware != nil && status.Hardware.MemoryBytes > 0
	})
	return hosts, status
}

func TestRecordingsAreEnrolledAndInspected(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		path, model  string
		gib          int64
		health, bios string
	}{
		"dell-r750":        {"", "PowerEdge R750", 512, "OK", "1.8.2"},
		"hpe-dl385":        {"", "ProLiant DL385 Gen10 Plus v2", 1024, "Critical", "A42 v2.60 (08/11/2022)"},
		"lenovo-sr670":     {"", "ThinkSystem SR670 V2", 1024, "OK", "U8E122J"},
		"supermicro-821ge": {"", "SYS-821GE-TNHR", 2048, "OK", "1.4"},
		"nvidia-gb200":     {"", "", 960, "OK", ""}, // only its GPU baseboard has a model
		"cray-ex425":       {"/redfish/v1/Systems/Node1", "HPE CRAY EX425 (MILAN)", 256, "OK", "ex425.bios-1.6.3"},
	}
	for name, want := range maps.Clone(cases) {
		if name != "cray-ex425" { // the others have been recorded whole too
			cases["full/"+name] = want
		}
	}
	for name, want := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hosts, status := enrolInProcess(t, replay(t, name)+want.path)
			if status.Error != nil {
				t.Fatal(status.Error.Message)
			}
			if got := status.Hardware; got.Model != want.model || got.MemoryBytes != want.gib<<30 || status.Power != api.PowerOn {
				t.Errorf("got power %s and %+v", status.Power, got)
			}
			inv, bios := must(hosts.Inventory(t.Context(), "node"))(t), ""
			for _, f := range inv.Firmware {
				if f.Name == "BIOS" {
					bios = f.Version
				}
			}
			if inv.Health != want.health || bios != want.bios {
				t.Errorf("got health %q and firmware %v", inv.Health, inv.Firmware)
			}
			if known := inv.SecureBoot != nil; known != (name != "cray-ex425") || known && *inv.SecureBoot {
				t.Errorf("Secure Boot is off wherever it is recorded, got %v", inv.SecureBoot)
			}
		})
	}
}

func TestRecordingWithTwoNodesIsNotGuessed(t *testing.T) {
	t.Parallel()
	_, status := enrolInProcess(t, replay(t, "cray-ex425"))
	if e := status.Error; e == nil || e.Code != api.CodeAmbiguousSystem || !strings.Contains(e.Message, "Systems/Node0, /redfish/v1/Systems/Node1") {
		t.Errorf("got %+v", e)
	}
}
