package bios

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

// Registry is what a BMC's attribute registry says of each attribute, by name. It holds no values.
type Registry map[string]api.BIOSAttribute

// Entries is the RegistryEntries of a registry's file.
type Entries struct {
	Attributes   []entry
	Dependencies []schemas.Dependencies
}

type entry struct {
	schemas.Attributes
	// These hide gofish's, which cannot be negative.
	LowerBound, UpperBound, MinLength, MaxLength json.RawMessage
}

var attributeTypes = map[schemas.AttributeType]api.AttributeType{
	schemas.EnumerationAttributeType: api.AttributeEnumeration, schemas.StringAttributeType: api.AttributeString,
	schemas.IntegerAttributeType: api.AttributeInteger, schemas.BooleanAttributeType: api.AttributeBoolean,
	schemas.PasswordAttributeType: api.AttributeSecret,
}

// Describe keeps what concerns the attributes that this machine has.
func (r Entries) Describe(current Values) Registry {
	usual := 0
	for _, e := range r.Attributes {
		usual += e.spelling(current)
	}
	described := Registry{}
	for _, e := range r.Attributes {
		if _, ok := current[e.AttributeName]; !ok {
			continue
		}
		a := api.BIOSAttribute{Type: attributeTypes[e.Type], Title: redact.Text(e.DisplayName), ReadOnly: e.ReadOnly || e.Immutable, Unique: e.IsSystemUniqueProperty}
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
	if n, err := strconv.ParseInt(text(number), 10, 64); err == nil {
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
func (e entry) spelling(current Values) (vote int) {
	value := text(current[e.AttributeName])
	for _, way := range []int{byName, byDisplayName} {
		if slices.Contains(e.allowed(way), value) {
			vote += way
		}
	}
	return vote
}

func (e entry) allowed(spelling int) (values []string) {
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

func (r Registry) addDependency(d schemas.Dependency, current Values) {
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
func holds(terms []schemas.MapFrom, current Values) (result bool) {
	for i, t := range terms {
		value, ok := current[t.MapFromAttribute]
		equal := text(value) == fmt.Sprint(t.MapFromValue)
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
