package redfish

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
)

// recorded serves a recording of a real BMC, a JSON object of resources by
// path, in place of all but the rig's session service.
func recorded(t *testing.T, name string) *rig {
	data, err := os.ReadFile(filepath.Join("..", "..", "..", "shared", "redfish-trees", name+".json"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the recordings of real BMCs are not beside the repository:", err)
	}
	var tree map[string]json.RawMessage
	if err := errors.Join(err, json.Unmarshal(data, &tree)); err != nil {
		t.Fatal(err)
	}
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

func TestRecordings(t *testing.T) {
	for name, want := range map[string]struct {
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
	} {
		t.Run(name, func(t *testing.T) {
			r := recorded(t, name)
			r.target.Address.Path = want.path
			h := r.open()
			id, err := h.Identify(t.Context())
			r.must(err)
			equal(t, "system", id.System, systemsPath+"/"+want.system)
			equal(t, "model", id.Hardware.Model, want.model)
			equal(t, "power", id.Power, api.PowerOn)

			inv, err := h.Inventory(t.Context())
			r.must(err)
			equal(t, "memory", inv.MemoryBytes, want.gib<<30)
			equal(t, "threads", inv.CPU.Threads, want.threads)
			equal(t, "has disks", len(inv.Disks) > 0, name != "cray-ex425")
			equal(t, "has NICs", len(inv.NICs) > 0, name != "nvidia-gb200")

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

func TestRecordingWithTwoNodes(t *testing.T) {
	r := recorded(t, "cray-ex425")
	r.fails(r.power(r.open()), api.CodeAmbiguousSystem, "Systems/Node0", "Systems/Node1")
}
