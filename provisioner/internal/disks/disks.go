package disks

import (
	"cmp"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Incomplete is the error for an agent's report of success that lacks something.
func Incomplete(what string) error {
	return api.Errorf(api.CodeDiskFailed, "the agent reported success without %s", what)
}

// missingDisks returns those of want that are not among have.
func missingDisks(want, have []api.Disk) (missing []api.Disk) {
	have = slices.Clone(have)
	for _, disk := range want {
		if found, ok := identity.FindDisk(disk, have); ok {
			i := slices.Index(have, found)
			have = slices.Delete(have, i, i+1)
		} else {
			missing = append(missing, disk)
		}
	}
	return missing
}

// HasTwin reports whether two of the known disks could pass for this one, as some RAID controllers' volumes can.
func HasTwin(disk *api.Disk, known []api.Disk) bool {
	return disk != nil && len(missingDisks([]api.Disk{*disk, *disk}, known)) == 0
}

// Own are the disks that are known to be this machine's alone: the root disk and its mirror, and those that
// were wiped before a claim got the host. The agent wipes them even if a tenant has put the
// signature of a cluster filesystem on them, which it would otherwise take for a shared disk.
func Own(h *record.Host) (own []api.Disk) {
	own = written(h)
	if h.HasClaimData() && h.Wipe != nil {
		for _, entry := range h.Wipe.Disks {
			if entry.Method != "" {
				own = append(own, entry.Disk)
			}
		}
	}
	return own
}

// written are the disks that are known to have been given an OS since the last wipe. One can be there twice.
func written(h *record.Host) []api.Disk {
	if h.Written == nil {
		return slices.Clone(h.Halves)
	}
	return append([]api.Disk{*h.Written}, h.Halves...)
}

// CheckOldConfigDrive refuses a rebuild onto another root disk if that would leave the running OS's config
// drive where cloud-init could read it in place of the new one. The agent would refuse too, but with the OS stopped.
func CheckOldConfigDrive(h *record.Host, chosen agent.Choice, form api.ConfigDrive) error {
	// The halves of a mirror are overwritten or cleared.
	if h.Running == nil || h.Running.Disk == nil || h.Running.Mirrored() || h.Life.Seen == nil {
		return nil
	}
	old := cmp.Or(h.Running.ConfigDrive, api.ConfigDriveOpenStack)
	if old == api.ConfigDriveNone || form == api.ConfigDriveNone || (old == api.ConfigDriveOpenStack && form == api.ConfigDriveNoCloud) {
		return nil
	}
	var seen []api.Disk
	for _, entry := range h.Life.Seen.Disks {
		seen = append(seen, entry.Disk)
	}
	if disk, ok := identity.FindDisk(*h.Running.Disk, seen); ok && !chosen.Has(disk) {
		remedy := "rebuild onto that disk, or have it wiped first by a deprovision or a claim's release"
		if old == api.ConfigDriveOpenStack {
			remedy += ", or pass --config-drive nocloud"
		}
		return api.Errorf(api.CodeDiskFailed, "the old root disk %s has a %s config drive, which the new OS on %s could read in place of its own; %s",
			disk.Name, old, chosen.Root.Name, remedy).Because(api.ReasonOldConfigDrive)
	}
	return nil
}

// CheckWipe says why an agent's wipe does not count. Every disk that the host has, or
// is known to have had, must have been wiped or spared on purpose.
func CheckWipe(h *record.Host, result *agentapi.Result, known []api.Disk) error {
	if result.Inventory == nil || len(result.Wiped) == 0 {
		return Incomplete("a report on its disks")
	}
	var wiped []api.Disk
	for _, report := range result.Wiped {
		if report.Spared != "" && h.HasClaimData() {
			return api.Errorf(api.CodeDiskFailed, "%.128s may hold a claim's data, and was left alone: %.512s", report.Disk.Name, report.Detail)
		}
		if report.Error == nil {
			wiped = append(wiped, report.Disk)
		}
	}
	if missing := missingDisks(result.Inventory.Disks, wiped); len(missing) > 0 {
		return api.Errorf(api.CodeDiskFailed, "%.128s (serial %.128q) was not wiped", missing[0].Name, missing[0].Serial)
	}
	if h.AcceptMissingDisks {
		return nil
	}
	const advice = "run `hostctl host clean NAME --accept-missing-disks`"
	missing := notDestroyed(missingDisks(known, wiped), h.Destroyed)
	for _, disk := range written(h) {
		missing = append(missing, notDestroyed(missingDisks([]api.Disk{disk}, wiped), h.Destroyed)...)
	}
	if len(missing) > 0 {
		return api.Errorf(api.CodeDiskFailed, "the disk that was %.128s (serial %.128q) is not there, so it was not wiped; "+
			"if it has been taken out, "+advice, missing[0].Name, missing[0].Serial)
	}
	if hidden := unaccepted(h, result.Inventory); len(hidden) > 0 {
		return api.Errorf(api.CodeDiskFailed, "%.256s was not wiped, as it is %.512s; retry once that is mended or, if it holds no data, "+advice,
			hidden[0].Name, hidden[0].Reason)
	}
	return nil
}

// unaccepted returns the storage that the agent cannot reach, and that no operator has said is empty.
func unaccepted(h *record.Host, inv *api.Inventory) []api.IgnoredDisk {
	return slices.DeleteFunc(slices.Clone(inv.Ignored), func(device api.IgnoredDisk) bool {
		return !device.Opaque || (!device.Starting && slices.Contains(h.EmptyControllers, record.Clip(device.Name, record.MaxSummaryText)))
	})
}

// OpaqueControllers names the storage out of the agent's reach that an operator can accept for good.
// What is still starting is not among it, since it may show disks in the next boot.
func OpaqueControllers(inv *api.Inventory) (names []string) {
	for _, device := range inv.Ignored {
		if device.Opaque && !device.Starting && len(names) < record.MaxSummaryItems {
			names = append(names, record.Clip(device.Name, record.MaxSummaryText))
		}
	}
	return names
}
