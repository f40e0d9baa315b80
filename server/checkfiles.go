package server

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

// writable checks that this user can write in dir or, if dir does not exist yet, in its nearest parent.
func writable(dir string) error {
	err := unix.Access(dir, unix.R_OK|unix.W_OK|unix.X_OK)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return writable(parent)
	}
	if err != nil {
		return fmt.Errorf("this user cannot write in %s (%w); check as root or as hostd's user, or change --data-dir", dir, err)
	}
	return nil
}

func ownerOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// checkModes finds exposed secrets, and files that a run as root has left behind.
func checkModes(dir string, folder fs.FileInfo) error {
	var faults []error
	if folder.Mode()&0o002 != 0 {
		faults = append(faults, fmt.Errorf("anyone can write in %s; run `chmod o-w %[1]s`", dir))
	}
	for _, name := range []string{"hostd.db", "seal.key", "api-key.pem", "api-cert.pem", "boot-key.pem", "boot-cert.pem", "images"} {
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		if want := ownerOf(folder); want.Uid != 0 && ownerOf(info).Uid != want.Uid {
			faults = append(faults, fmt.Errorf("%s is not the folder's owner's; run `chown -R %d:%d %[1]s`", path, want.Uid, want.Gid))
		}
		if !info.IsDir() && !strings.HasSuffix(name, "-cert.pem") && info.Mode()&0o077 != 0 {
			faults = append(faults, fmt.Errorf("%s is open to other users; run `chmod 600 %[1]s`", path))
		}
	}
	return errors.Join(faults...)
}

// account is the user that the daemon runs as, for root to check on its behalf.
type account struct {
	uid    uint32
	name   string
	groups []string
}

func otherOwner(folder fs.FileInfo) *account {
	uid := ownerOf(folder).Uid
	u, err := user.LookupId(strconv.Itoa(int(uid)))
	if err != nil || uid == 0 || os.Geteuid() != 0 {
		return nil
	}
	groups, _ := u.GroupIds()
	return &account{uid, u.Username, append(groups, u.Gid)}
}

// reads checks that the modes of a file and its folders let the account read it. A nil account stands for
// the user who runs the check, and needs no such test.
func (a *account) reads(path string) error {
	if a == nil {
		return nil
	}
	path, err := filepath.EvalSymlinks(path)
	for need := fs.FileMode(4); err == nil && path != filepath.Dir(path); path, need = filepath.Dir(path), 1 {
		var info fs.FileInfo
		if info, err = os.Stat(path); err != nil {
			break
		}
		mode := info.Mode()
		if owner := ownerOf(info); owner.Uid == a.uid {
			mode >>= 6
		} else if slices.Contains(a.groups, strconv.Itoa(int(owner.Gid))) {
			mode >>= 3
		}
		if mode&need == 0 {
			return fmt.Errorf("the user %s cannot read %s; run `chgrp %[1]s %[2]s && chmod g+rX %[2]s`", a.name, path)
		}
	}
	return err
}

func (c *checker) ramdisks() {
	dir := cmp.Or(c.cfg.Provisioner.RamdiskDir, filepath.Join(c.cfg.Provisioner.DataDir, "ramdisks"))
	var names []string
	entries, _ := os.ReadDir(dir) // if this fails, so does the check of the default ramdisk, which reports the cause
	for _, e := range entries {
		if info, err := os.Stat(filepath.Join(dir, e.Name())); err == nil && info.IsDir() && !strings.HasPrefix(e.Name(), ".") {
			names = append(names, e.Name())
		}
	}
	pickedByDefault := func(name string) bool { return name == api.Default || name == "amd64" || name == "arm64" }
	if !slices.ContainsFunc(names, pickedByDefault) && c.cfg.Boot.Listen != "" {
		names = append(names, api.Default)
	}
	for _, name := range names {
		c.ramdisk(filepath.Join(dir, name))
	}
}

func (c *checker) ramdisk(dir string) {
	r, err := images.OpenRamdisk(dir)
	if err != nil {
		c.add("ramdisk", Broken, "%s", api.AsError(err).Message)
		return
	}
	defer r.Close()
	c.addResult("ramdisk", fmt.Sprintf("%s (%s)", dir, r.Info().Arch), c.owner.reads(filepath.Join(dir, "boot.iso")))
	if !c.cfg.DHCP.Enabled() {
		return
	}
	for _, firmware := range []struct {
		name   string
		mode   api.BootMode
		secure bool
	}{{"BIOS", api.BootLegacy, false}, {"UEFI", api.BootUEFI, false}, {"Secure Boot", api.BootUEFI, true}} {
		if firmware.mode == api.BootLegacy && r.Info().Arch != "amd64" {
			continue
		}
		// A missing loader is only a warning, because a site may have no machine with this firmware.
		if loader, err := r.PickLoader(firmware.mode, firmware.secure); err != nil {
			c.add("loaders", Doubtful, "no network boot for %s: %s", firmware.name, api.AsError(err).Message)
		} else {
			c.addResult("loaders", fmt.Sprintf("%s for %s", loader, firmware.name), c.owner.reads(filepath.Join(dir, string(loader))))
		}
	}
}
