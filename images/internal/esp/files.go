package esp

import (
	"io"
	"io/fs"

	"github.com/hostd-project/hostd/images/internal/filesystem"
)

// Files opens a FAT filesystem.
func Files(partition io.ReaderAt) (*filesystem.FS, error) {
	f, err := openFAT(partition)
	if err != nil {
		return nil, err
	}
	return &filesystem.FS{Root: f.folder(f.root), IgnoreCase: true}, nil
}

func (f *fat) folder(list func() ([]dirEntry, error)) *filesystem.Node {
	return &filesystem.Node{Type: fs.ModeDir, List: func() (entries []filesystem.Entry, _ error) {
		found, err := list()
		for _, entry := range found {
			entries = append(entries, filesystem.Entry{Name: entry.name, Load: func() (*filesystem.Node, error) { return f.node(entry), nil }})
		}
		return entries, err
	}}
}

func (f *fat) node(entry dirEntry) *filesystem.Node {
	if entry.dir {
		return f.folder(func() ([]dirEntry, error) { return f.list(entry.cluster) })
	}
	return &filesystem.Node{Size: entry.size, Open: func() (_ io.ReaderAt, err error) {
		data := &filesystem.Extents{Volume: f.r}
		for offset, cluster := int64(0), entry.cluster; offset < entry.size && err == nil; offset += f.cluster {
			if !f.holds(cluster) {
				return nil, io.ErrUnexpectedEOF
			}
			if err = data.Add(offset, f.data+(cluster-2)*f.cluster, f.cluster); err == nil {
				cluster, err = f.next(cluster)
			}
		}
		return data, err
	}}
}
