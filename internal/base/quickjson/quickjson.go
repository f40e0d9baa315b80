package quickjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"
	"unsafe"
)

// Buffer collects JSON. The zero value is empty.
type Buffer struct {
	Bytes []byte
	// Err is the first error of encoding/json. Bytes is of no use after one.
	Err error
}

var plans sync.Map // reflect.Type -> encoder

// Encode appends the JSON of the value that a pointer, which is not nil, leads to.
func Encode[T any](b *Buffer, value *T) {
	t := reflect.TypeFor[T]()
	plan, ok := plans.Load(t)
	if !ok {
		plan, _ = plans.LoadOrStore(t, encoderOf(t, nil))
	}
	plan.(encoder)(b, unsafe.Pointer(value)) //nolint:gosec // the plan is for this type
}

// encoder appends the value at an address.
type encoder func(*Buffer, unsafe.Pointer)

func read[T any](p unsafe.Pointer) T { return *(*T)(p) }

var (
	timeType   = reflect.TypeFor[time.Time]()
	labelsType = reflect.TypeFor[map[string]string]()
)

func has[Methods any](t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[Methods]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[Methods]())
}

// encoderOf makes the plan of a type. within has the types that it is a part of, so that one which contains itself is noticed.
func encoderOf(t reflect.Type, within []reflect.Type) encoder {
	slow := func(b *Buffer, p unsafe.Pointer) { b.appendAnything(reflect.NewAt(t, p).Interface()) }
	switch {
	case t == timeType:
		return encodeTime
	case t == labelsType:
		return orNull(encodeLabels)
	case has[json.Marshaler](t), has[encoding.TextMarshaler](t), t == reflect.TypeFor[json.Number](), slices.Contains(within, t):
		return slow
	}
	within = append(slices.Clip(within), t)
	switch t.Kind() {
	case reflect.String:
		return func(b *Buffer, p unsafe.Pointer) { b.appendString(read[string](p)) }
	case reflect.Bool:
		return func(b *Buffer, p unsafe.Pointer) { b.Bytes = strconv.AppendBool(b.Bytes, read[bool](p)) }
	case reflect.Int:
		return func(b *Buffer, p unsafe.Pointer) { b.Bytes = strconv.AppendInt(b.Bytes, int64(read[int](p)), 10) }
	case reflect.Int64:
		return func(b *Buffer, p unsafe.Pointer) { b.Bytes = strconv.AppendInt(b.Bytes, read[int64](p), 10) }
	case reflect.Uint64:
		return func(b *Buffer, p unsafe.Pointer) { b.Bytes = strconv.AppendUint(b.Bytes, read[uint64](p), 10) }
	case reflect.Pointer:
		target := encoderOf(t.Elem(), within)
		return orNull(func(b *Buffer, p unsafe.Pointer) { target(b, read[unsafe.Pointer](p)) })
	case reflect.Slice:
		if t.Elem().Kind() != reflect.Uint8 {
			return orNull(sliceEncoder(t.Elem().Size(), encoderOf(t.Elem(), within)))
		}
	case reflect.Struct:
		if fields, plain := addFields(nil, t, 0, within); plain {
			return fields.encode
		}
	default:
	}
	return slow
}

// enclose puts brackets round what has been written since start, in which each part begins with a comma.
func (b *Buffer) enclose(start int, opening, closing byte) {
	if len(b.Bytes) == start {
		b.Bytes = append(b.Bytes, ',')
	}
	b.Bytes[start] = opening
	b.Bytes = append(b.Bytes, closing)
}

func (b *Buffer) appendAnything(value any) {
	text := bytes.NewBuffer(b.Bytes)
	out := json.NewEncoder(text)
	out.SetEscapeHTML(false)
	if err := out.Encode(value); err == nil {
		b.Bytes = text.Bytes()[:text.Len()-1] // without the line break
	} else if b.Err == nil {
		b.Err = err
	}
}

// orNull is for a pointer, a map or a slice, whose first word is nil exactly when it is.
func orNull(encode encoder) encoder {
	return func(b *Buffer, p unsafe.Pointer) {
		if read[unsafe.Pointer](p) == nil {
			b.Bytes = append(b.Bytes, "null"...)
		} else {
			encode(b, p)
		}
	}
}

// needsCare is set for the bytes that JSON may not take as they are.
var needsCare = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c > '~' || c == '"' || c == '\\'
	}
	return table
}()

func (b *Buffer) appendString(s string) {
	for i := range len(s) {
		if needsCare[s[i]] {
			b.appendAnything(s)
			return
		}
	}
	b.Bytes = append(append(append(b.Bytes, '"'), s...), '"')
}

func encodeTime(b *Buffer, p unsafe.Pointer) {
	if text, err := read[time.Time](p).AppendText(append(b.Bytes, '"')); err == nil {
		b.Bytes = append(text, '"')
	} else {
		b.appendAnything(read[time.Time](p))
	}
}

func sliceEncoder(size uintptr, item encoder) encoder {
	return func(b *Buffer, p unsafe.Pointer) {
		start := len(b.Bytes)
		for i := range uintptr(len(read[[]struct{}](p))) {
			b.Bytes = append(b.Bytes, ',')
			item(b, unsafe.Add(read[unsafe.Pointer](p), i*size)) //nolint:gosec // i is within the slice
		}
		b.enclose(start, '[', ']')
	}
}

func encodeLabels(b *Buffer, p unsafe.Pointer) {
	labels, start, keys := read[map[string]string](p), len(b.Bytes), make([]string, 0, 16)
	for key := range labels {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range keys {
		b.Bytes = append(b.Bytes, ',')
		b.appendString(key)
		b.Bytes = append(b.Bytes, ':')
		b.appendString(labels[key])
	}
	b.enclose(start, '{', '}')
}
