//go:build linux

package linux

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// tree is the folder that holds sys and proc. Drivers leave out attributes at
// will, so one that cannot be read counts as empty.
type tree string

func (t tree) path(parts ...string) string {
	return filepath.Join(string(t), filepath.Join(parts...))
}

func (t tree) bytes(parts ...string) []byte {
	data, _ := os.ReadFile(t.path(parts...))
	return data
}

func (t tree) text(parts ...string) string { return trim(t.bytes(parts...)) }

func (t tree) number(parts ...string) int64 {
	n, _ := strconv.ParseInt(t.text(parts...), 10, 64)
	return n
}

func (t tree) exists(parts ...string) bool {
	_, err := os.Stat(t.path(parts...))
	return err == nil
}

// list returns the names in a folder, sorted.
func (t tree) list(parts ...string) []string {
	entries, _ := os.ReadDir(t.path(parts...))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// resolve follows links, and returns a path in the tree.
func (t tree) resolve(parts ...string) string {
	root, _ := filepath.EvalSymlinks(string(t))
	target, err := filepath.EvalSymlinks(t.path(parts...))
	if err != nil {
		return ""
	}
	path, _ := filepath.Rel(root, target)
	return path
}

// driver returns the name of the driver that is bound to a device.
func (t tree) driver(device ...string) string {
	target, err := os.Readlink(filepath.Join(t.path(device...), "driver"))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

func trim(b []byte) string { return strings.TrimSpace(printable(string(b))) }
