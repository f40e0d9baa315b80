//go:build recordings

package redfish

import (
	"fmt"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestFirmwareOfRecordings(t *testing.T) {
	for name, want := range map[string]struct {
		count       int
		main, first string // first is where an update of the BIOS would go
		others      []string
	}{
		"dell-r750": {21, "[{BIOS 1.8.2 true} {BMC 6.00.30.00 true}]", "/redfish/v1/UpdateService/MultipartUpload", []string{
			"{NIC.Integrated.1-2-1 21.80.16.95 true}", "{CPLD.Embedded.1 1.0.5 true}", "{DriverPack.Embedded.1:LC.Embedded.1 21.03.10 true}",
		}},
		"hpe-dl380a": {33, "[{BIOS U58 v2.44 (01/17/2025) true} {BMC iLO 6 v1.66 true}]", "/redfish/v1/UpdateService/Actions/UpdateService.SimpleUpdate", []string{
			"{ConnectX-7 200GE 2P NIC (PCI-E Slot 2) 28.43.1014 true}", "{TPM Firmware 1.512 false}",
		}},
		"hpe-dl385": {47, "[{BIOS A42 v2.60 (08/11/2022) true} {BMC iLO 5 v2.72 true}]", "/redfish/v1/UpdateService/Actions/UpdateService.SimpleUpdate", []string{
			"{ConnectX-6 100GE 1P NIC (PCI-E Slot 4) 20.29.1016 true}", "{8 SFF 24G x4NVMe/SAS UBM6 BC BP (Box=2) #4 1.00 true}",
		}},
		"lenovo-sr670": {40, "[{BIOS U8E122J true} {BMC TGBT42S 2.83 2023-07-05 true}]", "/mfwupdate", []string{
			"{Slot_15.Bundle 24.41.1000 true}", "{Slot_15.1 24.41.1000 false}",
		}},
		"nvidia-gb200": {26, "[{BIOS buildbrain-gcid-38635631 false} {BMC GB200Nvl-24.12-8 true}]", "/redfish/v1/UpdateService/update-multipart", []string{
			"{HGX_FW_BMC_0 GB200Nvl-24.12-8 true}", "{FW_CPLD_0 0x00 0x0b 0x03 0x04 true}",
		}},
		"supermicro-821ge": {96, "[{BIOS 1.4 true} {BMC 11.01.01 true}]", "/redfish/v1/UpdateService/upload", []string{
			"{NIC10 24.38.1402 true}", "{HGX_FW_BMC_0 HGX-22.10-1-rc34 true}",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := &flashRig{rig: recorded(t, "full/"+name)}
			h := r.open()
			list, err := h.Firmware(t.Context())
			r.must(err)
			var names []string
			for _, c := range list {
				names = append(names, c.Name)
			}
			expect.Equal(t, fmt.Sprint("different names in ", list), len(unique(names)), want.count)
			expect.Equal(t, "entries", len(list), want.count)
			expect.Equal(t, "the first two", fmt.Sprint(list[:2]), want.main)
			expect.Text(t, fmt.Sprint(list), want.others...)

			flashing, err := h.Flashing(t.Context())
			r.must(err)
			expect.Equal(t, "flashing", flashing, false)

			defer h.wire.hangUp()
			file := r.fileOf(api.ComponentBIOS, []byte("firmware"))
			f, err := h.planFlash(t.Context(), file)
			r.must(err)
			f.service, err = h.updateService(t.Context())
			r.must(err)
			requests, err := f.requests()
			r.must(err)
			expect.Equal(t, "method", requests[0].link, want.first)
		})
	}
}
