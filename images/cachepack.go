package images

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/disk"
	"github.com/hostd-project/hostd/images/internal/pack"
	"github.com/hostd-project/hostd/images/internal/source"
)

// packer writes an image's pack to a file, and starts during the download if it can.
// That early work is used only once the image has been verified. If it failed,
// the verified image is packed again, and that attempt gives the error.
type packer struct {
	file  *os.File
	entry *cacheEntry

	// arrival is nil unless the work began early. summary is set once work has ended.
	arrival *source.Arrival
	cancel  context.CancelFunc
	work    errgroup.Group
	summary pack.Summary
}

// begin starts on a bare image, if its server has stated its length.
func (p *packer) begin(t *transfer, format source.Format, maxSize int64) {
	length := t.entry.length.Load()
	if length <= 0 {
		return
	}
	ctx, cancel := context.WithCancel(t.ctx)
	p.arrival, p.cancel = source.NewArrival(t.file, length), cancel
	p.work.Go(func() error {
		image, err := p.arrival.Open(format, maxSize)
		if err == nil {
			p.summary, err = p.build(ctx, image)
		}
		return err
	})
}

func (p *packer) advance(arrived int64) {
	if p.arrival != nil {
		p.arrival.Advance(arrived)
	}
}

// finish completes the pack, once the whole image has arrived and been verified.
func (p *packer) finish(ctx context.Context, image pack.Image) (pack.Summary, error) {
	if p.arrival != nil {
		p.arrival.Abandon() // nothing more will come
		if p.work.Wait() == nil && p.summary.VirtualSize == image.Size() {
			return p.summary, nil
		}
	}
	_, err := p.file.Seek(0, io.SeekStart)
	if err := errors.Join(err, p.file.Truncate(0)); err != nil {
		return pack.Summary{}, err
	}
	return p.build(ctx, image)
}

// build is one attempt at the pack. Each is a draft of its own, since an earlier one may be of other bytes.
func (p *packer) build(ctx context.Context, image pack.Image) (pack.Summary, error) {
	draft := &cacheDraft{Draft{ID: rand.Text(), VirtualSize: image.Size()}, pack.NewDraft(p.file)}
	p.entry.draft.Store(draft)
	return pack.Build(ctx, disk.WriteBehind(p.file), image, draft.frames)
}

// close stops the work, and removes the file unless it has been published.
func (p *packer) close() {
	if p.arrival != nil {
		p.cancel()
		p.arrival.Abandon()
		_ = p.work.Wait()
	}
	p.entry.draft.Store(nil)
	discardFile(p.file)
}

// unpack reads a transfer to its end, and returns the verified disk in it. A
// compressed file is expanded into spill as it arrives. The start is looked at
// first, so that a useless download is refused at once.
func (c *Cache) unpack(t *transfer, spill *os.File, packer *packer) (pack.Image, Pack, error) {
	p := Pack{Version: pack.Version}
	in := bufio.NewReaderSize(t, transferBuffer)
	head, err := in.Peek(source.HeadSize)
	if err != nil && !errors.Is(err, io.EOF) && !api.HasCode(err, api.CodeChecksumMismatch) {
		return nil, p, err
	}
	var format source.Format
	file, compression := t.file, source.Compressed(head)
	if t.from.verbatim {
		format, compression = source.Raw, ""
		err = c.follow(t, format, packer)
	} else if compression != "" {
		file = spill
		format, err = c.expand(t, in, compression, spill)
	} else if format, err = source.Detect(head, c.config.MaxVirtualBytes); err == nil {
		err = c.follow(t, format, packer)
	}
	if err != nil {
		return nil, p, err
	}
	p.Digest, p.Format, p.Compression = t.from.digest.String(), string(format), string(compression)
	image, err := source.Open(file, format, c.config.MaxVirtualBytes)
	return image, p, err
}

// follow reads the rest of a bare image, which is packed meanwhile.
func (c *Cache) follow(t *transfer, format source.Format, packer *packer) error {
	packer.begin(t, format, c.config.MaxVirtualBytes)
	packer.advance(t.offset)
	// Large reads cost less on a fast link, and on a slow one a read returns what has come.
	for buffer := make([]byte, 8*transferBuffer); t.err == nil; {
		// The stated length can be missing.
		if err := format.CheckLength(max(t.offset, t.entry.length.Load()), c.config.MaxVirtualBytes); err != nil {
			return err
		}
		_, _ = t.Read(buffer)
		packer.advance(t.offset)
	}
	return t.drain()
}

func (c *Cache) expand(t *transfer, in *bufio.Reader, compression source.Compression, to *os.File) (source.Format, error) {
	// If the download broke or its checksum is wrong, report that and not the decompressor's error.
	damaged := func(err error) error {
		return cmp.Or(t.drain(), error(api.Errorf(api.CodeImageInvalid, "the image's %s data cannot be read: %v", compression, err)))
	}
	expanded, err := compression.Decompress(in)
	if err != nil {
		return "", damaged(err)
	}
	defer expanded.Close()
	out := bufio.NewReaderSize(expanded, source.HeadSize)
	head, err := out.Peek(source.HeadSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", damaged(err)
	}
	format, err := source.Detect(head, c.config.MaxVirtualBytes)
	if err != nil {
		return "", err
	}
	var size int64
	for buffer := make([]byte, transferBuffer); ; {
		n, readErr := out.Read(buffer)
		if err := cmp.Or(t.ctx.Err(), format.CheckLength(size+int64(n), c.config.MaxVirtualBytes), writeSparse(to, buffer[:n], size)); err != nil {
			return "", err
		}
		if size += int64(n); errors.Is(readErr, io.EOF) {
			return format, cmp.Or(t.drain(), to.Truncate(size))
		} else if readErr != nil {
			return "", damaged(readErr)
		}
	}
}
