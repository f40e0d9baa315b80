package images

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/configdrive"
	"github.com/hostd-project/hostd/images/internal/disk"
)

// raidVolumes are the start and length of two volumes on a member. The second starts beyond 2³² sectors.
var raidVolumes = [][2]int64{{0, gib}, {2100 * gib, 64 * mib}}

const raidMemberSize = 2200 * gib

// imsmMember is made by hand, since mdadm needs the kernel's md. With eight
// disks and a volume that is being migrated, it does not fit in 512 bytes.
func imsmMember(t *testing.T, path string, sector int64) (copies []int64) {
	le, block := binary.LittleEndian, make([]byte, 216+8*48)
	copy(block, "Intel Raid ISM Cfg Sig. 1.3.00")
	block[56], block[57] = 8, 2
	for i, v := range raidVolumes {
		head, layout := make([]byte, 112), make([]byte, 48+4*2)
		copy(head, fmt.Sprint("volume", i))
		start, length := v[0]/sector, v[1]/sector
		for at, value := range map[int]int64{0: start, 20: start >> 32, 4: length, 24: length >> 32} {
			le.PutUint32(layout[at:], uint32(value))
		}
		layout[12], layout[15], layout[16], layout[52] = 128, 1, 2, 1
		if i == 0 {
			head[88], layout = 1, append(layout, layout...)
		}
		block = append(append(block, head...), layout...)
	}
	le.PutUint32(block[36:], uint32(len(block)))
	var sum uint32
	for i := 0; i < len(block); i += 4 {
		sum += le.Uint32(block[i:])
	}
	le.PutUint32(block[32:], sum)
	block = append(block, make([]byte, -len(block)&int(sector-1))...)
	put(t, path, raidMemberSize-2*sector, block[:sector])
	put(t, path, raidMemberSize-sector-int64(len(block)), block[sector:])
	return nil
}

// ddfMember has its two copies of the metadata where a controller that reserves 512 MiB might.
func ddfMember(t *testing.T, path string, sector int64) (copies []int64) {
	const slots, recordSectors, recordsAt = 256, 7, 100
	be, header := binary.BigEndian, make([]byte, 512)
	copies = []int64{raidMemberSize - 512*mib, raidMemberSize - 32*mib}
	copy(header, "\xde\x11\xde\x11\xff\xff\xff\xff")
	copy(header[32:], "01.02.00")
	be.PutUint64(header[96:], uint64(copies[0]/sector))
	be.PutUint64(header[104:], uint64(copies[1]/sector))
	be.PutUint16(header[134:], recordSectors)
	be.PutUint16(header[136:], slots)
	be.PutUint32(header[216:], recordsAt)
	be.PutUint32(header[220:], 3*recordSectors)
	be.PutUint32(header[4:], crc32.ChecksumIEEE(header))
	put(t, path, raidMemberSize-sector, header)
	for _, at := range copies {
		put(t, path, at, header)
		for i, v := range raidVolumes {
			record := make([]byte, recordSectors*512)
			copy(record, "\xee\xee\xee\xee")
			be.PutUint16(record[64:], 2)
			be.PutUint64(record[72:], uint64(v[1]/sector))
			be.PutUint64(record[512+4*slots+8:], uint64(v[0]/sector)) // this disk is the second member
			put(t, path, at+(recordsAt+int64(2*i)*recordSectors)*sector, record)
		}
	}
	return append(copies, copies[0]+recordsAt*sector)
}

func TestMetadataWipeReachesInsideFirmwareRAID(t *testing.T) {
	for name, c := range map[string]struct {
		kind string
		make func(*testing.T, string, int64) []int64
	}{"Intel VROC (IMSM)": {"isw_raid_member", imsmMember}, "DDF": {"ddf_raid_member", ddfMember}} {
		for _, sector := range []int64{512, 4096} {
			t.Run(fmt.Sprint(c.kind, sector), func(t *testing.T) {
				path := sparseFile(t, raidMemberSize)
				places := c.make(t, path, sector)
				// blkid takes a file to have sectors of 512 bytes.
				if got := typeAt(t, path, 0, raidMemberSize); sector == 512 && got != c.kind {
					t.Fatalf("before the wipe blkid finds %q", got)
				}
				for _, v := range raidVolumes {
					for _, at := range []int64{v[0] + 4096, v[0] + v[1] - 4096} {
						put(t, path, at, []byte("a superblock"))
						places = append(places, at)
					}
				}
				device := openDisk(t, path, int(sector))
				if got := FirmwareRAID(device); got != name {
					t.Errorf("it is taken for %q", got)
				}
				wipe(t, device, api.CleanMetadata)
				for _, at := range places {
					if !disk.IsZero(get(t, path, at, 512)) {
						t.Errorf("what was at %d survived", at)
					}
				}
				if got := FirmwareRAID(device) + tool(t, "", "wipefs", path); got != "" {
					t.Errorf("the wipe left %s", got)
				}
			})
		}
	}
}

func TestWipeSurvivesAnyRAIDAnchor(t *testing.T) {
	for seed := range byte(100) {
		path, tail := sparseFile(t, 32*mib), noise(seed, 1024)
		for i := range tail {
			tail[i] &= []byte{0, 0, 1, 0xff}[(int(seed)+int(tail[i]>>3))%4] // small numbers get further
		}
		copy(tail, "Intel Raid ISM Cfg Sig. ")
		copy(tail[512:], "\xde\x11\xde\x11")
		binary.BigEndian.PutUint64(tail[512+96:], 32*mib/512-1)
		put(t, path, 32*mib-1024, tail)
		wipe(t, openDisk(t, path, 512), api.CleanMetadata)
	}
}

func TestRivalConfigDrive(t *testing.T) {
	const openStack, noCloud = api.ConfigDriveOpenStack, api.ConfigDriveNoCloud
	for stale, rivalOf := range map[api.ConfigDrive]map[api.ConfigDrive]string{
		openStack: {"": "config-2", openStack: "config-2", noCloud: "", api.ConfigDriveNone: ""},
		noCloud:   {"": "cidata", noCloud: "cidata", api.ConfigDriveNone: ""},
	} {
		for _, sector := range []int{512, 4096} { // ISO 9660, then FAT
			drive, err := configdrive.Build("old", api.FirstBoot{ConfigDrive: stale}, sector)
			check(t, err)
			whole, inPartition := sparseFile(t, gib), partitioned(t, gib, "label: dos\nstart=100M,size=8M\n")
			put(t, whole, 0, drive)
			put(t, inPartition, 100*mib, drive)
			for _, path := range []string{whole, inPartition} {
				device := openDisk(t, path, 512)
				for form, want := range rivalOf {
					if got := RivalConfigDrive(device, form); got != want {
						t.Errorf("an old %s drive beside a new %q one: got %q, want %q", stale, form, got, want)
					}
				}
				if tool(t, "", "wipefs", "--all", "--force", path); RivalConfigDrive(device, stale) != "" {
					t.Errorf("an old %s drive still counts after wipefs", stale)
				}
			}
		}
	}
}
