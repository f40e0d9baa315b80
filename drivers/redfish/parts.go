package redfish

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/lldp"
	"github.com/hostd-project/hostd/internal/base/pci"
)

// partBatch is how many parts are read within one time limit. A PCIe device takes three requests.
const partBatch = 8

// health is the worse of a resource's own rating and that of its parts.
func (s status) health() (worst string) {
	for _, health := range []string{api.HealthOK, api.HealthWarning, api.HealthCritical} {
		if strings.EqualFold(s.Health, health) || strings.EqualFold(s.HealthRollup, health) {
			worst = health
		}
	}
	return worst
}

// links is a list of links, which some BMCs give as one link to a collection.
type links struct {
	listed     []link
	collection link
}

func (l *links) UnmarshalJSON(data []byte) error {
	_, _ = decode(data, &l.listed), decode(data, &l.collection) // it is one of the two
	return nil
}

func (h *handle) linked(ctx context.Context, l links) ([]link, error) {
	if len(l.listed) > 0 {
		return unique(l.listed[:min(len(l.listed), maxMembers)]), nil // iDRAC lists a device once for each function
	}
	return h.members(ctx, l.collection)
}

// readParts returns all of a list or none, since half of one would look like missing hardware.
func readParts[T any](ctx context.Context, h *handle, list links, read func(context.Context, link) ([]T, error)) (parts []T, _ error) {
	all := func(ctx context.Context) ([]link, error) { return h.linked(ctx, list) }
	whole, err := h.inBatches(ctx, partBatch, all, func(ctx context.Context, l link) error {
		found, err := read(ctx, l)
		parts = append(parts, found...)
		return err
	})
	if !whole {
		return nil, err
	}
	return parts, nil
}

// chassisParts is what a chassis lists of the parts in it.
type chassisParts struct {
	PCIeDevices     links
	NetworkAdapters link
}

// addParts adds DIMMs, PCIe devices, GPUs and neighbours, as far as the BMC shows them in time.
func (h *handle) addParts(ctx context.Context, sys system, processors []processor, inv *api.Inventory) error {
	if err := spend(ctx, nil); err != nil { // the call has failed already
		return err
	}
	var chassis chassisParts
	err := h.optional(ctx, func(ctx context.Context) (err error) {
		if len(sys.Links.Chassis) > 0 {
			chassis, err = get[chassisParts](ctx, h, sys.Links.Chassis[0].Path)
		}
		if err != nil && !declined(err) {
			return err
		}
		more, err := h.baseboardProcessors(ctx)
		processors = append(processors, more...)
		return err
	})
	if err != nil {
		return err
	}
	list := sys.PCIeDevices // a chassis can hold several systems, so its list comes second
	if len(list.listed) == 0 && list.collection.Path == "" {
		list = chassis.PCIeDevices
	}
	cards, err := readParts(ctx, h, list, h.card)
	if err != nil {
		return err
	}
	inv.PCI = withGPUs(cards, processors)
	if inv.DIMMs, err = readParts(ctx, h, links{collection: sys.Memory}, h.dimm); err != nil {
		return err
	}
	inv.Neighbours, err = readParts(ctx, h, links{collection: chassis.NetworkAdapters}, h.neighbours)
	return err
}

func (h *handle) dimm(ctx context.Context, l link) ([]api.DIMM, error) {
	m, err := get[struct {
		ID, DeviceLocator, MemoryDeviceType, Manufacturer, PartNumber, SerialNumber string
		CapacityMiB, OperatingSpeedMhz                                              number
		Status                                                                      status
	}](ctx, h, l.Path)
	if m.Status.absent() || m.CapacityMiB.count() == 0 {
		return nil, err
	}
	return []api.DIMM{{
		Slot: tidy(cmp.Or(m.DeviceLocator, m.ID)), SizeBytes: int64(m.CapacityMiB) << 20, Type: tidy(m.MemoryDeviceType), SpeedMTs: m.OperatingSpeedMhz.count(),
		Manufacturer: tidy(m.Manufacturer), PartNumber: tidy(m.PartNumber), Serial: tidy(m.SerialNumber), Health: m.Status.health(),
	}}, err
}

// card is a PCIe device, and where it was read.
type card struct {
	api.PCIDevice
	path string
}

var pciClasses = map[string]api.PCIClass{
	"MassStorageController": api.PCIStorage, "NetworkController": api.PCINetwork,
	"DisplayController": api.PCIDisplay, "ProcessingAccelerators": api.PCIAccelerator,
}

// card describes a PCIe device by its first function.
func (h *handle) card(ctx context.Context, l link) ([]card, error) {
	device, err := get[struct {
		ID, Name, Model string
		Status          status
		PCIeFunctions   link
		Links           struct{ PCIeFunctions []link }
	}](ctx, h, l.Path)
	if err != nil || device.Status.absent() {
		return nil, err
	}
	functions, err := h.linked(ctx, links{device.Links.PCIeFunctions, device.PCIeFunctions})
	if err != nil && !declined(err) {
		return nil, err
	}
	first, err := getEach[struct {
		DeviceClass        string
		VendorID, DeviceID pciID
	}](ctx, h, functions[:min(1, len(functions))])
	d := api.PCIDevice{Slot: tidy(device.ID), Class: api.PCIOther, Model: modelName(device.ID, device.Name, device.Model)}
	for _, function := range first {
		if function.DeviceClass == "Bridge" {
			return nil, nil
		}
		d.Class, d.VendorID, d.DeviceID = cmp.Or(pciClasses[function.DeviceClass], d.Class), string(function.VendorID), string(function.DeviceID)
	}
	d.GPU = pci.IsGPU(d)
	return []card{{d, l.Path}}, err
}

// modelName prefers a part's name, since HPE's model is a part number, unless the name only says what kind of part it is.
func modelName(id, name, model string) string {
	if model = tidy(model); model == "N/A" {
		model = ""
	}
	generic := []string{id, "PCIeDevices", "Adapter", "NetworkAdapter", "Processor", "Processors"}
	if name = tidy(name); name == "" || slices.Contains(generic, name) || slices.Contains(generic, strings.ReplaceAll(name, " ", "")) {
		return model
	}
	return name
}

// pciID is a vendor's or a device's id. iLO 5 gives it in decimal, and Supermicro gives zero for one that it does not know.
type pciID string

func (id *pciID) UnmarshalJSON(data []byte) error {
	if n, err := strconv.ParseUint(strings.Trim(string(data), `" `), 0, 16); err == nil && n != 0 {
		*id = pciID(fmt.Sprintf("%04x", n))
	}
	return nil
}

// withGPUs counts each GPU once, whether the BMC lists it as a processor, as a PCIe device, or as both with or without a link between them.
func withGPUs(cards []card, processors []processor) (devices []api.PCIDevice) {
	var unlinked []api.PCIDevice
	linked := map[int]bool{}
	for _, p := range processors {
		if p.Status.absent() || (p.ProcessorType != "GPU" && p.ProcessorType != "Accelerator") {
			continue
		}
		model := modelName(p.ID, p.Name, p.Model)
		if i := slices.IndexFunc(cards, func(c card) bool { return samePath(c.path, p.Links.PCIeDevice.Path) }); i >= 0 {
			cards[i].GPU, cards[i].Model, linked[i] = true, cmp.Or(model, cards[i].Model), true
		} else {
			unlinked = append(unlinked, api.PCIDevice{Slot: tidy(p.ID), Class: api.PCIAccelerator, Model: model, GPU: true})
		}
	}
	for i, c := range cards {
		if devices = append(devices, c.PCIDevice); c.GPU && !linked[i] && len(unlinked) > 0 {
			unlinked = unlinked[1:]
		}
	}
	return append(devices, unlinked...)
}

// baseboardProcessors reads NVIDIA's GPU tray, which is a system of its own. Its GPUs are the host's if the BMC has only one.
func (h *handle) baseboardProcessors(ctx context.Context) (found []processor, _ error) {
	all, err := h.members(ctx, link{systemsPath})
	trays := slices.DeleteFunc(slices.Clone(all), func(l link) bool { return !system{path: path.Clean(l.Path)}.isBaseboard() })
	if len(all) != len(trays)+1 {
		return nil, err
	}
	boards, err := getEach[system](ctx, h, trays)
	for _, board := range boards {
		processors, err := getAll[processor](ctx, h, board.Processors)
		if err != nil {
			return nil, err
		}
		found = append(found, processors...)
	}
	return found, err
}

// neighbours reads what the ports of a network adapter have heard by LLDP.
func (h *handle) neighbours(ctx context.Context, l link) (found []api.Neighbour, _ error) {
	adapter, err := get[struct{ Ports link }](ctx, h, l.Path)
	if err != nil {
		return nil, err
	}
	ports, err := getAll[struct {
		Ethernet struct {
			AssociatedMACAddresses []string
			LLDPReceive            struct{ ChassisID, ChassisIDSubtype, PortID, PortIDSubtype, SystemName string }
		}
	}](ctx, h, adapter.Ports)
	for _, port := range ports {
		heard, macs := port.Ethernet.LLDPReceive, port.Ethernet.AssociatedMACAddresses
		if heard.ChassisID == "" || len(macs) == 0 {
			continue
		}
		if mac, err := api.ParseMAC(macs[0]); err == nil {
			found = append(found, api.Neighbour{
				MAC: mac, Chassis: lldpID(heard.ChassisID, heard.ChassisIDSubtype), Port: lldpID(heard.PortID, heard.PortIDSubtype), SystemName: lldp.Text([]byte(heard.SystemName)),
			})
		}
	}
	return found, err
}

// lldpID spells an id as the agent does. Redfish allows a name both as text and as octets with colons between.
func lldpID(id, subtype string) string {
	if mac, err := api.ParseMAC(id); err == nil && (subtype == "MacAddr" || subtype == "") {
		return mac
	}
	if octets, err := hex.DecodeString(strings.ReplaceAll(id, ":", "")); err == nil && len(octets) > 1 && len(id) == 3*len(octets)-1 {
		return lldp.Text(octets)
	}
	return lldp.Text([]byte(id))
}

// health is the BMC's verdict on a drive, under the name that the inventory has for it.
func (d drive) health(name string) api.DiskHealth {
	found := api.DiskHealth{Name: name, Serial: tidy(d.SerialNumber), Source: api.InspectBMC, Health: d.Status.health()}
	if predicted := d.FailurePredicted.on; predicted != nil && *predicted {
		found.Health, found.Problem = api.HealthCritical, "its failure is predicted"
	} else if predicted != nil {
		found.Health = cmp.Or(found.Health, api.HealthOK)
	}
	// Some BMCs give a spinning disk no life left, or 255 for unknown.
	if left := d.PredictedMediaLifeLeftPercent; left != nil && *left <= 100 && d.MediaType != "HDD" {
		found.WearPercent = new(100 - int(*left))
	}
	return found
}
