package api

import "time"

// VerbForgetChanges stops the wait for a BMC to say that a conform has left nothing staged and no update running.
const VerbForgetChanges Verb = "forget-changes"

// Conform asks for a machine to be made as its profile declares.
type Conform struct {
	AllowDataLoss bool   `json:"allowDataLoss,omitempty" doc:"Without it, a plan that changes RAID volumes is refused."`
	AllowReboot   bool   `json:"allowReboot,omitempty" doc:"Without it, a plan that restarts a provisioned host is refused."`
	FirmwareFirst bool   `json:"firmwareFirst,omitempty" doc:"Check the BIOS settings only after the BIOS's update, which can bring new names and values."`
	Plan          string `json:"plan,omitempty" maxLength:"64" doc:"The id of the plan that was shown. If the plan is another by now, nothing is changed."`
}

// ConformPlan is what a conform would do to a machine now.
type ConformPlan struct {
	ID      string          `json:"id"`
	Profile string          `json:"profile"`
	ReadAt  time.Time       `json:"readAt" doc:"When the BMC was read."`
	Changes []PlannedChange `json:"changes" nullable:"false" doc:"In order."`
	Reboots int             `json:"reboots" doc:"How often the machine is started, which can be more if one change undoes or locks another."`

	LosesData bool       `json:"losesData,omitempty"`
	Loses     []DataLoss `json:"loses,omitempty" doc:"Empty in spite of losesData if the volumes cannot be read until the machine is on. Any that are not as declared are then deleted."`

	Left    []DriftItem `json:"left,omitempty" doc:"What the conform would not mend, each with the reason as its problem."`
	Refusal *Error      `json:"refusal,omitempty" doc:"Why the conform would change nothing, even with allowDataLoss."`
}

// PlannedChange is one thing that a conform changes.
type PlannedChange struct {
	Round int    `json:"round" doc:"From 1. The changes of a round are read back before the next begins, and share a restart if they need one."`
	Area  Area   `json:"area"`
	Name  string `json:"name"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// DataLoss is a volume or a drive whose data a conform destroys, though it does not erase it.
type DataLoss struct {
	Controller string  `json:"controller"`
	Volume     *Volume `json:"volume,omitempty"`
	Drive      *Drive  `json:"drive,omitempty"`
}
