//go:build recordings

package redfish

import (
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// recorded serves a recording of a real BMC, a JSON object of resources by
// path, in place of all but the rig's session service.
func recorded(t *testing.T, name string) *rig {
	tree := testtool.Recording(t, name)
	return newRig(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if resource, ok := tree[strings.TrimSuffix(r.URL.Path, "/")]; r.Method != http.MethodGet {
			next.ServeHTTP(w, r)
		} else if ok {
			_, _ = w.Write(resource)
		} else {
			http.NotFound(w, r)
		}
	})
}

// withWhole returns the cases under the names of their recordings. Each is trimmed, or whole in
// the folder full. The Cray has only the first kind, and the DL380a only the second.
func withWhole[T any](cases map[string]T) map[string]T {
	all := maps.Clone(cases)
	for name, c := range cases {
		if name != "cray-ex425" && path.Dir(name) != "full" {
			all["full/"+name] = c
		}
	}
	return all
}

func TestRecordings(t *testing.T) {
	for name, want := range withWhole(map[string]struct {
		path, system, model string
		gib                 int64
		threads             int
		slot                string
	}{
		"dell-r750":        {"", "System.Embedded.1", "PowerEdge R750", 512, 72, "/Systems/System.Embedded.1/VirtualMedia/1"},
		"hpe-dl385":        {"", "1", "ProLiant DL385 Gen10 Plus v2", 1024, 256, "/Managers/1/VirtualMedia/2"},
		"lenovo-sr670":     {"", "1", "ThinkSystem SR670 V2", 1024, 128, "/VirtualMedia/"},
		"supermicro-821ge": {"", "1", "SYS-821GE-TNHR", 2048, 128, "/Managers/1/VirtualMedia/VirtualMedia1"},
		"nvidia-gb200":     {"", "System_0", "", 960, 144, "/Managers/BMC_0/VirtualMedia/"},
		"cray-ex425":       {systemsPath + "/Node1", "Node1", "HPE CRAY EX425 (MILAN)", 256, 256, ""},
		"full/hpe-dl380a":  {"", "1", "ProLiant DL380a Gen11 -- SIMULATED", 512, 128, "/Managers/1/VirtualMedia/2"},
	}) {
		t.Run(name, func(t *testing.T) {
			r := recorded(t, name)
			r.target.Address.Path = want.path
			h := r.open()
			id, err := h.Identify(t.Context())
			r.must(err)
			expect.Equal(t, "system", id.System, systemsPath+"/"+want.system)
			expect.Equal(t, "model", id.Hardware.Model, want.model)
			expect.Equal(t, "architecture", id.Arch, map[bool]string{false: "amd64", true: "arm64"}[strings.Contains(name, "gb200")])
			expect.Equal(t, "power", id.Power, api.PowerOn)

			inv, err := h.Inventory(t.Context())
			r.must(err)
			expect.Equal(t, "memory", inv.MemoryBytes, want.gib<<30)
			expect.Equal(t, "threads", inv.CPU.Threads, want.threads)
			expect.Equal(t, "has disks", len(inv.Disks) > 0, name != "cray-ex425")
			expect.Equal(t, "has NICs", len(inv.NICs) > 0, path.Base(name) != "nvidia-gb200")

			r.must(h.EjectMedia(t.Context()))
			slots, err := h.slots(t.Context())
			h.wire.hangUp()
			r.must(err)
			if (len(slots) > 0) != (want.slot != "") || len(slots) > 0 && !strings.Contains(slots[0].path, want.slot) {
				t.Errorf("got the drives %+v, want %q first", slots, want.slot)
			}
		})
	}
}

func TestInventoryOfWholeRecordings(t *testing.T) {
	for name, want := range map[string]struct {
		serialIn, disk  string
		disks, firmware int
	}{
		"dell-r750":        {"SKU", "Disk.Bay.0:Enclosure.Internal.0-1", 3, 20},
		"hpe-dl380a":       {"SerialNumber", "DE00B000/2", 7, 21},
		"hpe-dl385":        {"SerialNumber", "DA000000", 18, 22},
		"lenovo-sr670":     {"SerialNumber", "Drive.Bay_0", 4, 24},
		"nvidia-gb200":     {"SerialNumber", "200", 9, 26},
		"supermicro-821ge": {"SerialNumber", "Disk.Bay.0", 8, 104},
	} {
		t.Run(name, func(t *testing.T) {
			h := recorded(t, "full/"+name).open()
			inv, err := h.Inventory(t.Context())
			expect.NoError(t, err)
			var system map[string]string
			expect.NoError(t, decode(testtool.Recording(t, "full/"+name)[h.systemPath], &system))
			expect.Equal(t, "serial", inv.System.Serial, system[want.serialIn])

			var disks, firmware []string
			for _, d := range inv.Disks {
				disks = append(disks, d.Name)
			}
			for _, f := range inv.Firmware {
				firmware = append(firmware, f.Name)
			}
			if len(disks) != want.disks || len(unique(disks)) != len(disks) || !slices.Contains(disks, want.disk) {
				t.Errorf("got %d disks: %q", len(disks), disks)
			}
			if len(firmware) != want.firmware || len(unique(firmware)) != len(firmware) {
				t.Errorf("got %d firmware versions: %q", len(firmware), firmware)
			}
		})
	}
}

func TestRecordingWithTwoNodes(t *testing.T) {
	r := recorded(t, "cray-ex425")
	r.fails(r.power(r.open()), api.CodeAmbiguousSystem, "Systems/Node0", "Systems/Node1")
}

func TestSurveyOfRecordings(t *testing.T) {
	for name, want := range withWhole(map[string]struct{ bmc, systems string }{
		"dell-r750":        {"Dell|15G Monolithic|6.00.30.00", "System.Embedded.1 2 redfish-virtualmedia://BMC"},
		"hpe-dl385":        {"HPE|iLO 5|iLO 5 v2.72", "1 1 redfish-virtualmedia://BMC"},
		"lenovo-sr670":     {"Lenovo|Lenovo XClarity Controller|TGBT42S 2.83 2023-07-05", "1 some redfish-virtualmedia://BMC"},
		"supermicro-821ge": {"Supermicro|ASPEED|11.01.01", "1 3 redfish-virtualmedia://BMC"},
		"nvidia-gb200":     {"NVIDIA|OpenBmc|GB200Nvl-24.12-8", "System_0 2 redfish-virtualmedia://BMC, HGX_Baseboard_0 cannot boot"},
		"cray-ex425":       {"HPE||", "Node0 0 redfish://BMC/redfish/v1/Systems/Node0, Node1 0 redfish://BMC/redfish/v1/Systems/Node1"},
		"full/hpe-dl380a":  {"HPE|iLO 6|iLO 6 v1.66", "1 1 redfish-virtualmedia://BMC"},
	}) {
		t.Run(name, func(t *testing.T) {
			r := recorded(t, name)
			s, err := r.open().Survey(t.Context())
			r.must(err)
			expect.Equal(t, "BMC", s.Vendor+"|"+s.Model+"|"+s.Firmware, want.bmc)
			var systems []string
			for _, sys := range s.Systems {
				slots := fmt.Sprint(len(sys.MediaSlots))
				if len(sys.MediaSlots) > 3 {
					slots = "some"
				}
				if sys.Bootable {
					systems = append(systems, sys.ID+" "+slots+" "+strings.Replace(sys.Address, r.bmc.Addr(), "BMC", 1))
				} else {
					systems = append(systems, sys.ID+" cannot boot"+sys.Address)
				}
			}
			expect.Equal(t, "systems", strings.Join(systems, ", "), want.systems)
		})
	}
}

// No recording has the manager's NetworkProtocol, so a protocol that is listed counts as on.
func TestConsoleOfRecordings(t *testing.T) {
	for name, want := range withWhole(map[string]string{
		"dell-r750":        "[{IPMI 623 } {SSH 22 console com2}]",
		"hpe-dl385":        "[{IPMI 623 } {SSH 22 vsp}]",
		"lenovo-sr670":     "[{IPMI 623 } {SSH 22 console 1}]",
		"supermicro-821ge": "[{IPMI 623 } {SSH 22 cd system1/sol1; start}]",
		"nvidia-gb200":     "[{IPMI 623 } {SSH 2200 }]",
		"cray-ex425":       "the BMC has 2 systems",
		"full/hpe-dl380a":  "[{IPMI 623 } {SSH 22 vsp}]",
	}) {
		t.Run(name, func(t *testing.T) {
			r := recorded(t, name)
			if name == "cray-ex425" {
				r.target.Address.Path = systemsPath + "/Node1"
			}
			expect.Text(t, r.choice(onStandardPort), want)
			_, err := r.open().ConsoleWays(t.Context()) // the test's port is not the BMC's own
			r.fails(err, api.CodeNotConfigured, "?console=")
		})
	}
}
