//go:build linux

package linux

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
)

func TestWhatMayHoldDataIsOpaque(t *testing.T) {
	pci := func(class, vendor, device string) files {
		return files{pciDevices + "/a/class": class, pciDevices + "/a/vendor": vendor, pciDevices + "/a/device": device}
	}
	for name, c := range map[string]struct {
		files, disk files
		opaque      string
	}{
		"a PERC with no driver":  {files: pci("0x010400", "0x1000", "0x00a5"), opaque: "pci-a"},
		"a PEX switch":           {files: pci("0x010700", "0x1000", "0xc010")},
		"its empty slot":         {files: pci("0x018000", "0x1000", "0x02b2")},
		"another vendor's c010":  {files: pci("0x010700", "0x9005", "0xc010"), opaque: "pci-a"},
		"Emulex iSCSI":           {files: pci("0x018000", "0x19a2", "0x0712")},
		"newer Emulex iSCSI":     {files: pci("0x018000", "0x10df", "0x0722")},
		"Chelsio iSCSI":          {files: pci("0x010000", "0x1425", "0x5501")},
		"NVMe behind AHCI":       {files: files{pciDevices + "/a/remapped_nvme": "1\n"}, opaque: "pci-a"},
		"persistent memory":      {files: files{"proc/iomem": "1000-1fff : Persistent Memory\n"}, opaque: "pmem"},
		"sectors of 520 bytes":   {disk: files{"size": "0\n", "removable": "0\n", "serial": "S"}, opaque: "pci-0000:01:00.0-scsi-0:0:1:0 (serial S)"},
		"a write-protected disk": {disk: files{"ro": "1\n"}, opaque: "pci-0000:01:00.0-scsi-0:0:1:0"},
		"an empty card reader":   {disk: files{"size": "0\n", "removable": "1\n"}},
	} {
		sys := tree(t.TempDir())
		if c.files.write(t, sys, ""); c.disk != nil {
			addDisk(t, sys, "sda", pciRoot+"0000:01:00.0/host0/0:0:1:0", c.disk)
		}
		inv, opaque := sys.inventory(), ""
		for _, device := range inv.Ignored {
			if device.Opaque {
				opaque += device.Name
			}
		}
		if opaque != c.opaque || len(inv.Disks) != 0 {
			t.Errorf("%s: got %+v, ignoring %+v; want %q to be opaque", name, inv.Disks, inv.Ignored, c.opaque)
		}
	}
}

func TestSlowStorageIsWaitedForAndThenReported(t *testing.T) {
	const hba = pciRoot + "0000:01:00.0"
	probing := files{pciDevices + "/0000:01:00.0": "->" + hba, hba + "/class": "0x010400", hba + "/modalias": "pci:v1000dsv", hba + "/driver": "->drivers/hba"}
	for name, c := range map[string]struct {
		files            files
		probe, wait      time.Duration
		opaque, starting bool
	}{
		"nothing":              {},
		"a slow driver":        {probing, time.Minute, time.Minute + quietPeriod, false, false},
		"a driver that hangs":  {probing, time.Hour, settleLimit, true, true},
		"a NIC's that hangs":   {files: files{pciDevices + "/a/class": "0x020000", pciDevices + "/a/modalias": "pci:v8086"}, probe: time.Hour},
		"NVMe in a reset":      {files{"sys/class/nvme/nvme0/state": "resetting"}, 0, settleLimit, true, true},
		"NVMe that is dead":    {files{"sys/class/nvme/nvme0/state": "dead"}, 0, 0, true, false},
		"a slow SATA link":     {files{"sys/class/scsi_host/host0/state": "recovery"}, 0, settleLimit, true, true},
		"a drive spinning up":  {files{"sys/bus/scsi/devices/0:0:0:0/driver": "->drivers/sd"}, 0, settleLimit, true, true},
		"a RAID array's drive": {files: files{"sys/bus/scsi/devices/0:0:0:0/type": "0"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			sys := tree(t.TempDir())
			c.files.write(t, sys, "")
			addDisk(t, sys, "vda", pciRoot+"0000:00:04.0", nil)
			d := testDevices(t, sys, "", func(name, _ string) error {
				if name == "hba" || name == "bad_nic" {
					time.Sleep(c.probe)
				}
				return nil
			})
			d.scan()
			began := time.Now()
			inv, err := (&machine{sys: sys, devices: d, namespaces: namespaces{sys: sys}}).Inventory(t.Context())
			opaque := slices.ContainsFunc(inv.Ignored, func(d api.IgnoredDisk) bool { return d.Opaque })
			starting := slices.ContainsFunc(inv.Ignored, func(d api.IgnoredDisk) bool { return d.Starting })
			if err != nil || (time.Since(began)-c.wait).Abs() > time.Second || opaque != c.opaque || starting != c.starting {
				t.Errorf("%s: after %s got %v, ignoring %+v", name, time.Since(began), err, inv.Ignored)
			}
			time.Sleep(time.Hour)
		})
	}
}

func TestBMCsUSBLinkIsNoNIC(t *testing.T) {
	const hub = pciRoot + "0000:00:14.0/usb1/1-1/"
	for name, c := range map[string]struct {
		id, driver, smbios string
		isNIC              bool
	}{
		"iDRAC":                   {"413c:a102", "cdc_ether", "", false},
		"iLO":                     {"03f0:2927", "cdc_ncm", "", false},
		"XClarity":                {"04b3:4010", "cdc_ether", "", false},
		"Supermicro":              {"0b1f:03ee", "rndis_host", "", false},
		"AMI":                     {"046b:ffb0", "cdc_ether", "", false},
		"OpenBMC":                 {"1d6b:0103", "cdc_ncm", "", false},
		"one that SMBIOS names":   {"1234:5678", "cdc_ether", "\x2a\x0c\x00\x00\x40\x05\x02\x34\x12\x78\x56\x00\x00\x00", false},
		"the same in version 2":   {"1234:5678", "cdc_ether", "\x2a\x0c\x00\x00\x40\x06\x04\x0d\x34\x12\x78\x56\x00\x00", false},
		"an adapter on its hub":   {"0bda:8153", "cdc_ether", "\x2a\x0c\x00\x00\x40\x05\x02\x34\x12\x78\x56\x00\x00\x00", true},
		"an adapter made by ATEN": {"0557:2009", "asix", "", true},
	} {
		sys := tree(t.TempDir())
		files{
			hub + "idVendor": "046b", hub + "1-1.1/idVendor": c.id[:4], hub + "1-1.1/idProduct": c.id[5:], smbiosFile: c.smbios,
			hub + "1-1.1/1-1.1:1.0/driver": "->drivers/" + c.driver, "sys/class/net/usb0/device": "->" + hub + "1-1.1/1-1.1:1.0",
			"sys/class/net/usb0/type": "1", "sys/class/net/usb0/address": "be:3a:f2:b6:05:9f",
		}.write(t, sys, "")
		if nics := sys.nics(); (len(nics) == 1) != c.isNIC {
			t.Errorf("%s: the NICs are %+v", name, nics)
		}
	}
}

// kmsg is /dev/kmsg. Its function returns each record in turn, and then "".
type kmsg func(n int) string

func (k kmsg) reader() io.Reader { return &kmsgReader{record: k} }

type kmsgReader struct {
	record kmsg
	n      int
}

func (r *kmsgReader) Read(p []byte) (int, error) {
	r.n++
	switch record := r.record(r.n - 1); record {
	case "":
		return 0, io.EOF
	case "lost":
		return 0, &os.PathError{Err: unix.EPIPE}
	default:
		return copy(p, record), nil
	}
}

func TestKernelLog(t *testing.T) {
	records := kmsg(func(n int) string {
		return []string{
			"6,1,1000,-;a device was found\n", "4,2,1500000,-;a warning; with more\n SUBSYSTEM=pci\n", "lost",
			"3,9,2000000,-,caller=T1;firmware: failed to load\n", "11,10,3000000,-;hostagent: starting\n", "",
		}[n]
	})
	log, port := &console{out: io.Discard}, &bytes.Buffer{}
	_ = forwardKernelLog(records.reader(), log)
	var sent []string
	log.follow(func(line string) { sent = append(sent, line) })
	log.printf("a later line")
	if want := []string{"kernel: [1.500] a warning; with more", "kernel: [2.000] firmware: failed to load", "a later line"}; !slices.Equal(sent, want) {
		t.Errorf("the daemon got %q, want %q", sent, want)
	}
	_ = mirrorKernelLog(records.reader(), port)
	if want := "[2.000] firmware: failed to load\r\n[3.000] hostagent: starting\r\n"; port.String() != want {
		t.Errorf("the port got %q, want %q", port, want)
	}
}

func TestKernelCannotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &console{out: io.Discard}
		_ = forwardKernelLog(kmsg(func(n int) string {
			if n == 5000 {
				time.Sleep(kernelPause)
			} else if n > 5000 {
				return ""
			}
			return "3,1,0,-;I/O error\n"
		}).reader(), log)
		if lines := log.backlog(); len(lines) != kernelBurst+1 || !strings.Contains(lines[kernelBurst], fmt.Sprint(5000-kernelBurst, " earlier")) {
			t.Errorf("got %d lines, ending with %q", len(lines), lines[len(lines)-1])
		}
	})
}

func TestSecondPortIsMirroredUnlessItIsAConsole(t *testing.T) {
	for c, want := range map[[2]string]bool{{"4", "tty0 ttyS0"}: true, {"4", "tty0 ttyS1"}: false, {"0", "tty0 ttyS0"}: false} {
		sys := tree(t.TempDir())
		if (files{"ttyS1/type": c[0], "console/active": c[1]}).write(t, sys, "sys/class/tty"); sys.needsMirror() != want {
			t.Errorf("a port of type %s, with the consoles %s: want %t", c[0], c[1], want)
		}
	}
}

func TestOnlyARunningWatchdogIsFed(t *testing.T) {
	for name, c := range map[string]struct {
		use    byte
		err    error
		resets int
		said   string
	}{
		"armed for the OS's load": {0x43, nil, 12, "the agent feeds it"},
		"set up, and stopped":     {0x03, nil, 0, "is not running"},
		"a BMC that is busy":      {0x43, errors.New("busy"), 0, "cannot be fed: busy"},
		"no BMC":                  {0, os.ErrNotExist, 0, ""},
	} {
		resets, log := 0, &console{out: io.Discard}
		w := &bmcWatchdog{log: log, ask: func(command byte) ([]byte, error) {
			if command == 0x22 {
				resets++
			} else if command != 0x25 {
				t.Errorf("%s: it sent the command %#x", name, command)
			}
			return []byte{c.use, 1, 0, 0, 0x70, 0x17, 0x70, 0x17}, c.err
		}}
		for range 12 {
			w.feed()
		}
		if said := log.backlog(); resets != c.resets || len(said) != min(len(c.said), 1) || !strings.Contains(strings.Join(said, ""), c.said) {
			t.Errorf("%s: it fed it %d times, and said %q", name, resets, said)
		}
	}
}
