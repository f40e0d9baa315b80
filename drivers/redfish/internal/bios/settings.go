package bios

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/biosname"
)

const maxValueRunes = 1024

// uniqueName finds what belongs to one machine, which only HPE marks. Lenovo puts MAC addresses into
// names, and Supermicro ends each name with four digits.
var uniqueName = regexp.MustCompile(`_[0-9A-F]{12}_|(?i:ServiceTag|AssetTag|SerialNumber|UUID|(Server|Host|Initiator|iSCSI)Name|` +
	`(MAC|_IP|IPv[46])Address|(Dev|Con)\dIp)([_#][0-9A-F]{4})?$`)

// Values holds attributes as the BMC sent them, which keeps their JSON types and every digit.
type Values map[string]json.RawMessage

// Names returns the attributes' names in order.
func (v Values) Names() []string { return slices.Sorted(maps.Keys(v)) }

// text spells a value as the API does. A null is empty.
func text(value json.RawMessage) string {
	var plain string
	if json.Unmarshal(value, &plain) != nil {
		plain = string(value)
	}
	return printable(plain)
}

// printable bounds a name or value. Unlike redact.Text it keeps spaces and URLs, since it may be written back.
func printable(s string) string {
	runes := slices.DeleteFunc([]rune(s), func(r rune) bool { return !unicode.IsPrint(r) })
	return string(runes[:min(len(runes), maxValueRunes)])
}

// Settings is a BIOS's current values, and what its settings object holds for the next start.
type Settings struct{ Current, Staged Values }

// Pending returns the staged values that differ from the current ones. Some settings objects list
// every attribute, and Supermicro's keeps its keys for ever.
func (s Settings) Pending() map[string]string {
	values := map[string]string{}
	for name, staged := range s.Staged {
		now, ok := s.Current[name]
		hidden := string(staged) == "null" || string(now) == "null" && biosname.IsSecret(name) // a password never compares equal
		if ok && !hidden && text(staged) != text(now) {
			values[name] = text(staged)
		}
	}
	return values
}

// Unstaged names the values that the next start would not meet.
func (s Settings) Unstaged(values Values) (names []string) {
	pending := s.Pending()
	for _, name := range values.Names() {
		next, ok := pending[name]
		if !ok {
			next = text(s.Current[name])
		}
		if next != text(values[name]) {
			names = append(names, name)
		}
	}
	return names
}

// Describe lists the attributes by name. The values of the secret ones are left out, and returned apart.
func (s Settings) Describe(known Registry) (list []api.BIOSAttribute, secrets []string) {
	pending := s.Pending()
	list = make([]api.BIOSAttribute, 0, len(s.Current))
	for _, name := range s.Current.Names() {
		if name != printable(name) || strings.Contains(name, "@") { // the second is an annotation
			continue
		}
		a, value := known[name], s.Current[name]
		if a.Type == "" {
			a.Type = typeOf(value)
		}
		a.Name, a.Unique = name, a.Unique || uniqueName.MatchString(name)
		if a.Type == api.AttributeString && biosname.IsSecret(name) { // registries call password hashes and CHAP secrets plain strings
			a.Type = api.AttributeSecret
		}
		if staged, ok := pending[name]; a.Type == api.AttributeSecret {
			secrets = append(secrets, text(value), staged)
		} else if a.Value = text(value); ok {
			a.Pending = &staged
		}
		list = append(list, a)
	}
	return list, secrets
}

// typeOf tells an attribute's type from its value.
func typeOf(value json.RawMessage) api.AttributeType {
	switch raw := string(value); {
	case raw == "true", raw == "false":
		return api.AttributeBoolean
	case isInteger(raw):
		return api.AttributeInteger
	}
	return api.AttributeString
}

// isInteger takes any number of digits, since Dell has values that fit no int64.
var isInteger = regexp.MustCompile(`^(0|-?[1-9]\d*)$`).MatchString
