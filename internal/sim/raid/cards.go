package raid

import (
	"maps"
	"slices"

	"github.com/hostd-project/hostd/api"
)

// Kind names a model of controller. The empty one is none.
type Kind string

// The kinds. All but the usual one belong to one vendor.
const (
	Usual    Kind = "usual"
	BOSS     Kind = "boss"
	OldIDRAC Kind = "old-idrac"
	SR       Kind = "sr"
	NS204i   Kind = "ns204i"
)

// Card is how a model of controller behaves, and how its BMC shows it.
type Card struct {
	ID, Model string
	// DriveID and VolumeID are formats for a number, which for volumes counts from FirstVolume.
	DriveID, VolumeID string
	FirstVolume       int
	Levels            []api.RAIDLevel
	// Bays is how many drives it must have, if that is fixed.
	Bays int

	// Immediate and OnReset say when it can make a change. Tasks says that one made at once has a task.
	Immediate, OnReset, Tasks bool
	// Fixed is a mirror that cannot be changed. PassesThrough shows the OS every drive that is in no volume.
	Fixed, PassesThrough bool
	// Erases says that its drives can erase themselves.
	Erases bool

	// Inline puts the controller in StorageControllers, and Linked behind Controllers.
	Inline, Linked bool
	// InChassis puts the drives under the chassis.
	InChassis bool
	// OwnNames names a volume by itself, and takes a DisplayName. NeedsName refuses a volume without a Name.
	OwnNames, NeedsName bool
	// VolumeTypes has VolumeType in place of RAIDType.
	VolumeTypes bool
	// WWNFormat is what a volume's WWN is called, and empty if it is not shown.
	WWNFormat string
}

var allLevels = []api.RAIDLevel{api.RAID0, api.RAID1, api.RAID5, api.RAID6, api.RAID10, api.RAID50, api.RAID60}

// cards has each vendor's, by the name of its BMC's profile.
var cards = map[string]map[Kind]*Card{
	"": {Usual: {
		ID: "RAID", Model: "Simulated RAID", DriveID: "%d", VolumeID: "%d", FirstVolume: 1, Levels: allLevels,
		Immediate: true, OnReset: true, Tasks: true, Erases: true, Inline: true, Linked: true, WWNFormat: "NAA",
	}},
	"dell": {
		Usual: {
			ID: "RAID.SL.3-1", Model: "PERC H755 Front", Levels: allLevels, Immediate: true, OnReset: true, Erases: true, Inline: true, Linked: true,
			DriveID: "Disk.Bay.%d:Enclosure.Internal.0-1:RAID.SL.3-1", VolumeID: "Disk.Virtual.%d:RAID.SL.3-1",
		},
		BOSS: {
			ID: "BOSS.SL.12-1", Model: "BOSS-N1 Monolithic", Levels: allLevels[:2], Bays: 2, OnReset: true, PassesThrough: true, Inline: true, Linked: true,
			DriveID: "Disk.Direct.%[1]d-%[1]d:BOSS.SL.12-1", VolumeID: "Disk.Virtual.%d:BOSS.SL.12-1",
		},
		OldIDRAC: {
			ID: "RAID.Integrated.1-1", Model: "PERC H730P Mini", Levels: allLevels, Immediate: true, OnReset: true, Inline: true, VolumeTypes: true,
			DriveID: "Disk.Bay.%d:Enclosure.Internal.0-1:RAID.Integrated.1-1", VolumeID: "Disk.Virtual.%d:RAID.Integrated.1-1",
		},
	},
	"hpe": {
		Usual: {
			ID: "DE00A000", Model: "HPE MR416i-o Gen11", DriveID: "%d", VolumeID: "%d", FirstVolume: 239, Levels: allLevels,
			Immediate: true, Tasks: true, Erases: true, Linked: true, InChassis: true, OwnNames: true, WWNFormat: "NAA",
		},
		SR: {
			ID: "DE081000", Model: "HPE Smart Array P408i-p SR Gen10", DriveID: "%d", VolumeID: "%d", FirstVolume: 1, Levels: allLevels,
			Immediate: true, PassesThrough: true, Linked: true, OwnNames: true, WWNFormat: "UUID",
		},
		NS204i: {
			ID: "DE009000", Model: "HPE NS204i-u Gen11 Boot Controller", DriveID: "%d", VolumeID: "%d", FirstVolume: 1, Levels: allLevels[1:2],
			Bays: 2, Fixed: true, Linked: true, OwnNames: true, WWNFormat: "NAA",
		},
	},
	"lenovo": {Usual: {
		ID: "RAID_Slot3", Model: "ThinkSystem RAID 940-8i", DriveID: "Disk.%d", VolumeID: "%d", Levels: allLevels,
		Immediate: true, Inline: true, NeedsName: true, WWNFormat: "NAA",
	}},
	"supermicro": {Usual: {
		ID: "HA-RAID", Model: "SAS 3908", DriveID: "Disk.Bay.%d", VolumeID: "Controller.0.Volume.%d", Levels: allLevels,
		Immediate: true, Tasks: true, Inline: true, InChassis: true, WWNFormat: "NAA",
	}},
	"openbmc": {Usual: {
		ID: "raid0", Model: "Simulated RAID", DriveID: "drive%d", VolumeID: "volume%d", Levels: allLevels,
		Immediate: true, Tasks: true, Erases: true, Linked: true, InChassis: true, WWNFormat: "NAA",
	}},
	"ami": {Usual: {
		ID: "Raid_0", Model: "MegaRAID 9560-8i", DriveID: "Drive_%d", VolumeID: "Volume_%d", Levels: allLevels,
		Immediate: true, Tasks: true, Inline: true, WWNFormat: "NAA",
	}},
	"cisco": {Usual: {
		ID: "MRAID", Model: "UCSC-RAID-M6T", DriveID: "PD-%d", VolumeID: "%d", Levels: allLevels,
		Immediate: true, Inline: true, NeedsName: true, WWNFormat: "NAA",
	}},
}

// Kinds lists a vendor's.
func Kinds(vendor string) []Kind { return slices.Sorted(maps.Keys(cards[vendor])) }
