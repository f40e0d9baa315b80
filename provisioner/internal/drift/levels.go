package drift

import (
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
)

const gib = 1 << 30

var fewestDrives = map[api.RAIDLevel]int{api.RAID0: 1, api.RAID1: 2, api.RAID5: 3, api.RAID6: 4, api.RAID10: 4, api.RAID50: 6, api.RAID60: 8}

// CheckDriveCount says why a level cannot be made of so many drives, or returns nil.
func CheckDriveCount(level api.RAIDLevel, n int) error {
	switch fewest := fewestDrives[level]; {
	case fewest == 0:
		return fmt.Errorf("there is no RAID level %.20q", level)
	case level == api.RAID1 && n != fewest:
		return fmt.Errorf("RAID 1 takes 2 drives, not %d", n)
	case n < fewest:
		return fmt.Errorf("RAID %s takes at least %d drives, not %d", level, fewest, n)
	case n%2 == 1 && (level == api.RAID10 || level == api.RAID50 || level == api.RAID60):
		return fmt.Errorf("RAID %s takes an even number of drives, not %d", level, n)
	}
	return nil
}

// space is how much a set of drives holds. A controller keeps some for its metadata and
// rounds the rest down, so a volume that fills the drives has a size between least and most.
type space struct {
	least, most int64
	// metadata is how much of most the controller may keep.
	metadata int64
}

func spaceOn(level api.RAIDLevel, drives []api.Drive) space {
	if len(drives) == 0 {
		return space{}
	}
	each, n := drives[0].SizeBytes, int64(len(drives))
	for _, d := range drives {
		each = min(each, d.SizeBytes)
	}
	// These count the drives that hold data. The BMC picks how many spans RAID 50 and 60 have.
	fewest, most := n, n
	switch level {
	case api.RAID1:
		fewest, most = 1, 1
	case api.RAID5:
		fewest, most = n-1, n-1
	case api.RAID6:
		fewest, most = n-2, n-2
	case api.RAID10:
		fewest, most = n/2, n/2
	case api.RAID50:
		fewest, most = n-n/3, n-2
	case api.RAID60:
		fewest, most = n-n/4*2, n-4
	}
	kept := min(each/100+gib, each/10)
	return space{least: fewest * (each - kept), most: most * each, metadata: most * kept}
}

// BytesPerDrive is the least that a volume takes of each of its drives. It is zero for an unknown level.
func BytesPerDrive(v api.Volume) int64 {
	if CheckDriveCount(v.Level, len(v.Drives)) != nil {
		return 0
	}
	return v.SizeBytes / spaceOn(v.Level, slices.Repeat([]api.Drive{{SizeBytes: 1}}, len(v.Drives))).most
}

// UsableBytes is the least that volumes take of a drive which they fill.
func UsableBytes(d api.Drive) int64 { return spaceOn(api.RAID0, []api.Drive{d}).least }

// margin is how far a volume may be from its declared size.
func margin(size int64) int64 { return size/100 + gib/2 }
