package images

import (
	"context"
	"io"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/pack"
)

// Pack describes a verified OS image in the form that the agent streams: a
// file of compressed chunks, and an index of their places and digests.
type Pack struct {
	// Version is that of the packed file's layout.
	Version int `json:"version"`
	// Format is that of the image as it was fetched: raw or qcow2.
	Format string `json:"format"`
	// Compression is what that was wrapped in: gzip, xz, zstd, bzip2 or nothing.
	Compression string `json:"compression,omitempty"`
	// Digest is the verified checksum of the image as it was fetched, as ALGO:HEX.
	Digest string `json:"digest"`
	// VirtualSize is the size of the disk that the image describes.
	VirtualSize int64 `json:"virtualSize"`

	IndexOffset int64  `json:"indexOffset"`
	IndexLength int64  `json:"indexLength"`
	IndexSHA256 string `json:"indexSHA256"`
	// Draft is the ID of the Draft that became this pack, if one was given out.
	Draft string `json:"draft,omitempty"`
}

func (p Pack) open(ctx context.Context, file pack.Opener) (*pack.Reader, error) {
	if p.Version != pack.Version {
		return nil, api.Errorf(api.CodeUnsupported, "the image is packed in layout %d, and this program reads %d; rebuild the ramdisk and boot it again", p.Version, pack.Version)
	}
	return pack.Open(ctx, file, pack.Summary{VirtualSize: p.VirtualSize, IndexOffset: p.IndexOffset, IndexLength: p.IndexLength, IndexSHA256: p.IndexSHA256})
}

// openFile is open for a file in the cache.
func (p Pack) openFile(ctx context.Context, file io.ReaderAt) (*pack.Reader, error) {
	return p.open(ctx, func(_ context.Context, offset, length int64) io.ReadCloser {
		return io.NopCloser(io.NewSectionReader(file, offset, length))
	})
}
