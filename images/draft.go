package images

import (
	"context"
	"io"
	"net/http"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/pack"
)

// Draft is a pack that is still being made, from an image that may yet fail its checksum or its checks.
type Draft struct {
	// ID is random. A Pack that has it begins with the same chunks.
	ID string `json:"id"`
	// VirtualSize is the size of the disk that the image claims to describe.
	VirtualSize int64 `json:"virtualSize"`
}

// Drafted says how much of a draft is on a disk.
type Drafted struct {
	ID     string
	Chunks int
}

type cacheDraft struct {
	Draft
	frames *pack.Draft
}

// minDraftChunks keeps small files, which are often the wrong ones, off a disk until they are verified.
const minDraftChunks = 16

func (d *cacheDraft) offered() bool { return d != nil && d.frames.Chunks() >= minDraftChunks }

// Draft returns the image's draft, or nil unless it is being packed and 16 MiB of its data have come.
func (l *Lease) Draft() *Draft {
	if d := l.entry.draft.Load(); d.offered() {
		return new(d.Draft)
	}
	return nil
}

// OpenDraft returns the stream that Draft.Write reads. A read waits for more of the image until ctx ends.
func (l *Lease) OpenDraft(ctx context.Context, id string) (io.Reader, error) {
	d := l.entry.draft.Load()
	if d == nil || d.ID != id {
		return nil, api.Errorf(api.CodeUnavailable, "that draft of the image is finished, or was given up")
	}
	return d.frames.Stream(ctx), nil
}

// Fit refuses a disk that is too small for the image.
func (d Draft) Fit(device Device) error {
	if d.VirtualSize > device.Size() {
		return tooLarge("the image", d.VirtualSize, device.Size())
	}
	return nil
}

// Write puts as much of the draft on a disk as arrives, and a stream that fails is no error. The disk is left with
// no partition table and no boot sector, as the image's first 64 KiB and last chunk are held back.
// The result is for WriteOptions.Drafted. progress is as in those options, but is told of no holes.
func (d Draft) Write(ctx context.Context, device Device, open func(context.Context) (io.ReadCloser, error), progress func(api.Progress)) (Drafted, error) {
	if err := d.Fit(device); err != nil {
		return Drafted{}, err
	}
	drafted, advance := Drafted{ID: d.ID}, meter(d.VirtualSize, progress)
	stream := func(ctx context.Context) io.ReadCloser {
		if body, err := open(ctx); err == nil {
			return body
		}
		return http.NoBody
	}
	err := writeInSteps(ctx, device, append(clearSignatures(ctx, device), func() (err error) {
		drafted.Chunks, err = pack.EachOfDraft(ctx, stream, d.VirtualSize, func(offset int64, data []byte) error {
			defer advance(int64(len(data)))
			return writeBeyondHead(device, data, offset)
		})
		return err
	}))
	switch {
	case api.HasCode(err, api.CodeChecksumMismatch): // a chunk was damaged, so the write of the pack leaves none out
		return Drafted{}, nil
	case err != nil:
		return Drafted{}, err
	}
	return drafted, nil
}
