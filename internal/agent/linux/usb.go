//go:build linux

package linux

import (
	"encoding/binary"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

var (
	// bmcNamePattern matches what BMCs call their USB devices. It is for USB only,
	// since RAID volumes and VMware's disks are "Virtual Disk" too.
	bmcNamePattern = regexp.MustCompile(`(?i)virtual|idrac|openbmc|file-stor gadget|lun \d+ media \d`)
	// bmcUSBVendors are AMI, ATEN, Avocent, Raritan and Linux's own gadget.
	bmcUSBVendors = []string{"046b", "0557", "0624", "14dd", "1d6b"}
	// bmcNICs are those of iDRAC, iLO, XClarity and Supermicro, and Linux's Ethernet gadget as other BMCs run it.
	bmcNICs = []string{"413c:a102", "03f0:2927", "04b3:4010", "0b1f:03ee", "0525:a4a1", "0525:a4a2"}
)

// usbDevice returns the nearest USB device above a device, or "". It has to be
// the nearest, since real drives and NICs can hang off a BMC's hub.
func (t tree) usbDevice(device string) string {
	for dir := device; dir != "" && dir != "."; dir = path.Dir(dir) {
		if t.exists(dir, "idVendor") {
			return dir
		}
	}
	return ""
}

func (t tree) isBMCDrive(device string, disk api.Disk) bool {
	usb := t.usbDevice(device)
	return usb != "" && (slices.Contains(bmcUSBVendors, t.text(usb, "idVendor")) ||
		bmcNamePattern.MatchString(disk.Vendor+" "+disk.Model+" "+t.text(usb, "product")))
}

// isBMCNIC is true of the USB link between a machine and its BMC. It leads
// nowhere else, and its MAC is often the same in every machine of a model.
func (t tree) isBMCNIC(device string) bool {
	usb := t.usbDevice(device)
	// A BMC has no Ethernet chip, so it speaks a standard protocol. ATEN also makes real adapters.
	if driver := t.driver(device); usb == "" || (!strings.HasPrefix(driver, "cdc_") && driver != "rndis_host") {
		return false
	}
	vendor := t.text(usb, "idVendor")
	id := vendor + ":" + t.text(usb, "idProduct")
	return slices.Contains(bmcUSBVendors, vendor) || slices.Contains(bmcNICs, id) ||
		bmcNamePattern.MatchString(t.text(usb, "product")) || slices.Contains(hostInterfaces(t.bytes(smbiosFile)), id)
}

// hostInterfaces returns the USB ids that an SMBIOS table gives for the BMC's Redfish host interface.
func hostInterfaces(table []byte) (ids []string) {
	const typeHostInterface, network, usb, usbV2 = 42, 0x40, 2, 4
	for s := range smbiosStructures(table) {
		if s[0] != typeHostInterface || len(s) < 12 || s[4] != network || (s[6] != usb && s[6] != usbV2) {
			continue
		}
		id := s[7:]
		if s[6] == usbV2 { // its length comes first
			id = id[1:]
		}
		ids = append(ids, fmt.Sprintf("%04x:%04x", binary.LittleEndian.Uint16(id), binary.LittleEndian.Uint16(id[2:])))
	}
	return ids
}
