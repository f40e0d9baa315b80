package images

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hostd-project/hostd/api"
)

// cachedFile is a file in the cache's folder, with each of its names: Pin makes links.
type cachedFile struct {
	fs.FileInfo
	names []string
}

// evict removes the files that were used longest ago until at most limit bytes
// are left, and reports whether it removed any. It spares whatever is leased.
// A file that has no checksum and was not pinned goes in any case, as nobody will ask for it again.
func (c *Cache) evict(limit int64) (removed bool) {
	c.evicting.Lock()
	defer c.evicting.Unlock()
	files, total := c.survey()
	for _, file := range files {
		if total <= limit && slices.ContainsFunc(file.names, func(name string) bool { return !unpinned(name) }) {
			continue
		}
		if c.removeUnused(file) {
			c.config.Log.Info("evicted an image from the cache", "file", file.Name(), "bytes", file.Size())
			total, removed = total-file.Size(), true
		}
	}
	return removed
}

// survey lists the packs and unfinished downloads, oldest first.
func (c *Cache) survey() (files []*cachedFile, total int64) {
	entries, _ := os.ReadDir(c.config.Dir) // what cannot be listed cannot be evicted
	bySize := map[int64][]*cachedFile{}
	for _, entry := range entries {
		info, err := entry.Info()
		if suffix := filepath.Ext(entry.Name()); err != nil || (suffix != packSuffix && suffix != downloadSuffix) {
			continue
		}
		alike := bySize[info.Size()]
		if i := slices.IndexFunc(alike, func(f *cachedFile) bool { return os.SameFile(f.FileInfo, info) }); i >= 0 {
			alike[i].names = append(alike[i].names, entry.Name())
			continue
		}
		file := &cachedFile{info, []string{entry.Name()}}
		files, bySize[info.Size()], total = append(files, file), append(alike, file), total+info.Size()
	}
	slices.SortFunc(files, func(a, b *cachedFile) int { return a.ModTime().Compare(b.ModTime()) })
	return files, total
}

func (c *Cache) removeUnused(file *cachedFile) bool {
	// Freeing a large file's blocks is slow. While it is open, that waits for the close, outside the lock.
	if held, err := os.Open(filepath.Join(c.config.Dir, file.Name())); err == nil {
		defer held.Close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range file.names {
		if key, _, _ := strings.Cut(name, "."); c.entries[key] != nil || c.running[key] != nil {
			return false
		}
	}
	for _, name := range file.names {
		if key, unfinished := strings.CutSuffix(name, downloadSuffix); unfinished {
			c.dropDownload(key)
		} else if os.Remove(filepath.Join(c.config.Dir, name)) != nil {
			return false
		}
	}
	return true
}

// touch notes a pack's use, for eviction.
func (c *Cache) touch(key string) {
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now())
}

func diskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func errStorageFull(name string) error {
	return api.Errorf(api.CodeStorageFull, "hostd's disk is full, so %s cannot be stored; make room in its data folder, then try again", name)
}
