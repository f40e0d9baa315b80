package filesystem

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/images/internal/disk"
)

const (
	maxLinks     = 16
	maxLinkBytes = 4096
	maxDirBytes  = 1 << 20
	// maxEntries is for all the folders that are listed.
	maxEntries = 10_000
	// maxSteps bounds the names that are looked at, which takes no read once their folder is listed.
	maxSteps = 1 << 20
)

var (
	errDamaged        = errors.New("the filesystem is damaged")
	errTooManyEntries = errors.New("the folders have too many entries")
)

// Node is a file, a folder or a symbolic link.
type Node struct {
	Type fs.FileMode
	Size int64
	// Open returns a file's data or a link's target, and List a folder's entries.
	Open func() (io.ReaderAt, error)
	List func() ([]Entry, error)

	entries []Entry
	listed  bool
}

// Entry is a name in a folder.
type Entry struct {
	Name string
	Load func() (*Node, error)

	node *Node
}

// FS is a tree of nodes as an fs.FS. It is for one goroutine.
type FS struct {
	Root *Node
	// IgnoreCase is as in FAT.
	IgnoreCase bool

	entries, steps int
}

// Open implements fs.FS. An absolute link starts at Root.
func (f *FS) Open(name string) (fs.File, error) {
	node, err := f.find(name)
	var data io.ReaderAt = strings.NewReader("")
	if err == nil && node.Type.IsRegular() {
		data, err = node.Open()
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return file{io.NewSectionReader(data, 0, node.Size), info{path.Base(name), node}}, nil
}

// ReadDir implements fs.ReadDirFS.
func (f *FS) ReadDir(name string) (found []fs.DirEntry, err error) {
	folder, err := f.find(name)
	if err == nil {
		err = f.list(folder)
	}
	if err != nil {
		return nil, err
	}
	for i, entry := range folder.entries {
		node, err := folder.entries[i].load()
		if err != nil {
			return nil, err
		}
		found = append(found, fs.FileInfoToDirEntry(info{entry.Name, node}))
	}
	return found, nil
}

func (f *FS) find(name string) (*Node, error) {
	way, rest, links := []*Node{f.Root}, strings.Split(name, "/"), 0
	for ; len(rest) > 0; f.steps++ {
		part := rest[0]
		if rest = rest[1:]; part == ".." && len(way) > 1 {
			way = way[:len(way)-1]
		}
		if part == "" || part == "." || part == ".." {
			continue
		}
		node, err := f.child(way[len(way)-1], part)
		if err != nil {
			return nil, err
		}
		if node.Type != fs.ModeSymlink {
			way = append(way, node)
			continue
		}
		if links++; links > maxLinks {
			return nil, errors.New("too many symbolic links")
		}
		target, err := node.read(maxLinkBytes)
		if err != nil {
			return nil, err
		}
		if rest = append(strings.Split(string(target), "/"), rest...); rest[0] == "" {
			way = way[:1]
		}
	}
	return way[len(way)-1], nil
}

func (f *FS) child(folder *Node, name string) (*Node, error) {
	if err := f.list(folder); err != nil {
		return nil, err
	}
	for i, entry := range folder.entries {
		if entry.Name == name || (f.IgnoreCase && strings.EqualFold(entry.Name, name)) {
			return folder.entries[i].load()
		}
	}
	return nil, fs.ErrNotExist
}

// list fills in a folder's entries, and counts a step for each. Any other node has none.
func (f *FS) list(folder *Node) error {
	switch f.steps += len(folder.entries); {
	case f.steps > maxSteps:
		return errors.New("finding the files takes too many steps")
	case folder.listed || !folder.Type.IsDir():
		return nil
	case f.entries > maxEntries:
		return errTooManyEntries
	}
	entries, err := folder.List()
	if f.entries += len(entries); f.entries > maxEntries {
		return errTooManyEntries
	}
	folder.entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Name == "." || e.Name == ".." })
	slices.SortFunc(folder.entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	folder.listed = err == nil
	return err
}

func (e *Entry) load() (_ *Node, err error) {
	if e.node == nil {
		e.node, err = e.Load()
	}
	return e.node, err
}

// read returns all of a node's data.
func (n *Node) read(limit int64) ([]byte, error) {
	if n.Size < 0 || n.Size > limit {
		return nil, errors.New("a folder or a link is too large")
	}
	data, err := n.Open()
	if err != nil {
		return nil, err
	}
	return disk.Read(data, 0, int(n.Size))
}

// typeOf reads the mode of a Unix inode.
func typeOf(mode uint16) fs.FileMode {
	switch mode >> 12 {
	case 0o10:
		return 0
	case 0o04:
		return fs.ModeDir
	case 0o12:
		return fs.ModeSymlink
	}
	return fs.ModeIrregular
}

type file struct {
	io.Reader
	info info
}

func (f file) Stat() (fs.FileInfo, error) { return f.info, nil }
func (file) Close() error                 { return nil }

type info struct {
	name string
	node *Node
}

func (i info) Name() string      { return i.name }
func (i info) Size() int64       { return i.node.Size }
func (i info) Mode() fs.FileMode { return i.node.Type }
func (i info) IsDir() bool       { return i.node.Type.IsDir() }
func (info) ModTime() time.Time  { return time.Time{} }

// Sys is the same for a folder by whatever links it is reached.
func (i info) Sys() any { return i.node }
