package drift

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// portable is a BIOS setting that has one name and one set of values on every vendor's machines.
type portable struct {
	name   string
	values []string
	// Of the sources, the first that a machine has counts.
	sources []source
}

// source is a vendor's attribute for a portable setting.
type source struct {
	// stem is as the function of that name returns it.
	stem string
	// Each of the spellings has the vendor's words for the portable values, in their order.
	spellings [][]string
	// beside, if it is set, is the stem of an attribute that the machine must also have.
	beside string
}

const (
	on       = "on"
	off      = "off"
	bootMode = "boot-mode"
)

var (
	onOff           = []string{on, off}
	switchSpellings = [][]string{{"Enabled", "Disabled"}, {"Enable", "Disable"}, {"On", "Off"}, {"Visible", "Hidden"}, {"true", "false"}}
)

func switches(stems ...string) (sources []source) {
	for _, stem := range stems {
		sources = append(sources, source{stem: stem, spellings: switchSpellings})
	}
	return sources
}

var portables = []portable{
	{"virtualization", onOff, switches("ProcVirtualization", "ProcAmdVirtualization", "ProcessorsIntelVirtualizationTechnology", "ProcessorsSVMMode", "IntelVirtualizationTechnology", "SVMMode", "IntelVT")},
	{"smt", onOff, switches("LogicalProc", "ProcHyperthreading", "ProcSMT", "ProcessorsHyperThreading", "ProcessorsSMTMode", "HyperThreadingALL", "IntelHyperThread")},
	{"sriov", onOff, switches("SriovGlobalEnable", "Sriov", "DevicesandIOPortsSRIOV", "SRIOVSupport", "SrIov")},
	{"iommu", onOff, append(
		switches("IommuSupport", "IntelProcVtd", "ProcAmdIoVt", "DevicesandIOPortsIntelVTforDirectedIOVTd", "DevicesandIOPortsIOMMU", "IntelVTforDirectedIOVTd", "IOMMU", "IntelVTD"),
		source{stem: "ProcVirtualization", spellings: switchSpellings, beside: "LogicalProc"}, // Dell's Intel machines have one switch for both
	)},
	{bootMode, []string{string(api.BootUEFI), string(api.BootLegacy)}, []source{
		{stem: "BootMode", spellings: [][]string{{"Uefi", "Bios"}, {"Uefi", "LegacyBios"}}},
		{stem: "BootModesSystemBootMode", spellings: [][]string{{"UEFIMode", "LegacyMode"}}},
		{stem: "BootModeSelect", spellings: [][]string{{"UEFI", "Legacy"}, {"UEFI", "LEGACY"}}},
		{stem: "CSMSupport", spellings: [][]string{{"Disabled", "Enabled"}, {"Disable", "Enable"}}},
	}},
	{"power-profile", []string{"performance", "efficient", "custom"}, []source{
		{stem: "SysProfile", spellings: [][]string{{"PerfOptimized", "PerfPerWattOptimizedDapc", "Custom"}}},
		{stem: "WorkloadProfile", spellings: [][]string{{"Virtualization-MaxPerformance", "GeneralPowerEfficientCompute", "Custom"}}},
		{stem: "OperatingModesChooseOperatingMode", spellings: [][]string{{"MaximumPerformance", "Efficiency_FavorPerformance", "CustomMode"}}},
		{stem: "PowerTechnology", spellings: [][]string{{"Disable", "Energy Efficient", "Custom"}}},
	}},
	{"tpm", onOff, switches("TpmSecurity", "TpmVisibility", "SecurityDeviceSupport", "TPMControl", "TPM")},
}

// secureBootMirror is the attribute in which some vendors repeat the Secure Boot switch. It has no portable name.
var secureBootMirror = portable{values: onOff, sources: switches("SecureBoot", "SecureBootConfigurationSecureBootSetting", "SecureBootEnable")}

// PortableValues returns the values that a portable name takes, or nil if the name is not one.
func PortableValues(name string) []string { return slices.Clone(portableNamed(name).values) }

func portableNamed(name string) portable {
	if i := slices.IndexFunc(portables, func(p portable) bool { return p.name == name }); i >= 0 {
		return portables[i]
	}
	return portable{}
}

// Supermicro ends names in four hex digits, which differ from one board to the next.
var suffix = regexp.MustCompile(`[_#][0-9A-F]{4}$`)

func baseName(name string) string {
	if cut := len(name) - len("_0000"); cut > 0 && suffix.MatchString(name[cut:]) {
		return name[:cut]
	}
	return name
}

// stem is a name without its suffix and its punctuation, which boards also differ in.
func stem(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-[]()/ ", r) {
			return -1
		}
		return r
	}, baseName(name))
}

// byStem holds a machine's attributes. Supermicro has several for some stems.
type byStem map[string][]*api.BIOSAttribute

func indexStems(attributes []api.BIOSAttribute) byStem {
	index := byStem{}
	for i := range attributes {
		key := stem(attributes[i].Name)
		index[key] = append(index[key], &attributes[i])
	}
	return index
}

// mapping is a portable setting on one machine. It has no attributes if the machine lacks the setting.
type mapping struct {
	values     []string
	spellings  [][]string
	attributes []*api.BIOSAttribute
}

func (index byStem) find(p portable) mapping {
	for _, s := range p.sources {
		if index[s.stem] != nil && (s.beside == "" || index[s.beside] != nil) {
			return mapping{p.values, s.spellings, index[s.stem]}
		}
	}
	return mapping{values: p.values}
}

// toPortable returns "" for a vendor's value that has no portable spelling.
func (m mapping) toPortable(value string) string {
	for _, spelling := range m.spellings {
		if i := slices.Index(spelling, value); i >= 0 {
			return m.values[i]
		}
	}
	return ""
}

// toVendor spells one of the portable values for an attribute, or returns "". Without a registry, the present value shows the spelling.
func (m mapping) toVendor(a *api.BIOSAttribute, value string) string {
	if m.toPortable(a.Value) == value {
		return a.Value
	}
	i := slices.Index(m.values, value)
	for _, spelling := range m.spellings {
		if slices.Contains(a.Allowed, spelling[i]) || (len(a.Allowed) == 0 && (len(m.spellings) == 1 || slices.Contains(spelling, a.Value))) {
			return spelling[i]
		}
	}
	return ""
}

// WithPortableNames returns a copy of the attributes in which those that have a portable name show it.
func WithPortableNames(attributes []api.BIOSAttribute) []api.BIOSAttribute {
	attributes = slices.Clone(attributes)
	index := indexStems(attributes)
	for _, p := range slices.Backward(portables) { // an attribute that serves two gets the first
		m := index.find(p)
		for _, a := range m.attributes {
			a.Portable, a.PortableValue = p.name, m.toPortable(a.Value)
		}
	}
	return attributes
}

func declaresBootMode(bios map[string]string) bool {
	for name := range bios {
		if name == bootMode || slices.ContainsFunc(portableNamed(bootMode).sources, func(s source) bool { return s.stem == stem(name) }) {
			return true
		}
	}
	return false
}

// BootMode returns the name of the attribute that sets the boot mode, and the mode that it has now. Both are empty if there is none.
func BootMode(attributes []api.BIOSAttribute) (name string, mode api.BootMode) {
	m := indexStems(attributes).find(portableNamed(bootMode))
	if len(m.attributes) == 0 {
		return "", ""
	}
	return m.attributes[0].Name, api.BootMode(m.toPortable(m.attributes[0].Value))
}

// Wants reports whether a conform would give an attribute that value, as a BIOS setting or by switching Secure Boot.
func (r Result) Wants(name, value string) bool {
	if wanted, ok := r.BIOS[name]; ok {
		return wanted == value
	}
	mirror := indexStems([]api.BIOSAttribute{{Name: name}}).find(secureBootMirror).toPortable(value)
	return r.SecureBoot != nil && mirror != "" && (mirror == on) == *r.SecureBoot
}
