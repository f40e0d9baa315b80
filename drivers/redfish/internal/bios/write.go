package bios

import (
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

// secureBootName matches the attributes in which Dell, Lenovo and Supermicro stage Secure Boot.
var secureBootName = regexp.MustCompile(`^SecureBoot(Configuration_SecureBootSetting|Enable([_#][0-9A-F]{4})?)?$`)

// Write holds those of the wanted values that are not the current ones.
type Write struct {
	All Values
	// Free leaves out those that are locked until another in the same write has changed.
	// A BMC may take them along, drop them or refuse them.
	Free Values
}

// NewWrite checks every value before any is sent, since some BMCs take what they will never apply.
func NewWrite(list []api.BIOSAttribute, current Values, values map[string]string) (Write, error) {
	w := Write{Values{}, Values{}}
	changes := func(name string) bool {
		value, ok := values[name]
		return ok && value != text(current[name])
	}
	var locked error
	for _, name := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(list, func(a api.BIOSAttribute) bool { return a.Name == name })
		if i < 0 {
			return w, api.Errorf(api.CodeInvalid, "the BIOS has no attribute %q", redact.Text(name))
		}
		a := list[i]
		if a.Type == api.AttributeSecret {
			return w, api.Errorf(api.CodeInvalid, "%s is a secret, which cannot be read back and so cannot be set this way", name)
		}
		if !changes(name) {
			continue
		}
		var err error
		if w.All[name], err = encodeValue(a, current[name], values[name]); err != nil {
			return w, err
		}
		switch {
		case !a.ReadOnly:
			w.Free[name] = w.All[name]
		case len(a.DependsOn) == 0:
			return w, api.Errorf(api.CodeInvalid, "%s is read-only", name)
		default:
			locked = api.Errorf(api.CodeInvalid, "%s is locked by %s; change that too", name, List(a.DependsOn))
			if !slices.ContainsFunc(a.DependsOn, changes) {
				return w, locked
			}
		}
	}
	if len(w.Free) == 0 { // they lock each other
		return w, locked
	}
	return w, nil
}

// encodeValue gives a value the JSON type that the attribute's current one has, or else the registry's.
func encodeValue(a api.BIOSAttribute, current json.RawMessage, value string) (json.RawMessage, error) {
	sentAs := typeOf(current)
	if string(current) == "null" {
		sentAs = a.Type
	}
	is := func(t api.AttributeType) bool { return a.Type == t || sentAs == t }
	size := int64(utf8.RuneCountInString(value))
	if a.Type == api.AttributeInteger {
		size, _ = strconv.ParseInt(value, 10, 64) // one that is too large reads as the largest
	}
	switch {
	case len(a.Allowed) > 0 && !slices.Contains(a.Allowed, value):
		return nil, api.Errorf(api.CodeInvalid, "%s cannot be %q; use one of %s", a.Name, redact.Text(value), List(a.Allowed))
	case is(api.AttributeInteger) && !isInteger(value):
		return nil, api.Errorf(api.CodeInvalid, "%s must be a whole number", a.Name)
	case is(api.AttributeBoolean) && value != "true" && value != "false":
		return nil, api.Errorf(api.CodeInvalid, "%s must be true or false", a.Name)
	case value != printable(value):
		return nil, api.Errorf(api.CodeInvalid, "%s must be at most %d printable characters", a.Name, maxValueRunes)
	case a.Min != nil && size < *a.Min:
		return nil, api.Errorf(api.CodeInvalid, "the %s %s is below its limit of %d", a.Type, a.Name, *a.Min)
	case a.Max != nil && size > *a.Max:
		return nil, api.Errorf(api.CodeInvalid, "the %s %s is above its limit of %d", a.Type, a.Name, *a.Max)
	case sentAs == api.AttributeInteger, sentAs == api.AttributeBoolean:
		return json.RawMessage(value), nil
	}
	return json.Marshal(value)
}

// List joins names within the length of one message.
func List(names []string) string { return redact.Text(strings.Join(names, ", ")) }

// InTheWay returns the pending values of someone else's that the write would replace, or its restart apply.
// values is what the write was made of.
func (s Settings) InTheWay(w Write, values map[string]string) map[string]string {
	repeated := len(s.Unstaged(w.Free)) == 0
	others := s.Pending()
	maps.DeleteFunc(others, func(name, staged string) bool {
		if wanted, ok := values[name]; ok {
			return wanted == staged
		}
		// Secure Boot may have been staged between a write and its repeat.
		return len(w.All) == 0 || repeated && secureBootName.MatchString(name)
	})
	return others
}

// Change is a write that has no job. Its ID holds all that is needed to follow it.
type Change struct {
	// after is when the BMC had last applied settings, which tells its old messages from the new.
	after string
	// Free and All name the attributes, as in Write.
	Free, All []string
}

// ID returns the id of the write's Change. appliedAt is when the BMC says that it last applied settings.
func (w Write) ID(appliedAt string) string {
	locked := slices.DeleteFunc(w.All.Names(), func(name string) bool { return w.Free[name] != nil })
	return url.Values{"after": {printable(appliedAt)}, "set": w.Free.Names(), "locked": locked}.Encode()
}

// ParseChange reads an id. One that is not from ID names no attribute.
func ParseChange(id string) Change {
	query, _ := url.ParseQuery(id)
	return Change{query.Get("after"), query["set"], slices.Concat(query["set"], query["locked"])}
}

// Tried reports whether the BMC has applied settings since the change was staged.
func (c Change) Tried(appliedAt string) bool { return printable(appliedAt) != c.after }
