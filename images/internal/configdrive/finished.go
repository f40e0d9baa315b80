package configdrive

import (
	"bytes"
	"compress/gzip"
	"io"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/mkfs"
)

// maxFinished bounds a finished drive once it is unpacked. It is Ironic's limit.
const maxFinished = 64 << 20

// Gunzip writes a finished drive's filesystem to w, and returns its size.
func Gunzip(w io.Writer, drive []byte) (size int64, _ error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(drive))
	if err == nil {
		size, err = io.Copy(w, io.LimitReader(unpacked, maxFinished+1))
	}
	switch {
	case err != nil:
		return 0, api.Errorf(api.CodeInvalid, "the finished config drive is not a whole gzip file: %v", err)
	case size == 0:
		return 0, api.Errorf(api.CodeInvalid, "the finished config drive unpacks to nothing")
	case size > maxFinished:
		return 0, api.Errorf(api.CodeTooLarge, "the finished config drive unpacks to more than the limit of %d MiB", maxFinished>>20)
	}
	return size, nil
}

// finished returns the filesystem of boot.Drive. It looks only at the mark that tells ISO 9660 from FAT.
func finished(boot api.FirstBoot, sectorSize int) ([]byte, error) {
	if DataSize(boot) > len(boot.Drive) || boot.Hostname != "" || Label(boot.ConfigDrive) != Label(api.ConfigDriveOpenStack) {
		return nil, api.Errorf(api.CodeInvalid, "a finished config drive is a config-2 drive, to which no other first-boot data can be added")
	}
	var drive bytes.Buffer
	if _, err := Gunzip(&drive, boot.Drive); err != nil {
		return nil, err
	}
	if sectorSize > mkfs.ISOSectorSize && bytes.HasPrefix(drive.Bytes()[min(isoMarkAt, drive.Len()):], []byte(isoMark)) {
		return nil, api.Errorf(api.CodeImageInvalid, "the finished config drive is an ISO, which Linux cannot mount from a disk with %d-byte sectors; "+
			"send a FAT filesystem with such sectors, or the user data and metadata themselves", sectorSize)
	}
	return drive.Bytes(), nil
}
