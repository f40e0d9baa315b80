package disk

import "os"

// BlockFile returns the open block device, for commands to its drive. It is nil for a regular file.
func (d *Disk) BlockFile() *os.File {
	if !d.block {
		return nil
	}
	return d.file
}
