package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
)

const (
	minRootDiskBytes = 4 << 30
	byPath           = "/dev/disk/by-path/"
)

// RootDisk is Choose for a job with no mirror.
func RootDisk(job agentapi.Job, inv *api.Inventory) (api.Disk, error) {
	if err := checkKeepList(job.Keep, inv); err != nil {
		return api.Disk{}, err
	}
	return rootDisk(job, rootCandidates(job, inv))
}

// rootDisk finds the disk that a job names or, failing that, that its hints pick.
func rootDisk(job agentapi.Job, inv *api.Inventory) (api.Disk, error) {
	refuse := func(format string, args ...any) (api.Disk, error) {
		return api.Disk{}, api.Errorf(api.CodeNoRootDisk, "%s. %s", fmt.Sprintf(format, args...), listDisks(inv))
	}
	if job.Disk != nil {
		if disk, ok := identity.FindDisk(*job.Disk, inv.Disks); ok {
			return disk, nil
		}
		return refuse("the root disk %s is gone, or cannot be told from another; pick one with root disk hints", describe(*job.Disk))
	}
	disks := slices.Clone(inv.Disks)
	if job.Hints == (api.DiskHints{}) {
		if slices.ContainsFunc(inv.Ignored, func(device api.IgnoredDisk) bool { return device.Starting }) {
			return refuse("some storage is still starting, and may have the smallest disk; retry, or pick one with root disk hints")
		}
		disks = slices.DeleteFunc(disks, func(disk api.Disk) bool { return disk.SizeBytes < minRootDiskBytes || disk.Removable })
		if len(disks) == 0 {
			return refuse("no fixed disk has 4 GiB or more; a smaller one, a USB drive or an SD card must be picked with root disk hints")
		}
		return slices.MinFunc(disks, func(a, b api.Disk) int {
			return cmp.Or(cmp.Compare(a.SizeBytes, b.SizeBytes), cmp.Compare(a.BusPath, b.BusPath), cmp.Compare(a.Name, b.Name))
		}), nil
	}
	disks = slices.DeleteFunc(disks, func(disk api.Disk) bool { return !matches(job.Hints, disk) })
	hints, _ := json.Marshal(job.Hints)
	switch len(disks) {
	case 0:
		return refuse("no disk matches the root disk hints %s", hints)
	case 1:
		return disks[0], nil
	}
	return refuse("%d disks match the root disk hints %s; add a serial number, WWN or device path", len(disks), hints)
}

func matches(hints api.DiskHints, disk api.Disk) bool {
	contains := func(text, part string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(part)) }
	wwn := identity.NormalWWN(hints.WWN)
	path := byPath + strings.TrimPrefix(disk.BusPath, byPath)
	paths := []string{"", disk.Name, path}
	if strings.Contains(path, "-ata-") {
		paths = append(paths, strings.TrimSuffix(path, ".0")) // udev's older name, which it still makes
	}
	return slices.Contains(paths, hints.DevicePath) &&
		(hints.HCTL == "" || hints.HCTL == disk.HCTL) &&
		(hints.Serial == "" || hints.Serial == strings.TrimSpace(disk.Serial)) &&
		(hints.WWN == "" || (wwn != "" && wwn == identity.NormalWWN(disk.WWN))) &&
		contains(disk.Model, hints.ModelContains) &&
		contains(disk.Vendor, hints.VendorContains) &&
		disk.SizeBytes>>30 >= hints.MinSizeGiB &&
		(hints.Rotational == nil || *hints.Rotational == disk.Rotational)
}

func describe(disk api.Disk) string {
	facts := []string{fmt.Sprintf("%.1f GiB", float64(disk.SizeBytes)/(1<<30))}
	for _, fact := range [][2]string{
		{"vendor", disk.Vendor}, {"model", disk.Model}, {"serial", disk.Serial},
		{"WWN", disk.WWN}, {"HCTL", disk.HCTL}, {"path", disk.BusPath},
	} {
		if fact[1] != "" {
			facts = append(facts, fact[0]+" "+fact[1])
		}
	}
	if disk.Rotational {
		facts = append(facts, "rotational")
	}
	return cleanLine(fmt.Sprintf("%s (%s)", disk.Name, strings.Join(facts, ", ")))
}

func listDisks(inv *api.Inventory) string {
	var disks []string
	for _, disk := range inv.Disks {
		disks = append(disks, describe(disk))
	}
	text := "Disks: " + cmp.Or(strings.Join(disks, "; "), "none")
	for _, ignored := range inv.Ignored {
		text += cleanLine(fmt.Sprintf("; %s is ignored (%s)", ignored.Name, ignored.Reason))
	}
	return text
}
