package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

var accessDenied = []byte("Access denied\n")

// publishImage serves a file, and returns the flags that name it as an image.
func publishImage(t *testing.T, data []byte) []string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }))
	t.Cleanup(server.Close)
	return []string{"--image", server.URL + "/os.raw", "--checksum", fmt.Sprintf("%x", sha256.Sum256(data))}
}

func rebuildArgs(noun, name string, flags []string, more ...string) []string {
	return slices.Concat([]string{noun, "rebuild", name, "--wait"}, flags, more)
}

// wantRebuildRefused runs a rebuild that must fail with the words, and leave the machine and the host as they were.
func (s *site) wantRebuildRefused(h *sim.Host, args []string, words ...string) {
	s.t.Helper()
	counters, before := h.Counters(), s.host(h.Name).Status
	r := s.try(args...)
	// The daemon may poll the power meanwhile, so requests to the BMC are not counted.
	if got := h.Counters(); r.code != 1 || got.MachineCounters != counters.MachineCounters || got.Inserts != counters.Inserts || h.Power() != api.PowerOn {
		s.t.Fatalf("the rebuild exited %d after %d boots and %d disk writes, with the power %s:\n%s%s",
			r.code, got.Boots-counters.Boots, got.DiskWrites-counters.DiskWrites, h.Power(), r.stdout, r.stderr)
	}
	s.wantOutput(r.stderr, words...)
	if got := s.host(h.Name).Status; got.State != api.StateProvisioned || got.Task != "" || got.Deployment.Image != before.Deployment.Image {
		s.t.Fatalf("the host is not as it was: %+v", got)
	}
}

func TestRebuildFromAnErrorMessageLeavesTheOSRunning(t *testing.T) {
	t.Parallel()
	s, denied := startSite(t, sim.Config{}), publishImage(t, accessDenied)
	h := s.rack.Hosts[0]
	s.ctl(s.add(h)...)
	s.ctl(s.provision(h, "--wait")...)
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, denied), `text that starts "Access denied"`, "--allow-unbootable", "Next: ")
	s.expect(0, "before it stopped the OS", "host", "explain", h.Name)

	// Nothing of the refused request is left: not to resume, and not to inherit.
	s.kill()
	s.start()
	s.ctl("host", "retry", h.Name, "--wait")
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, denied), "Access denied")
	s.ctl(rebuildArgs("host", h.Name, nil)...)
	if !s.holdsImage(h.Disks[0]) || h.Counters().ImagesWritten != 2 {
		t.Fatalf("a plain rebuild must write the running image once more: %+v", h.Counters())
	}

	// The consent covers that file again, but no other.
	s.ctl(rebuildArgs("host", h.Name, denied, "--allow-unbootable")...)
	s.ctl(rebuildArgs("host", h.Name, nil)...)
	if !bytes.HasPrefix(readDisk(t, h.Disks[0], 512), accessDenied) {
		t.Error("--allow-unbootable did not write the file")
	}
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, publishImage(t, gzipped(make([]byte, mib)))), "only zeros")
}

func TestUnbootableImageIsNotProvisionedOrClaimed(t *testing.T) {
	t.Parallel()
	s, denied := startSite(t, sim.Config{Disks: []int64{smallDisk}}, "--enable-fake-driver"), publishImage(t, accessDenied)
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--label", "pool=lab")...)
	s.ctl("host", "clean", h.Name, "--wait")
	s.ctl("image", "add", "denied", "--url", denied[1], "--checksum", denied[3], "--wait")
	s.wantOutput(fmt.Sprint(s.imageStatus("denied").Warnings), "would not boot")

	flags, writes := []string{"--image", "denied", "--root-disk", "name=sda", "--wait"}, h.Counters().DiskWrites
	s.expect(1, "--allow-unbootable", append([]string{"host", "provision", h.Name}, flags...)...)
	s.ctl("host", "abort", h.Name, "--wait")
	s.ctl("pool", "create", "lab", "--selector", "pool=lab")
	s.expect(1, "--allow-unbootable", append([]string{"claim", "create", "web"}, flags...)...)
	if got := h.Counters().DiskWrites; got != writes {
		t.Fatalf("%d disk writes", got-writes)
	}
	s.ctl("claim", "rebuild", "web", "--allow-unbootable", "--wait")
	s.wantRebuildRefused(h, rebuildArgs("claim", "web", denied), "--allow-unbootable")
	if got := must(s.client.Claims(home).Get(t.Context(), "web"))(t).Status.State; got != api.ClaimProvisioned {
		t.Errorf("the claim is %s, although its OS still runs", got)
	}
	s.ctl("claim", "delete", "web", "--wait")
	s.ctl(append([]string{"claim", "create", "web", "--allow-unbootable"}, flags...)...)
	s.ctl("claim", "delete", "web", "--wait")
	manifest := "{kind: Claim, name: web, spec: {image: denied, rootDisk: {devicePath: /dev/sda}, allowUnbootable: true}}"
	s.ctl("apply", "-f", saved(t, []byte(manifest)), "--yes")
	s.ctl("claim", "wait", "web")
	if got := h.Counters().ImagesWritten; got != 3 {
		t.Errorf("%d images were written, want one for each way to allow it", got)
	}

	s.ctl("host", "add", "fake", "--bmc", "fake://fake", "--wait")
	s.ctl("host", "provision", "fake", "--image", "denied", "--wait")
}

func TestRebuildIsCheckedAgainstWhatIsKnownOfTheMachine(t *testing.T) {
	t.Parallel()
	// The second disk holds the image, but not its config drive as well.
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, imageBytes}})
	h := s.rack.Hosts[0]
	rebuild := func(flags ...string) []string { return rebuildArgs("host", h.Name, flags) }
	s.ctl(s.add(h)...)
	s.ctl(s.provision(h, "--root-disk", "name=sda", "--wait")...)

	s.wantRebuildRefused(h, rebuild("--root-disk", "serial=typo"), "no disk matches", "/dev/sdb", "--ignore-inventory")
	s.wantRebuildRefused(h, rebuild("--root-disk", "rotational=false"), "2 disks match")
	s.wantRebuildRefused(h, rebuild("--root-disk", "name=sdb"), "/dev/sdb", "config drive, needs")
	s.ctl("host", "set", h.Name, "--keep-disk", "serial=typo")
	s.wantRebuildRefused(h, rebuild(), "of the keep list")
	s.ctl("host", "set", h.Name, "--keep-disk", "name=sda")
	s.wantRebuildRefused(h, rebuild(), "on the keep list")
	s.ctl("host", "set", h.Name, "--keep-disk", "")

	ramdisks := filepath.Join(s.dir, "ramdisks")
	check(t, os.Rename(ramdisks, ramdisks+".away"))
	s.wantRebuildRefused(h, rebuild(), "there is no ramdisk")
	check(t, os.Rename(ramdisks+".away", ramdisks))

	// The disk is replaced by a larger one, which no inventory shows. Later rebuilds remember it.
	check(t, os.Truncate(h.Disks[1], smallDisk))
	s.wantRebuildRefused(h, rebuild("--root-disk", "name=sdb"), "--ignore-inventory")
	s.ctl(rebuild("--root-disk", "name=sdb", "--ignore-inventory", "--config-drive", "nocloud")...) // which outranks the config-2 on sda
	s.ctl(rebuild()...)
	s.wantRebuildRefused(h, rebuild("--root-disk", "name=sda"), "old root disk /dev/sdb has a nocloud config drive")
	if !s.holdsImage(h.Disks[1]) {
		t.Error("the new disk does not hold the image")
	}
	s.ctl("host", "set", h.Name, "--keep-disk", "name=sdb")
	s.wantRebuildRefused(h, rebuild(), "on the keep list")
}

func TestTheAdviceOnAnOldConfigDriveWorks(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, smallDisk}})
	h := s.rack.Hosts[0]
	follow := func() {
		t.Helper()
		for _, try := range must(s.client.Hosts(home).Explain(t.Context(), h.Name))(t).Try {
			s.ctl(strings.Fields(try.Command)[1:]...)
		}
	}
	onto := func(disk string) []string { return s.provision(h, "--root-disk", "name="+disk, "--wait") }
	s.ctl(s.add(h)...)
	s.ctl(onto("sda")...)
	s.expect(1, "old root disk", rebuildArgs("host", h.Name, nil, "--root-disk", "name=sdb")...)
	follow()
	s.ctl(onto("sdb")...)
	s.expect(1, "labelled config-2", rebuildArgs("host", h.Name, nil, "--root-disk", "name=sda", "--ignore-inventory")...)
	follow()
	s.ctl(onto("sda")...)
	s.ctl("host", "set", h.Name, "--cleaning", "none")
	s.ctl("host", "deprovision", h.Name, "--wait")
	s.expect(1, "labelled config-2", onto("sdb")...)
	follow()
	s.ctl(onto("sdb")...)
	s.expect(1, "old root disk", rebuildArgs("host", h.Name, nil, "--root-disk", "name=sda")...)
	follow()
	s.ctl(onto("sda")...)

	s.ctl("host", "set", h.Name, "--keep-disk", "serial="+h.Hardware().Disks[0].Serial)
	s.expect(1, "old root disk", rebuildArgs("host", h.Name, nil, "--root-disk", "name=sdb")...)
	for _, try := range must(s.client.Hosts(home).Explain(t.Context(), h.Name))(t).Try {
		if try.Command != "" {
			t.Errorf("%s is advised, and cannot reach the kept disk", try.Command)
		}
	}
}

func TestRebuildIsCheckedOnAHostThatWasNeverInspected(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "none")...)
	s.ctl(s.provision(h, "--wait")...)
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, nil, "--root-disk", "serial=typo"), "no disk matches", "/dev/sda")
	s.ctl("host", "set", h.Name, "--keep-disk", "serial=typo")
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, nil), "of the keep list")
}

func TestConsentToAnUnbootableImageDoesNotFollowAChecksumFile(t *testing.T) {
	t.Parallel()
	s, denied := startSite(t, sim.Config{}), publishImage(t, accessDenied)
	h, sums := s.rack.Hosts[0], publishImage(t, []byte(denied[3]+"  os.raw\n"))[1]
	s.ctl(s.add(h)...)
	s.ctl("host", "provision", h.Name, "--image", denied[1], "--checksum", sums, "--allow-unbootable", "--wait")
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, nil), "--allow-unbootable")
}

func TestRebuildFromAnUnbootableLiveISOLeavesTheOSRunning(t *testing.T) {
	t.Parallel()
	s, iso := startSite(t, sim.Config{}), serveLiveISO(t)
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "bmc")...)
	s.ctl(iso.provision(h)...)
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, publishImage(t, accessDenied)), "not an ISO 9660", "Access denied")

	dataOnly := slices.Clone(iso.data)
	copy(dataOnly[17*2048:], "\xffCD001") // the descriptors end with no boot record
	flags := publishImage(t, dataOnly)
	s.wantRebuildRefused(h, rebuildArgs("host", h.Name, flags), "no El Torito boot record", "--allow-unbootable")
	iso.checkServed(t, h.Media())
	s.ctl(rebuildArgs("host", h.Name, flags, "--allow-unbootable")...)
}
