//go:build recordings

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/testkit/daemontest"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// recordedBIOS returns the attributes as the recording has them, without the driver's help.
func recordedBIOS(t *testing.T, name string) (values map[string]string) {
	for path, resource := range testtool.Recording(t, name) {
		var bios struct{ Attributes map[string]json.RawMessage }
		if strings.HasSuffix(strings.ToLower(path), "/bios") && json.Unmarshal(resource, &bios) == nil && len(bios.Attributes) > len(values) {
			values = map[string]string{}
			for attribute, raw := range bios.Attributes {
				var text string
				if json.Unmarshal(raw, &text) != nil {
					text = string(raw)
				}
				values[attribute] = text
			}
		}
	}
	return values
}

func TestRecordingsShowTheirBIOSFirmwareAndDrift(t *testing.T) {
	t.Parallel()
	wanted := api.ProfileSpec{
		BIOS:       map[string]string{"virtualization": "on", "smt": "off", "sriov": "on", "iommu": "on", "boot-mode": "uefi", "power-profile": "performance", "tpm": "on"},
		SecureBoot: new(true),
		RAID:       &api.RAID{Volumes: []api.VolumeSpec{{Level: api.RAID1}}},
		Firmware:   []api.FirmwareFile{{Component: api.ComponentBMC, Version: "6.00.30.00"}},
		Expect:     api.Contents{CPUs: 128, MemoryBytes: 512 << 30, DIMMs: 16},
	}
	// In drift, each item is NAME=FOUND, and ends in ! if a conform cannot mend it.
	for name, want := range map[string]struct{ portable, bios, bmc, drift string }{
		"dell-r750": {
			"BootMode:boot-mode=uefi LogicalProc:smt=on ProcVirtualization:virtualization=on SriovGlobalEnable:sriov=on SysProfile:power-profile=performance TpmSecurity:tpm=on",
			"1.8.2", "6.00.30.00", "smt=on, secureBoot=off, volume 1=none!, cpus=72!",
		},
		"hpe-dl380a": {
			"IntelProcVtd:iommu=on ProcHyperthreading:smt=on ProcVirtualization:virtualization=on Sriov:sriov=on TpmVisibility:tpm=on WorkloadProfile:power-profile=",
			"U58 v2.44 (01/17/2025)", "iLO 6 v1.66", "BMC=iLO 6 v1.66!, power-profile=I/OThroughput, smt=on, secureBoot=off",
		},
		"hpe-dl385": {
			"BootMode:boot-mode=uefi ProcAmdIoVt:iommu=on ProcSMT:smt=on Sriov:sriov=on TpmVisibility:tpm=on WorkloadProfile:power-profile=efficient",
			"A42 v2.60 (08/11/2022)", "iLO 5 v2.72", "BMC=iLO 5 v2.72!, power-profile=efficient, smt=on, virtualization=none!, secureBoot=off, cpus=256!, memoryBytes=1099511627776!",
		},
		"lenovo-sr670": {
			"BootModes_SystemBootMode:boot-mode=uefi DevicesandIOPorts_IntelVTforDirectedIOVTd:iommu=on DevicesandIOPorts_SRIOV:sriov=on " +
				"OperatingModes_ChooseOperatingMode:power-profile=efficient Processors_HyperThreading:smt=on Processors_IntelVirtualizationTechnology:virtualization=on",
			"U8E122J", "TGBT42S 2.83 2023-07-05", "BMC=TGBT42S 2.83 2023-07-05!, power-profile=efficient, smt=on, tpm=none!, secureBoot=off, volume 1=none, memoryBytes=1099511627776!",
		},
		"supermicro-821ge": {
			"CSMSupport_0121:boot-mode=legacy Hyper_Threading_ALL__F27F:smt=on IntelVTforDirectedI_O_VT_d__1E32:iommu=on IntelVirtualizationTechnology_3C6F:virtualization=on " +
				"PowerTechnology_FF77:power-profile=custom SR_IOVSupport_0047:sriov=on SecurityDeviceSupport_005A:tpm=on SecurityDeviceSupport_005B:tpm=on SecurityDeviceSupport_0063:tpm=on",
			"1.4", "11.01.01", "BMC=11.01.01!, boot-mode=legacy, power-profile=custom, smt=on, secureBoot=off, in setup mode!, volume 1=none!, memoryBytes=2199023255552!, dimms=32!",
		},
		"nvidia-gb200": {
			"TPM:tpm=on", "buildbrain-gcid-38635631", "GB200Nvl-24.12-8",
			"BMC=GB200Nvl-24.12-8!, iommu=none!, power-profile=none!, smt=none!, sriov=none!, virtualization=none!, secureBoot=off, in setup mode!, volume 1=none!, " +
				"cpus=144!, memoryBytes=1030792151040!, dimms=2!",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := must(client.New(client.Config{Server: daemontest.Start(t, daemontest.Options{}).Server}))(t)
			t.Cleanup(c.Close)
			ctx, hosts, node := t.Context(), c.Hosts(home), byBMC("node", replay(t, "full/"+name))
			must(c.Profiles(home).Create(ctx, api.NewProfile{NewMeta: called("wanted"), Spec: wanted}, anyway))(t)
			node.Spec.Adopt, node.Spec.AllowReboot, node.Spec.Profile = true, false, "wanted"
			must(c.Wait(ctx, must(hosts.Create(ctx, node, anyway))(t).Status.Operation, nil))(t)
			must(c.Wait(ctx, must(hosts.Inspect(ctx, "node", anyway))(t).ID, nil))(t)

			var portable []string
			recorded, attributes := recordedBIOS(t, "full/"+name), must(hosts.BIOS(ctx, "node"))(t).Attributes
			expect.Equal(t, "attributes", len(attributes), len(recorded))
			for _, a := range attributes {
				if a.Type == api.AttributeSecret {
					recorded[a.Name] = ""
				}
				expect.Equal(t, a.Name, a.Value, recorded[a.Name])
				if a.Portable != "" {
					portable = append(portable, a.Name+":"+a.Portable+"="+a.PortableValue)
				}
			}
			expect.Equal(t, "portable names", strings.Join(portable, " "), want.portable)

			firmware := must(hosts.Firmware(ctx, "node"))(t)
			for component, version := range map[string]string{api.ComponentBIOS: want.bios, api.ComponentBMC: want.bmc} {
				if !slices.ContainsFunc(firmware, func(c api.Component) bool { return c.Name == component && c.Version == version }) {
					t.Errorf("%s %s is not among %v", component, version, firmware)
				}
			}

			var items []string
			for _, item := range must(hosts.Drift(ctx, "node"))(t).Items {
				items = append(items, item.Name+"="+item.Found+map[bool]string{true: "!"}[item.Problem != ""])
			}
			expect.Equal(t, "drift", strings.Join(items, ", "), want.drift)

			draft := must(hosts.DraftProfile(ctx, "node"))(t)
			hasRAID := strings.HasPrefix(name, "hpe") || strings.HasPrefix(name, "lenovo")
			if spec := draft.Spec; len(draft.Omitted) > 0 || spec.Expect.CPUs == 0 || spec.Expect.DIMMs == 0 ||
				len(spec.BIOS) < 100 || len(spec.Firmware) < 10 || (spec.RAID != nil) != hasRAID {
				t.Errorf("the draft has %d settings, %d versions, %+v, %+v, and omits %q", len(spec.BIOS), len(spec.Firmware), spec.RAID, spec.Expect, draft.Omitted)
			}
			for _, own := range []string{"A088C2C36F6E", "DS03-worker", "SerialNumber", "AssetTag:", "SHA256SetupPassword", "SetBootOrder"} {
				if strings.Contains(fmt.Sprint(draft.Spec), own) {
					t.Errorf("the draft holds %s", own)
				}
			}
			must(c.Profiles(home).Create(ctx, api.NewProfile{NewMeta: called("copy"), Spec: draft.Spec}, anyway))(t)
			must(hosts.Patch(ctx, "node", client.Patch{Spec: map[string]any{"profile": "copy"}}, anyway))(t)
			if drift := must(hosts.Drift(ctx, "node"))(t); drift.State != api.Conforms {
				t.Errorf("it differs from its own draft: %+v", drift.Items)
			}
		})
	}
}
