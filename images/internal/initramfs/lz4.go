package initramfs

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/pierrec/lz4/v4"
)

const (
	lz4Magic      = "\x02\x21\x4c\x18"
	lz4BlockBytes = 8 << 20
)

// lz4Reader expands LZ4's legacy format, which is the one that Linux takes. The library's own reader
// calls itself for each repeat of the magic number, so a run of them would overflow the daemon's stack.
type lz4Reader struct {
	from                  io.Reader
	packed, block, unread []byte
}

func (r *lz4Reader) Read(p []byte) (int, error) {
	var head [4]byte
	for len(r.unread) == 0 {
		if _, err := io.ReadFull(r.from, head[:]); err != nil {
			return 0, err
		}
		size := int64(binary.LittleEndian.Uint32(head[:]))
		switch {
		case string(head[:]) == lz4Magic, size == 0:
			continue
		case size > int64(lz4.CompressBlockBound(lz4BlockBytes)):
			return 0, errors.New("an LZ4 block is too large")
		}
		r.packed = slices.Grow(r.packed[:0], int(size))[:size]
		if _, err := io.ReadFull(r.from, r.packed); err != nil {
			return 0, err
		}
		n, err := lz4.UncompressBlock(r.packed, r.block)
		if err != nil {
			return 0, err
		}
		r.unread = r.block[:n]
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
