package disks

import (
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
)

// CouldBe reports whether a disk that an agent saw could be a volume or a drive that a BMC reports. Some
// BMCs give a volume no WWN, and what remains then is its size, which the two round differently.
func CouldBe(disk api.Disk, loss api.DataLoss) bool {
	near := func(size int64) bool { return max(size-disk.SizeBytes, disk.SizeBytes-size) <= size/100 }
	if v := loss.Volume; v != nil {
		if wwn, other := identity.NormalWWN(v.WWN), identity.NormalWWN(disk.WWN); wwn != "" && other != "" {
			return wwn == other
		}
		return near(v.SizeBytes)
	}
	if identity.Placeholder(loss.Drive.Serial) || identity.Placeholder(disk.Serial) {
		return near(loss.Drive.SizeBytes)
	}
	return SameSerial(loss.Drive.Serial, disk.Serial)
}

// SameSerial compares a BMC's serial number for a drive with the OS's. One of them can have a vendor's prefix or suffix.
func SameSerial(a, b string) bool {
	a, b = strings.ToLower(strings.TrimSpace(a)), strings.ToLower(strings.TrimSpace(b))
	return a != "" && b != "" && (strings.Contains(a, b) || strings.Contains(b, a))
}

// notDestroyed returns the missing disks that no conform accounts for. Each thing that it destroyed accounts for one.
func notDestroyed(missing []api.Disk, destroyed []api.DataLoss) []api.Disk {
	for _, loss := range destroyed {
		if i := slices.IndexFunc(missing, func(disk api.Disk) bool { return CouldBe(disk, loss) }); i >= 0 {
			missing = slices.Delete(missing, i, i+1)
		}
	}
	return missing
}
