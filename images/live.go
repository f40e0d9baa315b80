package images

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/hostd-project/hostd/api"
)

// Contents is random access to a cached image, verified as it is read. It is
// not safe for concurrent use.
type Contents struct {
	*io.SectionReader
	file *os.File
}

// Close ends the access.
func (c *Contents) Close() error { return c.file.Close() }

// OpenContents waits for the image, and opens it.
func (l *Lease) OpenContents(ctx context.Context) (*Contents, error) {
	p, err := l.Wait(ctx)
	if err != nil {
		return nil, err
	}
	file, err := l.Open()
	if err != nil {
		return nil, err
	}
	reader, err := p.openFile(ctx, file)
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Contents{io.NewSectionReader(reader.View(ctx), 0, p.VirtualSize), file}, nil
}

// OpenISO is OpenContents for what has to be an ISO 9660 image.
func (l *Lease) OpenISO(ctx context.Context) (*Contents, error) {
	iso, err := l.OpenContents(ctx)
	if err != nil {
		return nil, err
	}
	const magic, magicAt = "CD001", 16*2048 + 1
	found := make([]byte, len(magic))
	if _, err = iso.ReadAt(found, magicAt); string(found) == magic {
		return iso, nil
	}
	iso.Close()
	if err == nil || errors.Is(err, io.EOF) {
		err = api.Errorf(api.CodeImageInvalid, "the image is not an ISO 9660 image, so it cannot be booted as a live ISO")
	}
	return nil, err
}

// Pin returns the source by the digest that its image was found to have, so that
// it means the same bytes when a checksum file moves on. The image, which the
// caller has leased, is not fetched again for that.
func (c *Cache) Pin(source Source, image Pack) (Source, error) {
	from, err := source.parse()
	if err != nil {
		return source, err
	}
	source.Checksum = image.Digest
	to, err := source.parse()
	if err != nil {
		return source, err
	}
	if err := os.Link(c.path(from.key), c.path(to.key)); err != nil && !errors.Is(err, fs.ErrExist) {
		c.config.Log.Warn("cannot link a cached image, so it will be fetched again", "error", err)
	}
	return source, nil
}
