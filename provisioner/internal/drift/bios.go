package drift

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// setting is one entry of a profile's BIOS, as it applies to one machine.
type setting struct {
	name, value string
	// mapping has no values unless the name is a portable one.
	mapping mapping
	targets []target
	problem string
}

// target is an attribute, and the value that it should have as the vendor spells it.
type target struct {
	*api.BIOSAttribute
	wanted string
}

// settings is a profile's BIOS, sorted by name, and the machine's attributes.
type settings struct {
	list  []*setting
	index byStem
	// owner has the first setting that is about each attribute, and wanted its value.
	owner  map[string]*setting
	wanted map[string]string
}

const noSuchAttribute = "the machine has no such attribute"

// maxSuggestions is how many unknown names get advice. Each is compared with every name
// that the machine has, and another vendor's profile has hundreds of them.
const maxSuggestions = 8

func (c *comparison) settings() settings {
	all := settings{index: indexStems(c.reading.BIOS), owner: map[string]*setting{}, wanted: map[string]string{}}
	if c.reading.BIOS == nil {
		return all
	}
	suggestions := maxSuggestions
	for _, name := range slices.Sorted(maps.Keys(c.spec.BIOS)) {
		s := &setting{name: name, value: c.spec.BIOS[name]}
		if p := portableNamed(name); p.name != "" {
			s.mapping = all.index.find(p)
			s.problem = s.resolvePortable(c.inventory.BootMode)
		} else {
			s.problem = s.resolveVendor(all.index)
		}
		if s.problem == noSuchAttribute && suggestions > 0 {
			suggestions--
			s.problem += suggest(name, knownNames(c.reading.BIOS), "; `hostctl host bios NAME` lists them")
		}
		all.list = append(all.list, s)
		for _, t := range s.targets {
			switch other := all.owner[t.Name]; {
			case s.problem != "":
			case other == nil:
				all.owner[t.Name], all.wanted[t.Name] = s, t.wanted
			case all.wanted[t.Name] != t.wanted:
				const conflict = "it conflicts with %s: %s, since both set %s; take one out with `hostctl profile set PROFILE --bios %[1]s-`"
				s.problem, other.problem = fmt.Sprintf(conflict, other.name, other.value, t.Name), fmt.Sprintf(conflict, s.name, s.value, t.Name)
			}
		}
	}
	return all
}

// resolvePortable finds the setting's targets, or returns its problem.
func (s *setting) resolvePortable(booted api.BootMode) (problem string) {
	known := slices.Contains(s.mapping.values, s.value)
	for _, a := range s.mapping.attributes {
		t := target{BIOSAttribute: a}
		if known {
			t.wanted = s.mapping.toVendor(a, s.value)
		}
		if s.targets = append(s.targets, t); t.wanted == "" {
			problem = fmt.Sprintf("%s has no value that is known to mean %s, so set it by that name%s", a.Name, s.value, allowed(a.Allowed))
		}
	}
	switch {
	case !known:
		return "that value is not allowed" + allowed(s.mapping.values)
	case len(s.targets) > 0:
		return problem
	case s.name == bootMode && s.value == string(cmp.Or(booted, api.BootUEFI)): // newer machines have only UEFI, and so no setting
		return ""
	}
	return "the machine has no setting that is known by this name; `hostctl host bios NAME` lists the vendor's"
}

// resolveVendor is resolvePortable for a vendor's name, which may leave out Supermicro's suffix.
func (s *setting) resolveVendor(index byStem) (problem string) {
	var names []string
	for _, a := range index[stem(s.name)] {
		if a.Name == s.name {
			s.targets = []target{{a, canonical(a, s.value)}}
			return ""
		}
		if baseName(a.Name) == s.name {
			s.targets, names = append(s.targets, target{a, canonical(a, s.value)}), append(names, a.Name)
		}
	}
	if len(names) == 1 {
		return ""
	}
	if s.targets = nil; len(names) > 1 {
		return "several attributes have that name, so name one: " + list(names)
	}
	return noSuchAttribute
}

// knownNames lists every name by which a profile could mean one of the attributes.
func knownNames(attributes []api.BIOSAttribute) (names []string) {
	for _, p := range portables {
		names = append(names, p.name)
	}
	for _, a := range attributes {
		names = append(names, a.Name, baseName(a.Name))
	}
	return names
}

// canonical spells a number or a truth value as a reading does.
func canonical(a *api.BIOSAttribute, value string) string {
	if n, ok := new(big.Int).SetString(value, 10); ok && a.Type == api.AttributeInteger {
		return n.String()
	}
	if a.Type == api.AttributeBoolean {
		return strings.ToLower(value)
	}
	return value
}

// next is the value that an attribute has after the next start, if nothing more is done.
func next(a *api.BIOSAttribute) string { return *cmp.Or(a.Pending, &a.Value) }

func (t target) settled() bool { return t.Value == t.wanted && next(t.BIOSAttribute) == t.wanted }

func (c *comparison) bios(all settings) {
	if len(c.spec.BIOS) > 0 && c.reading.BIOS == nil {
		c.unread(api.AreaBIOS, record.Counted(len(c.spec.BIOS), "setting"))
	}
	for _, s := range all.list {
		item := api.DriftItem{Area: api.AreaBIOS, Name: s.name, Wanted: s.value, Found: s.found(), Problem: s.problem}
		var changes []target
		for _, t := range s.targets {
			if isSecret(t.BIOSAttribute) {
				item.Wanted, item.Found, item.Problem = "(secret)", "(secret)", "it is a secret, which a profile can neither set nor compare"
			}
			if item.Problem = cmp.Or(item.Problem, c.clash(t, all)); !t.settled() {
				changes, item.Problem = append(changes, t), cmp.Or(item.Problem, c.refusal(t, all))
			}
		}
		if item.Problem != "" || len(changes) > 0 {
			c.Items = append(c.Items, item)
		}
		if item.Problem == "" {
			c.change(changes)
		}
	}
}

func (c *comparison) change(targets []target) {
	for _, t := range targets {
		if c.BIOS == nil {
			c.BIOS = map[string]string{}
		}
		if c.BIOS[t.Name] = t.wanted; t.ReadOnly && t.Value != t.wanted && !slices.Contains(c.Locked, t.Name) {
			c.Locked = append(c.Locked, t.Name)
		}
	}
}

// found spells the machine's value as the profile would.
func (s *setting) found() string {
	var values []string
	for _, t := range s.targets {
		text := cmp.Or(s.mapping.toPortable(t.Value), t.Value)
		if then := next(t.BIOSAttribute); then != t.Value {
			text = changing(text, cmp.Or(s.mapping.toPortable(then), then))
		}
		if !slices.Contains(values, text) {
			values = append(values, text)
		}
	}
	if values == nil {
		return absent
	}
	return strings.Join(values, " and ")
}

func changing(now, then string) string { return now + " (" + then + " after the next start)" }

func isSecret(a *api.BIOSAttribute) bool { return a.Type == api.AttributeSecret }

// refusal says why an attribute cannot be given its value, if it cannot.
func (c *comparison) refusal(t target, all settings) string {
	switch {
	case t.Value == t.wanted: // only a pending value has to be taken back
		return ""
	case t.ReadOnly && len(t.DependsOn) == 0:
		return t.Name + " is read-only"
	case t.ReadOnly && !slices.ContainsFunc(t.DependsOn, func(name string) bool { return name != t.Name && c.changes(name, all) }):
		return t.Name + " is read-only, which depends on " + list(t.DependsOn)
	case len(t.Allowed) > 0 && !slices.Contains(t.Allowed, t.wanted):
		return "that value is not allowed" + allowed(t.Allowed)
	case t.Type == api.AttributeBoolean && t.wanted != "true" && t.wanted != "false":
		return "that value is not allowed" + allowed([]string{"true", "false"})
	case t.Type == api.AttributeString:
		return t.outOfBounds("its length", big.NewInt(int64(utf8.RuneCountInString(t.wanted))))
	case t.Type == api.AttributeInteger:
		if n, ok := new(big.Int).SetString(t.wanted, 10); ok { // Dell's go past an int64
			return t.outOfBounds("it", n)
		}
		return "it must be a whole number"
	}
	return ""
}

func (t target) outOfBounds(what string, n *big.Int) string {
	switch {
	case (t.Min == nil || n.Cmp(big.NewInt(*t.Min)) >= 0) && (t.Max == nil || n.Cmp(big.NewInt(*t.Max)) <= 0):
		return ""
	case t.Max == nil:
		return fmt.Sprintf("%s must be at least %d", what, *t.Min)
	case t.Min == nil:
		return fmt.Sprintf("%s must be at most %d", what, *t.Max)
	}
	return fmt.Sprintf("%s must be from %d to %d", what, *t.Min, *t.Max)
}

// changes reports whether the profile gives an attribute another value, which may unlock those that depend on it.
func (c *comparison) changes(name string, all settings) bool {
	for _, a := range all.index[stem(name)] {
		if a.Name != name {
			continue
		}
		if wanted, declared := all.wanted[name]; declared {
			return wanted != a.Value
		}
		mirror := all.index.find(secureBootMirror)
		return c.spec.SecureBoot != nil && slices.Contains(mirror.attributes, a) && mirror.toPortable(a.Value) != onOrOff(*c.spec.SecureBoot)
	}
	return false
}

func allowed(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return "; it takes " + list(values)
}

// list names things in a message, up to a length that stays readable.
func list(names []string) string { return record.SomeOf(names, 24) }
