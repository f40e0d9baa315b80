//go:build e2e

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAFullFileSystem(t *testing.T) {
	d := newDaemon(t, "--enable-fake-driver")
	if err := unix.Mount("tmpfs", d.dir, "tmpfs", 0, "size=2m"); err != nil {
		t.Fatalf("mount a tmpfs, which needs root: %v", err)
	}
	t.Cleanup(func() { check(t, unix.Unmount(d.dir, unix.MNT_DETACH)) })
	t.Cleanup(d.stop)
	filler := filepath.Join(d.dir, "filler")
	fill := func() {
		if err := os.WriteFile(filler, make([]byte, 3<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("fill the disk: %v", err)
		}
	}
	makeRoom := func() { check(t, os.Remove(filler)) }

	fill()
	d.refuses("", "the disk is full")
	makeRoom()
	d.start()
	d.ctl("host", "add", "one", "--bmc", "fake://one", "--wait")
	d.stop()

	// A database that exists is served.
	fill()
	d.start()
	d.host("one")
	makeRoom()

	backup := filepath.Join(t.TempDir(), "site.backup")
	d.ctl("backup", backup)
	survivesFullDisk(d, backup, fill, makeRoom)
}
