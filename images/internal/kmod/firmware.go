package kmod

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Firmware returns the files in dir that the modules name, uncompressed, by
// their path below dir. An empty dir stands for none. It also returns the
// modules that name firmware and got none.
func Firmware(dir string, modules []*Module) (files map[string][]byte, lacking []string, err error) {
	if dir != "" {
		if _, err := os.ReadDir(dir); err != nil {
			return nil, nil, fmt.Errorf("read the firmware: %w", err)
		}
	}
	files = map[string][]byte{}
	for _, m := range modules {
		found := false
		for _, pattern := range m.Firmware {
			if dir == "" || !fs.ValidPath(pattern) {
				continue
			}
			n, err := addFirmware(files, dir, pattern)
			if err != nil {
				return nil, nil, err
			}
			found = found || n > 0
		}
		if len(m.Firmware) > 0 && !found {
			lacking = append(lacking, m.Name)
		}
	}
	return files, lacking, nil
}

func addFirmware(files map[string][]byte, dir, pattern string) (int, error) {
	n := 0
	for _, suffix := range []string{"", ".zst", ".xz"} {
		matches, _ := fs.Glob(os.DirFS(dir), pattern+suffix) // a malformed pattern names nothing
		for _, match := range matches {
			data, err := readFile(filepath.Join(dir, match))
			if errors.Is(err, fs.ErrNotExist) {
				continue // a link into a package that was not unpacked
			} else if err != nil {
				return 0, err
			}
			files[strings.TrimSuffix(strings.TrimSuffix(match, ".zst"), ".xz")] = data
			n++
		}
	}
	return n, nil
}
