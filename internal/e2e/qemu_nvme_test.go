//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

// One boot shows all that needs a real kernel and unusual hardware.
func TestQEMUSlowNVMeNamespacesAndServerDevices(t *testing.T) {
	t.Parallel()
	const size = 33 << 20 // whole blocks of 512 bytes, with 16 of metadata or without
	dir, oldData := t.TempDir(), bytes.Repeat([]byte{0xa5}, 4)
	secondPort := filepath.Join(dir, "ttyS1")
	args := []string{
		"-device", "nvme-subsys,id=drive", "-device", "nvme,serial=MANY,subsys=drive",
		"-serial", "file:" + secondPort, "-rtc", "base=2011-01-01",
		"-device", "ipmi-bmc-sim,id=bmc", "-device", "isa-ipmi-kcs,bmc=bmc", "-global", "ICH9-LPC.noreboot=off",
	}
	namespaces := []struct {
		options     string
		restriction api.DiskRestriction
	}{
		{"", ""},
		{",detached=on", api.DiskDetached},
		{",ms=16,mset=1", api.DiskForeignFormat},
		{",ms=16,mset=1,pi=1,detached=on", api.DiskDetached},
		{",zoned=on,zoned.zone_size=1M,zoned.zone_capacity=768K,zoned.max_open=2,zoned.max_active=2", api.DiskZoned},
		// These are kept at first.
		{"", ""},
		{",detached=on", api.DiskDetached},
	}
	const firstKept = 5
	file := func(i int) string { return filepath.Join(dir, fmt.Sprint("namespace", i+1)) }
	wantDisks := map[string]api.DiskRestriction{}
	for i, ns := range namespaces {
		data := bytes.Repeat([]byte{0xa5}, size)
		for at := 0; at < size && ns.restriction == api.DiskZoned; at += 1 << 20 {
			clear(data[at:][768<<10 : 1<<20]) // nothing can be written beyond a zone's capacity
		}
		check(t, os.WriteFile(file(i), data, 0o600))
		args = append(args, "-drive", fmt.Sprintf("if=none,id=ns%d,format=raw,discard=unmap,file=%s", i, file(i)),
			"-device", fmt.Sprintf("nvme-ns,drive=ns%d,nsid=%d%s", i, i+1, ns.options))
		wantDisks[fmt.Sprint(i+1)] = ns.restriction
	}
	g := startGuest(t, sim.Config{Disks: []int64{64 << 20}, QEMUArgs: args})
	checkDisks := func(when string, inv api.Inventory) {
		t.Helper()
		got := map[string]api.DiskRestriction{}
		for _, disk := range inv.Disks {
			if _, id, ok := strings.Cut(disk.BusPath, "-nvme-"); ok && disk.Serial == "MANY" && disk.SizeBytes >= 32<<20 {
				got[id] = disk.Restriction
			}
		}
		if !maps.Equal(got, wantDisks) {
			t.Fatalf("%s the disks are %+v, ignoring %+v; want the namespaces %q", when, inv.Disks, inv.Ignored, wantDisks)
		}
	}
	inv := g.enrol()
	checkDisks("at first", inv)

	keep := []string{"host", "set", g.Name}
	for _, disk := range inv.Disks {
		if strings.HasSuffix(disk.BusPath, "-nvme-6") || strings.HasSuffix(disk.BusPath, "-nvme-7") {
			keep = append(keep, "--keep-disk", "path=/dev/disk/by-path/"+disk.BusPath)
		}
	}
	g.daemon.ctl(keep...)
	g.work("clean", "--mode", "metadata")
	for i := range firstKept {
		if data := must(os.ReadFile(file(i)))(t); bytes.Contains(data[:8<<20], oldData) || data[16<<20] != 0xa5 {
			t.Errorf("a metadata wipe left the start of namespace %d, or took its middle", i+1)
		}
	}

	g.work("clean", "--mode", "full")
	for i := firstKept; i < len(namespaces); i++ {
		if bytes.Count(must(os.ReadFile(file(i)))(t), oldData) != size/len(oldData) {
			t.Errorf("the wipes of its neighbours changed namespace %d, which is kept", i+1)
		}
	}

	g.daemon.ctl("host", "set", g.Name, "--keep-disk", "")
	g.work("clean", "--mode", "full")
	status := g.daemon.host(g.Name).Status
	if status.Disks != api.DisksErased {
		t.Errorf("the disks are %s, want erased", status.Disks)
	}
	for _, entry := range status.Wipe.Disks {
		want := api.WipeNVMeFormat
		if entry.Disk.Restriction == api.DiskZoned {
			want = api.WipeOverwrite // QEMU refuses to format one, and the report must show that it was asked
		}
		if entry.Disk.Serial == "MANY" && (entry.Method != want || !strings.Contains(string(entry.Method)+entry.Detail, "nvme-format")) {
			t.Errorf("the report has %+v", entry)
		}
	}
	for i := range namespaces {
		if n := bytes.Count(must(os.ReadFile(file(i)))(t), oldData); n > 0 {
			t.Errorf("namespace %d still has %d bytes of its data or metadata", i+1, 4*n)
		}
	}
	g.work("inspect")
	checkDisks("after the wipes", g.inventory())

	image := filepath.Join(g.rack.ImagesDir, "sample.raw")
	check(t, sim.SampleImage(image, 32<<20))
	g.provision(image, "--root-disk", "path=/dev/sda")
	log := g.daemon.ctl("host", "logs", g.Name)
	for _, want := range []string{
		`kernel: \[[\d.]+\] \S`, `the BMC's watchdog is not running`, `the kernel feeds the watchdog iTCO_wdt`,
		`set the hardware clock from 2011-01-01T\S+ to ` + time.Now().UTC().Format("2006"),
	} {
		if !regexp.MustCompile(want).MatchString(log) {
			t.Errorf("the host's log lacks `%s`:\n%s", want, log)
		}
	}
	if shown := must(os.ReadFile(secondPort))(t); !bytes.Contains(shown, []byte("hostagent: write: done")) {
		t.Errorf("the second serial port shows:\n%s", shown)
	}
}
