//go:build linux

package linux

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

// modules loads kernel modules as modprobe does. Several goroutines can load at once.
type modules struct {
	byName  map[string]*module
	aliases []alias
	insert  func(file, options string) error
	log     *console
}

type module struct {
	file             string
	pre, needs, post []string
	options          []string
	barred           bool
	tried            sync.Once
}

type alias struct{ pattern, module string }

// readModules reads the index in dir. The result is usable after an error too.
func readModules(dir, cmdline string, insert func(file, options string) error, log *console) (*modules, error) {
	m := &modules{byName: map[string]*module{}, insert: insert, log: log}
	index := func(file string) (lines [][]string) {
		for line := range strings.Lines(string(tree(dir).bytes(file))) {
			if words := strings.Fields(line); len(words) > 0 {
				lines = append(lines, words)
			}
		}
		return lines
	}
	for _, words := range index("modules.dep") {
		file := strings.TrimSuffix(words[0], ":")
		mod := &module{file: filepath.Join(dir, file)}
		for _, dep := range words[1:] {
			mod.needs = append(mod.needs, moduleName(dep))
		}
		m.byName[moduleName(file)] = mod
	}
	if len(m.byName) == 0 {
		return m, fmt.Errorf("the ramdisk has no modules in %s; rebuild it with this kernel's", dir)
	}
	for _, words := range index("modules.softdep") { // softdep NAME pre: ... post: ...
		if post := slices.Index(words, "post:"); post >= 3 && m.byName[words[1]] != nil {
			m.byName[words[1]].pre, m.byName[words[1]].post = words[3:post], words[post+1:]
		}
	}
	for _, words := range index("modules.alias") { // alias PATTERN NAME
		if last := len(words) - 1; last >= 2 {
			m.aliases = append(m.aliases, alias{flatten(strings.Join(words[1:last], " ")), words[last]})
		}
	}
	m.applyCommandLine(cmdline)
	return m, nil
}

// applyCommandLine takes MODULE.OPTION=VALUE and modprobe.blacklist=A,B, which
// the kernel leaves to modprobe.
func (m *modules) applyCommandLine(cmdline string) {
	for _, arg := range strings.Fields(cmdline) {
		if list, ok := strings.CutPrefix(arg, "modprobe.blacklist="); ok {
			for name := range strings.SplitSeq(list, ",") {
				if mod := m.byName[moduleName(name)]; mod != nil {
					mod.barred = true
				}
			}
		} else if name, option, ok := strings.Cut(arg, "."); ok && m.byName[moduleName(name)] != nil {
			mod := m.byName[moduleName(name)]
			mod.options = append(mod.options, option)
		}
	}
}

// driversFor names the drivers of a device.
func (m *modules) driversFor(modalias string) (names []string) {
	modalias = flatten(modalias)
	for _, a := range m.aliases {
		// The first letters rule out most patterns at far less cost than a match.
		if n := strings.IndexAny(a.pattern, "*?["); n > 0 && !strings.HasPrefix(modalias, a.pattern[:n]) {
			continue
		}
		if ok, _ := path.Match(a.pattern, modalias); ok {
			names = append(names, a.module)
		}
	}
	return names
}

// load tries a module once, and returns when that is over. One that is not in the ramdisk may be built in.
func (m *modules) load(name string) { m.loadAfterNeeds(name, map[string]bool{}) }

// loadAfterNeeds waits for nothing while it inserts a module, so modules that name each other cannot block two callers.
func (m *modules) loadAfterNeeds(name string, visited map[string]bool) {
	mod := m.byName[name]
	if mod == nil || visited[name] || mod.barred {
		return
	}
	visited[name] = true
	for _, dep := range slices.Concat(mod.pre, mod.needs) {
		m.loadAfterNeeds(dep, visited)
	}
	mod.tried.Do(func() {
		// ENODEV comes from a module for a feature that this processor lacks.
		if err := m.insert(mod.file, strings.Join(mod.options, " ")); err != nil && !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENODEV) {
			m.log.printf("cannot load the module %s: %v", name, err)
		}
	})
	for _, dep := range mod.post {
		m.loadAfterNeeds(dep, visited)
	}
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

// flatten lets path.Match's star cross a slash, as modprobe's does.
func flatten(s string) string { return strings.ReplaceAll(s, "/", "|") }

func insertModule(file, options string) error {
	packed, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	image, err := zstd.DecodeTo(nil, packed)
	if err != nil {
		return err
	}
	return unix.InitModule(image, options)
}
