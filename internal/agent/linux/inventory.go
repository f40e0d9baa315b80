//go:build linux

package linux

import (
	"bytes"
	"cmp"
	"iter"
	"net"
	"runtime"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
)

func (t tree) inventory() *api.Inventory {
	const dmi = "sys/class/dmi/id"
	inv := &api.Inventory{
		Source: api.InspectAgent,
		System: api.System{
			Manufacturer: t.text(dmi, "sys_vendor"),
			Model:        t.text(dmi, "product_name"),
			Serial:       t.text(dmi, "product_serial"),
			UUID:         strings.ToLower(t.text(dmi, "product_uuid")),
		},
		BootMode: api.BootLegacy,
		CPU:      t.cpu(),
		// The kernel's count leaves out what firmware and the kernel itself use.
		MemoryBytes: max(installedMemory(t.bytes(smbiosFile)), t.memTotal()),
		DIMMs:       dimms(t.bytes(smbiosFile)),
		PCI:         t.pci(),
		NICs:        t.nics(),
	}
	if t.exists("sys/firmware/efi") {
		inv.BootMode = api.BootUEFI
		// Four bytes of attributes come first.
		if value := t.bytes(efivarsDir, "SecureBoot-"+efiGlobal.String()); len(value) == 5 {
			inv.SecureBoot = new(value[4] == 1)
			if level := t.bytes(efivarsDir, sbatLevelVar); *inv.SecureBoot && len(level) > 4 {
				inv.SBATLevel = printable(strings.Join(strings.Fields(string(level[4:])), " "))
			}
		}
	}
	inv.Disks, inv.Ignored = t.disks()
	// Disks behind these are neither seen nor wiped, which the operator has to know.
	inv.Ignored = append(inv.Ignored, t.hiddenStorage()...)
	return inv
}

func (t tree) cpu() api.CPU {
	const dir = "sys/devices/system/cpu"
	cpu := api.CPU{Arch: runtime.GOARCH, Model: t.field("proc/cpuinfo", "model name")}
	sockets := map[string]bool{}
	for _, name := range t.list(dir) {
		if _, err := strconv.Atoi(strings.TrimPrefix(name, "cpu")); err != nil {
			continue
		}
		cpu.Threads++
		if id := t.text(dir, name, "topology/physical_package_id"); id != "" {
			sockets[id] = true
		}
	}
	cpu.Sockets = len(sockets)
	return cpu
}

// field returns the first value of a key in a file of "key: value" lines.
func (t tree) field(file, key string) string {
	for line := range strings.Lines(string(t.bytes(file))) {
		if k, value, _ := strings.Cut(line, ":"); strings.TrimSpace(k) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func (t tree) memTotal() int64 {
	kib, _ := strconv.ParseInt(strings.TrimSuffix(t.field("proc/meminfo", "MemTotal"), " kB"), 10, 64)
	return kib << 10
}

const smbiosFile = "sys/firmware/dmi/tables/DMI"

// smbiosStructures yields each structure of an SMBIOS table, and its strings, which have a zero between them.
func smbiosStructures(table []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(structure, texts []byte) bool) {
		for len(table) >= 4 && table[1] >= 4 && int(table[1]) <= len(table) {
			// Strings follow a structure, and end with two zeros.
			texts, rest, _ := bytes.Cut(table[table[1]:], []byte{0, 0})
			if !yield(table[:table[1]], texts) {
				return
			}
			table = rest
		}
	}
}

// isNIC is true of Ethernet ports, and not of loopback, bonds, VLANs or the link to the BMC.
func (t tree) isNIC(name string) bool {
	return t.text("sys/class/net", name, "type") == "1" && t.exists("sys/class/net", name, "device") &&
		!t.isBMCNIC(t.resolve("sys/class/net", name, "device"))
}

// mac is a NIC's own address, although in a bond it goes by the bond's.
func (t tree) mac(nic string) string {
	return cmp.Or(t.text("sys/class/net", nic, "bonding_slave/perm_hwaddr"), t.text("sys/class/net", nic, "address"))
}

func (t tree) nics() []api.NIC {
	var nics []api.NIC
	for _, name := range t.list("sys/class/net") {
		dir := "sys/class/net/" + name
		mac, err := net.ParseMAC(t.mac(name))
		if err != nil || !t.isNIC(name) {
			continue
		}
		nic := api.NIC{Name: name, MAC: mac.String(), LinkUp: t.text(dir, "carrier") == "1", Driver: t.driver(dir, "device")}
		if nic.LinkUp {
			nic.SpeedMbps = int(max(t.number(dir, "speed"), 0)) // -1 is unknown
		}
		nics = append(nics, nic)
	}
	return nics
}
