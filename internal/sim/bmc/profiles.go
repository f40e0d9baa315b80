package bmc

import (
	"time"

	"github.com/hostd-project/hostd/drivers"
)

// profiles gathers in each vendor the faults reported of several of its generations.
var profiles = named(map[Profile]*profile{
	"": complete(profile{vendor: "hostd", model: "hostsim", firmware: "1.0", drives: []drive{{"CD", optical, driveBoots}}, ssh: commandLine{onSystem: true}}),

	"dell": complete(profile{
		vendor: "Dell", oemKey: "Dell", maker: "Dell Inc.", model: "17G Monolithic", firmware: "1.20.25.00",
		systemID: "System.Embedded.1", managerID: "iDRAC.Embedded.1", accountID: "2", isJunk: true, isDell: true,
		tableFull: refusal{503, "IDRAC.2.9.RAC0218", "No more user sessions can be opened."},
		errors:    errorsObject, needsAccept: true, noETagOnActions: true, busyAfterPowerOn: true,
		resetTypes: []string{"On", "ForceOff", "ForceRestart", "GracefulShutdown", "PushPowerButton", "PowerCycle"}, ignoresRestart: true,
		isOn:    refusal{409, "IDRAC.2.9.PSU501", "The server is on already."},
		isOff:   refusal{409, "IDRAC.2.9.PSU502", "The server is off already."},
		notYet:  refusal{409, "ActionParameterValueConflict", "The ResetType conflicts with the server's state."},
		targets: map[string]drivers.Device{"Cd": drivers.DeviceDisk}, settings: "Settings", settingsBoot: true,
		drives: []drive{{"2", optical, driveNoBoot}, {"1", optical, driveBoots}}, drivesOnSystem: true, staleReads: 2,
		occupied: refusal{500, "IDRAC.2.9.VRM0012", "An image is connected already."},
		empty:    refusal{500, "IDRAC.2.9.VRM0009", "No image is connected."},
		ssh:      commandLine{prompt: "racadm>>", command: "console com2", leave: "\x1c", inShell: true, asks: true},
	}),

	"hpe": complete(profile{
		vendor: "HPE", oemKey: "Hpe", maker: "HPE", model: "iLO 5", firmware: "iLO 5 v2.90",
		maxSessions: 10, loginDelay: 50 * time.Millisecond, errors: errorsTerse,
		tableFull:  refusal{400, "CreateLimitReachedForResource", "Sessions"},
		wrongLogin: refusal{400, "iLO.2.15.UnauthorizedLoginAttempt", "Login"},
		resetTypes: []string{"On", "ForceOff", "ForceRestart", "PushPowerButton"},
		isOn:       refusal{400, "iLO.2.15.InvalidOperationForSystemState", "Power is on"},
		isOff:      refusal{400, "iLO.2.15.InvalidOperationForSystemState", "Power is off"},
		notYet:     refusal{400, "iLO.2.15.InvalidOperationForSystemState", "Power is changing"},
		goingOn:    []any{"Reset", nil}, goingOff: []any{"Unknown"}, lockedDuringPOST: true, noMode: true,
		drives:    []drive{{"1", []string{"Floppy", "USBStick"}, driveNoBoot}, {"2", optical, driveBoots}},
		imageOnly: true, plainISOURL: true, fussyEject: true, dropsInsert: true,
		occupied: refusal{400, "iLO.2.25.MaxVirtualMediaConnectionEstablished", "2"},
		empty:    refusal{400, "iLO.2.25.NoVirtualMediaConnectionAvailable", "2"},
		ssh:      commandLine{prompt: "</>hpiLO-> ", command: "vsp", leave: "\x1b(", old: true},
	}),

	"lenovo": complete(profile{
		vendor: "Lenovo", maker: "Lenovo", model: "Lenovo XClarity Controller", firmware: "SIM100A 3.10", managerNIC: true,
		maxSessions: 16, sessionTimeout: 5 * time.Minute, errors: errorsGeneral, strongETag: true,
		settings: "Pending", onceOnly: true, drivesOnSystem: true, patchedMedia: true,
		drives: []drive{{"RDOC1", anyDisc, driveNoBoot}, {"Remote1", anyDisc, driveConsole}, {"EXT1", anyDisc, driveBoots}, {"EXT2", anyDisc, driveBoots}},
		ssh:    commandLine{prompt: "system> ", command: "console 1", leave: "\x1b("},
	}),

	"supermicro": complete(profile{
		oemKey: "Supermicro", maker: "Supermicro", model: "ASPEED", firmware: "01.03.12", accountID: "2", managerNIC: true,
		maxSessions: 16, sessionTimeout: 5 * time.Minute, lockAfter: 3, errors: errorsGeneral, resetInfo: true,
		targets: map[string]drivers.Device{"Cd": drivers.DeviceDisk, "UsbCd": drivers.DeviceCD}, resetsOmitted: true,
		drives: []drive{{"VirtualMedia1", anyDisc, driveBoots}}, imageOnly: true, plainISOURL: true, keepsImageName: true,
		ssh: commandLine{prompt: "-> ", command: "cd system1/sol1; start", leave: "\r\x1bT", onSystem: true},
	}),

	"openbmc": complete(profile{
		model: "OpenBmc", firmware: "2.16.0", systemID: "system", managerID: "bmc", accountID: "admin", baseboard: true, noNICs: true, isJunk: true,
		maxSessions: 64, lockAfter: 5, resetInfo: true, goingOn: []any{"PoweringOn", "PoweringOn"}, goingOff: []any{"PoweringOff", "PoweringOff"},
		noMode: true, httpsOnly: true, drives: []drive{{"Slot_0", []string{"CD", "USBStick"}, driveNoAction}, {"Slot_2", []string{"CD", "USBStick"}, driveBoots}},
		ssh: commandLine{onSystem: true},
	}),

	"ami": complete(profile{
		vendor: "AMI", oemKey: "Ami", maker: "GIGABYTE", model: "MegaRAC", firmware: "13.06.10",
		systemID: "Self", managerID: "Self", accountID: "4", baseboard: true,
		sessionTimeout: 30 * time.Second, lockAfter: 5, errors: errorsNoCode, needsETag: true, strongETag: true, resetInfo: true,
		settings: "SD", settingsBoot: true, needsWholeBoot: true,
		drives: []drive{{"CD1", nil, driveBoots}}, insertNeeds: []string{"TransferProtocolType", "TransferMethod", "UserName", "Password"}, insertTask: true,
	}),

	"cisco": complete(profile{
		vendor: "Cisco Systems Inc.", oemKey: "Cisco", maker: "Cisco Systems Inc", model: "UCSC-SIM", firmware: "4.3(2.1)",
		systemID: "WZP0000SIM1", managerID: "CIMC", noNICs: true, maxSessions: 4, plainType: true,
		drives: []drive{{"0", []string{"DVD"}, driveNoAction}, {"1", []string{"DVD"}, driveConsole}, {"3", []string{"DVD"}, driveBoots}},
		ssh:    commandLine{prompt: "UCSC-SIM# ", command: "connect host", leave: "\x18"},
	}),
})
