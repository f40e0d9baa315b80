package quickjson

import (
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// fields is the plan of a struct, with those of its embedded structs.
type fields []field

type field struct {
	offset uintptr
	// prefix is a comma, the name and a colon.
	prefix string
	// omit is nil if the field is always written.
	omit   func(unsafe.Pointer) bool
	encode encoder
}

func (all fields) encode(b *Buffer, p unsafe.Pointer) {
	start := len(b.Bytes)
	for i := range all {
		f := &all[i]
		if at := unsafe.Add(p, f.offset); f.omit == nil || !f.omit(at) { //nolint:gosec // the field is within the struct
			b.Bytes = append(b.Bytes, f.prefix...)
			f.encode(b, at)
		}
	}
	b.enclose(start, '{', '}')
}

// addFields plans the fields of a struct that is at an offset. It is not plain
// if it would take any of encoding/json's finer rules, such as those for a repeated name.
func addFields(all fields, t reflect.Type, offset uintptr, within []reflect.Type) (_ fields, plain bool) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if f.Anonymous && tag == "" && f.Type.Kind() == reflect.Struct {
			if all, plain = addFields(all, f.Type, offset+f.Offset, within); !plain {
				return nil, false
			}
			continue
		}
		name, option, _ := strings.Cut(tag, ",")
		prefix := `,"` + name + `":`
		omit, known := omission(f.Type, option)
		if !known || !f.IsExported() || name == "" || strings.Trim(name, letters) != "" || f.Type.Size() == 0 ||
			slices.ContainsFunc(all, func(other field) bool { return other.prefix == prefix }) {
			return nil, false
		}
		all = append(all, field{offset + f.Offset, prefix, omit, encoderOf(f.Type, within)})
	}
	return all, true
}

func isZero[T comparable](p unsafe.Pointer) bool { return read[T](p) == *new(T) }

// omission returns the test of a tag's option, which is nil if nothing is ever left out.
func omission(t reflect.Type, option string) (omit func(unsafe.Pointer) bool, known bool) {
	switch kind := t.Kind(); {
	case option == "", option == "omitempty" && kind == reflect.Struct:
		return nil, true
	case option == "omitzero" && t == timeType:
		return func(p unsafe.Pointer) bool { return read[time.Time](p).IsZero() }, true
	case option == "omitzero":
		return func(p unsafe.Pointer) bool { return reflect.NewAt(t, p).Elem().IsZero() }, !has[interface{ IsZero() bool }](t)
	case option != "omitempty":
	case kind == reflect.String:
		return isZero[string], true
	case kind == reflect.Bool:
		return isZero[bool], true
	case kind == reflect.Int:
		return isZero[int], true
	case kind == reflect.Int64, kind == reflect.Uint64:
		return isZero[int64], true
	case kind == reflect.Pointer:
		return isZero[unsafe.Pointer], true
	case kind == reflect.Slice:
		return func(p unsafe.Pointer) bool { return len(read[[]struct{}](p)) == 0 }, true
	case kind == reflect.Map:
		return func(p unsafe.Pointer) bool { return reflect.NewAt(t, p).Elem().Len() == 0 }, true
	}
	return nil, false
}
