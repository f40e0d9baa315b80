package grub

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

const maxBLSEntries = 256

// addBLSEntries is the blscfg command of Fedora and its relatives. It adds an entry for each file in loader/entries, newest first.
func (s *shell) addBLSEntries(args []string) error {
	if len(args) > 0 {
		return errors.New("hostd does not know blscfg's arguments")
	}
	var files []File
	for _, name := range []string{cmp.Or(s.vars["blsdir"], "/loader/entries"), "/boot/loader/entries"} {
		folder, err := s.file(name)
		if err == nil && len(files) == 0 {
			files, err = folder.glob("*.conf")
		}
		if err != nil {
			return err
		}
	}
	if s.commands += len(files); len(files) > maxBLSEntries {
		return fmt.Errorf("there are more than %d boot loader entries", maxBLSEntries)
	}
	id := func(f File) string { return strings.TrimSuffix(path.Base(f.path), ".conf") }
	slices.SortFunc(files, func(a, b File) int { return compareVersions(id(b), id(a)) })
	for _, f := range files {
		text, err := s.read(f)
		if err != nil {
			return err
		}
		keys := map[string][]string{}
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			key := line[:spanUntil(line, " \t")]
			keys[key] = append(keys[key], strings.TrimSpace(line[len(key):]))
		}
		s.menu = append(s.menu, entry{title: strings.Join(keys["title"], " "), id: id(f), boot: func() error { return s.bootBLS(keys) }})
	}
	return nil
}

func (s *shell) bootBLS(keys map[string][]string) error {
	if keys["devicetree"] != nil || s.vars["devicetree"]+s.vars["early_initrd"] != "" {
		return errors.New("the boot loader entry needs a device tree or an early initrd")
	}
	if keys["options"] == nil {
		keys["options"] = []string{"$default_kernelopts"}
	}
	// GRUB too turns the entry into a script, so its values can have variables and quotes.
	script, err := parse("linux " + strings.Join(slices.Concat(keys["linux"], keys["options"]), " ") + "\ninitrd " + strings.Join(keys["initrd"], " ") + "\nboot")
	if err != nil || keys["linux"] == nil {
		return err
	}
	return s.run(script)
}

var versionParts = regexp.MustCompile(`\d+|[A-Za-z]+`)

// compareVersions orders names such as ID-5.14.0-70.el9 as RPM does: field by field, with numbers by value and after letters.
func compareVersions(a, b string) int {
	return slices.CompareFunc(strings.Split(a, "-"), strings.Split(b, "-"), func(a, b string) int {
		return slices.CompareFunc(versionParts.FindAllString(a, -1), versionParts.FindAllString(b, -1), func(a, b string) int {
			if a[0] > '9' && b[0] > '9' {
				return strings.Compare(a, b)
			}
			if a[0] > '9' || b[0] > '9' {
				return strings.Compare(b, a)
			}
			a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
			return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
		})
	})
}
