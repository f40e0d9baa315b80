package ironic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// inspection is an inventory as Ironic's agent reports it.
type inspection struct {
	Inventory struct {
		CPU struct {
			Architecture string `json:"architecture"`
			Model        string `json:"model_name"`
			Count        int    `json:"count"`
			Sockets      int    `json:"socket_count"`
		} `json:"cpu"`
		Memory struct {
			MiB   int64 `json:"physical_mb"`
			Bytes int64 `json:"total"`
		} `json:"memory"`
		System struct {
			Manufacturer string `json:"manufacturer"`
			Model        string `json:"product_name"`
			Serial       string `json:"serial_number"`
			UUID         string `json:"system_uuid"`
			Firmware     struct {
				Version string `json:"version"`
			} `json:"firmware"`
		} `json:"system_vendor"`
		Boot struct {
			Mode text `json:"current_boot_mode"`
			PXE  text `json:"pxe_interface"`
		} `json:"boot"`
		Interfaces []inspectedNIC  `json:"interfaces"`
		Disks      []inspectedDisk `json:"disks"`
	} `json:"inventory"`
	PluginData struct {
		Interfaces map[string]processedNIC `json:"all_interfaces"`
		LLDP       map[string]neighbour    `json:"parsed_lldp"`
	} `json:"plugin_data"`
}

type inspectedNIC struct {
	Name    string `json:"name"`
	MAC     string `json:"mac_address"`
	Carrier bool   `json:"has_carrier"`
	Speed   int    `json:"speed_mbps,omitempty"`
	Driver  string `json:"driver,omitempty"`
}

type processedNIC struct {
	inspectedNIC
	PXE bool `json:"pxe_enabled"`
}

type neighbour struct {
	Chassis string `json:"switch_chassis_id,omitempty"`
	Port    string `json:"switch_port_id,omitempty"`
	Name    string `json:"switch_port_description,omitempty"`
	System  string `json:"switch_system_name,omitempty"`
	VLAN    int    `json:"switch_port_untagged_vlan_id,omitempty"`
}

type inspectedDisk struct {
	Name       string `json:"name"`
	ByPath     text   `json:"by_path"`
	Size       int64  `json:"size"`
	Rotational bool   `json:"rotational"`
	Vendor     text   `json:"vendor"`
	Model      text   `json:"model"`
	Serial     text   `json:"serial"`
	HCTL       text   `json:"hctl"`
	// Ironic cuts the first to 16 digits. Both have all of them here, since users copy them into hints, which have to match whole.
	WWN      text `json:"wwn"`
	WholeWWN text `json:"wwn_with_extension"`
}

var (
	architectures = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}
	bootModes     = map[api.BootMode]text{api.BootUEFI: "uefi", api.BootLegacy: "bios"}
)

func (r *request) getInventory() (shown inspection, _ error) {
	n, err := r.node()
	if err != nil {
		return shown, err
	}
	inv, err := r.Provisioner.Inventory(r.Context(), n.Ref)
	if err != nil {
		return shown, err
	}
	to := &shown.Inventory
	to.CPU.Architecture, to.CPU.Model, to.CPU.Count, to.CPU.Sockets = cmp.Or(architectures[inv.CPU.Arch], inv.CPU.Arch), inv.CPU.Model, inv.CPU.Threads, inv.CPU.Sockets
	to.Memory.MiB, to.Memory.Bytes = inv.MemoryBytes>>20, inv.MemoryBytes
	to.System.Manufacturer, to.System.Model, to.System.Serial, to.System.UUID = inv.System.Manufacturer, inv.System.Model, inv.System.Serial, inv.System.UUID
	to.Boot.Mode, to.Boot.PXE = bootModes[inv.BootMode], text(n.Spec.MAC)
	if i := slices.IndexFunc(inv.Firmware, func(f api.Firmware) bool { return f.Name == api.ComponentBIOS }); i >= 0 {
		to.System.Firmware.Version = inv.Firmware[i].Version
	}
	to.Disks = []inspectedDisk{}
	for _, d := range inv.Disks {
		disk := inspectedDisk{d.Name, "", d.SizeBytes, d.Rotational, text(d.Vendor), text(d.Model), text(d.Serial), text(d.HCTL), text(d.WWN), text(d.WWN)}
		if d.BusPath != "" {
			disk.ByPath = text("/dev/disk/by-path/" + d.BusPath)
		}
		to.Disks = append(to.Disks, disk)
	}
	r.addNICs(&shown, n, inv)
	return shown, nil
}

// addNICs leaves out a NIC that could not be one of the node's ports, since Metal3 makes a port of each and stalls if it cannot.
func (r *request) addNICs(shown *inspection, n *nodeapi.Node, inv *api.Inventory) {
	shown.Inventory.Interfaces, shown.PluginData.Interfaces, shown.PluginData.LLDP = []inspectedNIC{}, map[string]processedNIC{}, map[string]neighbour{}
	for _, found := range inv.NICs {
		mac, err := api.ParseMAC(found.MAC)
		repeated := slices.ContainsFunc(shown.Inventory.Interfaces, func(other inspectedNIC) bool { return other.MAC == mac })
		if err != nil || repeated || r.nodes.SharesMAC(n, mac) {
			continue
		}
		nic := inspectedNIC{cmp.Or(found.Name, strings.ReplaceAll(mac, ":", "")), mac, found.LinkUp, found.SpeedMbps, found.Driver}
		shown.Inventory.Interfaces = append(shown.Inventory.Interfaces, nic)
		shown.PluginData.Interfaces[nic.Name] = processedNIC{nic, mac == n.Spec.MAC}
		for _, next := range inv.Neighbours {
			if next.MAC == mac {
				shown.PluginData.LLDP[nic.Name] = neighbour{next.Chassis, next.Port, next.PortName, next.SystemName, next.VLAN}
			}
		}
	}
}
