package api

import "slices"

// RAIDLevel is how a volume spreads its data over its drives.
type RAIDLevel string

// The RAID levels.
const (
	RAID0  RAIDLevel = "0"
	RAID1  RAIDLevel = "1"
	RAID5  RAIDLevel = "5"
	RAID6  RAIDLevel = "6"
	RAID10 RAIDLevel = "10"
	RAID50 RAIDLevel = "50"
	RAID60 RAIDLevel = "60"
)

// Controller is a RAID controller, as the BMC reports it.
type Controller struct {
	ID      string      `json:"id"`
	Model   string      `json:"model,omitempty"`
	Levels  []RAIDLevel `json:"levels"`
	Drives  []Drive     `json:"drives"`
	Volumes []Volume    `json:"volumes,omitempty"`

	Staged     bool `json:"staged,omitempty" doc:"A change takes effect when the machine next starts, and not at once."`
	OneAtATime bool `json:"oneAtATime,omitempty" doc:"It holds one staged change, so each takes a start of its own."`
	NeedsPower bool `json:"needsPower,omitempty" doc:"It takes changes only while the machine is on."`
	Fixed      bool `json:"fixed,omitempty" doc:"Its volumes cannot be changed."`

	TakesDirect bool `json:"takesDirect,omitempty" doc:"A direct drive can join a volume as it is, and stays direct until then."`
}

// Drive is a physical drive behind a RAID controller.
type Drive struct {
	ID         string `json:"id"`
	Model      string `json:"model,omitempty"`
	Serial     string `json:"serial,omitempty"`
	SizeBytes  int64  `json:"sizeBytes"`
	Rotational bool   `json:"rotational"`
	Health     string `json:"health,omitempty" doc:"OK, Warning or Critical."`
	Direct     bool   `json:"direct,omitempty" doc:"The OS sees it as a disk of its own."`
	Foreign    bool   `json:"foreign,omitempty" doc:"It holds part of a volume that the controller has not taken in."`
	Spare      bool   `json:"spare,omitempty" doc:"It stands by for a drive that fails, so it cannot join a new volume."`
	Erasable   bool   `json:"erasable,omitempty" doc:"The BMC can have it erase itself, while it is in no volume."`
}

// Volume is a disk that a RAID controller makes of its drives.
type Volume struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Level     RAIDLevel `json:"level"`
	SizeBytes int64     `json:"sizeBytes"`
	Drives    []string  `json:"drives" doc:"Their ids."`
	WWN       string    `json:"wwn,omitempty" doc:"All its digits, in lower case. Some BMCs give none."`
	Health    string    `json:"health,omitempty" doc:"OK, Warning or Critical."`
}

// Same reports whether other is this volume, and not a later one that was given its id.
// Where the BMC gives no WWN, a volume that was made again exactly as it was passes for the same.
func (v Volume) Same(other Volume) bool {
	if v.ID != other.ID || v.WWN != other.WWN {
		return false
	}
	return v.WWN != "" || v.Name == other.Name && v.Level == other.Level && v.SizeBytes == other.SizeBytes &&
		slices.Equal(slices.Sorted(slices.Values(v.Drives)), slices.Sorted(slices.Values(other.Drives)))
}
