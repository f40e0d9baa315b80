package initramfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

// maxKeptBytes bounds the files that are read, all together.
const maxKeptBytes = 1 << 20

// Contents is what the initrds of one kernel have for software RAID.
type Contents struct {
	mdadm, raid1 bool
	// Each rule has udev hand a disk to mdadm. dracut disables mdadm's own, and adds one that its command line controls.
	ownRule, dracutRule, dracut bool
	// lastResort starts an array that has waited in vain for its second disk.
	lastResort bool
	// config is mdadm.conf, and arguments are those that dracut puts in front of the kernel's.
	config, arguments string
}

// Add reads one more initrd.
func (c *Contents) Add(ctx context.Context, initrd io.Reader) error {
	return walk(ctx, initrd, func(name string, data io.Reader) (err error) {
		read := func() string {
			var text []byte
			text, err = io.ReadAll(io.LimitReader(data, int64(maxKeptBytes-len(c.config)-len(c.arguments))))
			return string(text) + "\n"
		}
		switch folder, file := path.Split(name); {
		case file == "mdadm" && strings.HasSuffix(folder, "bin/"):
			c.mdadm = true
		case strings.HasPrefix(file, "raid1.ko"):
			c.raid1 = true
		case file == "modules.builtin":
			c.raid1 = strings.Contains(read(), "/raid1.ko") || c.raid1
		case strings.HasSuffix(file, "-md-raid-assembly.rules"):
			c.ownRule = true
		case strings.Contains(file, "-md-incremental") && strings.HasSuffix(file, ".rules"):
			c.dracutRule = true
		case file == "dracut-lib.sh":
			c.dracut = true
		case name == "/scripts/local-block/mdadm", file == "mdraid_start", file == "mdadm-last-resort@.timer":
			c.lastResort = true
		case file == "mdadm.conf", strings.HasSuffix(folder, "/mdadm.conf.d/"):
			c.config += read()
		case name == "/etc/cmdline", folder == "/etc/cmdline.d/":
			c.arguments += read()
		}
		if len(c.config)+len(c.arguments) > maxKeptBytes {
			return errors.New("its settings are too long")
		}
		return err
	})
}

// CheckMirror says why a kernel with these initrds and a command line would not have its root
// on a mirror that no file of the image names, or would not start with one disk of it gone.
func (c *Contents) CheckMirror(commandLine string) error {
	const rebuild = "rebuild the initramfs (for dracut, with --no-hostonly --add mdraid)"
	args := arguments(strings.Fields(commandLine))
	if c.dracut {
		args = append(strings.Fields(c.arguments), args...)
	}
	switch {
	case args.has("noinitrd"):
		return errors.New("its kernel is told noinitrd; take that off the command line")
	case !c.mdadm:
		return errors.New("its initramfs has no mdadm; install mdadm in the image, and " + rebuild)
	case !c.raid1:
		return errors.New("its initramfs lacks the kernel's raid1 module; install that in the image, and " + rebuild)
	case c.dracut && !c.dracutRule, !c.dracut && !c.ownRule:
		return errors.New("its initramfs has no udev rule that hands disks to mdadm; " + rebuild)
	case !c.lastResort:
		return errors.New("its initramfs has nothing that starts an array with a disk gone; " + rebuild)
	case c.dracut && (!args.on("rd.auto", false) || !args.on("rd.md", true) || args.has("rd_NO_MD") || args.has("rd.md.uuid") || args.has("rd_MD_UUID")):
		return errors.New("dracut assembles only the arrays that it is told to; put rd.auto on the kernel's command line, and no rd.md=0 or rd.md.uuid")
	}
	if line := c.restriction(); line != "" {
		return fmt.Errorf("the mdadm.conf in its initramfs has %#.80q, which can keep an array from being assembled; take that out, and rebuild the initramfs", line)
	}
	// These names are of what is on a disk, and so pass to the array. Any other is of the disk itself.
	follow := []string{
		"UUID=", "LABEL=", "PARTUUID=", "PARTLABEL=", "/dev/mapper/",
		"/dev/disk/by-uuid/", "/dev/disk/by-label/", "/dev/disk/by-partuuid/", "/dev/disk/by-partlabel/",
	}
	if root, _ := args.value("root"); !slices.ContainsFunc(follow, func(prefix string) bool { return strings.HasPrefix(root, prefix) }) {
		return fmt.Errorf("its kernel's root=%.80q does not lead to the array; name the root by UUID, LABEL, PARTUUID or PARTLABEL", root)
	}
	return nil
}

// restriction returns a line of mdadm.conf that limits the disks or the arrays that mdadm takes, or "".
func (c *Contents) restriction() string {
	// A line that starts with a space continues the one before it.
	for line := range strings.Lines(strings.NewReplacer("\n ", " ", "\n\t", " ").Replace(c.config)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(strings.ToLower(line))
		// mdadm takes any three letters or more of a keyword.
		is := func(keyword string) bool {
			return len(words) > 0 && len(words[0]) >= 3 && strings.HasPrefix(keyword, words[0])
		}
		// Of AUTO's words, the first that covers version 1 of the metadata decides.
		decides := slices.IndexFunc(words, func(word string) bool { return slices.Contains([]string{"all", "1", "1.x"}, word[1:]) })
		if (is("devices") && !slices.Contains(words, "partitions")) || (is("auto") && decides > 0 && words[decides][0] == '-') {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

// arguments is a kernel's command line. The last of each name counts.
type arguments []string

func (a arguments) value(name string) (string, bool) {
	for _, arg := range slices.Backward(a) {
		if key, value, _ := strings.Cut(strings.Trim(arg, `"`), "="); key == name {
			return value, true
		}
	}
	return "", false
}

func (a arguments) has(name string) bool {
	_, found := a.value(name)
	return found
}

// on reads a switch as dracut does.
func (a arguments) on(name string, byDefault bool) bool {
	if value, found := a.value(name); found {
		return value != "0" && value != "no" && value != "off"
	}
	return byDefault
}
