package filesystem

import (
	"errors"
	"io"
	"sort"

	"github.com/hostd-project/hostd/images/internal/disk"
)

const maxExtents = 1 << 14

// Extents reads a file that lies in pieces on a volume. What is in no piece reads as zeros.
type Extents struct {
	Volume io.ReaderAt
	pieces []extent
}

type extent struct{ offset, place, length int64 }

func (e extent) end() int64 { return e.offset + e.length }

// Add says that length bytes of the file, from offset on, are at a place of the volume. Pieces come in order.
func (x *Extents) Add(offset, place, length int64) error {
	if offset < 0 || place < 0 || length <= 0 || offset+length < 0 {
		return errDamaged
	}
	if n := len(x.pieces); n > 0 {
		switch last := &x.pieces[n-1]; {
		case offset < last.end():
			return errDamaged
		case offset == last.end() && place == last.place+last.length:
			last.length += length
			return nil
		case n == maxExtents:
			return errors.New("the file is in too many pieces")
		}
	}
	x.pieces = append(x.pieces, extent{offset, place, length})
	return nil
}

// ReadAt implements io.ReaderAt, for a file with no end.
func (x *Extents) ReadAt(p []byte, offset int64) (int, error) {
	clear(p)
	end := offset + int64(len(p))
	for _, e := range x.pieces[sort.Search(len(x.pieces), func(i int) bool { return x.pieces[i].end() > offset }):] {
		if e.offset >= end {
			break
		}
		from, to := max(offset, e.offset), min(end, e.end())
		if err := disk.ReadFull(x.Volume, p[from-offset:to-offset], e.place+from-e.offset); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
