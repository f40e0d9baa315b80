package api

import "time"

// MaxBMCRead is the longest that the daemon reads a BMC for one request.
const MaxBMCRead = 5 * time.Minute

// Drift is how a host differs from its profile.
type Drift struct {
	Profile string           `json:"profile"`
	State   ConformanceState `json:"state"`
	ReadAt  time.Time        `json:"readAt" doc:"When the BMC was read."`
	Items   []DriftItem      `json:"items" nullable:"false" doc:"Empty if the host conforms."`
}

// DriftItem is one thing that is not as declared.
type DriftItem struct {
	Area    Area   `json:"area"`
	Name    string `json:"name" doc:"As the profile spells it."`
	Wanted  string `json:"wanted"`
	Found   string `json:"found"`
	Problem string `json:"problem,omitempty" doc:"Why a conform cannot mend it."`
	Unknown bool   `json:"unknown,omitempty" doc:"It could not be read, so it may be as declared."`
}

// ConformanceState is whether a host is as its profile declares.
type ConformanceState string

// The states of conformance.
const (
	Conforms ConformanceState = "conforms"
	Drifted  ConformanceState = "drifted"
	// ConformanceUnknown means that the host has not been compared with its profile as that is now, or that a part could not be read.
	ConformanceUnknown ConformanceState = "unknown"
)

// Conformance sums up the last comparison of a host with its profile.
type Conformance struct {
	State  ConformanceState `json:"state"`
	ReadAt time.Time        `json:"readAt,omitzero" doc:"When the BMC was read. The machine may have been changed since."`
}

// ProfileDraft is a profile that describes a machine as it is.
type ProfileDraft struct {
	Spec    ProfileSpec `json:"spec"`
	Omitted []string    `json:"omitted,omitempty" doc:"What it leaves out because that could not be read or is about to change, and why."`
}

// Area is a part of a profile.
type Area string

// The areas, in the order in which a conform changes them. It cannot change the contents.
const (
	AreaFirmware   Area = "firmware"
	AreaBIOS       Area = "bios"
	AreaSecureBoot Area = "secure-boot"
	AreaRAID       Area = "raid"
	AreaContents   Area = "contents"
)
