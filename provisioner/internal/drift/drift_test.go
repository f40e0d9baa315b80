package drift

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func enum(name, value string, allowed ...string) api.BIOSAttribute {
	return api.BIOSAttribute{Name: name, Value: value, Type: api.AttributeEnumeration, Allowed: allowed}
}

func enabled(name string) api.BIOSAttribute { return enum(name, "Enabled", "Enabled", "Disabled") }
func enable(name string) api.BIOSAttribute  { return enum(name, "Enable", "Disable", "Enable") }

func dell() []api.BIOSAttribute {
	return []api.BIOSAttribute{
		{Name: "AcPwrRcvryUserDelay", Value: "60", Type: api.AttributeInteger, Min: new(int64(60)), Max: new(int64(600))},
		{Name: "AssetTag", Value: "rack 4", Type: api.AttributeString, Max: new(int64(8))},
		enum("BootMode", "Uefi", "Bios", "Uefi"),
		{Name: "EnergyPerformanceBias", Value: "MaxPower", Allowed: []string{"MaxPower", "LowPower"}, ReadOnly: true, DependsOn: []string{"SysProfile"}},
		enabled("LogicalProc"),
		{Name: "MemTest", Value: "Disabled", Pending: new("Enabled"), Allowed: []string{"Enabled", "Disabled"}},
		enabled("ProcVirtualization"),
		{Name: "Quiet", Value: "true", Type: api.AttributeBoolean},
		enum("SecureBoot", "Disabled", "Enabled", "Disabled"),
		{Name: "SetupPassword", Type: api.AttributeSecret},
		enabled("SriovGlobalEnable"),
		enum("SysProfile", "PerfOptimized", "PerfOptimized", "PerfPerWattOptimizedDapc", "Custom"),
		{Name: "SystemModelName", Value: "R750", Type: api.AttributeString, ReadOnly: true},
		enum("TpmSecurity", "On", "On", "Off"),
		enum("WorkloadProfile", "NotConfigured", "NotConfigured", "HpcProfile"),
	}
}

func supermicro() []api.BIOSAttribute {
	return []api.BIOSAttribute{
		enabled("CSMSupport_0121"), enable("Hyper_Threading_ALL__F27F"), enable("IntelVTforDirectedI_O_VT_d__1E32"), enable("IntelVirtualizationTechnology#3C6F"),
		enum("PowerTechnology_FF77", "Custom", "Disable", "Energy Efficient", "Custom"), enabled("SR_IOVSupport_0047"),
		enable("SecurityDeviceSupport_005A"), enabled("SecurityDeviceSupport_005B"),
	}
}

func TestPortableNamesSetEachVendorsAttributes(t *testing.T) {
	t.Parallel()
	spec := api.ProfileSpec{BIOS: map[string]string{"virtualization": "off", "smt": "off", "sriov": "off", "iommu": "off", "boot-mode": "legacy", "power-profile": "efficient"}}
	for vendor, c := range map[string]struct {
		has  []api.BIOSAttribute
		want string
	}{
		"dell": {dell(), "map[BootMode:Bios LogicalProc:Disabled ProcVirtualization:Disabled SriovGlobalEnable:Disabled SysProfile:PerfPerWattOptimizedDapc]"},
		"hpe": {
			[]api.BIOSAttribute{
				enum("BootMode", "Uefi", "Uefi", "LegacyBios"), enabled("IntelProcVtd"), enabled("ProcHyperthreading"), enabled("ProcVirtualization"), enabled("Sriov"),
				enum("WorkloadProfile", "LowLatency", "LowLatency", "GeneralPowerEfficientCompute"),
			},
			"map[BootMode:LegacyBios IntelProcVtd:Disabled ProcHyperthreading:Disabled ProcVirtualization:Disabled Sriov:Disabled WorkloadProfile:GeneralPowerEfficientCompute]",
		},
		"lenovo with no registry": {
			[]api.BIOSAttribute{
				{Name: "BootModes_SystemBootMode", Value: "UEFIMode"}, {Name: "DevicesandIOPorts_IOMMU", Value: "Enable"}, {Name: "DevicesandIOPorts_SRIOV", Value: "Enabled"},
				{Name: "OperatingModes_ChooseOperatingMode", Value: "MinimalPower"}, {Name: "Processors_SMTMode", Value: "Enabled"}, {Name: "Processors_SVMMode", Value: "Disabled"},
			},
			"map[BootModes_SystemBootMode:LegacyMode DevicesandIOPorts_IOMMU:Disable DevicesandIOPorts_SRIOV:Disabled OperatingModes_ChooseOperatingMode:Efficiency_FavorPerformance Processors_SMTMode:Disabled]",
		},
		"supermicro": {supermicro(), "map[Hyper_Threading_ALL__F27F:Disable IntelVTforDirectedI_O_VT_d__1E32:Disable IntelVirtualizationTechnology#3C6F:Disable PowerTechnology_FF77:Energy Efficient SR_IOVSupport_0047:Disabled]"},
	} {
		result := Compare(spec, &record.Reading{BIOS: c.has}, nil)
		if got := fmt.Sprint(result.BIOS); got != c.want {
			t.Errorf("%s: sets %s, want %s; items %+v", vendor, got, c.want, result.Items)
		}
		for i, a := range c.has {
			if value, ok := result.BIOS[a.Name]; ok {
				c.has[i].Value = value
			}
		}
		if left := Compare(spec, &record.Reading{BIOS: c.has}, nil).Items; left != nil {
			t.Errorf("%s: once that is set, there is still %+v", vendor, left)
		}
	}
}

func TestOnlyTheFirstUnknownNamesAreLookedFor(t *testing.T) {
	t.Parallel()
	spec := api.ProfileSpec{BIOS: text{}}
	for i := range 100 {
		spec.BIOS[fmt.Sprint("LogicalProc", i)] = "Enabled"
	}
	items := fmt.Sprint(Compare(spec, &record.Reading{BIOS: dell()}, nil).Items)
	if strings.Count(items, "no such attribute") != 100 || strings.Count(items, "did you mean LogicalProc?") != maxSuggestions {
		t.Errorf("got %s", items)
	}
}

type text = map[string]string

func TestBIOSAndSecureBoot(t *testing.T) {
	t.Parallel()
	legacy := dell()
	legacy[2].Value = "Bios"
	locked := dell()
	locked[2].ReadOnly, locked[2].DependsOn, locked[8].Value = true, []string{"SecureBoot"}, "Enabled"
	secure := &api.SecureBoot{Enabled: true, NextBoot: true}
	for name, c := range map[string]struct {
		has    []api.BIOSAttribute
		state  *api.SecureBoot
		bios   text
		secure *bool
		// items has a part of "NAME|WANTED|FOUND|PROBLEM$" for each item.
		items    []string
		sets     text
		locked   []string
		switches *bool
	}{
		"as declared":                   {bios: text{"smt": "on", "SystemModelName": "R750", "AcPwrRcvryUserDelay": "060", "Quiet": "True"}},
		"misspelt":                      {bios: text{"LogicProc": "Enabled", "virtualisation": "on", "Zzzzzzzz": "1"}, items: []string{"did you mean LogicalProc?", "host bios NAME", "did you mean virtualization?"}},
		"not allowed":                   {bios: text{"LogicalProc": "disabled", "Quiet": "no", "tpm": "yes"}, items: []string{"it takes Enabled, Disabled", "it takes true, false", "|yes|on|that value is not allowed; it takes on, off"}},
		"out of bounds":                 {bios: text{"AcPwrRcvryUserDelay": "18446744073709551615", "AssetTag": "123456789"}, items: []string{"from 60 to 600", "its length must be at most 8"}},
		"no number":                     {bios: text{"AcPwrRcvryUserDelay": "1.5"}, items: []string{"whole number"}},
		"at the bound":                  {bios: text{"AcPwrRcvryUserDelay": "600"}, items: []string{"|600|60|$"}, sets: text{"AcPwrRcvryUserDelay": "600"}},
		"read-only":                     {bios: text{"SystemModelName": "R760"}, items: []string{"is read-only$"}},
		"F5 locked":                     {bios: text{"EnergyPerformanceBias": "LowPower", "power-profile": "performance"}, items: []string{"depends on SysProfile"}},
		"F5 unlocked":                   {bios: text{"EnergyPerformanceBias": "LowPower", "power-profile": "custom"}, items: []string{"|$", "|custom|performance|$"}, sets: text{"EnergyPerformanceBias": "LowPower", "SysProfile": "Custom"}, locked: []string{"EnergyPerformanceBias"}},
		"secret":                        {bios: text{"SetupPassword": "hunter2"}, items: []string{"|(secret)|(secret)|it is a secret"}},
		"pending undoes it":             {bios: text{"MemTest": "Disabled"}, items: []string{"|Disabled (Enabled after the next start)|$"}, sets: text{"MemTest": "Disabled"}},
		"only pending":                  {bios: text{"MemTest": "Enabled"}, items: []string{"|$"}, sets: text{"MemTest": "Enabled"}},
		"two names conflict":            {bios: text{"smt": "off", "LogicalProc": "Enabled"}, items: []string{"conflicts with smt: off", "conflicts with LogicalProc: Enabled"}},
		"two names agree":               {bios: text{"smt": "off", "LogicalProc": "Disabled"}, items: []string{"|$", "|$"}, sets: text{"LogicalProc": "Disabled"}},
		"one switch for two":            {bios: text{"iommu": "off", "virtualization": "on"}, items: []string{"both set ProcVirtualization", "both set ProcVirtualization"}},
		"repeated base name":            {has: supermicro(), bios: text{"tpm": "off"}, items: []string{"|off|on|$"}, sets: text{"SecurityDeviceSupport_005A": "Disable", "SecurityDeviceSupport_005B": "Disabled"}},
		"no suffix":                     {has: supermicro(), bios: text{"SR_IOVSupport": "Disabled", "SecurityDeviceSupport": "Enable"}, items: []string{"|$", "name one: SecurityDeviceSupport_005A, "}, sets: text{"SR_IOVSupport_0047": "Disabled"}},
		"another board's suffix":        {has: supermicro(), bios: text{"SR_IOVSupport_0048": "Enabled"}, items: []string{"did you mean SR_IOVSupport_0047?"}},
		"no such setting":               {has: []api.BIOSAttribute{enabled("ProcVirtualization")}, bios: text{"iommu": "on", "boot-mode": "uefi"}, items: []string{"iommu|on|none|the machine has no setting"}},
		"only UEFI":                     {has: []api.BIOSAttribute{}, bios: text{"boot-mode": "legacy"}, items: []string{"no setting"}},
		"no spelling":                   {has: []api.BIOSAttribute{enum("Sriov", "Auto", "Auto", "Enabled")}, bios: text{"sriov": "off"}, items: []string{"|Auto|Sriov has no value that is known to mean off"}},
		"Secure Boot is on":             {state: secure, secure: new(true)},
		"Secure Boot goes on":           {secure: new(true), items: []string{"|on|off|$"}, switches: new(true)},
		"Secure Boot is to go off":      {state: &api.SecureBoot{Enabled: true}, secure: new(true), items: []string{"on (off after"}, switches: new(true)},
		"setup mode":                    {state: &api.SecureBoot{Enabled: true, NextBoot: true, SetupMode: true}, secure: new(true), items: []string{"no platform key"}},
		"Secure Boot in legacy":         {has: legacy, secure: new(true), items: []string{"needs UEFI"}},
		"Secure Boot with UEFI":         {has: legacy, bios: text{"boot-mode": "uefi"}, secure: new(true), items: []string{"|$", "|$"}, sets: text{"BootMode": "Uefi"}, switches: new(true)},
		"legacy under Secure Boot":      {state: secure, bios: text{"BootMode": "Bios"}, items: []string{"turn Secure Boot off"}},
		"Secure Boot unlocks boot mode": {has: locked, state: secure, bios: text{"boot-mode": "legacy"}, secure: new(false), items: []string{"|$", "|$"}, sets: text{"BootMode": "Bios"}, locked: []string{"BootMode"}, switches: new(false)},
		"the mirror disagrees":          {bios: text{"SecureBoot": "Enabled"}, secure: new(false), items: []string{"conflicts with secureBoot"}},
	} {
		t.Run(name, func(t *testing.T) {
			reading := &record.Reading{BIOS: c.has, SecureBoot: c.state}
			if c.has == nil {
				reading.BIOS = dell()
			}
			if c.state == nil {
				reading.SecureBoot = &api.SecureBoot{}
			}
			got := Compare(api.ProfileSpec{BIOS: c.bios, SecureBoot: c.secure}, reading, nil)
			checkItems(t, got, c.items...)
			if !maps.Equal(got.BIOS, c.sets) || !slices.Equal(got.Locked, c.locked) || !reflect.DeepEqual(got.SecureBoot, c.switches) {
				t.Errorf("sets %v with %v locked, and Secure Boot %v", got.BIOS, got.Locked, got.SecureBoot)
			}
		})
	}
}

func checkItems(t *testing.T, got Result, want ...string) {
	t.Helper()
	var lines []string
	for _, item := range got.Items {
		lines = append(lines, fmt.Sprintf("%s|%s|%s|%s$", item.Name, item.Wanted, item.Found, item.Problem))
	}
	if !slices.EqualFunc(lines, want, strings.Contains) {
		t.Errorf("items are\n%s\nwant %q", strings.Join(lines, "\n"), want)
	}
}

func TestFirmware(t *testing.T) {
	t.Parallel()
	file := func(name string) api.FirmwareFile {
		return api.FirmwareFile{Component: name, Version: "2", URL: "https://files.example/f"}
	}
	got := Compare(api.ProfileSpec{Firmware: []api.FirmwareFile{file("BIOS"), file("BMC"), file("CPLD"), file("bios"), file("PSU"), {Component: "NIC", Version: "2"}}}, &record.Reading{
		Firmware: []api.Component{
			{Name: "BIOS", Version: "3", Updateable: true}, {Name: "BMC", Version: "1", Updateable: true},
			{Name: "CPLD", Version: "1"}, {Name: "PSU", Version: "2"}, {Name: "NIC", Version: "1", Updateable: true},
		},
	}, nil)
	checkItems(t, got, "BIOS|2|3|$", "BMC|2|1|$", "cannot update it", "did you mean BIOS?", "no url")
	if want := []api.FirmwareFile{file("BMC"), file("BIOS")}; !slices.Equal(got.Flashes, want) {
		t.Errorf("flashes %v, want %v", got.Flashes, want)
	}
}

func TestWhatWasNotReadNeverConforms(t *testing.T) {
	t.Parallel()
	for area, spec := range map[api.Area]api.ProfileSpec{
		api.AreaFirmware:   {Firmware: []api.FirmwareFile{{Component: "BMC"}}},
		api.AreaBIOS:       {BIOS: text{"boot-mode": "uefi"}},
		api.AreaSecureBoot: {SecureBoot: new(false)},
		api.AreaRAID:       {RAID: &api.RAID{}},
	} {
		got := Compare(spec, &record.Reading{Unread: map[api.Area]*api.Error{area: {Message: "no licence"}}}, nil)
		checkItems(t, got, "|not known|it could not be read: no licence")
		if got.State() != api.ConformanceUnknown || Compare(spec, nil, nil).State() != api.ConformanceUnknown || !slices.Contains(Areas(spec), area) {
			t.Errorf("%s: the state is %s, and %v are read", area, got.State(), Areas(spec))
		}
	}
}

func inventory() *api.Inventory {
	return &api.Inventory{
		Source: api.InspectAgent, System: api.System{Model: "PowerEdge  R750 "}, CPU: api.CPU{Model: "Xeon", Threads: 64}, MemoryBytes: 504 * gib,
		DIMMs: make([]api.DIMM, 32), NICs: make([]api.NIC, 2), Disks: []api.Disk{{}, {Removable: true}}, PCI: []api.PCIDevice{{GPU: true}, {}},
	}
}

func TestContents(t *testing.T) {
	t.Parallel()
	spec := api.ProfileSpec{Expect: api.Contents{Model: "poweredge r750", CPUModel: "Xeon", CPUs: 64, MemoryBytes: 512 * gib, DIMMs: 32, GPUs: new(1), Disks: 1, NICs: 2}}
	checkItems(t, Compare(spec, nil, inventory()))
	odd := inventory()
	odd.MemoryBytes, odd.DIMMs, odd.PCI, odd.Disks = 496*gib, odd.DIMMs[1:], nil, nil
	checkItems(t, Compare(spec, nil, odd), "memoryBytes|", "dimms|32|31|a conform cannot", "gpus|1|not known|", "disks|1|0|")
	checkItems(t, Compare(api.ProfileSpec{Expect: api.Contents{GPUs: new(0)}}, nil, nil), "gpus|0|not known|the host has not been inspected")

	p := &record.Profile{Spec: spec, Digest: "d"}
	verdict := Compare(spec, nil, odd).Verdict(p, time.Time{})
	mended := Reinspected(verdict, p, inventory())
	if verdict.State != api.Drifted || mended.State != api.Conforms || Reinspected(mended, p, odd).State != api.Drifted {
		t.Errorf("the verdict is %+v, and %+v once the parts are back", verdict, mended)
	}
	for _, settings := range []api.ConformanceState{api.Drifted, api.ConformanceUnknown} {
		if got := Reinspected(&record.Verdict{Digest: "d", Settings: settings}, p, inventory()); got.State != settings {
			t.Errorf("an inspection made a host whose settings were %s %s", settings, got.State)
		}
	}
}

func TestDraftLeavesOutWhatAnIdenticalMachineWouldNotShare(t *testing.T) {
	t.Parallel()
	read := func(own string) *record.Reading {
		return &record.Reading{
			BIOS: append(dell(), enabled("PasswordPrompt"), enabled("Mellanox_A088C2C36F6"+own+"__Slot15_Mode"), api.BIOSAttribute{Name: "ServerName", Value: own, Type: api.AttributeString},
				api.BIOSAttribute{Name: "Id", Value: own, Unique: true}, enum("OneTimeUefiBootSeqDev", own, own)),
			SecureBoot: &api.SecureBoot{}, Firmware: []api.Component{{Name: "BIOS", Version: "1"}, {Name: "Absent"}},
			Unread: map[api.Area]*api.Error{api.AreaRAID: {Message: "the machine is off"}},
		}
	}
	d := Draft(read("A"), inventory())
	want := "AcPwrRcvryUserDelay BootMode LogicalProc ProcVirtualization Quiet SriovGlobalEnable SysProfile TpmSecurity WorkloadProfile"
	if got := strings.Join(slices.Sorted(maps.Keys(d.Spec.BIOS)), " "); got != want || len(d.Spec.Firmware) != 1 || *d.Spec.SecureBoot || d.Spec.RAID != nil || d.Spec.Expect.DIMMs != 32 {
		t.Errorf("the draft is %+v", d.Spec)
	}
	if want := []string{"raid: the machine is off", "MemTest: it changes at the next start"}; !slices.Equal(d.Omitted, want) {
		t.Errorf("omitted %q, want %q", d.Omitted, want)
	}
	checkItems(t, Compare(d.Spec, read("A"), inventory()))
	checkItems(t, Compare(d.Spec, read("B"), inventory()))
}
