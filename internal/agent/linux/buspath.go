//go:build linux

package linux

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
)

var (
	pciPattern = regexp.MustCompile(`^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	usbPattern = regexp.MustCompile(`^\d+-([\d.]+:\d+\.\d+)$`)
	ataPattern = regexp.MustCompile(`^ata\d+$`)
)

// busPath returns the name that udev gives a disk under /dev/disk/by-path.
func (t tree) busPath(device, nvmeNamespace string) string {
	var names []string
	parts := strings.Split(device, "/")
	for i, part := range parts {
		switch {
		case pciPattern.MatchString(part):
			if i+1 == len(parts) || !pciPattern.MatchString(parts[i+1]) { // else a bridge
				names = append(names, "pci-"+part)
			}
		case i > 0 && parts[i-1] == "platform":
			names = append(names, "platform-"+part)
		case usbPattern.MatchString(part):
			names = append(names, "usb-0:"+usbPattern.FindStringSubmatch(part)[1])
		}
	}
	switch {
	case len(names) == 0:
		return ""
	case nvmeNamespace != "":
		names = append(names, "nvme-"+nvmeNamespace)
	case hctlPattern.MatchString(path.Base(device)):
		names = append(names, t.scsiPath(device))
	}
	return strings.Join(names, "-")
}

func (t tree) scsiPath(device string) string {
	var host, channel, target, lun int
	_, _ = fmt.Sscanf(path.Base(device), "%d:%d:%d:%d", &host, &channel, &target, &lun) // the pattern has matched
	// Host numbers depend on the order of probing, so count from the controller's first.
	first := host
	for dir := device; dir != "."; dir = path.Dir(dir) {
		switch name := path.Base(dir); {
		case strings.HasPrefix(name, "end_device-"):
			return fmt.Sprintf("sas-%s-lun-%d", t.sasPort(dir), lun)
		case ataPattern.MatchString(name):
			port := t.text(dir, "ata_port", name, "port_no")
			if channel != 0 { // behind a port multiplier
				return fmt.Sprintf("ata-%s.%d.0", port, channel)
			}
			return fmt.Sprintf("ata-%s.%d", port, target)
		case name == "host"+strconv.Itoa(host):
			for _, sibling := range t.list(path.Dir(dir)) {
				if n, err := strconv.Atoi(strings.TrimPrefix(sibling, "host")); err == nil {
					first = min(first, n)
				}
			}
		}
	}
	return fmt.Sprintf("scsi-%d:%d:%d:%d", host-first, channel, target, lun)
}

func (t tree) sasPort(end string) string {
	attribute := func(dir, name string) string { return t.text(dir, "sas_device", path.Base(dir), name) }
	port := path.Dir(end)
	if t.number(port, "sas_port", path.Base(port), "num_phys") > 1 {
		return attribute(end, "sas_address")
	}
	phy := "phy" + attribute(end, "phy_identifier")
	if expander := attribute(path.Dir(port), "sas_address"); expander != "" {
		return "exp" + expander + "-" + phy
	}
	return phy
}
