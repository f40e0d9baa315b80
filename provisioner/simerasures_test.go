package provisioner

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// simWipe is a wipe that was done to the end. Its serial is empty for a backend's, which hostd knows no disks of.
type simWipe struct {
	serial   string
	mode     api.CleaningMode
	recorded bool
}

// simDriveErase stands for the mode of a drive that erases itself.
const simDriveErase api.CleaningMode = "drive"

var simMethods = map[api.CleaningMode]api.WipeMethod{simDriveErase: api.WipeDriveErase, api.CleanMetadata: api.WipeMetadata, api.CleanFull: api.WipeOverwrite}

type simErasure struct {
	Host   struct{ UID string }
	Disk   struct{ Serial string }
	Method api.WipeMethod
	Class  api.SanitizationClass
	Result api.ErasureResult
}

// checkErasure fails on a record that claims a wipe which was not done, or which has a record already.
func (s *simulation) checkErasure(e simErasure) {
	s.reached["erasure "+string(e.Result)] = true
	claimed := e.Result == api.ErasureWiped || e.Result == api.ErasureDelegated
	if e.Class != api.SanitizationNone && (!claimed || e.Method != api.WipeOverwrite) {
		s.failf("an erasure record gives the class %s to %+v", e.Class, e)
	}
	if !claimed {
		return
	}
	for _, wipe := range slices.Backward(s.hostWithUID(e.Host.UID).wipes) {
		if !wipe.recorded && wipe.serial == e.Disk.Serial && (wipe.serial == "" || simMethods[wipe.mode] == e.Method) {
			wipe.recorded = true
			return
		}
	}
	s.failf("an erasure record claims a wipe that was not done: %+v", e)
}

// checkRecorded fails if hostd has taken the result of a wipe, and has no record of it.
func (s *simulation) checkRecorded(job *simJob) {
	// The records of a full erase also stand for the pass over the signatures that comes before it.
	if job.wipe == api.CleanMetadata && slices.ContainsFunc(job.host.intents, func(i *simIntent) bool {
		return i.wipe == api.CleanFull && (i.endedAt.IsZero() || i.endedAt.After(job.askedAt))
	}) {
		return
	}
	for _, wipe := range job.wipes {
		if !wipe.recorded {
			s.failf("the wipe of %q (%s) in %s has no erasure record", wipe.serial, wipe.mode, job.host.machine.name)
		}
	}
}
