package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func arrayOn(t *testing.T, disk string) string {
	t.Helper()
	device := must(images.OpenDevice(disk, 512))(t)
	defer device.Close()
	return images.MirrorOf(device)
}

// wantMirror checks the status and the disks of a host whose OS is up on the first and one other.
func (s *site) wantMirror(h *sim.Host, second int) {
	s.t.Helper()
	d, disks := s.host(h.Name).Status.Deployment, h.Hardware().Disks
	if !d.Mirror || d.RootDisk.Serial != disks[0].Serial || d.MirrorDisk.Serial != disks[second].Serial {
		s.t.Fatalf("the deployment is on %+v and %+v, want disks 0 and %d", d.RootDisk, d.MirrorDisk, second)
	}
	if !s.holdsImage(h.Disks[0]) || !s.holdsImage(h.Disks[second]) {
		s.t.Error("a half lacks the image")
	}
	console := string(must(os.ReadFile(h.Console))(s.t))
	s.wantOutput(console[strings.LastIndex(console, "write: done"):], "os: the root is on a mirror [UU]")
}

func (s *site) wantQuestion(h *sim.Host, verb api.Verb, o api.ActionOptions, parts ...string) {
	s.t.Helper()
	actions := must(s.client.Hosts(home).Actions(s.t.Context(), h.Name, o))(s.t)
	s.wantOutput(actions[slices.IndexFunc(actions, func(a api.Action) bool { return a.Verb == verb })].Summary, parts...)
}

// imageWithoutMdadm returns the flags for a copy of the site's image whose initramfs lacks it.
func (s *site) imageWithoutMdadm() []string {
	image := bytes.ReplaceAll(s.image, []byte("sbin/mdadm"), []byte("sbin/other"))
	check(s.t, os.WriteFile(filepath.Join(s.rack.ImagesDir, "plain.raw"), image, 0o600))
	return []string{"--image", s.rack.ImagesURL + "/plain.raw", "--checksum", fmt.Sprintf("%x", sha256.Sum256(image))}
}

func TestMirrorFromProvisionToWipe(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, smallDisk, smallDisk}})
	h := s.rack.Hosts[0]
	rebuild := func(flags ...string) []string { return append([]string{"host", "rebuild", h.Name, "--wait"}, flags...) }
	storeData(t, h.Disks[1])
	s.ctl(s.add(h)...)
	third := api.Mirroring{MirrorDisk: api.DiskHints{DevicePath: "/dev/sdc"}}
	s.wantQuestion(h, api.VerbProvision, api.ActionOptions{RootDisk: firstDisk, Mirroring: third}, "root disk /dev/sda (serial", "its mirror /dev/sdc (serial")
	s.ctl(s.provision(h, append(byKexec, "--root-disk", "name=sda", "--mirror-disk", "name=sdc", "--wait")...)...)
	s.wantMirror(h, 2)
	s.wantOutput(s.ctl("host", "get", h.Name), "Mirror:", "/dev/sdc")

	// An image that would run on one half is refused while the old OS still runs.
	before := h.Counters()
	s.expect(1, "has no mdadm", rebuild(s.imageWithoutMdadm()...)...)
	s.ctl("host", "set", h.Name, "--keep-disk", "name=sdc")
	s.expect(1, "half of an earlier mirror", rebuild("--mirror=false")...)
	if now := h.Counters(); now.Boots != before.Boots || now.DiskWrites != before.DiskWrites || h.Power() != api.PowerOn {
		t.Error("the refused rebuilds have touched the machine")
	}
	s.ctl("host", "set", h.Name, "--keep-disk", "")

	old := arrayOn(t, h.Disks[0])
	s.ctl(rebuild()...)
	s.wantMirror(h, 2)
	if arrayOn(t, h.Disks[2]) == old {
		t.Error("the new array could take in a half of the old")
	}

	s.wantQuestion(h, api.VerbRebuild, api.ActionOptions{Mirroring: api.Mirroring{Mirror: new(false)}}, "clear what is left of an earlier mirror on /dev/sdc")
	s.ctl(rebuild("--mirror=false")...)
	if d := s.host(h.Name).Status.Deployment; d.Mirror || arrayOn(t, h.Disks[0])+arrayOn(t, h.Disks[2]) != "" || !s.wiped(h.Disks[2]) {
		t.Error("some of the mirror is left")
	}

	// What was a half is now the OS's to keep data on, and neither a rebuild nor the spec takes it unasked.
	storeData(t, h.Disks[2])
	s.ctl("host", "set", h.Name, "--mirror", "--keep-disk", "name=sdb")
	s.ctl(rebuild()...)
	s.expect(1, "the OS may keep data there", rebuild("--mirror")...)
	if copiesOfData(t, h.Disks[1]) != 2 || copiesOfData(t, h.Disks[2]) != 2 {
		t.Error("a data disk has lost data")
	}
	s.ctl(rebuild("--mirror-disk", "name=sdc")...)
	s.wantMirror(h, 2)

	s.ctl("host", "deprovision", h.Name, "--wait")
	if arrayOn(t, h.Disks[0])+arrayOn(t, h.Disks[2]) != "" {
		t.Error("the wipe has left a superblock")
	}
}

func TestMirrorTakesNoDataDiskAndNoImageWithoutMdadm(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, smallDisk}})
	h := s.rack.Hosts[0]
	storeData(t, h.Disks[1])
	s.ctl(s.add(h, "--mirror", "--root-disk", "name=sda")...)
	s.expect(1, "it is not blank", s.provision(h, "--wait")...)
	s.wantOutput(s.ctl("host", "explain", h.Name), "--mirror-disk")
	s.ctl("host", "abort", h.Name, "--wait")
	s.ctl("host", "set", h.Name, "--mirror-disk", "name=sdb")
	s.expect(1, "has no mdadm", append([]string{"host", "provision", h.Name, "--allow-unbootable", "--wait"}, s.imageWithoutMdadm()...)...)
	if n := h.Counters().DiskWrites; n != 0 {
		t.Errorf("%d writes were made", n)
	}
}

func TestHalvesThatHostdDidNotPick(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, smallDisk, smallDisk}})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h)...)
	s.ctl(s.provision(h, "--root-disk", "name=sda", "--mirror-disk", "name=sdb", "--config-drive", "none", "--wait")...)
	// The OS has put the third disk in the array, in place of the second.
	half := must(os.ReadFile(h.Disks[1]))(t)
	check(t, os.WriteFile(h.Disks[2], half, 0o600))
	check(t, os.WriteFile(h.Disks[1], make([]byte, smallDisk), 0o600))
	storeData(t, h.Disks[1])
	s.ctl("host", "rebuild", h.Name, "--mirror=false", "--wait")
	if arrayOn(t, h.Disks[2]) != "" || copiesOfData(t, h.Disks[1]) != 2 {
		t.Error("want the half cleared, and the disk that is no longer one left alone")
	}

	// Now nothing ties that half to this host.
	check(t, os.WriteFile(h.Disks[2], half, 0o600))
	s.expect(1, "half of an earlier mirror", "host", "rebuild", h.Name, "--wait")
	if arrayOn(t, h.Disks[2]) == "" {
		t.Error("a stranger's half was cleared")
	}
}

func TestClaimWithAMirror(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, smallDisk}}, "--enable-fake-driver")
	h := s.rack.Hosts[0]
	s.eraseAll()
	// A backend cannot mirror, so the claim passes over its host, which would be the first choice.
	s.ctl("host", "add", "backend", "--bmc", "fake://1", "--wait")
	s.ctl("host", "clean", "backend", "--wait")
	s.expect(1, "cannot mirror it", "host", "provision", "backend", "--image", s.imageURL, "--checksum", s.checksum, "--mirror")
	s.ctl("pool", "create", poolName)
	s.ctl("claim", "create", "web", "--image", s.imageURL, "--checksum", s.checksum, "--root-disk", "name=sda", "--mirror", "--ready", "phone-home", "--wait")
	s.wantMirror(h, 1)
	s.wantOutput(s.ctl("claim", "get", "web"), "Mirror:", "/dev/sdb")

	// Either disk is enough.
	check(t, h.SetPower(api.PowerOff))
	check(t, os.WriteFile(h.Disks[0], make([]byte, smallDisk), 0o600))
	check(t, h.SetPower(api.PowerOn))
	expect.Eventually(t, "the OS starts on the second disk", func() bool { return bytes.Contains(must(os.ReadFile(h.Console))(t), []byte("mirror [_U]")) })

	s.ctl("claim", "delete", "web", "--wait")
	s.wantDisks(h, api.DisksErased)
	if arrayOn(t, h.Disks[1]) != "" {
		t.Error("the release has left a superblock")
	}
}
