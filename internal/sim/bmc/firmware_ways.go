package bmc

// firmwareWays is how a vendor lists and updates firmware.
type firmwareWays struct {
	// members has each part's id and name in the inventory. In an id, VERSION stands for the version and HASH for a hash of it.
	members map[Part]firmwareMember
	// spares are images that do not run.
	spares []firmwareMember

	// The methods: whether the BMC downloads, and the paths for multipart and plain uploads.
	simple          bool
	multipart, push string
	oemPush         bool // the plain upload is not the standard's
	// applyTimes are those that it takes, and listsApplyTimes says that it tells.
	applyTimes      []string
	listsApplyTimes bool
	needsTarget     bool
	needsLength     bool
	needsImageType  bool // in a third part
	needsPreserve   bool

	// stages says that all but the BMC's image is written in the next POST. Otherwise it is written at once, and runs from then.
	stages      bool
	rebootsHost bool // unless the apply time is OnReset
	taskName    string
	reply       updateReply
	retryHint   bool // for a second update
}

type firmwareMember struct{ id, name, description string }

// updateReply is how a BMC names the task of an update.
type updateReply int

const (
	replyTask        updateReply = iota
	replyMonitor                 // in Location, beside the task in the body
	replyMonitorOnly             // in Location, with no body
	replyHandOver                // the same as replyMonitor, and the task hands over to a job
	replyNoTask
)

var nowOrOnReset = []string{"Immediate", "OnReset"}

var firmwareWaysOf = map[Profile]firmwareWays{
	"": {
		members: map[Part]firmwareMember{PartBMC: {id: "BMC", name: "BMC"}, PartBIOS: {id: "BIOS", name: "BIOS"}, PartNIC: {id: "NIC", name: "NIC"}},
		simple:  true, multipart: updatePath + "/upload", push: updatePath + "/push", applyTimes: nowOrOnReset, listsApplyTimes: true, stages: true,
	},
	"dell": {
		members: map[Part]firmwareMember{
			PartBMC:  {id: "Installed-25227-VERSION__iDRAC.Embedded.1-1", name: "Integrated Dell Remote Access Controller"},
			PartBIOS: {id: "Installed-159-VERSION__BIOS.Setup.1-1", name: "BIOS"},
			PartNIC:  {id: "Installed-1000-VERSION__NIC.Integrated.1-1-1", name: "Simulated Ethernet - 02:00:00:00:00:FD"},
		},
		spares: []firmwareMember{{id: "Previous-159-0.9__BIOS.Setup.1-1", name: "BIOS"}},
		simple: true, multipart: updatePath + "/MultipartUpload", push: inventoryPath, oemPush: true,
		applyTimes: nowOrOnReset, listsApplyTimes: true, needsLength: true, stages: true, rebootsHost: true,
	},
	"hpe": {
		members: map[Part]firmwareMember{
			PartBMC: {"1", "iLO 5", "System Board"}, PartBIOS: {"2", "System ROM", "System Board"}, PartNIC: {"4", "Simulated NIC", "PCI-E Slot 1"},
		},
		spares: []firmwareMember{{"3", "Redundant System ROM", "System Board"}},
		simple: true, push: "/cgi-bin/uploadFile", oemPush: true, taskName: "Task", reply: replyMonitor,
	},
	"lenovo": {
		members: map[Part]firmwareMember{
			PartBMC: {id: "BMC-Primary", name: "Firmware:BMC"}, PartBIOS: {id: "UEFI", name: "Firmware:UEFI"}, PartNIC: {id: "Slot_1.Bundle", name: "Firmware:DEVICE-NetworkAdapter"},
		},
		spares: []firmwareMember{{id: "BMC-Backup", name: "Firmware:BMC"}, {id: "UEFI-Pending", name: "Firmware:UEFI"}},
		simple: true, multipart: "/mfwupdate", push: "/fwupdate", oemPush: true, applyTimes: nowOrOnReset, taskName: "Task", reply: replyHandOver,
	},
	"supermicro": {
		members: map[Part]firmwareMember{PartBMC: {id: "BMC", name: "BMC"}, PartBIOS: {id: "BIOS", name: "BIOS"}, PartNIC: {id: "NIC1", name: "NIC1 System Slot1"}},
		spares:  []firmwareMember{{id: "Golden_BIOS", name: "BIOS Golden"}, {id: "Staging_BMC", name: "BMC Staging"}},
		simple:  true, multipart: updatePath + "/upload", applyTimes: nowOrOnReset, needsTarget: true, needsPreserve: true,
		stages: true, rebootsHost: true, reply: replyNoTask,
	},
	"openbmc": {
		members: map[Part]firmwareMember{
			PartBMC: {"HASH", "Software Inventory", "BMC image"}, PartBIOS: {"HASH", "Software Inventory", "Host image"}, PartNIC: {"NIC_0", "Software Inventory", "Other image"},
		},
		multipart: updatePath + "/update-multipart", push: updatePath + "/update", applyTimes: []string{"Immediate"}, listsApplyTimes: true,
		needsTarget: true, taskName: "Task", reply: replyMonitorOnly, retryHint: true,
	},
	"ami": {
		members: map[Part]firmwareMember{PartBMC: {id: "BMCImage1", name: "BMCImage1"}, PartBIOS: {id: "BIOS", name: "BIOS"}, PartNIC: {id: "NIC", name: "NIC"}},
		spares:  []firmwareMember{{id: "BMCImage2", name: "BMCImage2"}},
		simple:  true, multipart: updatePath + "/upload", needsTarget: true, needsImageType: true, taskName: "Update Service Task",
	},
	"cisco": {
		members: map[Part]firmwareMember{PartBMC: {id: "CIMC", name: "CIMC"}, PartBIOS: {id: "BIOS", name: "BIOS"}, PartNIC: {id: "slot-MLOM", name: "Simulated VIC"}},
		simple:  true, needsTarget: true,
	},
}
