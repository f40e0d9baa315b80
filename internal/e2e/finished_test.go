package e2e

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestFinishedDriveOnAMirrorAndInRebuilds(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk, smallDisk}})
	h := s.rack.Hosts[0]
	iso := must(images.ConfigDrive("theirs", api.FirstBoot{Hostname: "named-by-the-drive"}))(t)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write(iso))(t)
	check(t, w.Close())
	write := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(path, data, 0o600))
		return path
	}
	drive := write(packed.Bytes())
	onDisk := func(i int) bool { return bytes.Contains(readDisk(t, h.Disks[i], smallDisk), iso) }

	s.ctl(s.add(h)...)
	s.expect(1, "not a whole gzip file", s.provision(h, "--finished-drive", write(iso))...)
	s.ctl(s.provision(h, "--finished-drive", drive, "--root-disk", "name=sda", "--wait")...)
	expect.Eventually(t, "the OS to read the drive", func() bool {
		return bytes.Contains(must(os.ReadFile(h.Console))(t), []byte("os: started as named-by-the-drive"))
	})
	s.expect(1, "has a config-2 config drive", "host", "rebuild", h.Name, "--root-disk", "name=sdb", "--wait")

	s.kill()
	s.start()
	s.ctl("host", "rebuild", h.Name, "--mirror-disk", "name=sdb", "--wait")
	if !onDisk(0) || !onDisk(1) {
		t.Error("a half of the mirror lacks the drive that the rebuild was to keep")
	}
	s.ctl("host", "rebuild", h.Name, "--user-data", write([]byte("#!/bin/sh\n")), "--wait")
	if onDisk(0) || onDisk(1) {
		t.Error("new user data has not replaced the drive")
	}
}
