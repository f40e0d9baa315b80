package kmod

import (
	"slices"
	"strings"
)

// wantedFolders are taken whole. The last two hold an operator's own drivers.
var wantedFolders = []string{
	"kernel/drivers/net/ethernet/", "kernel/drivers/net/phy/", "kernel/drivers/net/mdio/",
	"kernel/drivers/ata/", "kernel/drivers/scsi/", "kernel/drivers/message/fusion/",
	"kernel/drivers/pci/controller/",
	"updates/", "extra/",
}

var wantedNames = strings.Fields(`
	efivarfs button evdev
	wdat_wdt iTCO_wdt lpc_ich i2c_i801 sp5100_tco hpwdt sbsa_gwdt i6300esb
	ipmi_si ipmi_ssif ipmi_devintf i2c_designware_platform i2c_tegra rtc_efi
	bonding 8021q
	ext4 xfs btrfs vfat nls_cp437 nls_ascii
	nvme mtip32xx mmc_block sdhci_pci sdhci_acpi
	xhci_pci xhci_pci_renesas xhci_plat_hcd ehci_pci ehci_platform ohci_pci uhci_hcd usb_storage uas
	cdc_ether cdc_ncm r8152 ax88179_178a asix
	virtio_pci virtio_mmio virtio_net virtio_blk virtio_rng
	vmxnet3 hv_netvsc xen_netfront xen_blkfront
`)

// unwantedNames are left out of the wanted folders.
var unwantedNames = strings.Fields(
	// Fibre Channel, FCoE and iSCSI reach volumes that other machines may be using.
	`lpfc qla2xxx tcm_qla2xxx qla4xxx bfa csiostor fnic efct qedf qedi bnx2fc bnx2i be2iscsi mptfc
	cxgb3i cxgb4i libcxgbi fcoe libfcoe libfc iscsi_tcp libiscsi libiscsi_tcp iscsi_boot_sysfs
	scsi_transport_fc scsi_transport_iscsi scsi_transport_srp ` +
		// Tapes, changers, switch chips, offloads and test drivers.
		`st ch sg scsi_debug mlxsw_spectrum prestera prestera_pci chtls ch_ipsec ch_ktls`)

// requested lists modules that a driver asks modprobe for while it runs, with
// no word of that in its .modinfo. The ramdisk has no modprobe.
var requested = map[string]string{
	"ipmi_si":   "post: ipmi_devintf",
	"ipmi_ssif": "post: ipmi_devintf",
	"mlx4_core": "post: mlx4_en",
	"tg3":       "pre: broadcom",
}

// providerFolders hold the modules that a soft dependency can name by an alias,
// such as crc32c. Reading only these saves unpacking thousands of others.
var providerFolders = []string{"kernel/crypto/", "kernel/lib/", "kernel/arch/"}

func wanted(name, file string) bool {
	isPCCard := strings.Contains(file, "/pcmcia/") || strings.HasSuffix(name, "_cs")
	if isPCCard || slices.Contains(unwantedNames, name) {
		return false
	}
	return slices.Contains(wantedNames, name) || inAny(file, wantedFolders)
}

func inAny(file string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(file, folder) })
}
