package bmc

import (
	"math"
	"slices"
)

// biosWays is a vendor's BIOS, and how its BMC shows and changes it.
type biosWays struct {
	attributes []attribute
	// bootMode names the attribute whose values are UEFI and legacy, in that order. Arm has none.
	bootMode string
	// secureBoot names the attribute that holds Secure Boot, whose values are off and on.
	secureBoot string

	settings     string // the id of the settings object
	unlinked     bool   // which Bios does not link to
	listsAll     bool   // it holds every attribute when idle
	keepsKeys    bool   // it holds every attribute that was ever written, and has no Attributes before that
	patchesBIOS  bool   // a PATCH goes to Bios itself
	lowerCase    bool   // links are in lower case
	applyTimes   []string
	noApplyTime  bool // a PATCH that names one is refused
	reports      bool // Bios says when settings were last applied, and how that went
	unlocksLater bool // a lock is judged by the values from before the start, so undoing it takes a start of its own
	wantsToken   bool // a PATCH needs the hash of the BIOS's password
	wantsPresent bool // Secure Boot needs remote physical presence
	unknownID    string

	// registryName is what Bios calls its registry, registryID is what Registries calls it, and registryFile is where it is.
	registryName, registryID, registryFile string
	numbersValues                          bool // ValueName is a number, and values are display names
	marksUnique, marksReset                bool
}

type attributeType string

const (
	typeEnumeration attributeType = "Enumeration"
	typeString      attributeType = "String"
	typeInteger     attributeType = "Integer"
	typeBoolean     attributeType = "Boolean"
	typePassword    attributeType = "Password"
)

// attribute is a BIOS setting. Its values are kept as text, whatever their JSON type.
type attribute struct {
	name     string
	kind     attributeType
	initial  string
	values   []string
	min, max uint64 // of an integer, or of a string's length
	readOnly bool
	unlisted bool // it is the firmware's own, and the BMC does not show it
	serial   bool // its value is the machine's serial number
	lock     *lock
}

// lock keeps an attribute from changing while another has a value, or with unless, any other.
type lock struct {
	by, value string
	unless    bool
	forces    string // the value that the locked attribute then takes
}

// choice starts at its first value.
func choice(name string, values ...string) attribute {
	return attribute{name: name, kind: typeEnumeration, initial: values[0], values: values}
}

func enabled(name string) attribute  { return choice(name, "Enabled", "Disabled") }
func disabled(name string) attribute { return choice(name, "Disabled", "Enabled") }
func enable(name string) attribute   { return choice(name, "Enable", "Disable") }
func text(name string) attribute     { return attribute{name: name, kind: typeString, max: 63} }
func secret(name string) attribute   { return attribute{name: name, kind: typePassword, max: 32} }

func boolean(name string) attribute {
	return attribute{name: name, kind: typeBoolean, initial: "false", values: []string{"false", "true"}}
}

func integer(name, initial string, least, most uint64) attribute {
	return attribute{name: name, kind: typeInteger, initial: initial, min: least, max: most}
}

func fixed(name, value string) attribute {
	return attribute{name: name, kind: typeString, initial: value, max: 63, readOnly: true}
}

func (a attribute) with(change func(*attribute)) attribute {
	change(&a)
	return a
}

func (a attribute) locked(l lock) attribute { return a.with(func(a *attribute) { a.lock = &l }) }

func isSerial(a *attribute)   { a.serial = true }
func isReadOnly(a *attribute) { a.readOnly = true }

// ownSecureBoot is for a BIOS that has no attribute for Secure Boot.
var ownSecureBoot = disabled("SecureBootState").with(func(a *attribute) { a.unlisted = true })

// find returns nil for an attribute that the BIOS does not have.
func (w *biosWays) find(name string) *attribute {
	if i := slices.IndexFunc(w.attributes, func(a attribute) bool { return a.name == name }); i >= 0 {
		return &w.attributes[i]
	}
	return nil
}

const plainRegistry = "BiosAttributeRegistry.v1_0_0"

var biosVendors = map[Profile]*biosWays{
	"": {
		settings: "Settings", applyTimes: []string{"OnReset"}, reports: true, bootMode: "BootMode", secureBoot: ownSecureBoot.name,
		registryName: plainRegistry, registryID: plainRegistry, marksUnique: true, marksReset: true,
		attributes: []attribute{
			enabled("ProcVirtualization"), enabled("ProcHyperthreading"), disabled("Sriov"), enabled("IntelProcVtd"),
			choice("BootMode", "Uefi", "LegacyBios"), choice("TpmVisibility", "Visible", "Hidden"),
			choice("WorkloadProfile", "GeneralPowerEfficientCompute", "Virtualization-MaxPerformance", "Custom"),
			choice("PowerRegulator", "DynamicPowerSavings", "StaticHighPerf", "OsControl").locked(lock{by: "WorkloadProfile", value: "Custom", unless: true}),
			integer("PowerOnDelay", "0", 0, 600), boolean("QuietBoot"), text("AdminName"), secret("AdminPassword"),
			fixed("SerialNumber", "").with(isSerial), ownSecureBoot,
		},
	},

	"dell": {
		settings: "Settings", applyTimes: []string{"OnReset", "AtMaintenanceWindowStart", "InMaintenanceWindowOnReset"},
		bootMode: "BootMode", secureBoot: "SecureBoot", marksReset: true,
		registryName: "BiosAttributeRegistry.v1_0_3", registryID: plainRegistry, registryFile: systemsPath + "/System.Embedded.1/Bios/BiosRegistry",
		attributes: []attribute{
			enabled("ProcVirtualization"), enabled("LogicalProc"), disabled("SriovGlobalEnable"), choice("TpmSecurity", "On", "Off"),
			choice("BootMode", "Uefi", "Bios").locked(lock{by: "SecureBoot", value: "Enabled"}),
			disabled("SecureBoot").locked(lock{by: "BootMode", value: "Bios"}),
			choice("SysProfile", "PerfPerWattOptimizedDapc", "PerfPerWattOptimizedOs", "PerfOptimized", "Custom"),
			choice("EnergyPerformanceBias", "BalancedPerformance", "MaxPower", "LowPower").locked(lock{by: "SysProfile", value: "Custom", unless: true}),
			choice("FailSafeBaud", "115200", "57600", "9600"), integer("AcPwrRcvryUserDelay", "60", 60, 600),
			integer("SgxLePubKeyHash0", "18446744073709551614", 0, math.MaxUint64), boolean("QuietBoot"), text("AssetTag"),
			fixed("SystemServiceTag", "").with(isSerial), fixed("SysMemType", "ECC DDR5"), secret("SetupPassword"),
			text("SHA256SetupPassword").with(func(a *attribute) { a.initial = "5EC2E7A5" }),
			text("SHA256SetupPasswordSalt").with(func(a *attribute) { a.initial = "5A175A17" }),
		},
	},

	"hpe": {
		settings: "settings", lowerCase: true, listsAll: true, noApplyTime: true, reports: true, wantsToken: true,
		bootMode: "BootMode", secureBoot: "SecureBootStatus", marksUnique: true,
		registryName: "BiosAttributeRegistryS01.v1_2_0", registryID: "BiosAttributeRegistryS01.v1_2_0",
		registryFile: rootPath + "/registrystore/registries/en/biosattributeregistrys01.v1_2_0",
		attributes: []attribute{
			enabled("ProcVirtualization"), enabled("ProcHyperthreading"), enabled("IntelProcVtd"),
			disabled("Sriov").locked(lock{by: "WorkloadProfile", value: "LowLatency", forces: "Disabled"}),
			choice("BootMode", "Uefi", "LegacyBios"), choice("TpmVisibility", "Visible", "Hidden"),
			choice("WorkloadProfile", "GeneralPowerEfficientCompute", "Virtualization-MaxPerformance", "LowLatency", "Custom"),
			choice("PowerRegulator", "DynamicPowerSavings", "StaticLowPower", "StaticHighPerf", "OsControl"),
			integer("NetworkBootRetryCount", "20", 0, 20), boolean("QuietBoot"), text("ServerName"), text("AdminName"), secret("AdminPassword"),
			text("SerialNumber").with(isSerial), disabled("SecureBootStatus").with(isReadOnly),
		},
	},

	"lenovo": {
		settings: "Pending", listsAll: true, applyTimes: []string{"OnReset"}, noApplyTime: true, reports: true, unlocksLater: true, wantsPresent: true,
		bootMode: "BootModes_SystemBootMode", secureBoot: "SecureBootConfiguration_SecureBootSetting", marksReset: true,
		registryName: "BiosAttributeRegistry.1.0.0", registryID: "BiosAttributeRegistry.1.0.0",
		registryFile: rootPath + "/schemas/registries/BiosAttributeRegistry.1.0.0.json",
		attributes: []attribute{
			enabled("Processors_IntelVirtualizationTechnology"), enabled("Processors_HyperThreading"), disabled("DevicesandIOPorts_SRIOV"),
			enabled("DevicesandIOPorts_IntelVTforDirectedIOVTd"), choice("BootModes_SystemBootMode", "UEFIMode", "LegacyMode"),
			choice("OperatingModes_ChooseOperatingMode", "Efficiency_FavorPerformance", "MaximumPerformance", "MinimalPower", "CustomMode"),
			enabled("Processors_TurboMode").locked(lock{by: "OperatingModes_ChooseOperatingMode", value: "CustomMode", unless: true}),
			integer("SystemRecovery_POSTWatchdogTimerValue", "5", 5, 20), boolean("BootModes_QuietBoot"), text("iSCSI_TargetName"),
			enabled("NetworkAdapter_0A0000000001__Slot1_VirtualizationMode"), secret("UefiAdminPassword"),
			fixed("TrustedComputingGroup_DeviceStatus", "A TPM is present."), disabled("SecureBootConfiguration_SecureBootSetting"),
		},
	},

	"supermicro": {
		settings: "SD", keepsKeys: true, patchesBIOS: true, noApplyTime: true, unlocksLater: true,
		bootMode: "CSMSupport_0121", secureBoot: "SecureBootEnable_0122", numbersValues: true,
		registryName: plainRegistry, registryID: "BiosAttributeRegistry", registryFile: "/registries/BiosAttributeRegistry.1.0.0.json",
		attributes: []attribute{
			enable("IntelVirtualizationTechnology_3C01"), enable("Hyper_Threading_ALL__F201"), disabled("SR_IOVSupport_0047"),
			enable("IntelVTforDirectedI_O_VT_d__1E01"), disabled("CSMSupport_0121"),
			enable("SecurityDeviceSupport_005A"), enable("SecurityDeviceSupport_005B"),
			choice("PowerTechnology_FF01", "Energy Efficient", "Disable", "Custom"),
			choice("PowerPerformanceTuning_3C02", "OS Controls EPB", "BIOS Controls EPB").locked(lock{by: "PowerTechnology_FF01", value: "Custom", unless: true}),
			integer("PXEBootWaitTime_0101", "0", 0, 5), boolean("QuietBoot_002E"), text("BootDescription_0111"), secret("AdministratorPassword_0117"),
			fixed("MemoryType_0201", "DDR5"), boolean("SecureBootEnable_0122"),
		},
	},

	"openbmc": {
		settings: "Settings", noApplyTime: true, unknownID: "PropertyValueNotInList", secureBoot: ownSecureBoot.name, registryID: "BiosAttributeRegistry",
		attributes: []attribute{
			enabled("TPM"), boolean("EGM"), integer("EGMHypervisorReservedMemory", "0", 0, 65536).locked(lock{by: "EGM", value: "false"}),
			choice("UartBaudRate", "115200", "57600"), text("ProductAssetTag"), secret("AdminPassword"), fixed("SocketType", "Arm"), ownSecureBoot,
		},
	},

	"ami": {
		settings: "SD", unlinked: true, noApplyTime: true, bootMode: "CSMSupport", secureBoot: ownSecureBoot.name,
		registryName: "BiosAttributeRegistrySIM01.1.0.0", registryID: "BiosAttributeRegistrySIM01.1.0.0",
		attributes: []attribute{
			enable("IntelVirtualizationTechnology"), enable("Hyper_Threading_ALL_"), disabled("SR_IOVSupport"),
			enable("IntelVTforDirectedI_O_VT_d_"), disabled("CSMSupport"), enable("SecurityDeviceSupport"),
			choice("PowerTechnology", "Energy Efficient", "Disable", "Custom"),
			choice("PowerPerformanceTuning", "OS Controls EPB", "BIOS Controls EPB").locked(lock{by: "PowerTechnology", value: "Custom", unless: true}),
			integer("SetupPromptTimeout", "1", 1, 65535), boolean("QuietBoot"), text("BootDescription"), secret("AdministratorPassword"),
			fixed("MemoryType", "DDR5"), ownSecureBoot,
		},
	},

	"cisco": {
		settings: "Settings", noApplyTime: true, bootMode: "BootMode", secureBoot: ownSecureBoot.name,
		registryName: "CiscoBiosAttributeRegistry.v1_0_0", registryID: "CiscoBiosAttributeRegistry.v1_0_0",
		attributes: []attribute{
			enabled("IntelVT"), enabled("IntelHyperThread"), disabled("SrIov"), enabled("IntelVTD"), enabled("TPMControl"),
			choice("BootMode", "Uefi", "Bios"), choice("CPUPerformance", "Enterprise", "HPC", "Custom"),
			enabled("HardwarePrefetch").locked(lock{by: "CPUPerformance", value: "Custom", unless: true}),
			integer("OSBootWatchdogTimerTimeout", "10", 5, 20), boolean("QuietBoot"), text("AssetTag"), secret("AdminPassword"),
			fixed("MemoryType", "DDR5"), ownSecureBoot,
		},
	},
}
