//go:build recordings

package redfish

import (
	"fmt"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestRecordingsHaveTheirParts(t *testing.T) {
	for name, want := range map[string]struct {
		dimms, gpus        string
		devices            int
		drives, wear, fail int
	}{
		"dell-r750":        {"map[32 DDR4 3200:16]", "map[10de:2331 NVIDIA H100 PCIe:1]", 12, 3, 3, 0},
		"hpe-dl380a":       {"map[32 DDR5 4800:16]", "map[10de:2321 NVIDIA H100 NVL:2]", 6, 7, 7, 0},
		"hpe-dl385":        {"map[64 DDR4 3200:16]", "map[]", 6, 18, 18, 1},
		"lenovo-sr670":     {"map[64 DDR4 3200:16]", "map[10de:26b5 NVIDIA L40:8]", 16, 4, 4, 0},
		"nvidia-gb200":     {"map[480 LPDDR5_SDRAM 6400:2]", "map[: :4]", 4, 9, 9, 0},
		"supermicro-821ge": {"map[64 DDR5 4400:32]", "map[: H100 80GB HBM3:8]", 26, 8, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := recorded(t, "full/"+name)
			r.target.Address.Path = ""
			inv, err := r.open().Inventory(t.Context())
			r.must(err)
			dimms, gpus, slots, wear, fail := map[string]int{}, map[string]int{}, map[string]bool{}, 0, 0
			var total int64
			for _, m := range inv.DIMMs {
				dimms[fmt.Sprint(m.SizeBytes>>30, " ", m.Type, " ", m.SpeedMTs)]++
				total, slots[m.Slot] = total+m.SizeBytes, true
			}
			for _, d := range inv.PCI {
				if d.GPU {
					gpus[d.VendorID+":"+d.DeviceID+" "+d.Model]++
				}
			}
			for _, d := range inv.DiskHealth {
				if d.WearPercent != nil && *d.WearPercent == 0 {
					wear++
				}
				if d.Health != api.HealthOK {
					fail++
				}
			}
			expect.Equal(t, "DIMMs", fmt.Sprint(dimms), want.dimms)
			expect.Equal(t, "their total", total, inv.MemoryBytes)
			expect.Equal(t, "their slots", len(slots), len(inv.DIMMs))
			expect.Equal(t, "GPUs", fmt.Sprint(gpus), want.gpus)
			expect.Equal(t, "PCIe devices", len(inv.PCI), want.devices)
			expect.Equal(t, "drives, unworn ones and failing ones", [3]int{len(inv.DiskHealth), wear, fail}, [3]int{want.drives, want.wear, want.fail})
		})
	}
}
