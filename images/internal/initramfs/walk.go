package initramfs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"

	"github.com/hostd-project/hostd/images/internal/source"
)

const (
	// maxBytes bounds what the archives of one initrd expand to.
	maxBytes     = 2 << 30
	maxNameBytes = 4096
	headerSize   = 110
	cpioMagic    = "07070"
)

var errTooLarge = fmt.Errorf("it expands to more than %d GiB", maxBytes>>30)

// visitor is given each file's absolute name and its data, which it need not read.
type visitor func(name string, data io.Reader) error

// walk reads an initrd: any number of plain archives, and then perhaps compressed ones.
func walk(ctx context.Context, initrd io.Reader, visit visitor) error {
	r := bufio.NewReaderSize(initrd, 1<<20)
	if _, err := archives(ctx, r, visit); err != nil {
		return err
	}
	head, _ := r.Peek(16) // the end of the file is no error
	// A decompressor can work for long on input that expands to nothing.
	packed := bufio.NewReader(&bounded{ctx, r, maxBytes})
	var expanded io.Reader
	switch compression := source.Compressed(head); {
	case len(head) == 0:
		return nil
	case bytes.HasPrefix(head, []byte(lz4Magic)):
		expanded = &lz4Reader{from: packed, block: make([]byte, lz4BlockBytes)}
	case compression == "":
		return errors.New("it is not a cpio archive, plain or in gzip, zstd, xz, bzip2 or LZ4")
	default:
		stream, err := compression.Decompress(packed)
		if err != nil {
			return err
		}
		defer stream.Close()
		expanded = stream
	}
	count, err := archives(ctx, bufio.NewReader(&bounded{ctx, expanded, maxBytes}), visit)
	if count == 0 && err == nil {
		return errors.New("what it expands to is not a cpio archive")
	}
	return err
}

// archives reads cpio archives and the zeros between them, up to anything else. It returns how many entries they had.
func archives(ctx context.Context, r *bufio.Reader, visit visitor) (count int, err error) {
	for ; ctx.Err() == nil; count++ {
		// A decompressor fails at the padding that can follow its stream. That is the end too.
		head, err := r.Peek(headerSize)
		if errors.Is(err, errTooLarge) {
			return count, err
		}
		if zeros := len(head) - len(bytes.TrimLeft(head, "\x00")); zeros > 0 {
			_, _ = r.Discard(zeros) // they are in the buffer
			count--
			continue
		}
		if len(head) < headerSize || !bytes.HasPrefix(head, []byte(cpioMagic)) {
			return count, nil
		}
		if err := entry(r, head, visit); err != nil {
			return count, fmt.Errorf("its archive is damaged: %w", err)
		}
	}
	return count, ctx.Err()
}

// entry reads the file whose header is next. Its name and its data are each padded to 4 bytes.
func entry(r *bufio.Reader, header []byte, visit visitor) error {
	size, sizeErr := strconv.ParseUint(string(header[54:62]), 16, 32)
	nameSize, nameErr := strconv.ParseUint(string(header[94:102]), 16, 32)
	if sizeErr != nil || nameErr != nil || nameSize == 0 || nameSize > maxNameBytes {
		return errors.New("a file has an impossible size")
	}
	named := make([]byte, (headerSize+nameSize+3)&^3)
	if _, err := io.ReadFull(r, named); err != nil {
		return err
	}
	data := &io.LimitedReader{R: r, N: int64(size)}
	if err := visit(path.Join("/", string(named[headerSize:][:nameSize-1])), data); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, r, data.N)
	return err
}

// bounded is a reader that ends with its context, or after so many bytes.
type bounded struct {
	ctx  context.Context
	from io.Reader
	left int64
}

func (b *bounded) Read(p []byte) (int, error) {
	if b.left <= 0 {
		return 0, errTooLarge
	}
	if err := b.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := b.from.Read(p)
	b.left -= int64(n)
	return n, err
}
