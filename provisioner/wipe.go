package provisioner

import (
	"context"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

func (a *attempt) wipe(ctx context.Context, mode api.CleaningMode) error {
	known, err := a.p.knownDisks(ctx, a.uid)
	if err != nil {
		return err
	}
	result, err := a.runJob(ctx, agentapi.Job{Kind: agentapi.JobWipe, Cleaning: mode, WipeShared: a.h.WipeShared})
	// A wipe that fails can still have found a new disk, and wiped others.
	record := func(tx *txn, h *hostRecord) {
		h.noticeNewDisks(result, known)
		if result != nil && len(result.Wiped) > 0 {
			h.Wipe = h.wipeReport(tx, mode, result)
		}
	}
	a.save = func(tx *txn, h *hostRecord) error {
		record(tx, h)
		return nil
	}
	if err != nil {
		return err
	}
	if err := a.h.checkWipe(result, known); err != nil {
		return err
	}
	a.spared = slices.ContainsFunc(result.Wiped, func(report agentapi.WipedDisk) bool { return report.Spared != "" })
	a.save = func(tx *txn, h *hostRecord) error {
		record(tx, h)
		h.Written, h.EmptyControllers = nil, opaqueControllers(result.Inventory)
		tx.putInventory(h, api.InspectAgent, result.Inventory)
		tx.addEvents(h, api.Event{
			At: tx.now, Type: api.EventStep, State: h.Life.State, Step: string(h.Life.Task.Step),
			Message: wipeSummary(h.Wipe),
		})
		return nil
	}
	return nil
}

// noticeNewDisks takes back the credit for an earlier wipe that a disk was not there for.
func (h *hostRecord) noticeNewDisks(result *agentapi.Result, known []api.Disk) {
	if result != nil && result.Inventory != nil && h.Life.WipedTo(api.CleanMetadata) && len(missingDisks(result.Inventory.Disks, known)) > 0 {
		h.Life.Disks = api.DisksUnknown
	}
}

// checkWipe wants every disk that the host has, or is known to have had, to be wiped or spared on purpose.
func (h *hostRecord) checkWipe(result *agentapi.Result, known []api.Disk) error {
	if result.Inventory == nil || len(result.Wiped) == 0 {
		return incomplete("a report on its disks")
	}
	var wiped []api.Disk
	for _, report := range result.Wiped {
		if report.Spared != "" && h.claimData() {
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
	const cure = "run `hostctl host clean NAME --accept-missing-disks`"
	missing := missingDisks(known, wiped)
	if h.Written != nil {
		missing = append(missing, missingDisks([]api.Disk{*h.Written}, wiped)...)
	}
	if len(missing) > 0 {
		return api.Errorf(api.CodeDiskFailed, "the disk that was %.128s (serial %.128q) is not there, so it was not wiped; "+
			"if it has been taken out, "+cure, missing[0].Name, missing[0].Serial)
	}
	for _, name := range opaqueControllers(result.Inventory) {
		if !slices.Contains(h.EmptyControllers, name) {
			return api.Errorf(api.CodeDiskFailed, "the ramdisk has no driver for the storage controller %s, "+
				"so any disks on it were not wiped; if it has none, "+cure, name)
		}
	}
	return nil
}

func opaqueControllers(inv *api.Inventory) (names []string) {
	for _, device := range inv.Ignored {
		if device.Opaque && len(names) < maxSummaryItems {
			names = append(names, clip(device.Name, maxSummaryText))
		}
	}
	return names
}
