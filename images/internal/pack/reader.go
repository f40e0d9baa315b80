package pack

import (
	"context"
	"crypto/sha256"
	"io"

	"github.com/hostd-project/hostd/api"
)

// Opener opens a range of a pack.
type Opener func(ctx context.Context, offset, length int64) io.ReadCloser

// Reader reads the disk in a pack, verifying every byte. It is not safe for
// concurrent use.
type Reader struct {
	open    Opener
	summary Summary
	index   index
	frame   []byte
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
	var offset, diskOffset int64
	for i := range x.len() {
		e := x.at(i)
		if e.offset != offset || e.length > maxFrameSize || e.diskOffset < diskOffset || e.diskOffset >= s.VirtualSize {
			return nil, damaged("the index")
		}
		offset, diskOffset = offset+e.length, e.diskOffset+ChunkSize
	}
	return &Reader{open: open, summary: s, index: x, frame: make([]byte, maxFrameSize)}, nil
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

// DataSize returns how many bytes Each yields.
func (r *Reader) DataSize() int64 {
	n := r.index.len()
	if n == 0 {
		return 0
	}
	return int64(n-1)*ChunkSize + r.chunkSize(r.index.at(n-1))
}

func (r *Reader) chunkSize(e entry) int64 { return min(ChunkSize, r.summary.VirtualSize-e.diskOffset) }

// Verify checks every frame without decompressing it.
func (r *Reader) Verify(ctx context.Context) error {
	return r.eachFrame(ctx, func(entry, []byte) error { return nil })
}

// Each streams the chunks that hold data, in order. visit may change data, but not keep it.
func (r *Reader) Each(ctx context.Context, visit func(offset int64, data []byte) error) error {
	buffer := make([]byte, ChunkSize)
	return r.eachFrame(ctx, func(e entry, frame []byte) error {
		data, err := r.decode(e, frame, buffer)
		if err != nil {
			return err
		}
		return visit(e.diskOffset, data)
	})
}

func (r *Reader) eachFrame(ctx context.Context, visit func(entry, []byte) error) error {
	stream := r.open(ctx, 0, r.summary.IndexOffset)
	defer stream.Close()
	for i := range r.index.len() {
		if err := ctx.Err(); err != nil {
			return err
		}
		e := r.index.at(i)
		frame, err := r.readFrame(stream, e)
		if err != nil {
			return err
		}
		if err := visit(e, frame); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) readFrame(stream io.Reader, e entry) ([]byte, error) {
	frame := r.frame[:e.length]
	if _, err := io.ReadFull(stream, frame); err != nil {
		return nil, err
	}
	if sha256.Sum256(frame) != e.sum {
		return nil, damaged("a chunk")
	}
	return frame, nil
}

func (r *Reader) decode(e entry, frame, buffer []byte) ([]byte, error) {
	data, err := decoder().DecodeAll(frame, buffer[:0])
	if err != nil || int64(len(data)) != r.chunkSize(e) {
		return nil, damaged("a chunk")
	}
	return data, nil
}

// View is random access to the disk, for looking at its tables.
type View struct {
	ctx    context.Context
	reader *Reader
	chunks map[int64][]byte
	err    error
}

// View returns a view that fetches under ctx.
func (r *Reader) View(ctx context.Context) *View {
	return &View{ctx: ctx, reader: r, chunks: map[int64][]byte{}}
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
	data := make([]byte, r.chunkSize(entry{diskOffset: diskOffset}))
	if i, ok := r.index.find(diskOffset); ok {
		e := r.index.at(i)
		stream := r.open(v.ctx, e.offset, e.length)
		defer stream.Close()
		var frame []byte
		if frame, v.err = r.readFrame(stream, e); v.err == nil {
			data, v.err = r.decode(e, frame, data)
		}
	}
	v.chunks[diskOffset] = data
	return data
}
