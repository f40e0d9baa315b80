package configdrive

import (
	"bytes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/mkfs"
	"github.com/hostd-project/hostd/internal/base/finisheddrive"
)

// finished returns the filesystem of boot.Drive. It looks only at the mark that tells ISO 9660 from FAT.
func finished(boot api.FirstBoot, sectorSize int) ([]byte, error) {
	if DataSize(boot) > len(boot.Drive) || boot.Hostname != "" || Label(boot.ConfigDrive) != Label(api.ConfigDriveOpenStack) {
		return nil, api.Errorf(api.CodeInvalid, "a finished config drive is a config-2 drive, to which no other first-boot data can be added")
	}
	drive, err := finisheddrive.Unpack(boot.Drive)
	if err != nil {
		return nil, err
	}
	if sectorSize > mkfs.ISOSectorSize && bytes.HasPrefix(drive[min(isoMarkAt, len(drive)):], []byte(isoMark)) {
		return nil, api.Errorf(api.CodeImageInvalid, "the finished config drive is an ISO, which Linux cannot mount from a disk with %d-byte sectors; "+
			"send a FAT filesystem with such sectors, or the user data and metadata themselves", sectorSize)
	}
	return drive, nil
}
