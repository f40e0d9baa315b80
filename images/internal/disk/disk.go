package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"unsafe"
)

// pageSize is an alignment of memory that suits direct I/O on every disk.
const pageSize = 4096

// Buffer returns memory that suits direct I/O.
func Buffer(size int) []byte {
	b := make([]byte, size+pageSize)
	return b[-address(b)%pageSize:][:size:size]
}

func address(b []byte) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(b))) //nolint:gosec // only its alignment is used
}

var zeros [256 << 10]byte

// IsZero reports whether every byte is zero.
func IsZero(data []byte) bool {
	for len(data) > 0 {
		n := min(len(data), len(zeros))
		if !bytes.Equal(data[:n], zeros[:n]) {
			return false
		}
		data = data[n:]
	}
	return true
}

// Device is a Disk, or one whose drive takes its reads and writes in another way.
type Device interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() int64
	SectorSize() int
	Zero(off, length int64) error
	Overwrite(off, length int64) error
	Sync() error
	NextData(off int64) int64
	BlockFile() *os.File
	Uncached() io.ReaderAt
}

// Disk is an open block device or regular file. It never grows.
type Disk struct {
	file   *os.File
	size   int64
	sector int
	// direct is a second handle on a block device, which bypasses the page cache. It is nil for a regular file.
	direct *os.File
}

// Open opens a disk for reading and writing. sectorSize is for a file.
func Open(path string, sectorSize int) (*Disk, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Mode().Type() == os.ModeDevice {
		return openBlock(path)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is neither a block device nor a regular file", path)
	}
	if sectorSize != 512 && sectorSize != 4096 {
		return nil, fmt.Errorf("%s: the sector size must be 512 or 4096, not %d", path, sectorSize)
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &Disk{file: file, size: info.Size(), sector: sectorSize}, nil
}

// Size returns the disk's size in bytes.
func (d *Disk) Size() int64 { return d.size }

// SectorSize returns the size of a logical sector.
func (d *Disk) SectorSize() int { return d.sector }

// Close closes the disk.
func (d *Disk) Close() error {
	if d.direct == nil {
		return d.file.Close()
	}
	return errors.Join(d.direct.Close(), d.file.Close())
}

// via picks direct I/O for whole sectors in aligned memory. The kernel keeps the two ways coherent.
func (d *Disk) via(p []byte, off int64) *os.File {
	if d.direct != nil && address(p)%pageSize == 0 && len(p)%d.sector == 0 && off%int64(d.sector) == 0 {
		return d.direct
	}
	return d.file
}

// ReadAt implements io.ReaderAt.
func (d *Disk) ReadAt(p []byte, off int64) (int, error) { return d.via(p, off).ReadAt(p, off) }

// WriteAt implements io.WriterAt.
func (d *Disk) WriteAt(p []byte, off int64) (int, error) {
	if err := d.check(off, int64(len(p))); err != nil {
		return 0, err
	}
	return d.via(p, off).WriteAt(p, off)
}

// Sync makes writes durable. Later reads of a block device come from the device itself.
func (d *Disk) Sync() error {
	if err := d.file.Sync(); err != nil || d.direct == nil {
		return err
	}
	return dropCache(d.file)
}

// Zero makes a range read as zeros, by the cheapest means that guarantees it.
func (d *Disk) Zero(off, length int64) error {
	if d.direct != nil {
		return d.zero(off, length, punchHole, zeroOut)
	}
	return d.zero(off, length, punchHole)
}

// Overwrite is Zero, except that a block device is sent every byte. Asked to zero a
// range by itself, a drive may only unmap it, and for some Linux sends a plain discard.
func (d *Disk) Overwrite(off, length int64) error {
	if d.direct != nil {
		return d.zero(off, length)
	}
	return d.Zero(off, length)
}

// NextData returns the first offset from off on that may hold data, or the disk's size.
func (d *Disk) NextData(off int64) int64 {
	if d.direct != nil {
		return off
	}
	return NextData(d.file, off, d.size)
}

// zero tries each means on the whole sectors of the range, and writes what is left.
func (d *Disk) zero(off, length int64, means ...func(f *os.File, off, length int64) error) error {
	if err := d.check(off, length); err != nil {
		return err
	}
	sector, end := int64(d.sector), off+length
	first, last := (off+sector-1)/sector*sector, end/sector*sector
	for _, try := range means {
		if first < last && try(d.file, first, last-first) == nil {
			return errors.Join(d.writeZeros(off, first), d.writeZeros(last, end))
		}
	}
	return d.writeZeros(off, end)
}

// alignedZeros is large enough to keep a drive busy with one direct write at a time.
var alignedZeros = sync.OnceValue(func() []byte { return Buffer(4 << 20) })

func (d *Disk) writeZeros(off, end int64) error {
	for off < end {
		data := alignedZeros()
		n, err := d.WriteAt(data[:min(end-off, int64(len(data)))], off)
		if err != nil {
			return err
		}
		off += int64(n)
	}
	return nil
}

func (d *Disk) check(off, length int64) error {
	if off < 0 || length < 0 || length > d.size-off {
		return fmt.Errorf("%d bytes at offset %d lie outside %s, which has %d", length, off, d.file.Name(), d.size)
	}
	return nil
}

// InSteps calls do on successive pieces of a range, each of which a slow disk
// finishes in about a second, and stops when ctx ends.
func InSteps(ctx context.Context, off, length int64, do func(off, length int64) error) error {
	const step = 128 << 20
	for end := off + length; off < end; off += step {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := do(off, min(step, end-off)); err != nil {
			return err
		}
	}
	return nil
}

// Read returns exactly length bytes from off.
func Read(r io.ReaderAt, off int64, length int) ([]byte, error) {
	data := make([]byte, length)
	if err := ReadFull(r, data, off); err != nil {
		return nil, err
	}
	return data, nil
}

// ReadFull fills p from off. A range past the end gives io.ErrUnexpectedEOF.
func ReadFull(r io.ReaderAt, p []byte, off int64) error {
	if off < 0 {
		return io.ErrUnexpectedEOF
	}
	n, err := r.ReadAt(p, off)
	switch {
	case n == len(p):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}

// BlockFile returns the open block device, for commands to its drive. It is nil for a regular file.
func (d *Disk) BlockFile() *os.File {
	if d.direct == nil {
		return nil
	}
	return d.file
}

// Uncached returns a reader of a block device that bypasses the page cache, which
// knows nothing of what a drive has erased by itself. The reader takes any offset
// and length, from one goroutine at a time.
func (d *Disk) Uncached() io.ReaderAt { return uncached{d.direct, Buffer(1 << 20)} }

type uncached struct {
	file   *os.File
	buffer []byte
}

func (u uncached) ReadAt(p []byte, offset int64) (done int, err error) {
	for done < len(p) {
		at := offset + int64(done)
		lead := int(at % pageSize)
		want := min(len(u.buffer), (lead+len(p)-done+pageSize-1)/pageSize*pageSize)
		n, err := u.file.ReadAt(u.buffer[:want], at-int64(lead))
		if n <= lead {
			return done, errors.Join(err, io.ErrUnexpectedEOF)
		}
		done += copy(p[done:], u.buffer[lead:n])
	}
	return done, nil
}

// WriteBehind returns a writer to an empty file that sends the data on to the
// disk as it goes, so that a final Sync has little left to wait for.
func WriteBehind(file *os.File) io.Writer { return &behind{file: file} }

type behind struct {
	file          *os.File
	written, sent int64
}

func (b *behind) Write(p []byte) (int, error) {
	const batch = 8 << 20
	n, err := b.file.Write(p)
	if b.written += int64(n); b.written-b.sent >= 2*batch {
		startWriteback(b.file, b.sent, batch)
		b.sent += batch
	}
	return n, err
}
