package light

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
)

// assemble plays the initramfs, and says what it has made of the halves of a mirror. It returns "" if there are none.
// It fails if the OS could find its root in two places.
func (m *Machine) assemble() (string, error) {
	arrays, plain := map[[16]byte][]byte{}, false
	for _, disk := range m.disks() {
		array, role, err := readHalf(disk.Path)
		if err != nil {
			return "", err
		}
		if role < 0 {
			boot, _ := readFirstBoot(disk.Path) // runOS reports a failure
			plain = plain || boot != nil
			continue
		}
		if arrays[array] == nil {
			arrays[array] = []byte("__")
		}
		arrays[array][role] = 'U'
	}
	for _, halves := range arrays {
		if len(arrays) > 1 || plain {
			return "", errors.New("kernel panic - not syncing: half of an old mirror is taken for the root")
		}
		return fmt.Sprintf("the root is on a mirror [%s]", halves), nil
	}
	return "", nil
}

// readHalf reads an md superblock of version 1.0. The role is negative for a disk that is not half of a RAID 1.
func readHalf(path string) (array [16]byte, role int, err error) {
	disk, err := os.Open(path)
	if err != nil {
		return array, -1, err
	}
	defer disk.Close()
	info, err := disk.Stat()
	if err != nil {
		return array, -1, err
	}
	super, le := make([]byte, 1024), binary.LittleEndian
	if _, err := disk.ReadAt(super, (info.Size()/512-16)&^7*512); err != nil || le.Uint32(super) != 0xa92b4efc || le.Uint32(super[72:]) != 1 {
		return array, -1, err
	}
	if role = int(le.Uint16(super[256+2*(le.Uint32(super[160:])%128):])); role > 1 {
		role = -1
	}
	return [16]byte(super[16:]), role, nil
}
