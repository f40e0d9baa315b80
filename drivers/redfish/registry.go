package redfish

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	intern "unique"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
)

// registry is what a BMC's attribute registry says of each attribute, by name. It holds no values.
type registry map[string]api.BIOSAttribute

// knownRegistry spares a handle the download of up to 700 kB while the BIOS stays as it is. Machines
// that are alike share the memory of one copy, but no BMC's word is taken for another's.
type knownRegistry struct {
	// state covers the values too, since Dell's registry says what they lock at the moment.
	state   [sha256.Size]byte
	encoded intern.Handle[string]
}

// registry returns an empty one if the BMC has none.
func (h *handle) registry(ctx context.Context, sys system, b biosState) (registry, error) {
	state := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", sys.BiosVersion, b.current.AttributeRegistry, b.current.Attributes, b.pending()))
	var r registry
	if known := h.knownRegistry.Load(); known != nil && known.state == state {
		return r, decode([]byte(known.encoded.Value()), &r)
	}
	files, err := h.registryFiles(ctx, b.current.AttributeRegistry)
	for _, file := range files {
		var entries registryEntries
		if entries, err = h.readRegistry(ctx, file); err != nil && !declined(err) {
			break
		}
		if r = entries.describe(b.current.Attributes); len(r) > 0 {
			encoded, _ := json.Marshal(r) // it is plain data
			h.knownRegistry.Store(&knownRegistry{state, intern.Make(string(encoded))})
			break
		}
	}
	if declined(err) {
		err = nil
	}
	return r, err
}

// registryFiles lists those that may be the BIOS's, best first. Dell and Supermicro name one that they do not have, and NVIDIA names none.
func (h *handle) registryFiles(ctx context.Context, id string) ([]link, error) {
	const most = 4
	root, err := get[struct{ Registries link }](ctx, h, rootPath+"/")
	if err != nil {
		return nil, err
	}
	files, err := h.members(ctx, root.Registries)
	named := func(l link) bool { return strings.EqualFold(path.Base(l.Path), id) }
	files = slices.DeleteFunc(files, func(l link) bool {
		return !named(l) && !strings.Contains(strings.ToLower(path.Base(l.Path)), "biosattribute")
	})
	slices.SortStableFunc(files, func(x, y link) int { return cmp.Compare(rank(named(x)), rank(named(y))) })
	return files[:min(len(files), most)], err
}

func (h *handle) readRegistry(ctx context.Context, file link) (registryEntries, error) {
	type location struct {
		Language string
		URI      link
	}
	about, err := get[struct{ Location []location }](ctx, h, file.Path)
	local := slices.DeleteFunc(about.Location, func(l location) bool { return l.URI.Path == "" })
	if err != nil || len(local) == 0 {
		return registryEntries{}, err
	}
	english := max(0, slices.IndexFunc(local, func(l location) bool { return strings.HasPrefix(l.Language, "en") }))
	whole, err := get[struct{ RegistryEntries registryEntries }](ctx, h, local[english].URI.Path)
	return whole.RegistryEntries, err
}

type registryEntries struct {
	Attributes   []registryEntry
	Dependencies []schemas.Dependencies
}

type registryEntry struct {
	schemas.Attributes
	// These hide gofish's, which cannot be negative.
	LowerBound, UpperBound, MinLength, MaxLength json.RawMessage
}

var attributeTypes = map[schemas.AttributeType]api.AttributeType{
	schemas.EnumerationAttributeType: api.AttributeEnumeration, schemas.StringAttributeType: api.AttributeString,
	schemas.IntegerAttributeType: api.AttributeInteger, schemas.BooleanAttributeType: api.AttributeBoolean,
	schemas.PasswordAttributeType: api.AttributeSecret,
}

// describe keeps what concerns the attributes that this machine has.
func (r registryEntries) describe(current attributes) registry {
	usual := 0
	for _, e := range r.Attributes {
		usual += e.spelling(current)
	}
	described := registry{}
	for _, e := range r.Attributes {
		if _, ok := current[e.AttributeName]; !ok {
			continue
		}
		a := api.BIOSAttribute{Type: attributeTypes[e.Type], Title: tidy(e.DisplayName), ReadOnly: e.ReadOnly || e.Immutable, Unique: e.IsSystemUniqueProperty}
		switch {
		case a.Type == api.AttributeEnumeration:
			a.Allowed = e.allowed(cmp.Or(e.spelling(current), usual))
		case a.Type == api.AttributeInteger:
			a.Min, a.Max = bound(e.LowerBound), bound(e.UpperBound)
		case a.Type == api.AttributeString && e.WriteOnly:
			a.Type = api.AttributeSecret
		case a.Type == api.AttributeString && string(e.MaxLength) != "0":
			a.Min, a.Max = bound(e.MinLength), bound(e.MaxLength)
		}
		described[e.AttributeName] = a
	}
	for _, d := range r.Dependencies {
		described.addDependency(d.Dependency, current)
	}
	for name, a := range described {
		slices.Sort(a.DependsOn)
		a.DependsOn = slices.Compact(a.DependsOn)
		described[name] = a
	}
	return described
}

// bound is nil for what fits no int64, as Dell's 2^64-1 does not.
func bound(number json.RawMessage) *int64 {
	if n, err := strconv.ParseInt(valueText(number), 10, 64); err == nil {
		return &n
	}
	return nil
}

// The ways to spell an enumeration's values, which add up to a vote. The standard uses names.
// Supermicro's names are numbers, and its values are the display names.
const (
	byName        = 1
	byDisplayName = -1
)

// spelling returns 0 if the current value does not tell.
func (e registryEntry) spelling(current attributes) (vote int) {
	value := valueText(current[e.AttributeName])
	for _, way := range []int{byName, byDisplayName} {
		if slices.Contains(e.allowed(way), value) {
			vote += way
		}
	}
	return vote
}

func (e registryEntry) allowed(spelling int) (values []string) {
	for _, v := range e.Value {
		name := v.ValueName
		if spelling <= byDisplayName {
			name = v.ValueDisplayName
		}
		values = append(values, printable(cmp.Or(name, v.ValueName, v.ValueDisplayName)))
	}
	return values
}

// locks are the properties by which one attribute keeps another from being set.
var locks = []schemas.MapToProperty{
	schemas.ReadOnlyMapToProperty, schemas.GrayOutMapToProperty, schemas.HiddenMapToProperty, schemas.CurrentValueMapToProperty,
}

func (r registry) addDependency(d schemas.Dependency, current attributes) {
	a, ok := r[d.MapToAttribute]
	if !ok || !slices.Contains(locks, d.MapToProperty) {
		return
	}
	for _, from := range d.MapFrom {
		if _, ok := current[from.MapFromAttribute]; ok && from.MapFromAttribute != d.MapToAttribute {
			a.DependsOn = append(a.DependsOn, printable(from.MapFromAttribute))
		}
	}
	// HPE's registry is a fixed file, which leaves it to the client to work out what is locked.
	if d.MapToProperty == schemas.ReadOnlyMapToProperty && d.MapToValue == true && holds(d.MapFrom, current) {
		a.ReadOnly = true
	}
	r[d.MapToAttribute] = a
}

// holds evaluates a condition from left to right. A term that it cannot judge is false.
func holds(terms []schemas.MapFrom, current attributes) (result bool) {
	for i, t := range terms {
		value, ok := current[t.MapFromAttribute]
		equal := valueText(value) == fmt.Sprint(t.MapFromValue)
		met := ok && t.MapFromProperty == schemas.CurrentValueMapFromProperty &&
			(t.MapFromCondition == schemas.EQUMapFromCondition && equal || t.MapFromCondition == schemas.NEQMapFromCondition && !equal)
		if i == 0 || t.MapTerms == schemas.ORMapTerms {
			result = result || met
		} else {
			result = result && met
		}
	}
	return result
}
