package bmc

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
)

var healthy = object{"State": "Enabled", "Health": "OK"}

func link(path string) object { return object{"@odata.id": path} }

// resource adds what every resource has. schema is such as "Manager.v1_10_0".
func resource(at, schema, name string, properties object) object {
	kind, _, _ := strings.Cut(schema, ".")
	o := object{"@odata.id": at, "@odata.type": "#" + schema + "." + kind, "Id": path.Base(at), "Name": name}
	maps.Copy(o, properties)
	return o
}

// tree holds resources by path.
type tree map[string]object

// add returns links to the resources.
func (t tree) add(resources ...object) []object {
	links := []object{}
	for _, r := range resources {
		at := r["@odata.id"].(string)
		t[at], links = r, append(links, link(at))
	}
	return links
}

func (t tree) collect(at, kind string, members ...object) {
	kind += "Collection"
	t[at] = object{
		"@odata.id": at, "@odata.type": "#" + kind + "." + kind, "Name": kind,
		"Members": t.add(members...), "Members@odata.count": len(members),
	}
}

// resource returns what is at the path now, or nil. Nothing is kept between
// requests, so an idle BMC holds no documents.
func (b *BMC) resource(at string) object {
	hw := b.machine.Hardware()
	if at == SystemPath { // polled all the time
		return b.system(hw)
	}
	t := tree{
		"/redfish":          {"v1": rootPath + "/"},
		rootPath + "/odata": {"value": []object{{"name": "Service", "kind": "Singleton", "url": rootPath + "/"}}},
	}
	t.add(resource(rootPath, "ServiceRoot.v1_5_0", "Root service", object{
		"Id": "RootService", "RedfishVersion": "1.6.0", "UUID": hw.System.UUID, "Vendor": "hostd", "Product": "hostsim",
		"Systems": link(path.Dir(SystemPath)), "Managers": link(path.Dir(managerPath)), "Chassis": link(path.Dir(chassisPath)),
		"SessionService": link(path.Dir(sessionsPath)), "Links": object{"Sessions": link(sessionsPath)},
	}))
	t.add(resource(path.Dir(sessionsPath), "SessionService.v1_1_8", "Session service", object{
		"ServiceEnabled": true, "SessionTimeout": int(sessionTimeout.Seconds()), "Sessions": link(sessionsPath),
	}))
	t.collect(sessionsPath, "Session", b.sessionResources()...)
	t.collect(path.Dir(SystemPath), "ComputerSystem", b.system(hw))
	t.collect(path.Dir(chassisPath), "Chassis", resource(chassisPath, "Chassis.v1_10_0", "Chassis", object{
		"ChassisType": "RackMount", "Manufacturer": hw.System.Manufacturer, "Model": hw.System.Model,
		"SerialNumber": hw.System.Serial, "PowerState": b.powerState(), "Status": healthy,
		"Links": object{"ComputerSystems": []object{link(SystemPath)}, "ManagedBy": []object{link(managerPath)}},
	}))
	t.collect(path.Dir(managerPath), "Manager", resource(managerPath, "Manager.v1_5_0", "Manager", object{
		"ManagerType": "BMC", "Model": "hostsim", "FirmwareVersion": "1.0", "Status": healthy, "VirtualMedia": link(path.Dir(mediaPath)),
		"Links": object{"ManagerForServers": []object{link(SystemPath)}, "ManagerForChassis": []object{link(chassisPath)}},
	}))
	t.collect(path.Dir(mediaPath), "VirtualMedia", b.virtualCD())
	t.addProcessors(hw.CPU)
	t.collect(SystemPath+"/Memory", "Memory", resource(SystemPath+"/Memory/1", "Memory.v1_7_0", "DIMM", object{
		"MemoryType": "DRAM", "CapacityMiB": hw.MemoryBytes >> 20, "Status": healthy,
	}))
	t.addNICs(hw.NICs)
	t.addStorage(hw.Disks)
	return t[at]
}

func (b *BMC) powerState() string {
	if b.machine.Power() == api.PowerOn {
		return "On"
	}
	return "Off"
}

func (b *BMC) system(hw api.Inventory) object {
	override := b.Override()
	return resource(SystemPath, "ComputerSystem.v1_10_0", "System", object{
		"SystemType": "Physical", "PowerState": b.powerState(), "Status": healthy,
		"Manufacturer": hw.System.Manufacturer, "Model": hw.System.Model, "SerialNumber": hw.System.Serial, "UUID": hw.System.UUID,
		"Boot": object{
			"BootSourceOverrideTarget":                          nameOf(bootTargets, override.Device),
			"BootSourceOverrideTarget@Redfish.AllowableValues":  slices.Sorted(maps.Keys(bootTargets)),
			"BootSourceOverrideEnabled":                         override.Span,
			"BootSourceOverrideEnabled@Redfish.AllowableValues": bootSpans,
			"BootSourceOverrideMode":                            nameOf(bootModes, override.Mode),
		},
		"ProcessorSummary":   object{"Count": max(1, hw.CPU.Sockets), "LogicalProcessorCount": hw.CPU.Threads, "Model": hw.CPU.Model},
		"MemorySummary":      object{"TotalSystemMemoryGiB": float64(hw.MemoryBytes) / (1 << 30)},
		"Processors":         link(SystemPath + "/Processors"),
		"Memory":             link(SystemPath + "/Memory"),
		"EthernetInterfaces": link(SystemPath + "/EthernetInterfaces"),
		"Storage":            link(SystemPath + "/Storage"),
		"Links":              object{"ManagedBy": []object{link(managerPath)}, "Chassis": []object{link(chassisPath)}},
		"Actions":            object{"#ComputerSystem.Reset": object{"target": resetPath, "ResetType@Redfish.AllowableValues": resetTypes}},
	})
}

func (b *BMC) virtualCD() object {
	cd := resource(mediaPath, "VirtualMedia.v1_3_0", "Virtual CD", object{
		"MediaTypes": []string{"CD", "DVD"}, "WriteProtected": true,
		"Image": nil, "Inserted": false, "ConnectedVia": "NotConnected",
		"Actions": object{"#VirtualMedia.InsertMedia": object{"target": insertPath}, "#VirtualMedia.EjectMedia": object{"target": ejectPath}},
	})
	if media := b.Media(); media != "" {
		maps.Copy(cd, object{"Image": media, "ImageName": path.Base(media), "Inserted": true, "ConnectedVia": "URI"})
	}
	return cd
}

func member(collection string, index int) string { return collection + "/" + strconv.Itoa(index+1) }

func (t tree) addProcessors(cpu api.CPU) {
	const at = SystemPath + "/Processors"
	architecture, instructions := "x86", "x86-64"
	if cpu.Arch == "arm64" {
		architecture, instructions = "ARM", "ARM-A64"
	}
	processors := make([]object, max(1, cpu.Sockets))
	for i := range processors {
		threads := cpu.Threads / len(processors)
		processors[i] = resource(member(at, i), "Processor.v1_5_0", "Processor", object{
			"ProcessorType": "CPU", "ProcessorArchitecture": architecture, "InstructionSet": instructions,
			"Model": cpu.Model, "TotalCores": threads, "TotalThreads": threads, "Status": healthy,
		})
	}
	t.collect(at, "Processor", processors...)
}

func (t tree) addNICs(nics []api.NIC) {
	const at = SystemPath + "/EthernetInterfaces"
	var interfaces []object
	for i, nic := range nics {
		status := "LinkDown"
		if nic.LinkUp {
			status = "LinkUp"
		}
		interfaces = append(interfaces, resource(member(at, i), "EthernetInterface.v1_5_0", "Ethernet interface", object{
			"MACAddress": nic.MAC, "PermanentMACAddress": nic.MAC, "LinkStatus": status, "SpeedMbps": nic.SpeedMbps, "Status": healthy,
		}))
	}
	t.collect(at, "EthernetInterface", interfaces...)
}

func (t tree) addStorage(disks []api.Disk) {
	const at = SystemPath + "/Storage/1"
	var drives []object
	for i, disk := range disks {
		media := "SSD"
		if disk.Rotational {
			media = "HDD"
		}
		drives = append(drives, resource(member(at+"/Drives", i), "Drive.v1_7_0", "Drive", object{
			"CapacityBytes": disk.SizeBytes, "MediaType": media, "Status": healthy,
			"Manufacturer": disk.Vendor, "Model": disk.Model, "SerialNumber": disk.Serial,
		}))
	}
	t.collect(path.Dir(at), "Storage", resource(at, "Storage.v1_7_0", "Storage", object{
		"Drives": t.add(drives...), "Drives@odata.count": len(drives), "Status": healthy,
	}))
}
