package sim

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/ipmibmc"
	"github.com/hostd-project/hostd/internal/sim/light"
	"github.com/hostd-project/hostd/internal/sim/machine"
	"github.com/hostd-project/hostd/internal/sim/qemu"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

// What can go wrong with a host, and what it has been through.
type (
	// BMCFaults is what is wrong with a BMC.
	BMCFaults = bmc.Faults
	// MachineFaults is what is wrong with a light machine.
	MachineFaults = light.Faults
	// BMCCounters says what a BMC has been through.
	BMCCounters = bmc.Counters
	// MachineCounters says what a light machine has been through.
	MachineCounters = light.Counters
)

// BIOSChange is what someone other than hostd does to a BIOS.
type BIOSChange = bmc.BIOSChange

// Profile names a vendor whose BMC can be imitated.
type Profile = bmc.Profile

// Profiles lists the vendors.
func Profiles() []Profile { return bmc.Profiles() }

// Part is a part of a machine whose firmware can be updated.
type Part = bmc.Part

// The parts that every machine has.
const (
	PartBIOS = bmc.PartBIOS
	PartBMC  = bmc.PartBMC
	PartNIC  = bmc.PartNIC
)

// FirmwareFile returns a file of at least size bytes that updates a part to a version.
func FirmwareFile(part Part, version string, size int) []byte {
	return bmc.FirmwareFile(part, version, size)
}

// Counters says what a host has been through. A QEMU machine counts nothing itself.
type Counters struct {
	BMCCounters
	MachineCounters
}

// controller is the name under which Host embeds its BMC, since Host.BMC is an address.
type controller = bmc.BMC

// Host is one machine and its BMC, whose methods it has too. All are safe for concurrent use.
type Host struct {
	Name string `json:"name"`
	// BMC is the address to enrol for virtual media, and NetworkBMC the one for network boot.
	BMC        string `json:"bmc"`
	NetworkBMC string `json:"networkBMC"`
	// HTTPBMC is the one for UEFI HTTP boot, which only a light machine does.
	HTTPBMC string `json:"httpBMC"`
	// IPMI is the address for IPMI, if the BMC speaks it. With nothing else, it is BMC and NetworkBMC too.
	IPMI string `json:"ipmi,omitempty"`
	// URL is the BMC's plain http or https origin, for other clients.
	URL string `json:"url"`
	MAC string `json:"mac"`
	// Disks and Console are paths of files.
	Disks   []string `json:"disks"`
	Console string   `json:"console"`

	*controller
	ipmi    *ipmibmc.Server // nil without IPMI
	machine machine.Machine
	light   *light.Machine   // nil for QEMU
	raid    *raid.Controller // nil without one
}

func startHost(c Config, n int, listen string, s secrets) (*Host, error) {
	h := &Host{Name: fmt.Sprintf("host-%d", n)}
	dir, hw := filepath.Join(c.Dir, "hosts", h.Name), hardware(c, h.Name, n)
	var err error
	if h.raid, err = newRAID(c, dir, hw); err != nil {
		return nil, err
	}
	if c.Machine == QEMU {
		config := qemu.Config{Dir: dir, Hardware: hw, SecureBoot: c.SecureBoot, HTTPBoot: c.HTTPBoot, IPv6: c.IPv6, Args: c.QEMUArgs}
		if len(c.Taps) > 0 {
			config.Tap = c.Taps[n-1]
		}
		h.machine, err = qemu.New(config)
	} else {
		h.light, err = light.New(light.Config{Dir: dir, Hardware: hw, RAID: h.raid, BootURL: c.BootURL})
		h.machine = h.light
	}
	if err != nil {
		return nil, err
	}
	files := machine.Files{Dir: dir, Disks: hw.Disks}
	h.MAC, h.Disks, h.Console = hw.NICs[0].MAC, files.DiskPaths(), files.ConsolePath()

	login := api.Login{Username: Username, Password: s.password}
	if err := h.startBMC(c, bmc.Config{
		Machine: h.machine, Login: login, Listen: listen, Certificate: s.certificate, Profile: c.Profile, SecureBoot: c.SecureBoot,
		Console: h.Console, IPMI: c.speaksIPMI(), RAID: h.raid,
	}); err != nil {
		return nil, err
	}
	protocol, suffix, address := "https", "", dialable(h.Addr())
	if c.PlainHTTP {
		protocol, suffix = "http", "+http"
	}
	h.URL = protocol + "://" + address
	rest := suffix + "://" + address + h.SystemPath()
	h.BMC, h.NetworkBMC, h.HTTPBMC = "redfish-virtualmedia"+rest, "redfish"+rest, "redfish-uefihttp"+rest
	if c.BMC == IPMI {
		h.BMC, h.NetworkBMC, h.HTTPBMC = h.IPMI, h.IPMI, ""
	}

	if c.PoweredOn {
		if err := h.SetPower(api.PowerOn); err != nil {
			_ = h.Close()
			return nil, err
		}
	}
	return h, nil
}

// hardware derives a host's identity from the rack's folder, so that it lasts
// from one run to the next and two racks can serve one daemon.
func hardware(c Config, name string, n int) api.Inventory {
	rack := uuid.NewSHA1(uuid.NameSpaceURL, []byte("hostsim:"+c.Dir))
	serial := fmt.Sprintf("SIM%X%05d", rack[:3], n)
	hw := api.Inventory{
		System:      api.System{Manufacturer: "hostd", Model: "hostsim " + string(c.Machine), Serial: serial, UUID: uuid.NewSHA1(rack, []byte(name)).String()},
		BootMode:    api.BootUEFI,
		CPU:         api.CPU{Arch: "amd64", Model: "Simulated CPU", Sockets: 1, Threads: 8},
		MemoryBytes: cmp.Or(c.MemoryBytes, 16<<30),
		NICs: []api.NIC{{
			Name: "eth0", MAC: fmt.Sprintf("02:%02x:%02x:%02x:%02x:%02x", rack[0], rack[1], rack[2], n>>8, n&0xff), LinkUp: true, SpeedMbps: 10_000,
		}},
	}
	if c.Profile == "dell" {
		hw.System.Serial = fmt.Sprintf("S%02X%04X", rack[0], n) // a service tag has seven characters
	}
	if c.Sleds {
		hw.System.Serial, hw.System.UUID = fmt.Sprintf("SIM%X", rack[:2]), rack.String()
	}
	if c.SecondNIC {
		nic := hw.NICs[0]
		nic.Name, nic.MAC = "eth1", "06"+nic.MAC[2:]
		hw.NICs = append(hw.NICs, nic)
	}
	if c.Machine == QEMU {
		hw.CPU.Threads, hw.MemoryBytes = 1, cmp.Or(c.MemoryBytes, 512<<20)
	}
	for i, size := range c.Disks {
		hw.Disks = append(hw.Disks, api.Disk{
			Name: fmt.Sprintf("/dev/sd%c", 'a'+i), SizeBytes: size, SectorSize: 512,
			BusPath: fmt.Sprintf("pci-0000:00:04.0-scsi-0:0:%d:0", i), HCTL: fmt.Sprintf("0:0:%d:0", i),
			Vendor: "hostd", Model: "Simulated disk", Serial: fmt.Sprintf("%s-%d", serial, i),
		})
	}
	for i := range c.DIMMs {
		hw.DIMMs = append(hw.DIMMs, api.DIMM{
			Slot: fmt.Sprintf("DIMM %d", i+1), SizeBytes: hw.MemoryBytes / int64(c.DIMMs) &^ (1<<20 - 1), Type: "DDR5", SpeedMTs: 4800,
			Manufacturer: "hostd", PartNumber: "Simulated DIMM", Serial: fmt.Sprintf("%s-M%d", serial, i),
		})
	}
	for i := range c.GPUs {
		hw.PCI = append(hw.PCI, api.PCIDevice{
			Address: fmt.Sprintf("0000:%02x:00.0", 0x10+i), Class: api.PCIDisplay, VendorID: "10de", DeviceID: "2331", Model: "Simulated GPU", GPU: true,
		})
	}
	if c.EditHardware != nil {
		c.EditHardware(&hw)
	}
	return hw
}

// Hardware is what the BMC knows about the machine.
func (h *Host) Hardware() api.Inventory { return h.machine.Hardware() }

// Power reports whether the machine is running.
func (h *Host) Power() api.Power { return h.controller.Power() }

// BootEntries returns the UEFI boot entries that agents set on a light machine.
func (h *Host) BootEntries() []agent.BootEntry {
	if h.light == nil {
		return nil
	}
	return h.light.BootEntries()
}

// Counters returns the counters as they are now.
func (h *Host) Counters() Counters {
	c := Counters{BMCCounters: h.controller.Counters()}
	c.addIPMI(h.IPMICounters())
	if h.light != nil {
		c.MachineCounters = h.light.Counters()
	}
	return c
}

// Faults is what is wrong with a host. The zero value is a healthy one.
type Faults struct {
	BMC     BMCFaults     `json:"bmc,omitzero"`
	Machine MachineFaults `json:"machine,omitzero"`
}

// Faults returns the faults in force.
func (h *Host) Faults() Faults {
	f := Faults{BMC: h.controller.Faults()}
	if h.light != nil {
		f.Machine = h.light.Faults()
	}
	return f
}

// SetFaults replaces the faults in force. Whatever an earlier one held goes on.
func (h *Host) SetFaults(f Faults) error {
	if err := f.BMC.Validate(); err != nil {
		return api.Errorf(api.CodeInvalid, "%v", err)
	}
	if h.light != nil {
		h.light.SetFaults(f.Machine)
	} else if f.Machine != (MachineFaults{}) {
		return api.Errorf(api.CodeUnsupported, "only a light machine takes machine faults")
	}
	h.controller.SetFaults(f.BMC)
	return nil
}
