package filesystem_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/images/internal/esp"
	"github.com/hostd-project/hostd/images/internal/filesystem"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// folders are sized for each form of an XFS folder: in the inode, in one block, in several, and in a tree of extents.
var folders = map[string]int{"few": 3, "some": 10, "many": 60, "most": 450}

var longTarget = strings.Repeat("./", 100) + "boot/large"

func entryName(i int) string { return fmt.Sprintf("%s-%04d", strings.Repeat("n", 240), i) }

// source makes the files that each filesystem gets, and returns the large one's data.
func source(t *testing.T) (dir string, large []byte) {
	dir, large = t.TempDir(), make([]byte, 3<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for at := 0; at < 1<<20; at += 32 << 10 { // mke2fs makes holes of these, and so a tree of extents
		clear(large[at:][:8<<10])
	}
	expect.NoError(t, os.Mkdir(filepath.Join(dir, "boot"), 0o755))
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "boot/large"), large, 0o644))
	for folder, count := range folders {
		expect.NoError(t, os.Mkdir(filepath.Join(dir, folder), 0o755))
		for i := range count {
			expect.NoError(t, os.WriteFile(filepath.Join(dir, folder, entryName(i)), fmt.Append(nil, i), 0o644))
		}
	}
	for name, target := range map[string]string{"relative": "few/../boot/large", "few/absolute": "/boot", "long": longTarget, "loop": "loop"} {
		expect.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	return dir, large
}

// prototype lists a folder as mkfs.xfs wants it.
func prototype(t *testing.T, dir string) (text string) {
	entries, err := os.ReadDir(dir)
	expect.NoError(t, err)
	var lines []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		line := "---644 0 0 " + path
		if target, err := os.Readlink(path); err == nil {
			line = "l--777 0 0 " + target
		} else if entry.IsDir() {
			line = "d--755 0 0\n" + prototype(t, path)
		}
		lines = append(lines, entry.Name()+" "+line)
	}
	return strings.Join(append(lines, "$"), "\n")
}

func volume(t *testing.T, size int64, program string, args ...string) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "volume"))
	expect.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	expect.NoError(t, file.Truncate(size))
	testtool.Run(t, program, append(args, file.Name())...)
	return file
}

// noisy changes a few bytes of each read, and ends after so many.
type noisy struct {
	io.ReaderAt
	dice *rand.Rand
	left int
}

func (n *noisy) ReadAt(p []byte, offset int64) (int, error) {
	if n.left--; n.left < 0 {
		return 0, io.ErrNoProgress
	}
	count, err := n.ReaderAt.ReadAt(p, offset)
	for count > 0 && n.dice.IntN(3) == 0 {
		p[n.dice.IntN(min(count, 1<<n.dice.IntN(13)))] = byte(n.dice.Uint32() >> n.dice.IntN(40))
	}
	return count, err
}

func TestReadsWhatMkfsMade(t *testing.T) {
	dir, large := source(t)
	proto := filepath.Join(t.TempDir(), "prototype")
	expect.NoError(t, os.WriteFile(proto, []byte("none\n0 0\nd--755 0 0\n"+prototype(t, dir)+"\n"), 0o600))
	for name, c := range map[string]struct {
		open func(io.ReaderAt) (*filesystem.FS, error)
		mkfs []string
	}{
		"ext4":              {filesystem.Ext4, []string{"mke2fs", "-t", "ext4", "-b", "4096", "-d", dir}},
		"ext2":              {filesystem.Ext4, []string{"mke2fs", "-t", "ext2", "-b", "1024", "-d", dir}},
		"ext4 with meta_bg": {filesystem.Ext4, []string{"mke2fs", "-t", "ext4", "-b", "1024", "-N", "640", "-O", "meta_bg,^resize_inode", "-d", dir}},
		"XFS":               {filesystem.XFS, []string{"mkfs.xfs", "-p", proto}},
		"XFS with nrext64":  {filesystem.XFS, []string{"mkfs.xfs", "-i", "nrext64=1", "-n", "size=8192", "-p", proto}},
	} {
		t.Run(name, func(t *testing.T) {
			device := volume(t, 310<<20, c.mkfs[0], c.mkfs[1:]...)
			files, err := c.open(device)
			expect.NoError(t, err)
			paths := []string{"boot/large", "relative", "few/absolute/large", "long"}
			for _, path := range paths {
				if got, err := fs.ReadFile(files, path); err != nil || !bytes.Equal(got, large) {
					t.Errorf("%s: got %d other bytes, and %v", path, len(got), err)
				}
			}
			for folder, count := range folders {
				names, _ := fs.Glob(files, folder+"/n*")
				expect.Equal(t, "the files in "+folder, len(names), count)
				paths = append(paths, folder+"/"+entryName(count-1))
				last, err := fs.ReadFile(files, paths[len(paths)-1])
				expect.NoError(t, err)
				expect.Equal(t, "the last of them", string(last), fmt.Sprint(count-1))
			}
			if _, err := fs.Stat(files, "boot/large/none"); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v for a file that is not there", err)
			}
			if _, err := fs.Stat(files, "loop"); err == nil || !strings.Contains(err.Error(), "too many") {
				t.Errorf("got %v for a link to itself", err)
			}

			// Damage must not make it panic or hang.
			for seed := range uint64(100) {
				if files, err := c.open(&noisy{device, rand.New(rand.NewPCG(seed, 0)), 300}); err == nil {
					for _, path := range paths {
						if file, err := files.Open(path); err == nil {
							_, _ = io.CopyN(io.Discard, file, 64<<10)
						}
					}
				}
			}
		})
	}

	t.Run("FAT", func(t *testing.T) {
		device := volume(t, 40<<20, "mkfs.vfat", "-F", "32")
		testtool.Run(t, "mcopy", "-s", "-i", device.Name(), filepath.Join(dir, "boot"), "::")
		files, err := esp.Files(device)
		expect.NoError(t, err)
		if got, err := fs.ReadFile(files, "Boot/LARGE"); err != nil || !bytes.Equal(got, large) {
			t.Errorf("got %d other bytes, and %v", len(got), err)
		}
	})
}
