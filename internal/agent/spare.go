package agent

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
)

func kept(keep []api.DiskHints, disk api.Disk) bool {
	return slices.ContainsFunc(keep, func(hints api.DiskHints) bool { return matches(hints, disk) })
}

// checkKeepList refuses an entry that matches nothing, as the disk that it meant may be any of the others.
func checkKeepList(keep []api.DiskHints, inv *api.Inventory) error {
	for _, hints := range keep {
		if !slices.ContainsFunc(inv.Disks, func(disk api.Disk) bool { return matches(hints, disk) }) {
			text, _ := json.Marshal(hints)
			return api.Errorf(api.CodeDiskFailed, "no disk matches %s of the keep list, so no disk was changed; "+
				"mend it with `hostctl host set NAME --keep-disk K=V`. %s", text, listDisks(inv))
		}
	}
	return nil
}

// rootCandidates returns the inventory that a root disk is picked from. It leaves out the
// disks that are on the keep list or cannot take an image, and any other volume that has
// the same identity as the earlier root disk and so could be mistaken for it.
func rootCandidates(job agentapi.Job, inv *api.Inventory) *api.Inventory {
	isTwin := func(disk api.Disk) bool {
		if job.Disk == nil {
			return false
		}
		_, alike := identity.FindDisk(*job.Disk, []api.Disk{disk})
		root, _ := identity.FindDisk(*job.Disk, inv.Disks)
		return alike && (disk != root || (job.HasTwin && disk.BusPath != job.Disk.BusPath))
	}
	rest := &api.Inventory{Ignored: slices.Clone(inv.Ignored)}
	for _, disk := range inv.Disks {
		switch {
		case kept(job.Keep, disk):
			rest.Ignored = append(rest.Ignored, api.IgnoredDisk{Name: disk.Name, Reason: "on the keep list"})
		case disk.Restriction != "":
			rest.Ignored = append(rest.Ignored, api.IgnoredDisk{Name: disk.Name, Reason: string(disk.Restriction) + ", so it cannot take an image"})
		case isTwin(disk):
			rest.Ignored = append(rest.Ignored, api.IgnoredDisk{Name: disk.Name, Reason: "like the root disk, but at " + disk.BusPath})
		default:
			rest.Disks = append(rest.Disks, disk)
		}
	}
	return rest
}

// whyShared says why other machines may be using a disk, or returns "". A
// signature alone is not enough, since whoever had the machine can write one.
func whyShared(job agentapi.Job, inv *api.Inventory, disk api.Disk, device images.Device) string {
	// Fabrics are not in the inventory. What is left is SAS, whose enclosures can be cabled to several machines.
	shareable := disk.HCTL != "" && !strings.Contains(disk.BusPath, "-ata-") && !strings.Contains(disk.BusPath, "usb-")
	if !shareable || among(job.Own, inv, disk) || job.WipeShared {
		return ""
	}
	name := images.ClusterFilesystem(device)
	if name == "" {
		return ""
	}
	return fmt.Sprintf("it holds %s, which other machines may be using; if none is, run `hostctl host clean NAME --wipe-shared`", name)
}

// surveyDisks looks for what would get in the new OS's way. It only reads, since the
// consent to a write covers no disk but the chosen ones and the stale halves of a mirror.
func (a *agent) surveyDisks(job agentapi.Job, inv *api.Inventory, chosen Choice, stale []api.Disk) (warnings []string, err error) {
	for _, disk := range inv.Disks {
		if disk.Restriction != "" && disk.Restriction != api.DiskReadOnly {
			continue // neither firmware nor the OS finds anything there
		}
		device, err := a.machine.OpenDisk(disk)
		if err != nil {
			a.log.printf("warning: cannot look at %s: %v", disk.Name, err)
			continue
		}
		array, loader := images.FirmwareRAID(device), images.Bootloader(device, inv.CPU.Arch)
		label := images.RivalConfigDrive(device, job.FirstBoot.ConfigDrive)
		device.Close()
		switch {
		case chosen.Has(disk) && array != "":
			warnings = append(warnings, fmt.Sprintf("%s is a member of a firmware RAID array, %s, and the image takes it out of that", describe(disk), array))
		case chosen.Has(disk), slices.Contains(stale, disk):
		case label != "":
			remedy := "unless that disk is kept, make it the root disk, or abort and have it wiped; else remove that filesystem yourself"
			if label == string(api.ConfigDriveOpenStack) {
				remedy += ", or pass --config-drive nocloud"
			}
			return nil, api.Errorf(api.CodeDiskFailed, "%s has a config drive labelled %s, from which the new OS could take "+
				"another host name and other keys, so no disk was changed; %s", describe(disk), label, remedy).Because(api.ReasonOldConfigDrive)
		case loader != "":
			warnings = append(warnings, cleanLine(fmt.Sprintf("%s has %s, which the firmware may start in place of the new OS", describe(disk), loader)))
		}
	}
	return warnings, nil
}
