package pci

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// consoleVendors make the plain VGA of BMCs and of virtual machines: ASPEED, Matrox, Huawei,
// XGI, Silicon Motion, and then QEMU's three, Cirrus, VMware and Hyper-V.
var consoleVendors = []string{"1a03", "102b", "19e5", "18ca", "126f", "1234", "1af4", "1b36", "1013", "15ad", "1414"}

// IsGPU reports whether a device is a GPU or another accelerator.
func IsGPU(d api.PCIDevice) bool {
	es1000 := d.VendorID == "1002" && d.DeviceID == "515e" // the console of older servers, from a maker of real GPUs
	return d.Class == api.PCIAccelerator || (d.Class == api.PCIDisplay && !es1000 && !slices.Contains(consoleVendors, d.VendorID))
}
