// Package md makes and recognises the superblocks of a Linux software RAID 1 on two whole disks.
//
// They are of version 1.0, which lies at a disk's end. So the array starts where each disk does,
// and firmware, which knows nothing of it, can boot either. The package writes to no disk.
package md

import (
	"encoding/binary"
	"io"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/images/internal/disk"
)

const (
	magic  = 0xa92b4efc
	sector = 512
	// With the host "any", mdadm takes the array for its own on every machine. It becomes /dev/md/hostd.
	name = "any:hostd"
	// bitmapRoom is left free in front of the superblock, so that the OS can add a write-intent bitmap.
	bitmapRoom = 256 << 10
)

// The offsets of the superblock's fields, as in Linux's struct mdp_superblock_1.
const (
	atMajor, atUUID, atName, atCreated, atLevel, atSize, atDisks = 4, 16, 32, 64, 72, 80, 92
	atDataSize, atSuperOffset, atNumber, atDeviceUUID            = 136, 144, 160, 168
	atUpdated, atResync, atChecksum, atRoleCount, atRoles        = 192, 208, 216, 220, 256
)

var le = binary.LittleEndian

// Offset is where the superblock of a disk is.
func Offset(diskSize int64) int64 { return (diskSize - 8<<10) &^ (4<<10 - 1) }

// Size is that of the largest array that fits a disk, in whole MiB.
func Size(diskSize int64) int64 { return max(0, Offset(diskSize)-bitmapRoom) &^ (1<<20 - 1) }

// Array is a mirror that is being made.
type Array struct {
	UUID    uuid.UUID
	Created time.Time
	Size    int64
	// Equal is how far the halves are known to be the same. Linux copies the rest when it first runs the array.
	Equal int64
}

// Superblock returns what goes at the Offset of half 0 or 1.
func (a Array) Superblock(half int, diskSize int64) []byte {
	const roles, unused = 128, 0xffff
	b, device := make([]byte, 4<<10), uuid.New()
	copy(b[atUUID:], a.UUID[:])
	copy(b[atName:], name)
	copy(b[atDeviceUUID:], device[:])
	for at, value := range map[int]uint32{0: magic, atMajor: 1, atLevel: 1, atDisks: 2, atNumber: uint32(half), atRoleCount: roles} {
		le.PutUint32(b[at:], value)
	}
	for at, value := range map[int]int64{
		atCreated: a.Created.Unix(), atUpdated: a.Created.Unix(), atSize: a.Size / sector, atResync: a.Equal / sector,
		atDataSize: (Offset(diskSize) - bitmapRoom) / sector, atSuperOffset: Offset(diskSize) / sector,
	} {
		le.PutUint64(b[at:], uint64(value))
	}
	le.PutUint16(b[atRoles+2:], 1)
	for i := 2; i < roles; i++ {
		le.PutUint16(b[atRoles+2*i:], unused)
	}
	var sum uint64
	for at := 0; at < atRoles+2*roles; at += 4 {
		sum += uint64(le.Uint32(b[at:]))
	}
	le.PutUint32(b[atChecksum:], uint32(sum)+uint32(sum>>32))
	return b
}

// Member returns the UUID of the array that a disk belongs to, if this package made that array. Otherwise it returns "".
func Member(r io.ReaderAt, diskSize int64) string {
	b, err := disk.Read(r, Offset(diskSize), atRoles)
	if err != nil || le.Uint32(b) != magic || strings.TrimRight(string(b[atName:atCreated]), "\x00") != name {
		return ""
	}
	return uuid.UUID(b[atUUID:]).String()
}
