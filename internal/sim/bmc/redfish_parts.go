package bmc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// addParts adds the memory modules, the PCIe devices, the GPUs among the processors, what the ports hear by LLDP, and the drives' health.
func (b *BMC) addParts(t tree, hw api.Inventory) {
	system := b.profile.systemPath()
	dimms := hw.DIMMs
	if len(dimms) == 0 {
		dimms = []api.DIMM{{Slot: "DIMM 1", SizeBytes: hw.MemoryBytes}}
	}
	var modules, devices, adapters []object
	for i, m := range dimms {
		module := resource(member(system+"/Memory", i), "Memory.v1_7_0", "DIMM", object{
			"MemoryType": "DRAM", "CapacityMiB": m.SizeBytes >> 20, "DeviceLocator": m.Slot, "OperatingSpeedMhz": m.SpeedMTs, "Manufacturer": m.Manufacturer,
			"PartNumber": m.PartNumber, "SerialNumber": m.Serial, "Status": object{"State": "Enabled", "Health": cmp.Or(m.Health, "OK")},
		})
		if modules = append(modules, module); m.Type != "" {
			module["MemoryDeviceType"] = m.Type
		}
	}
	t.collect(system+"/Memory", "Memory", modules...)

	classes := map[api.PCIClass]string{
		api.PCIStorage: "MassStorageController", api.PCINetwork: "NetworkController", api.PCIDisplay: "DisplayController", api.PCIAccelerator: "ProcessingAccelerators",
	}
	for i, d := range hw.PCI {
		at := member(chassisPath+"/PCIeDevices", i)
		devices = append(devices, resource(at, "PCIeDevice.v1_4_0", "Adapter", object{"Model": d.Model, "Status": healthy, "PCIeFunctions": link(at + "/PCIeFunctions")}))
		t.collect(at+"/PCIeFunctions", "PCIeFunction", resource(at+"/PCIeFunctions/0", "PCIeFunction.v1_2_0", "Function", object{
			"DeviceClass": cmp.Or(classes[d.Class], "Other"), "VendorId": "0x" + d.VendorID, "DeviceId": "0x" + d.DeviceID,
		}))
		if d.GPU {
			processors := t[system+"/Processors"]
			members := append(processors["Members"].([]object), t.add(resource(fmt.Sprintf("%s/Processors/GPU%d", system, i+1), "Processor.v1_5_0", "Processor", object{
				"ProcessorType": "GPU", "Model": d.Model, "Status": healthy, "Links": object{"PCIeDevice": link(at)},
			}))...)
			processors["Members"], processors["Members@odata.count"] = members, len(members)
		}
	}
	t.collect(chassisPath+"/PCIeDevices", "PCIeDevice", devices...)

	for i, n := range hw.Neighbours {
		at := member(chassisPath+"/NetworkAdapters", i)
		adapters = append(adapters, resource(at, "NetworkAdapter.v1_5_0", "Network adapter", object{"Status": healthy, "Ports": link(at + "/Ports")}))
		t.collect(at+"/Ports", "Port", resource(at+"/Ports/1", "Port.v1_8_0", "Port", object{"Ethernet": object{
			"AssociatedMACAddresses": []string{strings.ToUpper(n.MAC)},
			"LLDPReceive": object{
				"ChassisId": strings.ToUpper(n.Chassis), "ChassisIdSubtype": "MacAddr", "SystemName": n.SystemName,
				"PortId": strings.ReplaceAll(fmt.Sprintf("% X", n.Port), " ", ":"), "PortIdSubtype": "IfName",
			},
		}}))
	}
	t.collect(chassisPath+"/NetworkAdapters", "NetworkAdapter", adapters...)
	t[chassisPath]["PCIeDevices"], t[chassisPath]["NetworkAdapters"] = link(chassisPath+"/PCIeDevices"), link(chassisPath+"/NetworkAdapters")
	b.rateDrives(t, hw)
}

func (b *BMC) rateDrives(t tree, hw api.Inventory) {
	failing := b.Faults().FailingDrive
	for _, drive := range t {
		if _, is := drive["MediaType"]; !is {
			continue
		}
		drive["FailurePredicted"] = false
		if i := slices.IndexFunc(hw.DiskHealth, func(d api.DiskHealth) bool { return d.Serial == drive["SerialNumber"] && d.WearPercent != nil }); i >= 0 {
			drive["PredictedMediaLifeLeftPercent"] = max(0, 100-*hw.DiskHealth[i].WearPercent)
		}
		if failing != "" && failing == drive["SerialNumber"] {
			drive["FailurePredicted"], drive["Status"] = true, object{"State": "Enabled", "Health": "Critical"}
		}
	}
}
