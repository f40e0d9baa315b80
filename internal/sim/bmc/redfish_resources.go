package bmc

import (
	"cmp"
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
	p, hw := b.profile, b.machine.Hardware()
	system := p.systemPath()
	if at == system { // polled all the time
		return b.system(hw)
	}
	if at == p.networkPath() {
		return b.networkProtocol()
	}
	t := tree{
		"/redfish":          {"v1": rootPath + "/"},
		rootPath + "/odata": {"value": []object{{"name": "Service", "kind": "Singleton", "url": rootPath + "/"}}},
	}
	t.add(p.root(hw), resource(path.Dir(sessionsPath), "SessionService.v1_1_8", "Session service", object{
		"ServiceEnabled": true, "SessionTimeout": int(p.sessionTimeout.Seconds()), "Sessions": link(sessionsPath),
	}))
	t.collect(sessionsPath, "Session", b.sessionResources()...)
	b.addSystems(t, hw)
	t.collect(path.Dir(chassisPath), "Chassis", resource(chassisPath, "Chassis.v1_10_0", "Chassis", object{
		"ChassisType": "RackMount", "Manufacturer": cmp.Or(p.maker, hw.System.Manufacturer), "Model": hw.System.Model,
		"SerialNumber": hw.System.Serial, "PowerState": b.powerState(), "Status": healthy,
		"Links": object{"ComputerSystems": []object{link(system)}, "ManagedBy": []object{link(p.managerPath())}},
	}))
	b.addManagers(t)
	b.addAccounts(t)
	t.collect(p.drivesPath(), "VirtualMedia", b.driveResources()...)
	t.addProcessors(system+"/Processors", hw.CPU)
	if !p.noNICs {
		t.addNICs(p, hw.NICs)
	}
	t.addStorage(p, hw.Disks)
	b.addJobs(t)
	b.addBIOS(t, at)
	b.addRAID(t)
	b.addFirmware(t, at)
	b.addParts(t, hw)
	b.addLogs(t, at)
	return t[at]
}

func (p *profile) root(hw api.Inventory) object {
	root := resource(rootPath, "ServiceRoot.v1_5_0", "Root service", object{
		"Id": "RootService", "RedfishVersion": "1.6.0", "UUID": hw.System.UUID, "Product": "hostsim",
		"Systems": link(systemsPath), "Managers": link(managersPath), "Chassis": link(path.Dir(chassisPath)), "AccountService": link(path.Dir(accountsPath)),
		"SessionService": link(path.Dir(sessionsPath)), "Links": object{"Sessions": link(sessionsPath)},
	})
	if p.vendor != "" {
		root["Vendor"] = p.vendor
	}
	if p.oemKey != "" {
		root["Oem"] = object{p.oemKey: object{}}
	}
	return root
}

func (b *BMC) addSystems(t tree, hw api.Inventory) {
	p, systems := b.profile, []object{b.system(hw)}
	if p.baseboard {
		systems = slices.Insert(systems, 0, resource(baseboardSystem, "ComputerSystem.v1_10_0", "GPU baseboard", object{
			"Manufacturer": "NVIDIA", "Model": "HGX", "PowerState": "On", "Boot": object{}, "Links": object{"ManagedBy": []object{link(baseboardManager)}},
		}))
	}
	t.collect(systemsPath, "ComputerSystem", systems...)
	if p.isJunk {
		delete(t[systemsPath], "Members@odata.count")
	}
	if p.settings != "" {
		t.add(resource(p.settingsPath(), "ComputerSystem.v1_10_0", "Pending settings", object{"Boot": b.bootProperty(true)}))
	}
	t.add(resource(p.systemPath()+"/ResetActionInfo", "ActionInfo.v1_1_2", "Reset", object{
		"Parameters": []object{{"Name": "ResetType", "Required": true, "DataType": "String", "AllowableValues": p.resetTypes}},
	}))
}

func (b *BMC) system(hw api.Inventory) object {
	p, at, health := b.profile, b.profile.systemPath(), cmp.Or(b.Faults().Health, "OK")
	system := resource(at, "ComputerSystem.v1_10_0", "System", object{
		"SystemType": "Physical", "PowerState": b.powerState(), "Status": object{"State": "Enabled", "Health": health, "HealthRollup": health},
		"Manufacturer": cmp.Or(p.maker, hw.System.Manufacturer), "Model": hw.System.Model, "SerialNumber": hw.System.Serial, "UUID": hw.System.UUID,
		"BiosVersion": "2.0", "Boot": b.bootProperty(false),
		"ProcessorSummary": object{"Count": max(1, hw.CPU.Sockets), "LogicalProcessorCount": hw.CPU.Threads, "Model": hw.CPU.Model},
		"MemorySummary":    object{"TotalSystemMemoryGiB": float64(hw.MemoryBytes) / (1 << 30)},
		"Processors":       link(at + "/Processors"),
		"Memory":           link(at + "/Memory"),
		"Storage":          link(at + "/Storage"),
		"SecureBoot":       link(at + "/SecureBoot"),
		"Links":            object{"ManagedBy": []object{link(p.managerPath())}, "Chassis": []object{link(chassisPath)}},
		"Actions":          object{"#ComputerSystem.Reset": p.resetAction()},
	})
	b.describeSystemConsole(system)
	if !p.noNICs {
		system["EthernetInterfaces"] = link(at + "/EthernetInterfaces")
	}
	if p.drivesOnSystem {
		system["VirtualMedia"] = link(p.drivesPath())
	}
	if p.settings != "" {
		system["@Redfish.Settings"] = object{"SettingsObject": link(p.settingsPath())}
	}
	if p.isDell {
		system["SKU"], system["SerialNumber"] = hw.System.Serial, "BOARD-"+hw.System.Serial
	}
	if p.isJunk {
		system["LastResetTime"] = "0000-00-00T00:00:00+00:00"
		if p.maker == "" {
			system["Manufacturer"] = nil
		}
	}
	if p.lockedDuringPOST {
		state := "FinishedPost"
		if b.inPOST() {
			state = "InPost"
		}
		system["Oem"] = object{p.oemKey: object{"PostState": state}}
	}
	b.describeBIOS(system)
	b.describeRAID(system)
	b.describeFirmware(system)
	b.describeLog(system)
	return system
}

func member(collection string, index int) string { return collection + "/" + strconv.Itoa(index+1) }

func (t tree) addProcessors(at string, cpu api.CPU) {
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

func (t tree) addNICs(p *profile, nics []api.NIC) {
	at := p.systemPath() + "/EthernetInterfaces"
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
	if p.managerNIC { // the same on every machine
		interfaces = append(interfaces, resource(at+"/ToManager", "EthernetInterface.v1_5_0", "Link to the manager", object{"MACAddress": "0A:00:00:00:00:FE"}))
	}
	t.collect(at, "EthernetInterface", interfaces...)
}

func (t tree) addStorage(p *profile, disks []api.Disk) {
	at := p.systemPath() + "/Storage/1"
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
	if p.isJunk {
		drives = append(drives, resource(at+"/Drives/Empty", "Drive.v1_7_0", "Empty bay", object{"CapacityBytes": nil, "Status": object{"State": "Absent"}}))
	}
	t.collect(path.Dir(at), "Storage", resource(at, "Storage.v1_7_0", "Storage", object{
		"Drives": t.add(drives...), "Drives@odata.count": len(drives), "Status": healthy,
	}))
}
