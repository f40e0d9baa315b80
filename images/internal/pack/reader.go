package pack

import (
	"context"
	"io"
	"iter"

	"github.com/hostd-project/hostd/api"
)

// Opener opens a range of a pack.
type Opener func(ctx context.Context, offset, length int64) io.ReadCloser

// Reader reads the disk in a pack, verifying every byte.
type Reader struct {
	open    Opener
	summary Summary
	index   index
}

// Open reads and checks a pack's index.
func Open(ctx context.Context, open Opener, s Summary) (*Reader, error) {
	chunks := (s.VirtualSize + ChunkSize - 1) / ChunkSize
	if s.VirtualSize <= 0 || s.VirtualSize > MaxVirtualSize || s.IndexOffset < 0 ||
		s.IndexLength < 0 || s.IndexLength > chunks*entrySize || s.IndexLength%entrySize != 0 {
		return nil, api.Errorf(api.CodeImageInvalid, "the description of the packed image has impossible sizes")
	}
	x := make(index, s.IndexLength)
	if err := readRange(ctx, open, x, s.IndexOffset); err != nil {
		return nil, err
	}
	if x.digest() != s.IndexSHA256 {
		return nil, damaged("the index")
	}
	last := start
	for i := range x.len() {
		if !x.at(i).follows(last, s.VirtualSize) {
			return nil, damaged("the index")
		}
		last = x.at(i)
	}
	return &Reader{open: open, summary: s, index: x}, nil
}

func readRange(ctx context.Context, open Opener, p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	stream := open(ctx, offset, int64(len(p)))
	defer stream.Close()
	_, err := io.ReadFull(stream, p)
	return err
}

// Holes yields the offset and length of each range that Each leaves out, which is all zeros.
func (r *Reader) Holes() iter.Seq2[int64, int64] {
	return func(yield func(offset, length int64) bool) {
		var from int64
		for i := range r.index.len() {
			e := r.index.at(i)
			if e.diskOffset > from && !yield(from, e.diskOffset-from) {
				return
			}
			from = e.diskOffset + ChunkSize
		}
		if from < r.summary.VirtualSize {
			yield(from, r.summary.VirtualSize-from)
		}
	}
}

// Verify checks every frame without decompressing it.
func (r *Reader) Verify(ctx context.Context) error {
	return r.frames(0).each(ctx, min(workers(), r.index.len()), func() func(entry, []byte) error { return entry.verify })
}

// Each streams the chunks that hold data, but for the first skip of them, to concurrent calls of visit.
func (r *Reader) Each(ctx context.Context, skip int, visit Visit) error {
	return r.frames(skip).expand(ctx, r.index.len()-skip, r.summary.VirtualSize, visit)
}

// frames are those from the ith on.
func (r *Reader) frames(i int) frames {
	return frames{
		open: func(ctx context.Context) io.ReadCloser {
			offset := r.index.at(i).offset
			return r.open(ctx, offset, r.summary.IndexOffset-offset)
		},
		next: func(stream io.Reader, buffer []byte) (entry, bool, error) {
			if i == r.index.len() {
				return entry{}, false, nil
			}
			e := r.index.at(i)
			i++
			_, err := io.ReadFull(stream, buffer[:e.length])
			return e, true, err
		},
	}
}

// View is random access to the disk, for looking at its tables.
type View struct {
	ctx    context.Context
	reader *Reader
	chunks map[int64][]byte
	frame  []byte
	err    error
}

// View returns a view that fetches under ctx.
func (r *Reader) View(ctx context.Context) *View {
	return &View{ctx: ctx, reader: r, chunks: map[int64][]byte{}, frame: make([]byte, maxFrameSize)}
}

// Err returns the first failure to fetch. It tells a parser's caller that the
// fault is not in what was parsed.
func (v *View) Err() error { return v.err }

// ReadAt implements io.ReaderAt.
func (v *View) ReadAt(p []byte, off int64) (int, error) {
	n := 0
	for n < len(p) {
		at := off + int64(n)
		if at < 0 || at >= v.reader.summary.VirtualSize {
			return n, io.EOF
		}
		chunk := v.chunk(at - at%ChunkSize)
		if v.err != nil {
			return n, v.err
		}
		n += copy(p[n:], chunk[at%ChunkSize:])
	}
	return n, nil
}

func (v *View) chunk(diskOffset int64) []byte {
	const keep = 4
	if data, ok := v.chunks[diskOffset]; ok || v.err != nil {
		return data
	}
	if len(v.chunks) == keep {
		clear(v.chunks)
	}
	r := v.reader
	data := make([]byte, min(ChunkSize, r.summary.VirtualSize-diskOffset))
	if i, ok := r.index.find(diskOffset); ok {
		e := r.index.at(i)
		frame := v.frame[:e.length]
		if v.err = readRange(v.ctx, r.open, frame, e.offset); v.err == nil {
			v.err = e.decode(data, frame)
		}
	}
	v.chunks[diskOffset] = data
	return data
}
