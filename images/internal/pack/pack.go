package pack

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"sort"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/s2"

	"github.com/hostd-project/hostd/api"
)

const (
	// Version changes with the layout. An agent can outlive a daemon's upgrade.
	Version = 2
	// ChunkSize is how much of the disk a frame holds. The last may hold less.
	ChunkSize = 1 << 20
	// MaxVirtualSize bounds the index, which the agent holds in memory, at 48 MiB.
	MaxVirtualSize = 2 << 40

	// An entry is the chunk's number (4 bytes), its frame's length (4), the
	// frame's offset (8) and the frame's XXH64 (8), big-endian. That finds damage;
	// against forgery there are the image's own checksum and then TLS.
	entrySize    = 24
	maxFrameSize = ChunkSize + 4096
)

// Summary is what a reader needs to find and trust the index.
type Summary struct {
	VirtualSize int64
	IndexOffset int64
	IndexLength int64
	IndexSHA256 string
}

// index is kept as it is stored, which is its smallest form.
type index []byte

// entry locates one chunk on the disk and its frame in the pack.
type entry struct {
	diskOffset     int64
	offset, length int64
	sum            uint64
}

func (x index) len() int { return len(x) / entrySize }

func (x index) at(i int) entry {
	raw := x[i*entrySize:]
	return entry{
		diskOffset: int64(binary.BigEndian.Uint32(raw)) * ChunkSize,
		length:     int64(binary.BigEndian.Uint32(raw[4:])),
		offset:     int64(binary.BigEndian.Uint64(raw[8:])),
		sum:        binary.BigEndian.Uint64(raw[16:]),
	}
}

func (x index) add(e entry) index {
	x = binary.BigEndian.AppendUint32(x, uint32(e.diskOffset/ChunkSize))
	x = binary.BigEndian.AppendUint32(x, uint32(e.length))
	x = binary.BigEndian.AppendUint64(x, uint64(e.offset))
	return binary.BigEndian.AppendUint64(x, e.sum)
}

func (x index) find(diskOffset int64) (int, bool) {
	return sort.Find(x.len(), func(i int) int { return int((diskOffset - x.at(i).diskOffset) / ChunkSize) })
}

// follows reports whether e can come next after last, in the pack of a disk of size bytes.
// The entry before the first is start.
func (e entry) follows(last entry, size int64) bool {
	return e.offset == last.offset+last.length && e.length <= maxFrameSize && e.diskOffset > last.diskOffset && e.diskOffset < size
}

var start = entry{diskOffset: -ChunkSize}

func (x index) digest() string {
	sum := sha256.Sum256(x)
	return hex.EncodeToString(sum[:])
}

func damaged(what string) error {
	return api.Errorf(api.CodeChecksumMismatch, "%s of the cached image is damaged or has changed; a retry checks the cache and downloads it again", what)
}

func (e entry) verify(frame []byte) error {
	if xxhash.Sum64(frame) != e.sum {
		return damaged("a chunk")
	}
	return nil
}

// decode verifies a frame and fills chunk from it.
func (e entry) decode(chunk, frame []byte) error {
	if err := e.verify(frame); err != nil {
		return err
	}
	if n, err := s2.DecodedLen(frame); err != nil || n != len(chunk) {
		return damaged("a chunk")
	}
	if _, err := s2.Decode(chunk, frame); err != nil {
		return damaged("a chunk")
	}
	return nil
}
