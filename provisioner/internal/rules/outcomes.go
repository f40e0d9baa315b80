package rules

import (
	"cmp"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/erasure"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// Outcome is what a step or a poll has to tell a host's lifecycle.
type Outcome struct {
	// Run is the host's Life.Run when the step or poll began.
	Run   uint64
	Input statemachine.Input
	// Finding, if it is set, is stored with the input.
	Finding Finding
}

// Finding stores in a host what a step found. An error makes the step fail after all.
type Finding func(*Tx, *record.Host) error

// Advance feeds an outcome to a host's lifecycle. With nil, or the outcome of a step
// that has been cancelled since, the lifecycle learns only that time has passed.
func (tx *Tx) Advance(uid string, out *Outcome) error {
	h := tx.Host(uid)
	if h == nil {
		return nil
	}
	h = record.Edit(h)
	if out == nil || out.Run != h.Life.Run {
		h.Link.Capabilities = tx.Capabilities(h)
		return tx.advance(h, nil)
	}
	in := out.Input
	if out.Finding != nil && !h.Life.Task.Paused && !h.Life.Task.Halted {
		if err := out.Finding(tx, h); err != nil {
			in = statemachine.Result{Run: out.Run, Err: api.AsError(err)}
		}
	}
	return tx.advance(h, in)
}

// Deployed is the finding that the pending OS is now the one on the machine.
func Deployed(_ *Tx, h *record.Host) error {
	h.Running = h.Pending
	return nil
}

// Wrote is Deployed for a disk image whose digest is known.
func Wrote(digest string) Finding {
	return func(tx *Tx, h *record.Host) error {
		h.Pending = record.Edit(h.Pending)
		h.Pending.Written = digest
		return Deployed(tx, h)
	}
}

// VerifiedISO is the finding of the digest of the pending live ISO.
func VerifiedISO(digest string) Finding {
	return func(_ *Tx, h *record.Host) error {
		h.Pending = record.Edit(h.Pending)
		h.Pending.Digest = digest
		return nil
	}
}

// ChoseRootDisk is the finding of the disk that the pending OS goes on and of its mirror, if any, with the agent's warnings about them.
func ChoseRootDisk(disk, mirror *api.Disk, warnings []string) Finding {
	return func(tx *Tx, h *record.Host) error {
		const maxWarnings = 16
		h.Pending = record.Edit(h.Pending)
		h.Pending.Disk, h.Pending.Warnings, h.Written = disk, nil, disk
		h.ChoseMirror(mirror)
		for _, warning := range warnings[:min(len(warnings), maxWarnings)] {
			warning = record.Clip(warning, api.MaxTextLength)
			h.Pending.Warnings = append(h.Pending.Warnings, warning)
			tx.addStepEvent(h, "warning: "+warning)
		}
		return nil
	}
}

// Inspected is the finding of an inventory. It is stored even if the machine does not fit the spec, but not if that is another sled.
func Inspected(source api.InspectMode, inv *api.Inventory) Finding {
	return func(tx *Tx, h *record.Host) error {
		// The agent checks where it is, and a BMC does not. A swapped sled's MACs would pass for the host's from then on.
		if err := hardware.CheckSameNICs(h, hardware.InventoryMACs(inv)); err != nil && source == api.InspectBMC {
			return err
		}
		tx.putInventory(h, source, inv)
		if err := cmp.Or(hardware.CheckSerial(h, api.CodeWrongMachine, h.Identity.Serial, hardware.ClipSystem(inv.System).Serial), hardware.CheckMAC(h, api.CodeWrongMachine)); err != nil {
			return err
		}
		return hardware.PickNIC(tx.State, h, api.CodeNotConfigured)
	}
}

// putInventory stores an inventory, and sets its summary in h.
func (tx *Tx) putInventory(h *record.Host, source api.InspectMode, found *api.Inventory) {
	inv := *found
	inv.Source, inv.At = source, tx.Now
	hardware.DateNeighbours(&inv, tx.Now)
	tx.putData(record.InventoryKey(h.UID), record.JSON(inv))
	hardware.Summarise(h, &inv)
	h.Verdict = drift.Reinspected(h.Verdict, tx.ProfileOf(h), &inv)
}

// Compared is the finding of a reading, and of what drift.Compare made of it for a profile. It is dropped if a later one is stored.
func Compared(p *record.Profile, reading *record.Reading, result drift.Result) Finding {
	data := record.JSON(reading)
	return func(tx *Tx, h *record.Host) error {
		if h.Verdict == nil || !h.Verdict.ReadAt.After(reading.At) || h.Verdict.ReadAt.After(tx.Now) {
			tx.putData(record.ReadingKey(h.UID), data)
			h.Verdict = result.Verdict(p, reading.At)
			disks.Look(h, reading.Controllers)
		}
		return nil
	}
}

// Find stores a finding that comes from no step, in a host that exists.
func (tx *Tx) Find(uid string, finding Finding) error {
	h := record.Edit(tx.Host(uid))
	err := finding(tx, h)
	tx.putHost(h)
	return err
}

// Wiped is the finding of an agent's wipe. The report of one that failed is kept
// too, since it may have wiped some of the disks. result can then be nil.
func Wiped(mode api.CleaningMode, result *agentapi.Result, failure error) Finding {
	return func(tx *Tx, h *record.Host) error {
		tx.wiped = &erasure.Report{Agent: result, Err: api.AsError(failure)}
		if result != nil && len(result.Wiped) > 0 {
			h.Wipe = disks.WipeReport(h, mode, result, tx.Now)
		}
		if failure == nil {
			h.Written, h.Halves, h.Destroyed, h.EmptyControllers = nil, nil, nil, disks.OpaqueControllers(result.Inventory)
			tx.putInventory(h, api.InspectAgent, result.Inventory)
			tx.addStepEvent(h, disks.Summary(h.Wipe))
		}
		return nil
	}
}

// Looked is the finding of the RAID controllers that a BMC shows.
func Looked(controllers []api.Controller) Finding {
	return func(_ *Tx, h *record.Host) error {
		disks.Look(h, controllers)
		return nil
	}
}

// Reached is the finding of what a wipe did to the drives behind RAID controllers. It follows Wiped.
func Reached(reach disks.Reach) Finding {
	return func(tx *Tx, h *record.Host) error {
		h.Extents, tx.wiped.Beneath, tx.wiped.Drives, tx.wiped.Missed = reach.Extents, reach.Beneath, reach.Drives, reach.Missed
		if len(tx.wiped.Agent.Wiped) > 0 {
			h.Wipe = reach.AddTo(h.Wipe)
		}
		return nil
	}
}
