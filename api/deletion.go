package api

import "time"

// Deletion is present in the status of an object that is being deleted.
type Deletion struct {
	RequestedAt time.Time `json:"requestedAt"`
	Deadline    time.Time `json:"deadline"`
	Operation   string    `json:"operation"`
}

// Outcome is what became of a cleanup step.
type Outcome string

// The outcomes of a cleanup step.
const (
	OutcomeDone Outcome = "done"
	// OutcomeSkipped means that the step was due and did not succeed.
	OutcomeSkipped Outcome = "skipped"
	// OutcomeNotNeeded means that there was nothing to do, or it was not wanted.
	OutcomeNotNeeded Outcome = "notNeeded"
)

// CleanupStep is the record of one step of cleanup.
type CleanupStep struct {
	Step    string  `json:"step"`
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	Error   *Error  `json:"error,omitempty" doc:"The last error of a skipped step."`
}

// Tombstone is what remains of a deleted object, under that object's name,
// uid and labels. It outlives its namespace and tenant.
type Tombstone struct {
	Meta
	Status TombstoneStatus `json:"status"`
}

// TombstoneStatus says in what condition a machine was left.
type TombstoneStatus struct {
	Of          Kind          `json:"of"`
	RequestedAt time.Time     `json:"requestedAt"`
	RemovedAt   time.Time     `json:"removedAt"`
	Reason      string        `json:"reason,omitempty" doc:"Why a claim was removed, if its tenant did not ask for that."`
	BMC         string        `json:"bmc,omitempty"`
	System      System        `json:"system,omitzero"`
	Power       Power         `json:"power"`
	Disks       DiskState     `json:"disks"`
	Wipe        *WipeReport   `json:"wipe,omitempty" doc:"The host's latest wipe by the agent. The disks may have been written since."`
	Cleanup     []CleanupStep `json:"cleanup"`
}
