//go:build linux

package linux

import (
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func testDevices(t *testing.T, sys tree, cmdline string, insert func(name, options string) error) *devices {
	files{
		"modules.dep":     "hba.ko.zst: scsi_mod.ko.zst\nscsi_mod.ko.zst:\nsd_mod.ko.zst: scsi_mod.ko.zst\ncrc.ko.zst:\nlate.ko.zst: hba.ko.zst\nbad_nic.ko.zst:\nunused.ko.zst:\n",
		"modules.softdep": "softdep hba pre: crc post: late\n",
		"modules.alias":   "alias pci:v1000d*sv* hba\nalias scsi:t-0x0[0-7]* sd_mod\nalias pci:v8086* bad_nic\nalias pci:v9999* unused\nalias pci:v9005* crc\n",
	}.write(t, sys, "lib")
	log := &console{out: io.Discard}
	m, err := readModules(sys.path("lib"), cmdline, func(file, options string) error { return insert(moduleName(file), options) }, log)
	expect.NoError(t, err)
	return newDevices(sys, m, log)
}

func TestScanLoadsEachModuleOnceAfterWhatItNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := tree(t.TempDir())
		files{"a/modalias": "pci:v1000d5/Dsv1\n", "b/modalias": "pci:v8086d1\n", "c/modalias": "pci:v1000d6sv1\n"}.write(t, sys, pciDevices)
		var loaded []string
		d := testDevices(t, sys, "quiet scsi-mod.scan=sync modprobe.blacklist=x,bad-nic", func(name, options string) error {
			loaded = append(loaded, strings.TrimSpace(name+" "+options))
			return map[string]error{"crc": unix.ENODEV, "late": unix.EKEYREJECTED}[name]
		})
		d.scan()
		synctest.Wait()
		files{"scsi/devices/0:0:0:0/modalias": "scsi:t-0x00\n"}.write(t, sys, "sys/bus")
		d.scan()
		synctest.Wait()
		if want := []string{"crc", "scsi_mod scan=sync", "hba", "late", "sd_mod"}; !slices.Equal(loaded, want) {
			t.Errorf("loaded %q, want %q", loaded, want)
		}
		if log := d.log.backlog(); len(log) != 1 || !strings.Contains(log[0], "module late") {
			t.Errorf("logged %q", log)
		}
	})
}

func TestSlowDriverHoldsUpOnlyStorageAndOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sys := tree(t.TempDir())
		files{
			"a/modalias": "pci:v9999", "a/class": "0x010400", "b/modalias": "pci:v9005", "b/class": "0x010700",
			"c/modalias": "pci:v8086", "c/class": "0x020000",
		}.write(t, sys, pciDevices)
		var started sync.Map
		began := time.Now()
		d := testDevices(t, sys, "", func(name, _ string) error {
			started.Store(name, time.Since(began))
			time.Sleep(time.Minute)
			return nil
		})
		d.scan()
		d.settle(t.Context(), d.busy)
		for name, want := range map[string]time.Duration{"unused": 0, "crc": headStart, "bad_nic": 0} {
			if got, _ := started.Load(name); got != want {
				t.Errorf("%s began to load after %v, want %s", name, got, want)
			}
		}
		if took := time.Since(began); took < time.Minute+headStart || took > time.Minute+headStart+quietPeriod {
			t.Errorf("it settled after %s", took)
		}
	})
}

func TestSettle(t *testing.T) {
	for _, c := range []struct {
		name   string
		disks  []time.Duration // when each appears
		files  files
		expect time.Duration
	}{
		{"no disk", nil, nil, firstDiskWait},
		{"late disks", []time.Duration{20 * time.Second, 22 * time.Second}, nil, 22*time.Second + quietPeriod},
		{"slow NVMe", []time.Duration{time.Second}, files{"sys/class/nvme/nvme0/state": "connecting\n"}, settleLimit},
	} {
		synctest.Test(t, func(t *testing.T) {
			sys := tree(t.TempDir())
			c.files.write(t, sys, "")
			d := testDevices(t, sys, "", nil)
			d.scan()
			for i, at := range c.disks {
				time.AfterFunc(at-time.Millisecond, func() { addDisk(t, sys, "vd"+string(rune('a'+i)), pciRoot+"0000:00:04.0", nil) })
			}
			began := time.Now()
			if d.settle(t.Context(), d.busy); time.Since(began) != c.expect {
				t.Errorf("%s: settled after %s, want %s", c.name, time.Since(began), c.expect)
			}
		})
	}
}
