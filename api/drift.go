package api

import "time"

// Drift is how a host differs from its profile.
type Drift struct {
	Profile string      `json:"profile"`
	ReadAt  time.Time   `json:"readAt" doc:"When the BMC was read."`
	Items   []DriftItem `json:"items" nullable:"false" doc:"Empty if the host conforms."`
}

// DriftItem is one thing that is not as declared.
type DriftItem struct {
	Area    Area   `json:"area"`
	Name    string `json:"name" doc:"As the profile spells it."`
	Wanted  string `json:"wanted"`
	Found   string `json:"found"`
	Problem string `json:"problem,omitempty" doc:"Why a conform cannot mend it."`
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
