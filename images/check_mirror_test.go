package images

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pierrec/lz4/v4"

	"github.com/hostd-project/hostd/api"
)

// tree is files by name.
type tree map[string]string

func (files tree) with(name, text string) tree {
	files = maps.Clone(files)
	files[name] = text
	return files
}

func (files tree) without(name string) tree {
	files = maps.Clone(files)
	delete(files, name)
	return files
}

func (files tree) folder(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func (files tree) cpio(t *testing.T) string {
	names := strings.Join(slices.Sorted(maps.Keys(files)), "\n") + "\n"
	return tool(t, names, "cpio", "--create", "--quiet", "--format", "newc", "--directory", files.folder(t))
}

const (
	debianRaid1, debianRule = "usr/lib/modules/6.1/kernel/drivers/md/raid1.ko.xz", "usr/lib/udev/rules.d/64-md-raid-assembly.rules"
	dracutRule              = "etc/udev/rules.d/65-md-incremental-imsm.rules"
)

// These are the files that the two generators of an initramfs add for mdadm.
var (
	debianInitrd = tree{
		"usr/sbin/mdadm": "x", debianRaid1: "xy", debianRule: "xyz", "scripts/local-block/mdadm": "",
		"etc/mdadm/mdadm.conf": "#DEVICE /dev/sda\nHOMEHOST <system>\nMAILADDR root\n",
	}
	dracutInitrd = debianInitrd.without("scripts/local-block/mdadm").with("usr/lib/dracut-lib.sh", "").with(dracutRule, "").with("usr/sbin/mdraid_start", "")
)

// linuxImage has an EFI system partition and an ext4 root, with GRUB's files as Debian has them.
type linuxImage struct {
	// entry is the menu entry's commands, and args the kernel's if it is left out.
	entry, args, initrd string
	noDefault, noMBR    bool
}

func (l linuxImage) make(t *testing.T) string {
	path := partitioned(t, 16*mib, "label: gpt\nstart=2048, size=4096, type=U\nstart=6144, size=20480, type=L\n")
	esp := map[string][]byte{"EFI/debian/grubx64.efi": []byte("MZ"), "EFI/debian/grub.cfg": []byte("search -l top -s\nconfigfile /boot/grub/grub.cfg\n")}
	if !l.noDefault {
		esp["EFI/BOOT/BOOTX64.EFI"], esp["EFI/BOOT/grubx64.efi"] = []byte("MZ"), []byte("MZ")
	}
	if !l.noMBR {
		put(t, path, 384, []byte("GRUB"))
	}
	entry := cmp.Or(l.entry, "linux /boot/vmlinuz "+cmp.Or(l.args, "root=PARTUUID=1234 ro")+"\ninitrd /boot/microcode /boot/initrd")
	root, files := sparseFile(t, 10*mib), tree{
		"boot/grub/grub.cfg": "menuentry Linux {\n" + entry + "\n}\n", "boot/vmlinuz": "", "boot/initrd": l.initrd, "boot/microcode": tree{"kernel/x86": "1"}.cpio(t),
	}.folder(t)
	check(t, os.Symlink(".", filepath.Join(files, "boot/boot")))
	tool(t, "", "mke2fs", "-q", "-t", "ext4", "-L", "top", "-d", files, root)
	put(t, path, mib, fatVolume(t, 12, 2*mib, esp))
	put(t, path, 3*mib, contents(t, root))
	return path
}

func TestWhichImagesRunOnAMirror(t *testing.T) {
	debian, dracut := debianInitrd.cpio(t), dracutInitrd.cpio(t)
	configured := func(text string) string { return debianInitrd.with("etc/mdadm/mdadm.conf", text).cpio(t) }
	var legacyLZ4 bytes.Buffer
	w := lz4.NewWriter(&legacyLZ4)
	check(t, w.Apply(lz4.LegacyOption(true)))
	_, err := w.Write([]byte(debian))
	check(t, cmp.Or(err, w.Close()))
	const ubuntu = "if [ \"${initrdfail}\" = 1 ]; then\nlinux /boot/vmlinuz root=PARTUUID=1\ninitrd /boot/initrd\nelse\nlinux /boot/vmlinuz root=PARTUUID=1 panic=-1\nfi"

	// With the usual limit of 1 GB, it takes ten times the input to overflow the stack.
	defer debug.SetMaxStack(debug.SetMaxStack(16 << 20))

	for name, c := range map[string]struct {
		linuxImage
		mode api.BootMode
		want string
	}{
		"plain":                 {linuxImage: linuxImage{initrd: debian}},
		"under a BIOS":          {linuxImage: linuxImage{initrd: debian, noDefault: true}, mode: api.BootLegacy},
		"zstd after plain":      {linuxImage: linuxImage{initrd: tree{debianRaid1: ""}.cpio(t) + tool(t, debianInitrd.without(debianRaid1).cpio(t), "zstd", "-c")}},
		"gzip and padding":      {linuxImage: linuxImage{initrd: tool(t, debian, "gzip", "-c") + "\x00\x00\x00"}},
		"xz":                    {linuxImage: linuxImage{initrd: tool(t, debian, "xz", "-c", "--check=crc32")}},
		"LZ4":                   {linuxImage: linuxImage{initrd: legacyLZ4.String()}},
		"raid1 built in":        {linuxImage: linuxImage{initrd: debianInitrd.without(debianRaid1).with("lib/modules/6/modules.builtin", "kernel/drivers/md/raid1.ko\n").cpio(t)}},
		"Anaconda's mdadm.conf": {linuxImage: linuxImage{initrd: configured("AUTO +imsm +1.x -all\nDEVICE partitions\n")}},
		"dracut":                {linuxImage: linuxImage{initrd: dracut, args: "root=UUID=1 rd.auto"}},
		"dracut's own switch":   {linuxImage: linuxImage{initrd: dracutInitrd.with("etc/cmdline.d/01.conf", "rd.auto=1").cpio(t)}},

		"no mdadm":             {linuxImage: linuxImage{initrd: debianInitrd.without("usr/sbin/mdadm").cpio(t)}, want: "has no mdadm"},
		"only raid10":          {linuxImage: linuxImage{initrd: debianInitrd.without(debianRaid1).with("raid10.ko", "").cpio(t)}, want: "raid1 module"},
		"no rule":              {linuxImage: linuxImage{initrd: debianInitrd.without(debianRule).cpio(t)}, want: "no udev rule"},
		"no degraded start":    {linuxImage: linuxImage{initrd: debianInitrd.without("scripts/local-block/mdadm").cpio(t)}, want: "with a disk gone"},
		"assembly off":         {linuxImage: linuxImage{initrd: configured("AUTO +imsm\n -all\n")}, want: "`AUTO +imsm -all`"},
		"other devices":        {linuxImage: linuxImage{initrd: configured("DEV /dev/sd[ab]1\n")}, want: "`DEV /dev/sd[ab]1`"},
		"dracut not told":      {linuxImage: linuxImage{initrd: dracut}, want: "rd.auto"},
		"dracut told off":      {linuxImage: linuxImage{initrd: dracut, args: "root=UUID=1 rd.auto rd.md=0"}, want: "rd.md=0"},
		"dracut, other array":  {linuxImage: linuxImage{initrd: dracut, args: "root=UUID=1 rd.auto rd.md.uuid=5"}, want: "rd.md.uuid"},
		"dracut, no rule":      {linuxImage: linuxImage{initrd: dracutInitrd.without(dracutRule).cpio(t), args: "root=UUID=1 rd.auto"}, want: "no udev rule"},
		"root on a member":     {linuxImage: linuxImage{initrd: debian, args: "root=LABEL=top root=/dev/sda2"}, want: `root="/dev/sda2"`},
		"no root":              {linuxImage: linuxImage{initrd: debian, args: "quiet"}, want: `root=""`},
		"noinitrd":             {linuxImage: linuxImage{initrd: debian, args: "root=UUID=1 noinitrd"}, want: "noinitrd"},
		"Ubuntu's first try":   {linuxImage: linuxImage{initrd: debian, entry: ubuntu}, want: "GRUB_FORCE_PARTUUID"},
		"another loader":       {linuxImage: linuxImage{initrd: debian, entry: "chainloader /x"}, want: "cannot be checked"},
		"no default loader":    {linuxImage: linuxImage{initrd: debian, noDefault: true}, want: "no default loader"},
		"no GRUB for the BIOS": {linuxImage: linuxImage{initrd: debian, noMBR: true}, mode: api.BootLegacy, want: "MBR"},
		"not an archive":       {linuxImage: linuxImage{initrd: "\x89LZO"}, want: "not a cpio archive"},
		"endless LZ4 headers":  {linuxImage: linuxImage{initrd: strings.Repeat("\x02\x21\x4c\x18", 1<<20)}, want: "not a cpio archive"},
		"wildcards in a loop":  {linuxImage: linuxImage{entry: "blsdir=/*/*/*\nblscfg"}, want: "wildcard"},
		"a long path":          {linuxImage: linuxImage{entry: "source " + strings.Repeat("/boot", 1000)}, want: "more than 4096 bytes"},
		"endless looking":      {linuxImage: linuxImage{entry: "p=" + strings.Repeat("/boot", 15) + strings.Repeat("\ntest -e $p", 15_000)}, want: "too many steps"},
		"cut short":            {linuxImage: linuxImage{initrd: debian[:150]}, want: "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			lease, _, err := acquire(t, contents(t, c.make(t)))
			check(t, err)
			check(t, lease.Check(t.Context(), Use{}))
			for range 2 { // the second answer is from memory
				err := lease.Check(t.Context(), Use{Mirror: true, BootMode: c.mode, AllowUnbootable: true})
				if c.want == "" {
					check(t, err)
				} else {
					wantError(t, err, api.CodeImageInvalid, "cannot run on a mirror", c.want)
				}
			}
		})
	}
}

func TestMirrorCheckRefusesManyFilesystems(t *testing.T) {
	path := partitioned(t, 20*mib, "label: gpt\n"+strings.Repeat("size=2048, type=L\n", maxVolumes+1))
	put(t, path, 384, []byte("GRUB"))
	for i := range int64(maxVolumes + 1) {
		put(t, path, (i+1)*mib, []byte("XFSB"))
	}
	lease, _, err := acquire(t, contents(t, path))
	check(t, err)
	err = lease.Check(t.Context(), Use{Mirror: true, BootMode: api.BootLegacy, AllowUnbootable: true})
	wantError(t, err, api.CodeImageInvalid, fmt.Sprintf("more than %d filesystems", maxVolumes))
}

func TestMirrorCheckHoldsUpNothingElse(t *testing.T) {
	lease, _, err := acquire(t, contents(t, linuxImage{initrd: debianInitrd.cpio(t)}.make(t)))
	check(t, err)
	check(t, lease.Check(t.Context(), Use{Mirror: true}))

	lease.cache.mirrorTurn <- struct{}{} // another image is being checked
	check(t, lease.Check(t.Context(), Use{}))
	check(t, lease.Check(t.Context(), Use{Mirror: true}))
	unchecked := Use{Mirror: true, BootMode: api.BootLegacy}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := lease.Check(ctx, unchecked); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want it to wait for its turn until it is cancelled", err)
	}
	<-lease.cache.mirrorTurn
	check(t, lease.Check(t.Context(), unchecked))
}

type panicking struct{}

func (panicking) ReadAt([]byte, int64) (int, error) { panic("out of range") }

func TestMirrorCheckSurvivesAPanic(t *testing.T) {
	wantText(t, fmt.Sprint(whyNoMirror(t.Context(), panicking{}, firmware{})), "damaged: out of range")
}
