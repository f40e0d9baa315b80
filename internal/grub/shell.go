package grub

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The limits on a disk's scripts. They are many times what a distribution needs.
const (
	// maxScriptBytes is for all scripts, environment blocks and entries together.
	maxScriptBytes = 1 << 20
	// maxWork bounds the words that are expanded, by their bytes.
	maxWork      = 8 << 20
	maxCommands  = 20_000
	maxDepth     = 32
	maxPathBytes = 4096
)

var (
	errTooDeep = fmt.Errorf("GRUB's configuration nests more than %d deep", maxDepth)
	errTooLong = errors.New("GRUB's configuration takes too long to run")
	// errBoot ends every script, as starting the kernel would.
	errBoot = errors.New("boot")
)

// shell is a running GRUB.
type shell struct {
	volumes   []Volume
	functions map[string][]statement
	*scope
	// args are the arguments of the running function, and succeeded is how the last command ended.
	args      []string
	succeeded bool
	kernel    Kernel
	// wantInitrd skips a first try without one.
	wantInitrd bool

	depth, work, commands int
	bytesRead             int64
}

// scope is what a configfile or a submenu has of its own. It starts with the exported variables of the one around it.
type scope struct {
	vars     map[string]string
	exported map[string]bool
	menu     []entry
}

type entry struct {
	title, id string
	// boot returns errBoot if the entry starts a kernel.
	boot func() error
}

func newShell(volumes []Volume, config File, loader Loader, arch string) *shell {
	vars := map[string]string{
		"root": config.device(), "prefix": config.join("..").name(), "grub_platform": "pc", "grub_cpu": "i386",
	}
	if loader != (Loader{}) {
		vars["grub_platform"], vars["grub_cpu"], vars["cmdpath"] = "efi", strings.Replace(arch, "amd64", "x86_64", 1), vars["prefix"]
	}
	for feature := range strings.FieldsSeq("menuentry_id menuentry_options platform_search_hint default_font_path all_video_module timeout_style") {
		vars["feature_"+feature] = "y"
	}
	exported := map[string]bool{"config_directory": true}
	for name := range vars {
		exported[name] = true
	}
	return &shell{volumes: volumes, functions: map[string][]statement{}, scope: &scope{vars: vars, exported: exported}}
}

func (f File) device() string { return "hd0," + strconv.Itoa(f.volume.Partition) }
func (f File) name() string   { return "(" + f.device() + ")/" + f.path }

var devicePattern = regexp.MustCompile(`^hd0,(?:gpt|msdos)?(\d{1,3})$`)

// file resolves a name such as (hd0,gpt2)/vmlinuz, or /vmlinuz on $root.
func (s *shell) file(name string) (File, error) {
	if len(name) > maxPathBytes {
		return File{}, fmt.Errorf("a path in GRUB's configuration has more than %d bytes", maxPathBytes)
	}
	device := strings.Trim(s.vars["root"], "()")
	if rest, ok := strings.CutPrefix(name, "("); ok {
		device, name, _ = strings.Cut(rest, ")")
	}
	match := devicePattern.FindStringSubmatch(device)
	if match == nil {
		return File{}, fmt.Errorf("GRUB's device %q is not a partition of the root disk", device)
	}
	number, _ := strconv.Atoi(match[1])
	volume, err := partition(s.volumes, number)
	if err != nil {
		return File{}, err
	}
	if volume.Filesystem == Btrfs && s.vars["btrfs_relative_path"]+s.vars["btrfs_subvol"]+s.vars["btrfs_subvolid"] != "" {
		return File{}, errors.New("GRUB's paths are relative to a Btrfs subvolume")
	}
	return File{volume, "."}.join(name), nil
}

func (s *shell) read(f File) (string, error) {
	var text strings.Builder
	n, err := f.CopyTo(&text, maxScriptBytes-s.bytesRead)
	s.bytesRead += n
	return text.String(), err
}

// source runs a file in the current scope.
func (s *shell) source(f File) error {
	text, err := s.read(f)
	if err != nil {
		return err
	}
	script, err := parse(text)
	if err != nil {
		return fmt.Errorf("%s: %w", f, err)
	}
	defer func(outer string) { s.vars["config_directory"] = outer }(s.vars["config_directory"])
	s.vars["config_directory"] = f.join("..").name()
	return s.run(script)
}

func (s *shell) runConfig(f File) error {
	return s.runMenu("", func() error { return s.source(f) })
}

// runMenu makes a menu in a new scope, and boots its default entry. chosen is what an outer menu's default says of this one.
func (s *shell) runMenu(chosen string, fill func() error) error {
	outer := s.scope
	defer func() { s.scope = outer }()
	s.scope = &scope{vars: map[string]string{"default": chosen}, exported: maps.Clone(outer.exported)}
	for name := range outer.exported {
		s.vars[name] = cmp.Or(s.vars[name], outer.vars[name])
	}
	s.work += len(outer.exported)
	if err := fill(); err != nil || len(s.menu) == 0 {
		return err
	}
	want, rest, _ := strings.Cut(s.vars["default"], ">")
	i, err := strconv.Atoi(want)
	if err != nil {
		i = slices.IndexFunc(s.menu, func(e entry) bool { return want != "" && (e.title == want || e.id == want) })
	}
	if i < 0 || i >= len(s.menu) {
		i, rest = 0, ""
	}
	s.vars["default"] = rest
	return cmp.Or(s.menu[i].boot(), fmt.Errorf("GRUB's default entry %q starts no Linux kernel", s.menu[i].title))
}

func (s *shell) run(block []statement) error {
	if s.depth++; s.depth > maxDepth {
		return errTooDeep
	}
	defer func() { s.depth-- }()
	for _, st := range block {
		if s.commands++; s.commands > maxCommands {
			return errTooLong
		}
		if err := s.runStatement(st); err != nil {
			return err
		}
	}
	return nil
}

func (s *shell) runStatement(st statement) error {
	for _, b := range st.branches {
		s.succeeded = true
		if err := s.run(b.condition); err != nil {
			return err
		}
		if s.succeeded {
			return s.run(b.body)
		}
	}
	args, err := s.expand(st.words)
	if s.succeeded = true; err != nil || len(args) == 0 {
		return err
	}
	return s.call(args[0], args[1:], st.body)
}

// expand fills in variables. The value of one that is not in quotes is split at spaces.
func (s *shell) expand(words []word) (args []string, err error) {
	for _, w := range words {
		var arg strings.Builder
		begun := false
		end := func() {
			if begun {
				args = append(args, arg.String())
			}
			arg.Reset()
			begun = false
		}
		for _, p := range w {
			text := p.text
			if p.variable {
				text = s.value(p.text)
			}
			if s.work += len(text) + 1; s.work > maxWork {
				return nil, errTooLong
			}
			begun = begun || p.quoted
			for _, c := range []byte(text) {
				if p.variable && !p.quoted && (c == ' ' || c == '\t' || c == '\n') {
					end()
					continue
				}
				arg.WriteByte(c)
				begun = true
			}
		}
		end()
	}
	return args, nil
}

func (s *shell) value(name string) string {
	switch n, err := strconv.Atoi(name); {
	case name == "?" && s.succeeded:
		return "0"
	case name == "?":
		return "1"
	case err == nil && n >= 1 && n <= len(s.args):
		return s.args[n-1]
	}
	return s.vars[name]
}
