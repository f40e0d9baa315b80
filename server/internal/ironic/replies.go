package ironic

import (
	"maps"
	"reflect"
	"slices"
)

// structField is a field of a struct's JSON object.
type structField struct {
	name  string
	index []int
}

// structEncoder encodes a struct's fields one by one. That spares a request which wants
// a few of them the rest, and any request the parsing that objectOf does.
type structEncoder[T any] []structField

// encoderOf takes a struct whose every field is embedded, or has a JSON tag with only a name.
func encoderOf[T any]() structEncoder[T] { return structFields(reflect.TypeFor[T](), nil) }

func structFields(t reflect.Type, above []int) (all []structField) {
	for field := range t.Fields() {
		if index := slices.Concat(above, field.Index); field.Anonymous {
			all = append(all, structFields(field.Type, index)...)
		} else {
			all = append(all, structField{field.Tag.Get("json"), index})
		}
	}
	return all
}

// show returns those of the wanted fields that the value has. Nil asks for all.
func (all structEncoder[T]) show(wanted []string, value T) object {
	shown, v := object{}, reflect.ValueOf(&value).Elem()
	for _, m := range all {
		if wanted == nil || slices.Contains(wanted, m.name) {
			shown[m.name] = encode(v.FieldByIndex(m.index).Addr().Interface())
		}
	}
	return shown
}

// appendTo writes o as JSON. json.Marshal would parse its values again, and once more for each level that it is nested in.
func (o object) appendTo(data []byte) []byte {
	data = append(data, '{')
	for i, key := range slices.Sorted(maps.Keys(o)) {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(data, encode(key)...), ':')
		if o[key] == nil {
			data = append(data, "null"...)
		}
		data = append(data, o[key]...)
	}
	return append(data, '}')
}
