package kmod

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type selector struct {
	dir       string
	files     map[string]string   // by module name, relative to dir
	providers map[string][]string // module names by alias
	chosen    map[string]*Module
}

// Select returns the server drivers in dir, which is a lib/modules/RELEASE,
// with all that they depend on, sorted by name. Their Pre and Post hold only
// names of modules in the result.
func Select(ctx context.Context, dir string) ([]*Module, error) {
	s := selector{dir: dir, files: map[string]string{}, providers: map[string][]string{}, chosen: map[string]*Module{}}
	if err := fs.WalkDir(os.DirFS(dir), ".", s.note); err != nil {
		return nil, fmt.Errorf("read the modules in %s: %w", dir, err)
	}
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if wanted(name, s.files[name]) {
			if err := s.choose(name); err != nil {
				return nil, err
			}
		}
	}
	if len(s.chosen) == 0 || !slices.ContainsFunc(slices.Collect(maps.Values(s.files)), func(f string) bool { return strings.HasPrefix(f, "kernel/") }) {
		return nil, fmt.Errorf("%s has no network or storage drivers in a folder named kernel; give the folder lib/modules/RELEASE", dir)
	}
	modules := slices.SortedFunc(maps.Values(s.chosen), func(a, b *Module) int { return strings.Compare(a.Name, b.Name) })
	for _, m := range modules {
		if first := modules[0]; m.Release != first.Release {
			return nil, fmt.Errorf("the module %s is for Linux %s, but %s is for %s", m.Name, m.Release, first.Name, first.Release)
		}
	}
	return modules, nil
}

func (s *selector) note(file string, entry fs.DirEntry, err error) error {
	name, ok := moduleName(file)
	if err != nil || !ok || entry.IsDir() {
		return err
	}
	// An operator's driver replaces the distribution's.
	if old, ok := s.files[name]; !ok || strings.HasPrefix(old, "kernel/") {
		s.files[name] = file
	}
	if inAny(file, providerFolders) {
		m, err := readModule(filepath.Join(s.dir, file))
		if err != nil {
			return err
		}
		for _, alias := range m.Aliases {
			s.providers[canonical(alias)] = append(s.providers[canonical(alias)], name)
		}
	}
	return nil
}

func (s *selector) choose(name string) error {
	if s.chosen[name] != nil {
		return nil
	}
	m, err := readModule(filepath.Join(s.dir, s.files[name]))
	if err != nil {
		return err
	}
	s.chosen[name] = m
	m.addSoftDeps(requested[name])
	m.Pre, m.Post = s.resolve(m.Pre), s.resolve(m.Post)
	for _, dep := range slices.Concat(m.Depends, m.Pre, m.Post) {
		if s.files[dep] == "" {
			return fmt.Errorf("the module %s needs %s, which is not in %s; unpack all of the kernel's module packages there", name, dep, s.dir)
		}
		if err := s.choose(dep); err != nil {
			return err
		}
	}
	return nil
}

// resolve turns soft dependencies into module names. One that nothing provides
// is built in, or not needed.
func (s *selector) resolve(soft []string) []string {
	var names []string
	for _, word := range soft {
		word = canonical(word)
		if s.files[word] != "" {
			names = append(names, word)
		} else {
			names = append(names, s.providers[word]...)
		}
	}
	return names
}

// Suffix ends the name of each module's file in the ramdisk.
const Suffix = ".ko.zst"

// Index returns modules.dep, modules.softdep and modules.alias, by name.
// Unlike depmod's, a line of modules.dep has direct dependencies only.
func Index(modules []*Module) map[string][]byte {
	var dep, soft, alias []byte
	for _, m := range modules {
		dep = fmt.Appendf(dep, "%s%s:", m.Name, Suffix)
		for _, d := range m.Depends {
			dep = fmt.Appendf(dep, " %s%s", d, Suffix)
		}
		dep = append(dep, '\n')
		if len(m.Pre)+len(m.Post) > 0 {
			soft = fmt.Appendf(soft, "softdep %s pre: %s post: %s\n", m.Name, strings.Join(m.Pre, " "), strings.Join(m.Post, " "))
		}
		for _, a := range m.Aliases {
			alias = fmt.Appendf(alias, "alias %s %s\n", a, m.Name)
		}
	}
	return map[string][]byte{"modules.dep": dep, "modules.softdep": soft, "modules.alias": alias}
}
