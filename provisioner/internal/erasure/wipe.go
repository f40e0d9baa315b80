package erasure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// maxDisks is the most disks of one report that get records, since each costs a signature in the commit loop.
const maxDisks = 1024

// Report is what came of a try at a wipe.
type Report struct {
	// Agent is the agent's result. It is nil if the agent gave none, or a driver did the wipe.
	Agent *agentapi.Result
	// Err is why the try failed. hostd can fail one that the agent was content with.
	Err *api.Error
	// Beneath has the drives of each RAID volume, by the disk's name. Drives are those that erased
	// themselves or were not reached, and Missed those of them that hold data which was to go.
	Beneath map[string]*api.Beneath
	Drives  []api.DiskWipe
	Missed  []api.Disk
}

// Track keeps in h, the new version of the host old, who asked for its wipe and whose claim that is for.
// A request puts its asker in h, and that stays only if the request has started a wipe.
func Track(s *record.State, old, h *record.Host) {
	was, is := old.Life.Task, h.Life.Task
	if is.Wipe == "" || (is.Verb == was.Verb && is.Wipe == was.Wipe && is.At.Equal(was.At)) {
		h.Asker = old.Asker
	}
	// The claim is remembered until the host is clean, since it can be gone before its wipe ends or is tried again.
	switch b := cmp.Or(h.Binding, old.Binding); {
	case h.Life.State == api.StateAvailable, h.Life.State == api.StateProvisioning, b != nil && !b.Releasing && !h.Released: // a restore drops the release, not its wipe
		h.WipeFor = nil
	case b != nil && (h.WipeFor == nil || h.WipeFor.UID != b.UID):
		h.WipeFor = &api.ErasureClaim{Ref: b.Claim, UID: b.UID, TenantUID: s.TenantUID(b.Claim.Tenant)}
	}
	if !h.Life.Busy() {
		h.Asker = nil
	}
}

// wiping reports whether the host's agent or driver has been ordered to wipe.
func wiping(life statemachine.Host) bool {
	step := life.Task.Step
	return (step == statemachine.StepWipe || step == statemachine.StepErase) && life.Phase() == statemachine.PhaseRunning
}

// ended reports whether a wipe that was under way for old is over for a host whose lifecycle is now next.
func ended(old *record.Host, next statemachine.Host, report *Report, now time.Time) bool {
	was := old.Life
	switch {
	case !wiping(was):
		return false
	case !was.Task.Step.InAgent(old.Link.Capabilities): // a backend's job goes on while hostd backs off
		return !wiping(next) || next.Task.Job != was.Task.Job
	case report == nil && was.Task.RetryAt.After(now): // the last try has its records, and the next has not begun
		return false
	}
	return !wiping(next) || next.Run != was.Run
}

// Records returns the unsigned records of the wipe that ends when the host old gets the lifecycle next, if one does.
// next has no task if the host is removed, and report is nil if none has come.
func Records(s *record.State, old *record.Host, next statemachine.Host, report *Report, now time.Time) []api.Erasure {
	if !ended(old, next, report, now) {
		return nil
	}
	succeeded := report != nil && report.Err == nil
	report = cmp.Or(report, &Report{})
	common := describe(s, old, now)
	var records []api.Erasure
	switch byAgent := old.Life.Task.Step.InAgent(old.Link.Capabilities); {
	case report.Agent != nil:
		records = withDrives(reported(common, report.Agent, known(old)), common, report)
		// Otherwise a wipe that could not reach every disk would look complete.
		if !succeeded && !has(records, api.ErasureFailed) {
			fail(&common, report.Err, "")
			records = append(records, common)
		}
	case byAgent:
		records = unconfirmed(common, next, known(old))
	case succeeded:
		common.Driver, common.Result = old.Link.Driver, api.ErasureDelegated
		records = []api.Erasure{common}
	default:
		common.Driver = old.Link.Driver
		records = unconfirmed(common, next, nil)
	}
	// A full erase begins with a pass over the signatures. If all is well, the erase's records stand for both.
	if succeeded && !has(records, api.ErasureMissing) && wiping(next) && next.Task.Step == statemachine.StepErase {
		return nil
	}
	for i := range records {
		records[i].Part, records[i].Parts = i+1, len(records)
		records[i].Private.Detail = old.FillName(records[i].Private.Detail)
	}
	return records
}

func has(records []api.Erasure, result api.ErasureResult) bool {
	return slices.ContainsFunc(records, func(e api.Erasure) bool { return e.Result == result })
}

// describe returns what all the records of a host's wipe have in common. It claims nothing yet.
func describe(s *record.State, h *record.Host, now time.Time) api.Erasure {
	task := h.Life.Task
	h = record.Edit(h)
	Track(s, h, h) // an earlier release may have stored the host
	asker := cmp.Or(h.Asker, &record.Asker{Verb: task.Verb, At: task.At})
	e := api.Erasure{
		Host:    api.ErasureHost{Name: h.Name, UID: h.UID, Serial: text(cmp.Or(h.Identity.Serial, h.KnownHardware().Serial))},
		Claim:   *cmp.Or(h.WipeFor, &api.ErasureClaim{}),
		Request: api.ErasureRequest{Verb: asker.Verb, Of: asker.Of, At: asker.At, Mode: task.Wipe},
		Class:   api.SanitizationNone, ReadBack: api.ReadBack{Extent: api.ReadBackNone},
		StartedAt: task.StepSince, EndedAt: now,
		Private: api.ErasurePrivate{Actor: asker.Actor, Target: asker.Target, Scope: h.Scope},
	}
	if asker.Confined && asker.Target.Tenant == e.Claim.Tenant {
		e.Request.Actor = asker.Actor
	}
	return e
}

// known returns the disks that the host had when an agent last reported on them.
func known(h *record.Host) (disks []api.Disk) {
	for _, seen := range cmp.Or(h.Life.Seen, &api.SeenDisks{}).Disks {
		if d := seen.Disk; d.SizeBytes > 0 || d.Serial != "" { // or it stands for a controller that the agent could not look behind
			disks = append(disks, d)
		}
	}
	return disks
}

func unconfirmed(common api.Erasure, next statemachine.Host, disks []api.Disk) (records []api.Erasure) {
	common.Result, common.Private.Detail = api.ErasureUnconfirmed, "the wipe was ordered, and hostd stopped waiting before it was reported on"
	// Only the code is kept, since a driver's message can hold the BMC's address.
	if failure := cmp.Or(next.Error, next.Task.Dropped); failure != nil && failure.At.Equal(common.EndedAt) {
		common.Error = failure.Code
	}
	for _, step := range next.Deletion.Steps { // a delete goes on at once, and keeps the error only here
		if step.Step == string(statemachine.StepWipe) && step.Error != nil {
			common.Error = step.Error.Code
		}
	}
	if len(disks) == 0 {
		return []api.Erasure{common}
	}
	for _, disk := range disks {
		common.Disk = diskOf(disk)
		records = append(records, common)
	}
	return records
}

func reported(common api.Erasure, result *agentapi.Result, expected []api.Disk) (records []api.Erasure) {
	if len(result.Wiped) == 0 { // the agent did not begin, which says nothing of which disks are there
		return nil
	}
	var seen []api.Disk
	for _, wiped := range result.Wiped[:min(len(result.Wiped), maxDisks)] {
		records, seen = append(records, ofDisk(common, wiped)), append(seen, wiped.Disk)
	}
	if extra := len(result.Wiped) - maxDisks; extra > 0 {
		common.Result, common.Private.Detail = api.ErasureUnconfirmed, fmt.Sprintf("%d more disks were reported, and have no records", extra)
		return append(records, common)
	}
	for _, disk := range expected {
		if i := identity.IndexOfDisk(disk, seen); i >= 0 {
			seen = slices.Delete(seen, i, i+1)
		} else {
			common.Disk, common.Result = diskOf(disk), api.ErasureMissing
			records = append(records, common)
		}
	}
	return records
}

// withDrives adds what the wipe did behind RAID controllers to the records of the agent's disks.
func withDrives(records []api.Erasure, common api.Erasure, report *Report) []api.Erasure {
	for i, e := range records {
		if beneath := report.Beneath[e.Disk.Name]; beneath != nil && e.Result != api.ErasureMissing {
			records[i].Beneath = &api.Beneath{}
			for _, d := range beneath.Drives {
				drive := api.Disk{Name: d.Name, Serial: d.Serial, Model: d.Model, SizeBytes: d.SizeBytes}
				records[i].Beneath.Drives = append(records[i].Beneath.Drives, diskOf(drive))
			}
		}
	}
	for _, drive := range report.Drives {
		e := common
		e.Disk, e.Result, e.Method, e.Private.Detail = diskOf(drive.Disk), api.ErasureUnreached, drive.Method, detail(drive.Detail)
		if drive.Result == api.DiskWiped {
			e.Result = api.ErasureWiped
		} else if slices.Contains(report.Missed, drive.Disk) {
			e.Error = api.CodeDiskFailed
		}
		records = append(records, e)
	}
	return records
}

// classes has each method's class under NIST SP 800-88. docs/erasure.md gives the reasons.
var classes = map[api.WipeMethod]api.SanitizationClass{
	api.WipeMetadata:      api.SanitizationNone,
	api.WipeSecureDiscard: api.SanitizationNone,
	api.WipeOverwrite:     api.SanitizationClear,
	api.WipeNVMeFormat:    api.SanitizationClear,
	api.WipeNVMeSanitize:  api.SanitizationPurge,
}

func ofDisk(e api.Erasure, wiped agentapi.WipedDisk) api.Erasure {
	e.Disk, e.Method, e.Private.Detail = diskOf(wiped.Disk), text(wiped.Method), detail(wiped.Detail)
	switch {
	case wiped.Error != nil:
		fail(&e, wiped.Error, wiped.Detail)
	case wiped.Spared == api.DiskKept:
		e.Result = api.ErasureKept
	case wiped.Spared != "":
		e.Result = api.ErasureShared
	default:
		read := wiped.ReadBack
		e.Result, e.Class = api.ErasureWiped, cmp.Or(classes[wiped.Method], api.SanitizationNone)
		e.ReadBack = api.ReadBack{Extent: cmp.Or(text(read.Extent), api.ReadBackUnreported), ZeroBytes: count(read.ZeroBytes), Markers: int(count(int64(read.Markers)))}
	}
	return e
}

func fail(e *api.Erasure, err *api.Error, notes string) {
	e.Result, e.Error, e.Private.Detail = api.ErasureFailed, text(err.Code), detail(strings.TrimSuffix(err.Message+"; "+notes, "; "))
}

func diskOf(d api.Disk) api.ErasureDisk {
	return api.ErasureDisk{Name: text(d.Name), Serial: text(d.Serial), WWN: text(d.WWN), Vendor: text(d.Vendor), Model: text(d.Model), SizeBytes: count(d.SizeBytes)}
}

// count keeps a machine's number within what every JSON reader holds exactly.
func count(n int64) int64 { return min(max(n, 0), 1<<53-1) }

func text[T ~string](s T) T { return T(printable(record.Clip(string(s), record.MaxSummaryText))) }

func detail(s string) string { return printable(record.Clip(s, 4*record.MaxSummaryText)) }

// printable replaces the characters that an editor or a converter might not keep, which would break a signature.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}
