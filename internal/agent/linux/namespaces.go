//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/internal/base/nvme"
)

// attachWait is how long Linux gets to notice that a namespace has come or gone.
const attachWait = 30 * time.Second

// namespaces finds the NVMe namespaces that Linux makes no usable disk of. Only the drives can list them.
type namespaces struct {
	sys tree
	// admin returns the admin queue of a controller such as nvme0.
	admin func(controller string) nvme.Queue
}

func newNamespaces(sys tree) namespaces {
	return namespaces{sys, func(controller string) nvme.Queue {
		return func(c nvme.Command) error {
			f, err := os.OpenFile(sys.path("dev", controller), os.O_RDWR, 0)
			if err != nil {
				return err
			}
			defer f.Close()
			return nvme.Admin(f)(c)
		}
	}}
}

// namespace is an NVMe namespace, as one of its drive's controllers reaches it.
type namespace struct {
	controller string
	id         uint32
}

// addTo makes a disk of each such namespace, or else lists it as out of reach. It returns the detached ones.
func (n namespaces) addTo(inv *api.Inventory) map[api.Disk]namespace {
	detached := map[api.Disk]namespace{}
	unreachable := func(disk api.Disk, what string, err error) {
		inv.Ignored = append(inv.Ignored, api.IgnoredDisk{Name: lastingName(disk), Opaque: true, Reason: fmt.Sprintf("%s: %v", what, err)})
	}
	// A drive with two ports can have both in this machine.
	seen := map[[2]string]bool{}
	for _, controller := range n.sys.list("sys/class/nvme") {
		dir := "sys/class/nvme/" + controller
		if n.sys.text(dir, "transport") != "pcie" || n.sys.text(dir, "state") != "live" {
			continue // tree.starting reports one that is not live
		}
		ids, active, err := listNamespaces(n.admin(controller))
		if err != nil {
			unreachable(n.disk(namespace{controller: controller}), "an NVMe drive that does not list its namespaces", err)
		}
		for _, id := range ids {
			space, key := namespace{controller, id}, [2]string{n.sys.text(dir, "subsysnqn"), fmt.Sprint(id)}
			block := n.block(space)
			if seen[key] || (block != "" && n.sys.number("sys/block", block, "size") > 0) {
				continue
			}
			seen[key] = true
			disk, err := n.describe(space, block, slices.Contains(active, id))
			inv.Ignored = slices.DeleteFunc(inv.Ignored, func(d api.IgnoredDisk) bool { return d.Name == lastingName(disk) })
			if err != nil {
				unreachable(disk, "an NVMe namespace that cannot be reached", err)
				continue
			}
			if inv.Disks = append(inv.Disks, disk); disk.Restriction == api.DiskDetached {
				detached[disk] = space
			}
		}
	}
	return detached
}

func listNamespaces(admin nvme.Queue) (all, active []uint32, err error) {
	controller, err := admin.Controller()
	if err != nil {
		return nil, nil, err
	}
	active, err = admin.Active()
	switch {
	case controller.ManagesNamespaces() && err == nil:
		all, err = admin.Allocated()
		return all, active, err
	case err != nil && controller.MayNotList() && !controller.ManagesNamespaces():
		return nil, nil, nil // Linux has tried every number
	}
	return active, active, err
}

// describe makes a disk of a namespace whose block device is missing or has no size.
func (n namespaces) describe(space namespace, block string, active bool) (api.Disk, error) {
	admin, disk := n.admin(space.controller), n.disk(space)
	var format nvme.Namespace
	var err error
	switch {
	case block != "":
		disk = n.sys.disk(block, n.sys.deviceOf(block))
		disk.Restriction = api.DiskForeignFormat
		format, err = admin.Namespace(space.id)
	case active:
		err = errors.New("it has no block device, and the kernel's messages may say why")
	default:
		var users []uint16
		if users, err = admin.AttachedTo(space.id); len(users) > 0 {
			err = fmt.Errorf("it is attached to the drive's controllers %v, which another machine may be using", users)
		} else if err == nil {
			disk.Restriction = api.DiskDetached
			format, err = admin.DetachedNamespace(space.id)
		}
	}
	disk.SizeBytes, disk.SectorSize = format.Size, format.BlockSize
	return disk, err
}

// disk is what sysfs knows of a namespace that has no block device.
func (n namespaces) disk(space namespace) api.Disk {
	device, id := n.sys.resolve("sys/class/nvme", space.controller), ""
	if space.id != 0 {
		id = strconv.Itoa(int(space.id))
	}
	return api.Disk{
		Name: space.controller + "/namespace" + id, BusPath: n.sys.busPath(device, id),
		Model: n.sys.text(device, "model"), Serial: n.sys.text(device, "serial"),
	}
}

// block returns the name of a namespace's block device, or "".
func (n namespaces) block(space namespace) string {
	drive := n.sys.text("sys/class/nvme", space.controller, "subsysnqn")
	for _, name := range n.sys.list("sys/block") {
		if dir := "sys/block/" + name; n.sys.number(dir, "nsid") == int64(space.id) &&
			n.sys.text(dir, "hidden") != "1" && n.sys.text(dir, "device/subsysnqn") == drive {
			return name
		}
	}
	return ""
}

// attach attaches a detached namespace, and returns its block device and the way to undo that.
func (n namespaces) attach(ctx context.Context, space namespace) (block string, detach func() error, err error) {
	admin := n.admin(space.controller)
	controller, err := admin.Controller()
	if err == nil {
		err = admin.Attach(space.id, controller.ID())
	}
	if err != nil {
		return "", nil, err
	}
	detach = func() error {
		if err := admin.Detach(space.id, controller.ID()); err != nil {
			return err
		}
		return n.rescan(context.WithoutCancel(ctx), space, func() bool { return n.block(space) == "" })
	}
	if err := n.rescan(ctx, space, func() bool {
		block = n.block(space)
		return block != "" && n.sys.exists("dev", block)
	}); err != nil {
		return "", nil, errors.Join(err, detach())
	}
	return block, detach, nil
}

func (n namespaces) rescan(ctx context.Context, space namespace, noticed func() bool) error {
	if err := os.WriteFile(n.sys.path("sys/class/nvme", space.controller, "rescan_controller"), []byte("1"), 0o200); err != nil {
		return err
	}
	for began := time.Now(); !noticed(); {
		if time.Since(began) > attachWait {
			return fmt.Errorf("the kernel has not noticed the change after %s", attachWait)
		}
		if err := backoff.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
