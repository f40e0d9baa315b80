package esp

import (
	"io"
	"io/fs"
	"strings"
)

// maxLoaderBytes bounds the chain of clusters that is followed. It leaves room for a kernel inside a loader.
const maxLoaderBytes = 256 << 20

// Open returns the file at a path such as \EFI\debian\shimx64.efi.
func Open(partition io.ReaderAt, path string) (io.ReaderAt, error) {
	f, err := openFAT(partition)
	if err != nil {
		return nil, err
	}
	entries, err := f.root()
	for name := range strings.SplitSeq(strings.TrimPrefix(path, `\`), `\`) {
		entry, ok := lookUp(entries, name)
		switch {
		case err != nil:
			return nil, err
		case !ok:
			return nil, fs.ErrNotExist
		case !entry.dir:
			return io.NewSectionReader(chain{f, entry.cluster}, 0, min(entry.size, maxLoaderBytes)), nil
		}
		entries, err = f.list(entry.cluster)
	}
	return nil, fs.ErrNotExist
}

// chain reads a file by following its clusters from the first.
type chain struct {
	*fat
	first int64
}

func (c chain) ReadAt(p []byte, offset int64) (n int, err error) {
	cluster := c.first
	for ; offset >= c.cluster && c.holds(cluster); offset -= c.cluster {
		if cluster, err = c.next(cluster); err != nil {
			return 0, err
		}
	}
	data, err := c.read(cluster, offset+int64(len(p)))
	if n = copy(p, data[min(offset, int64(len(data))):]); err == nil && n < len(p) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
