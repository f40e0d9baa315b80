package source

import (
	"bufio"
	"compress/bzip2"
	"io"
	"regexp"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// Compression is what an image file is wrapped in. It is empty for a bare one.
type Compression string

// The kinds of compression that can be read.
const (
	Gzip  Compression = "gzip"
	XZ    Compression = "xz"
	Zstd  Compression = "zstd"
	Bzip2 Compression = "bzip2"
)

// maxWindow bounds a decompressor's memory. It covers xz -9 and zstd --long.
const maxWindow = 128 << 20

// The header is followed by a block, or by the end of an empty stream.
var bzip2Magic = regexp.MustCompile(`^BZh[1-9](1AY&SY|\x17rE8P)`)

// Compressed tells the compression from a file's first bytes.
func Compressed(head []byte) Compression {
	starts := func(magic string) bool { return len(head) >= len(magic) && string(head[:len(magic)]) == magic }
	// pzstd starts with a skippable frame.
	skippable := len(head) >= 4 && head[0]>>4 == 5 && string(head[1:4]) == "\x2a\x4d\x18"
	switch {
	case starts("\x1f\x8b\x08"):
		return Gzip
	case starts("\xfd7zXZ\x00"):
		return XZ
	case starts("\x28\xb5\x2f\xfd") || skippable:
		return Zstd
	case bzip2Magic.Match(head):
		return Bzip2
	}
	return ""
}

// Decompress reads every stream in r, one after another.
func (c Compression) Decompress(r *bufio.Reader) (io.ReadCloser, error) {
	switch c {
	case Gzip:
		return gzip.NewReader(r)
	case XZ:
		reader, err := xz.NewReader(r, maxWindow)
		return io.NopCloser(reader), err
	case Zstd:
		// With one goroutine it reads r only while it is being read.
		reader, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return reader.IOReadCloser(), nil
	case Bzip2:
		return io.NopCloser(bzip2.NewReader(r)), nil
	}
	return io.NopCloser(r), nil
}
