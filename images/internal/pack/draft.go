package pack

import (
	"bytes"
	"context"
	"io"
	"sync"
)

// Draft is a pack that Build is making. It is streamed with each frame's entry ahead of the frame, since it has no index yet.
type Draft struct {
	file io.ReaderAt

	mu sync.Mutex
	// index only grows, so a copy of it stays true.
	index index
	// grown is closed when a frame is added. It is nil once no more will be.
	grown chan struct{}
}

// NewDraft follows the file that Build is to write.
func NewDraft(file io.ReaderAt) *Draft { return &Draft{file: file, grown: make(chan struct{})} }

func (d *Draft) grow(x index) {
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.grown)
	d.index, d.grown = x, make(chan struct{})
}

func (d *Draft) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.grown)
	d.grown = nil
}

func (d *Draft) state() (index, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.index, d.grown
}

// Chunks counts the frames so far.
func (d *Draft) Chunks() int {
	x, _ := d.state()
	return x.len()
}

// Stream returns the draft from its start. A read waits for the next frame until Build or ctx ends.
func (d *Draft) Stream(ctx context.Context) io.Reader {
	return &draftStream{ctx: ctx, draft: d, piece: io.MultiReader()}
}

type draftStream struct {
	ctx   context.Context
	draft *Draft
	// piece is what is left of one entry and its frame, and next is the number of the one after.
	piece io.Reader
	next  int
}

func (s *draftStream) Read(p []byte) (int, error) {
	for {
		if n, err := s.piece.Read(p); n > 0 {
			return n, nil
		} else if err != io.EOF { //nolint:errorlint // a reader returns it bare
			return 0, err
		}
		switch x, grown := s.draft.state(); {
		case s.next < x.len():
			e := x.at(s.next)
			s.piece = io.MultiReader(bytes.NewReader(index{}.add(e)), io.NewSectionReader(s.draft.file, e.offset, e.length))
			s.next++
		case grown == nil:
			return 0, io.EOF
		default:
			select {
			case <-grown:
			case <-s.ctx.Done():
				return 0, s.ctx.Err()
			}
		}
	}
}

// EachOfDraft is Reader.Each for the stream of a draft, of a disk of size bytes. It stops without an error
// wherever the stream does, and always before the disk's last chunk. It returns how many chunks it has visited.
func EachOfDraft(ctx context.Context, open func(context.Context) io.ReadCloser, size int64, visit Visit) (chunks int, err error) {
	last, raw := start, make(index, entrySize)
	next := func(stream io.Reader, buffer []byte) (entry, bool, error) {
		_, err := io.ReadFull(stream, raw)
		e := raw.at(0)
		whole := err == nil && e.follows(last, size-ChunkSize)
		if whole {
			_, err = io.ReadFull(stream, buffer[:e.length])
			whole = err == nil
		}
		if whole {
			last, chunks = e, chunks+1
		}
		return e, whole, nil
	}
	err = frames{open, next}.expand(ctx, int(size/ChunkSize), size, visit)
	return chunks, err
}
