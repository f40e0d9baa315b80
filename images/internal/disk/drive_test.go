package disk

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hostd-project/hostd/internal/base/nvme"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestNamespaceWithExtendedMetadata(t *testing.T) {
	const blocks, stride = 40, 512 + 16
	medium := bytes.Repeat([]byte{0xa5}, blocks*stride)
	send := func(c nvme.Command) error {
		count := int(c.CDW12&0xffff) + 1
		if len(c.Data) != count*stride || len(c.Data) > 4096 || c.Namespace != 7 {
			return fmt.Errorf("%d bytes for %d blocks of namespace %d", len(c.Data), count, c.Namespace)
		}
		switch protects := c.CDW12>>29 == 1 && c.CDW14 == c.CDW10; {
		case c.Opcode == 0x02 && c.CDW12>>16 == 0:
			copy(c.Data, medium[c.CDW10*stride:])
		case c.Opcode == 0x01 && protects:
			copy(medium[c.CDW10*stride:], c.Data)
		default:
			return fmt.Errorf("the command %#x with the flags %#x", c.Opcode, c.CDW12>>16)
		}
		return nil
	}
	format := nvme.Namespace{Size: blocks * 512, BlockSize: 512, MetadataSize: 16, Extended: true, Protected: true}
	n := newNamespace(&Disk{file: os.Stdin}, send, 7, format, 4096)

	want := bytes.Repeat([]byte{0xa5}, blocks*512)
	expect.NoError(t, n.Zero(700, 9000))
	clear(want[700:9700])
	_, err := n.WriteAt([]byte("across two blocks"), 30*512-5)
	expect.NoError(t, err)
	copy(want[30*512-5:], "across two blocks")
	if got, err := Read(n, 3, len(want)-3); err != nil || !bytes.Equal(got, want[3:]) {
		t.Errorf("the namespace does not read as it was written: %v", err)
	}
	if n.Zero(512, n.Size()) == nil {
		t.Error("a range past the end was accepted")
	}
	if expect.NoError(t, n.Overwrite(0, n.Size())); !IsZero(medium) {
		t.Error("data or metadata survived")
	}
}

func TestZonedDrive(t *testing.T) {
	const length, capacity = 8192, 4096
	path := filepath.Join(t.TempDir(), "disk")
	expect.NoError(t, os.WriteFile(path, bytes.Repeat([]byte{0xa5}, 4*length), 0o600))
	file, err := Open(path, 512)
	expect.NoError(t, err)
	defer file.Close()
	var resets []int64
	d := &zoned{
		Disk: file,
		zoneAt: func(off int64) (zone, error) {
			if off < length {
				return zone{0, length, length, false}, nil
			}
			return zone{off / length * length, length, capacity, true}, nil
		},
		// The file keeps its data, which shows what is written afterwards.
		reset: func(z zone) error { resets = append(resets, z.start/length); return nil },
	}
	check := func(wantResets []int64, zeroed ...[2]int) {
		t.Helper()
		want := bytes.Repeat([]byte{0xa5}, 4*length)
		for _, span := range zeroed {
			clear(want[span[0]:span[1]])
		}
		if got, _ := os.ReadFile(path); !bytes.Equal(got, want) || !slices.Equal(resets, wantResets) {
			t.Errorf("it reset the zones %v, want %v, or wrote elsewhere than %v", resets, wantResets, zeroed)
		}
		resets = nil
	}
	if _, err := d.WriteAt([]byte{1}, length+1); err == nil {
		t.Error("a write out of order was accepted")
	}
	expect.NoError(t, file.Zero(length, 512)) // so this zone reads as empty, and the next does not
	expect.NoError(t, d.Zero(1000, 2*length))
	check([]int64{1, 2}, [2]int{1000, length + 512}, [2]int{2 * length, 2*length + capacity})
	expect.NoError(t, d.Overwrite(0, length+1024))
	expect.NoError(t, d.Overwrite(length+1024, 3*length-1024))
	check([]int64{1, 2, 3}, [2]int{0, length + capacity}, [2]int{2 * length, 2*length + capacity}, [2]int{3 * length, 3*length + capacity})
}
