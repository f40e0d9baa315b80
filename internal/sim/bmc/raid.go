package bmc

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

const (
	raidServiceSuffix = "/Oem/Dell/DellRaidService"
	eraseSuffix       = "/Actions/Drive.SecureErase"
)

// RAIDFaults is what goes wrong with RAID.
type RAIDFaults struct {
	// RAIDIgnored accepts every change of volumes and drives, and makes none.
	RAIDIgnored bool `json:"raidIgnored,omitempty"`
	// RAIDNeedsReset refuses a new volume as iDRAC does after its drives were decommissioned. Dell's ResetConfig clears the fault.
	RAIDNeedsReset bool `json:"raidNeedsReset,omitempty"`
}

var volumeTypes = map[api.RAIDLevel]string{
	api.RAID0: "NonRedundant", api.RAID1: "Mirrored", api.RAID5: "StripedWithParity", api.RAID6: "StripedWithParity",
	api.RAID10: "SpannedMirrors", api.RAID50: "SpannedStripesWithParity", api.RAID60: "SpannedStripesWithParity",
}

func (b *BMC) storagePath() string { return b.profile.systemPath() + "/Storage/" + b.raid.ID }
func (b *BMC) volumesPath() string { return b.storagePath() + "/Volumes" }

func (b *BMC) raidDrivePath(d raid.Drive) string {
	if b.raid.InChassis {
		return chassisPath + "/Drives/" + d.ID
	}
	return b.storagePath() + "/Drives/" + d.ID
}

// rawVolumePath is that of the volume as which a direct drive shows, or "" if it shows as none.
func (b *BMC) rawVolumePath(s raid.State, drive int) string {
	switch {
	case !b.raid.IsDirect(s, drive):
	case b.profile.isDell:
		return b.volumesPath() + "/" + s.Drives[drive].ID
	case !b.raid.PassesThrough:
		return fmt.Sprintf("%s/JBOD%d", b.volumesPath(), drive)
	}
	return ""
}

// discovered reports whether the BMC sees the controller, which iLO does only once the machine has started.
func (b *BMC) discovered() bool {
	return b.profile.name != "hpe" || b.Power() == api.PowerOn && !b.inPOST()
}

// describeRAID adds to the system, which is read often.
func (b *BMC) describeRAID(system object) {
	switch {
	case b.raid == nil:
	case b.profile.isDell:
		within(system, "Links", "Oem", "Dell")["DellRaidService"] = link(b.profile.systemPath() + raidServiceSuffix)
	case b.profile.name == "hpe":
		state := "vAuxDeviceDiscoveryComplete"
		if b.discovered() {
			state = "vMainDeviceDiscoveryComplete"
		}
		within(system, "Oem", "Hpe", "DeviceDiscoveryComplete")["DeviceDiscovery"] = state
	}
}

// within returns an inner object, which it makes if need be.
func within(o object, keys ...string) object {
	for _, key := range keys {
		if o[key] == nil {
			o[key] = object{}
		}
		o = o[key].(object)
	}
	return o
}

// addRAID adds the controller to the tree.
func (b *BMC) addRAID(t tree) {
	if b.raid == nil || !b.discovered() {
		return
	}
	s, at := b.raid.State(), b.storagePath()
	var drives, volumes []object
	for _, v := range s.Volumes {
		volumes = append(volumes, b.volumeResource(s, v))
	}
	for i, d := range s.Drives {
		drives = append(drives, b.raidDriveResource(s, i))
		if raw := b.rawVolumePath(s, i); raw != "" {
			volumes = append(volumes, b.rawVolume(raw, b.raidDrivePath(d), d.SizeBytes))
		}
	}
	t.collect(b.volumesPath(), "Volume", volumes...)
	maps.Copy(t[b.volumesPath()], b.applyTimes())

	var types []string
	for _, level := range b.raid.Levels {
		types = append(types, "RAID"+string(level))
	}
	card := object{"Name": b.raid.Model, "Model": b.raid.Model, "Status": healthy, "SupportedRAIDTypes": types}
	storage := resource(at, "Storage.v1_12_0", b.raid.Model, object{
		"Drives": t.add(drives...), "Drives@odata.count": len(drives), "Volumes": link(b.volumesPath()), "Status": healthy,
	})
	if b.raid.Linked {
		storage["Controllers"] = link(at + "/Controllers")
		t.collect(at+"/Controllers", "StorageController", resource(at+"/Controllers/0", "StorageController.v1_2_0", b.raid.Model, card))
	}
	if b.raid.Inline {
		card["@odata.id"], card["MemberId"] = at+"#/StorageControllers/0", "0"
		storage["StorageControllers"] = []object{card}
	}
	all := t[path.Dir(at)]
	if b.profile.isDell {
		within(storage, "Oem", "Dell", "DellController")["RealtimeCapability"] = capable(b.raid.Immediate, "Incapable")
		b.addDellStorage(t, all["Members"].([]object))
	}
	members := slices.Concat(all["Members"].([]object), t.add(storage))
	all["Members"], all["Members@odata.count"] = members, len(members)
}

func capable(is bool, otherwise string) string {
	if is {
		return "Capable"
	}
	return otherwise
}

// addDellStorage adds the RAID service, and shows each plain drive as a volume.
func (b *BMC) addDellStorage(t tree, plain []object) {
	service, actions := b.profile.systemPath()+raidServiceSuffix, object{}
	for _, name := range []string{"ConvertToRAID", "ClearForeignConfig", "ResetConfig"} {
		actions["#DellRaidService."+name] = object{"target": service + "/Actions/DellRaidService." + name}
	}
	t.add(resource(service, "DellRaidService.v1_5_0", "RAID service", object{"Actions": actions}))
	for _, l := range plain {
		at := l["@odata.id"].(string)
		var volumes []object
		for _, l := range t[at]["Drives"].([]object) {
			drive := l["@odata.id"].(string)
			if size, ok := t[drive]["CapacityBytes"].(int64); ok {
				volumes = append(volumes, b.rawVolume(at+"/Volumes/"+path.Base(drive), drive, size))
			}
		}
		t[at]["Volumes"] = link(at + "/Volumes")
		t.collect(at+"/Volumes", "Volume", volumes...)
	}
}

// applyTimes is empty for a controller that gives no choice and makes every change at once.
func (b *BMC) applyTimes() object {
	if !b.raid.OnReset {
		return object{}
	}
	times := []string{"OnReset"}
	if b.raid.Immediate {
		times = []string{"Immediate", "OnReset"}
	}
	return object{"@Redfish.OperationApplyTimeSupport": object{"@odata.type": "#Settings.v1_3_3.OperationApplyTimeSupport", "SupportedValues": times}}
}

func (b *BMC) rawVolume(at, drive string, size int64) object {
	volume := resource(at, "Volume.v1_6_2", "Drive", object{
		"RAIDType": "None", "CapacityBytes": size, "Status": healthy, "Links": object{"Drives": []object{link(drive)}},
	})
	if b.profile.isDell {
		volume["RAIDType"], volume["VolumeType"] = nil, "RawDevice"
	}
	return volume
}

func (b *BMC) volumeResource(s raid.State, v raid.Volume) object {
	var drives []object
	for _, d := range v.Drives {
		drives = append(drives, link(b.raidDrivePath(s.Drives[d])))
	}
	ownName := "Volume " + v.ID
	volume := resource(b.volumesPath()+"/"+v.ID, "Volume.v1_6_2", cmp.Or(v.Name, ownName), object{
		"RAIDType": "RAID" + v.Level, "CapacityBytes": v.SizeBytes, "BlockSizeBytes": 512, "Status": healthy,
		"Identifiers": []object{}, "Links": object{"Drives": drives},
	})
	if b.raid.OwnNames {
		volume["Name"], volume["DisplayName"] = ownName, volume["Name"]
	}
	if b.profile.isDell {
		volume["VolumeType"] = volumeTypes[v.Level]
	}
	if b.raid.VolumeTypes {
		delete(volume, "RAIDType")
	}
	if name, format := strings.ToUpper(v.WWN), b.raid.WWNFormat; format != "" {
		if format == "UUID" {
			name = strings.Join([]string{name[:8], name[8:12], name[12:16], name[16:20], name[20:]}, "-")
		}
		volume["Identifiers"] = []object{{"DurableName": name, "DurableNameFormat": format}}
	}
	return volume
}

func (b *BMC) raidDriveResource(s raid.State, i int) object {
	d, member, direct := s.Drives[i], s.VolumeOf(i), b.raid.IsDirect(s, i)
	at, volumes, state, dellState := b.raidDrivePath(d), []object{}, "Enabled", "Ready"
	switch {
	case member != nil:
		dellState = "Online"
		for _, v := range s.Volumes {
			if slices.Contains(v.Drives, i) {
				volumes = append(volumes, link(b.volumesPath()+"/"+v.ID))
			}
		}
	case direct:
		if dellState = "NonRAID"; b.rawVolumePath(s, i) != "" {
			volumes = []object{link(b.rawVolumePath(s, i))}
		}
	case d.Use == raid.Foreign:
		dellState = "Foreign"
	case d.Use == raid.Spare:
		state = "StandbySpare"
	case !b.profile.isDell:
		state = "StandbyOffline"
	}
	drive := resource(at, "Drive.v1_14_0", "Drive", object{
		"Model": raid.DriveModel, "Manufacturer": "hostd", "SerialNumber": d.Serial, "CapacityBytes": d.SizeBytes, "MediaType": "SSD",
		"Status": object{"State": state, "Health": "OK"}, "HotspareType": "None", "Links": object{"Volumes": volumes},
	})
	if d.Use == raid.Spare {
		drive["HotspareType"] = "Global"
	}
	if b.profile.isDell || b.raid.Erases && member == nil { // iDRAC offers it even for a drive that cannot
		erase := b.applyTimes()
		erase["target"] = at + eraseSuffix
		drive["Actions"] = object{"#Drive.SecureErase": erase}
	}
	if b.profile.isDell {
		within(drive, "Oem", "Dell")["DellPhysicalDisk"] = object{"RaidStatus": dellState, "CryptographicEraseCapable": capable(b.raid.Erases, "NotCapable")}
		if !direct { // a drive that is fit for RAID shows less, though more than a volume gets of it
			drive["CapacityBytes"] = d.SizeBytes - 1<<20
		}
	}
	return drive
}
