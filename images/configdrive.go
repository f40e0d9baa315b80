package images

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/configdrive"
)

// ConfigDrive returns a config drive as an ISO 9660 filesystem, for a backend
// that writes disks by itself. It returns nil for api.ConfigDriveNone.
func ConfigDrive(instanceID string, boot api.FirstBoot) ([]byte, error) {
	return configdrive.Build(instanceID, boot, 512)
}
