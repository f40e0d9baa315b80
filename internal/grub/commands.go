package grub

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// harmless are the commands that bear on neither the kernel nor its command line.
var harmless = strings.Fields(`true echo clear sleep play insmod rmmod save_env serial terminal terminal_input terminal_output
	loadfont background_color background_image keymap password password_pbkdf2 increment decrement`)

func (s *shell) call(name string, args []string, body []statement) error {
	first := ""
	if len(args) > 0 {
		first = args[0]
	}
	switch name {
	case "set":
		variable, value, _ := strings.Cut(first, "=")
		s.vars[variable] = value
	case "unset":
		delete(s.vars, first)
	case "export":
		for _, variable := range args {
			s.exported[variable] = true
		}
	case "function":
		s.functions[first] = body
	case "menuentry", "submenu":
		s.addEntry(name, args, body)
	case "false", "hwmatch", "keystatus": // no graphics card is on a blacklist, and no key is pressed
		s.succeeded = false
	case "fwsetup":
		if s.succeeded = false; first != "--is-supported" {
			return errors.New("GRUB's default entry starts the firmware's setup")
		}
	case "[", "test":
		return s.test(args)
	case "search":
		return s.search(args)
	case "search.file", "search.fs_label", "search.fs_uuid":
		if len(args) > 1 {
			return s.search([]string{searchFlags[name], "--set=" + args[1], first})
		}
	case "source", ".":
		return s.withFile(first, s.source)
	case "configfile":
		return s.withFile(first, s.runConfig)
	case "load_env":
		return s.loadEnv(args)
	case "blscfg":
		return s.addBLSEntries(args)
	case "linux", "linux16", "linuxefi":
		return s.linux(args)
	case "initrd", "initrd16", "initrdefi":
		return s.initrd(args)
	case "boot":
		return s.boot()
	default:
		return s.callOther(name, args)
	}
	return nil
}

func (s *shell) callOther(name string, args []string) error {
	body, isFunction := s.functions[name]
	switch variable, value, assigns := strings.Cut(name, "="); {
	case isFunction:
		defer func(outer []string) { s.args = outer }(s.args)
		s.args = args
		return s.run(body)
	case assigns:
		s.vars[variable] = value
	case !slices.Contains(harmless, name):
		return fmt.Errorf("hostd does not know GRUB's command %q", name)
	}
	return nil
}

func (s *shell) withFile(name string, use func(File) error) error {
	f, err := s.file(name)
	if err != nil {
		return err
	}
	return use(f)
}

func (s *shell) addEntry(kind string, args []string, body []statement) {
	var e entry
	for i := 0; i < len(args); i++ {
		switch flag, value, joined := strings.Cut(args[i], "="); {
		case slices.Contains([]string{"--id", "--class", "--users", "--hotkey"}, flag):
			if !joined && i+1 < len(args) {
				i++
				value = args[i]
			}
			if flag == "--id" {
				e.id = value
			}
		case !strings.HasPrefix(flag, "--"):
			e.title = cmp.Or(e.title, args[i])
		}
	}
	e.boot = func() error {
		if kind == "submenu" {
			return s.runMenu(s.vars["default"], func() error { return s.run(body) })
		}
		// Some of Ubuntu's images try without an initrd first, and use it after a panic. A server's disks
		// often need it, and the panic would cost two boots through firmware.
		if s.wantInitrd {
			s.vars["initrdfail"] = "1"
		}
		if err := s.run(body); err != nil {
			return err
		}
		return s.boot()
	}
	s.menu = append(s.menu, e)
}

func (s *shell) boot() error {
	if s.kernel.Image == (File{}) {
		return nil
	}
	return errBoot
}

// linux makes the command line as GRUB does, which puts the kernel's name first.
func (s *shell) linux(args []string) error {
	if len(args) == 0 {
		return errors.New("GRUB's linux command names no kernel")
	}
	line := make([]string, len(args))
	for i, arg := range args {
		if strings.ContainsAny(arg, `\"'`+"\x00") { // the GRUBs of different distributions escape these differently
			return errors.New("the kernel's command line has a quote or a backslash in it")
		}
		if line[i] = arg; strings.Contains(arg, " ") {
			line[i] = `"` + arg + `"`
		}
	}
	image, err := s.file(args[0])
	s.kernel = Kernel{Image: image, CommandLine: "BOOT_IMAGE=" + strings.Join(line, " ")}
	return err
}

func (s *shell) initrd(names []string) error {
	const maxInitrds = 16
	if len(names) > maxInitrds {
		return fmt.Errorf("the kernel has more than %d initrds", maxInitrds)
	}
	s.kernel.Initrds = nil
	for _, name := range names {
		f, err := s.file(name)
		if err != nil {
			return err
		}
		s.kernel.Initrds = append(s.kernel.Initrds, f)
	}
	return nil
}

// searchFlags turns the other spellings of a search into its long flags.
var searchFlags = map[string]string{
	"search.file": "--file", "search.fs_label": "--label", "search.fs_uuid": "--fs-uuid",
	"-f": "--file", "-l": "--label", "-u": "--fs-uuid", "-s": "--set", "-n": "--no-floppy",
}

// search fails unless exactly one volume fits. GRUB would go on to other disks, and to LVM and RAID.
func (s *shell) search(args []string) error {
	by, variable, sets := "--file", "", false
	var plain []string
	for _, arg := range args {
		switch flag, value, _ := strings.Cut(cmp.Or(searchFlags[arg], arg), "="); {
		case flag == "--file", flag == "--label", flag == "--fs-uuid":
			by = flag
		case flag == "--set":
			variable, sets = value, true
		case !strings.HasPrefix(flag, "-"):
			plain = append(plain, arg)
		}
	}
	if len(plain) == 2 && sets && variable == "" { // --set VARIABLE, before or after the name
		i := slices.IndexFunc(args, func(arg string) bool { return arg == "--set" || arg == "-s" })
		if i >= 0 && i+1 < len(args) && slices.Contains(plain, args[i+1]) {
			variable = args[i+1]
			j := slices.Index(plain, variable)
			plain = slices.Delete(plain, j, j+1)
		}
	}
	if len(plain) != 1 {
		return fmt.Errorf("hostd does not understand GRUB's search %q", args)
	}
	var found []File
	for i := range s.volumes {
		root := File{&s.volumes[i], "."}
		fits := by == "--label" && root.volume.Label == plain[0] || by == "--fs-uuid" && strings.EqualFold(root.volume.UUID, plain[0])
		if by == "--file" {
			info, err := root.join(plain[0]).exists()
			if fits = info != nil; err != nil {
				return err
			}
		}
		if fits {
			found = append(found, root)
		}
	}
	if len(found) != 1 {
		return fmt.Errorf("GRUB's search %s %s fits %d of the root disk's partitions", by, plain[0], len(found))
	}
	if sets {
		s.vars[cmp.Or(variable, "root")] = found[0].device()
	}
	return nil
}

func (s *shell) loadEnv(args []string) error {
	name := s.vars["prefix"] + "/grubenv"
	wanted := map[string]bool{}
	for i := 0; i < len(args); i++ {
		switch flag, value, _ := strings.Cut(args[i], "="); {
		case (args[i] == "-f" || args[i] == "--file") && i+1 < len(args):
			i++
			name = args[i]
		case flag == "--file":
			name = value
		case !strings.HasPrefix(flag, "-"):
			wanted[args[i]] = true
		}
	}
	return s.withFile(name, func(f File) error {
		if info, err := f.exists(); info == nil {
			s.succeeded = false
			return err
		}
		text, err := s.read(f)
		for line := range strings.SplitSeq(text, "\n") {
			variable, value, ok := strings.Cut(line, "=")
			if ok && !strings.HasPrefix(line, "#") && (len(wanted) == 0 || wanted[variable]) {
				s.vars[variable] = value
			}
		}
		return err
	})
}

// otherOperators are those of GRUB's test that hostd lacks, or how they begin.
var otherOperators = strings.Fields("( ) < > -nt -ot -plt -pgt")

// test is GRUB's [ ... ], in which -a binds more tightly than -o, and can be left out.
func (s *shell) test(args []string) error {
	if n := len(args) - 1; n >= 0 && args[n] == "]" {
		args = args[:n]
	}
	earlier, all, negated := false, len(args) > 0, false
	for len(args) > 0 {
		taken, holds := 1, args[0] != ""
		var err error
		switch first := args[0]; {
		case len(args) > 2 && comparisons[args[1]] != nil:
			taken, holds = 3, slices.Contains(comparisons[args[1]], compare(first, args[1], args[2]))
		case len(args) > 1 && (first == "-n" || first == "-z"):
			taken, holds = 2, (args[1] == "") == (first == "-z")
		case len(args) > 1 && slices.Contains([]string{"-e", "-f", "-d", "-s"}, first):
			taken = 2
			holds, err = s.testFile(first, args[1])
		case first == "!":
			negated, args = !negated, args[1:]
			continue
		case first == "-o":
			earlier, all = earlier || all, true
		case first == "-a":
		case slices.ContainsFunc(otherOperators, func(op string) bool { return strings.HasPrefix(first, op) }):
			err = fmt.Errorf("hostd does not understand GRUB's test %q", args)
		}
		if err != nil {
			return err
		}
		all, negated, args = all && holds != negated, false, args[taken:]
	}
	s.succeeded = earlier || all
	return nil
}

// comparisons has the results of compare for which each operator holds.
var comparisons = map[string][]int{
	"=": {0}, "==": {0}, "!=": {-1, 1}, "-eq": {0}, "-ne": {-1, 1}, "-lt": {-1}, "-le": {-1, 0}, "-gt": {1}, "-ge": {0, 1},
}

func compare(a, operator, b string) int {
	if !strings.HasPrefix(operator, "-") {
		return strings.Compare(a, b)
	}
	x, _ := strconv.Atoi(a) // GRUB too takes what is no number for zero
	y, _ := strconv.Atoi(b)
	return cmp.Compare(x, y)
}

func (s *shell) testFile(flag, name string) (bool, error) {
	f, err := s.file(name)
	if err != nil {
		return false, err
	}
	info, err := f.exists()
	if info == nil {
		return false, err
	}
	return flag == "-e" || flag == "-d" && info.IsDir() || flag == "-f" && !info.IsDir() || flag == "-s" && info.Size() > 0, nil
}
