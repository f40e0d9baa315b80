package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func (s *site) wantOutput(out string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(out, part) {
			s.t.Errorf("%q is missing from:\n%s", part, out)
		}
	}
}

func (s *site) wantDisks(h *sim.Host, disks api.DiskState) {
	s.t.Helper()
	if got := s.host(h.Name).Status; got.State != api.StateAvailable || got.Disks != disks {
		s.t.Fatalf("the host is %s with %s disks, want available and %s: %+v", got.State, got.Disks, disks, got.Error)
	}
}

func writeVMFS(t *testing.T, disk string) {
	t.Helper()
	f := must(os.OpenFile(disk, os.O_WRONLY, 0))(t)
	defer f.Close()
	must(f.WriteAt([]byte("\x0d\xd0\x01\xc0"), 1<<20))(t)
}

func TestKeptDiskOutlivesItsHost(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, smallDisk}})
	h := s.rack.Hosts[0]
	storeData(t, h.Disks[0])
	storeData(t, h.Disks[1])
	s.ctl(s.add(h, "--inspect", "none", "--keep-disk", "serial=typo")...)
	s.wantOutput(s.try("host", "clean", h.Name, "--wait").stderr, "no disk matches", "typo")
	if n := h.Counters().DiskWrites; n != 0 {
		t.Fatalf("%d writes were made with a keep list that is wrong", n)
	}

	s.ctl("host", "set", h.Name, "--keep-disk", "name=sdb")
	s.ctl("host", "clean", h.Name, "--wait")
	s.wantDisks(h, api.DisksUnknown)
	s.wantOutput(s.ctl("host", "get", h.Name), "devicePath=/dev/sdb", "-0): wiped, overwrite", "-1): kept")
	if copiesOfData(t, h.Disks[0]) != 0 {
		t.Error("the other disk still has data")
	}

	s.ctl(s.provision(h, "--root-disk", "name=sda", "--wait")...)
	s.ctl("host", "deprovision", h.Name, "--wait")
	s.wantDisks(h, api.DisksDirty)
	s.ctl("host", "delete", h.Name, "--wait")
	s.wantOutput(s.ctl("tombstone", "get", h.Name), "-0): wiped, metadata", "-1): kept", "were left alone")
	if copiesOfData(t, h.Disks[1]) != 2 {
		t.Error("the kept disk lost data")
	}
}

func TestClaimCannotDodgeItsWipe(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, smallDisk}})
	h := s.rack.Hosts[0]
	s.claimOnly(h)
	storeData(t, h.Disks[1])
	writeVMFS(t, h.Disks[1])
	s.wantOutput(s.try("host", "set", h.Name, "--keep-disk", "name=sdb").stderr, "until its claim has been released")

	s.finish(s.client.Claims(home).Delete(t.Context(), "web", api.DeleteOptions{}, anyway))
	s.wantDisks(h, api.DisksErased)
	if copiesOfData(t, h.Disks[1]) != 0 {
		t.Error("data outlived the release")
	}

	// A keep list takes the host out of the pool, and taking it off again does not put it back.
	s.ctl("host", "set", h.Name, "--keep-disk", "name=sdb")
	s.ctl("host", "set", h.Name, "--keep-disk", "")
	s.wantDisks(h, api.DisksUnknown)
	if list := s.host(h.Name).Spec.KeepDisks; list != nil {
		t.Errorf("the keep list is still %v", list)
	}
}

func TestClusterFilesystemIsWipedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, smallDisk}})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "none")...)
	s.ctl("host", "clean", h.Name, "--wait")
	storeData(t, h.Disks[1])
	writeVMFS(t, h.Disks[1])

	s.ctl("host", "clean", h.Name, "--wait")
	s.wantDisks(h, api.DisksUnknown)
	s.wantOutput(s.ctl("host", "get", h.Name), "shared: it holds VMFS", "host clean "+h.Name+" --wipe-shared")
	if copiesOfData(t, h.Disks[1]) != 2 {
		t.Error("the shared disk lost data")
	}
	s.ctl("host", "clean", h.Name, "--wipe-shared", "--wait")
	s.wantDisks(h, api.DisksErased)
	if copiesOfData(t, h.Disks[1]) != 0 {
		t.Error("the shared disk still has data")
	}
}
