package erase

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// alignment suits direct I/O at every sector size.
const alignment = 4096

// Direct reads a block device past the page cache, which knows nothing of what a drive did by itself.
type Direct struct {
	file   *os.File
	buffer []byte
}

// OpenDirect opens a block device a second time, for reading.
func OpenDirect(f *os.File) (*Direct, error) {
	file, err := os.OpenFile(f.Name(), os.O_RDONLY|unix.O_DIRECT, 0)
	if err != nil {
		return nil, err
	}
	buffer, err := unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Direct{file, buffer}, nil
}

// ReadAt takes any offset and length, from one goroutine at a time.
func (d *Direct) ReadAt(p []byte, offset int64) (done int, err error) {
	for done < len(p) {
		at := offset + int64(done)
		lead := int(at % alignment)
		want := min(len(d.buffer), (lead+len(p)-done+alignment-1)/alignment*alignment)
		n, err := d.file.ReadAt(d.buffer[:want], at-int64(lead))
		if n <= lead {
			return done, errors.Join(err, io.ErrUnexpectedEOF)
		}
		done += copy(p[done:], d.buffer[lead:n])
	}
	return done, nil
}

// Close frees the file and the buffer.
func (d *Direct) Close() error { return errors.Join(d.file.Close(), unix.Munmap(d.buffer)) }
