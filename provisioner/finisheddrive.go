package provisioner

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

// checkDrives unpacks the finished config drives of one request, and keeps nothing.
// That can take seconds, so it is done before the request's transaction.
func checkDrives(drives ...[]byte) error {
	const maxTogether = 1 << 30
	var total int64
	for _, drive := range drives {
		if len(drive) == 0 {
			continue
		}
		size, err := images.FinishedDriveSize(drive)
		if err != nil {
			return err
		}
		if total += size; total > maxTogether {
			return api.Errorf(api.CodeTooLarge, "the finished config drives of one request can unpack to %d GiB together", maxTogether>>30)
		}
	}
	return nil
}
