package quickjson

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// fill sets about half of the parts of a value, and so covers whatever fields its type is given later.
func fill(r *rand.Rand, v reflect.Value, text func() string, depth int) {
	if !v.CanSet() && v.Kind() != reflect.Struct || depth > 12 || (depth > 0 && v.Kind() != reflect.Struct && r.IntN(2) == 0) {
		return
	}
	switch kind := v.Kind(); {
	case v.Type() == timeType:
		at := time.Unix(r.Int64N(1<<32), oneOf(r, 0, 1000, r.Int64N(1e9)))
		v.Set(reflect.ValueOf(oneOf(r, time.Time{}, at).In(oneOf(r, time.UTC, time.FixedZone("", -5400)))))
	case kind == reflect.String:
		v.SetString(text())
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(oneOf[int64](r, -1, 7, 1<<32, math.MinInt64))
	case v.CanUint():
		v.SetUint(oneOf[uint64](r, 7, 1<<32, math.MaxUint64))
	case v.CanFloat():
		v.SetFloat(r.NormFloat64())
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem(), text, depth+1)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), r.IntN(3), oneOf(r, 2, 3)))
		for i := range v.Len() {
			fill(r, v.Index(i), text, depth+1)
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range oneOf(r, 0, 1, 3, 30) {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(r, key, text, 0)
			fill(r, value, text, depth+1)
			v.SetMapIndex(key, value)
		}
	case kind == reflect.Struct:
		for _, part := range v.Fields() {
			fill(r, part, text, depth+1)
		}
	}
}

func compare[T any](t *testing.T, value *T) {
	t.Helper()
	const before = "[1,"
	got, want := Buffer{Bytes: []byte(before)}, bytes.NewBufferString(before)
	Encode(&got, value)
	out := json.NewEncoder(want)
	out.SetEscapeHTML(false)
	if err := out.Encode(value); (err == nil) != (got.Err == nil) || (err == nil && string(got.Bytes)+"\n" != want.String()) {
		t.Fatalf("%T: got\n%s, %v\nwant\n%s, %v", value, got.Bytes, got.Err, want, err)
	}
}

func compareMany[T any](t *testing.T) {
	t.Helper()
	r := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		return oneOf(r, "", "a", "B", "<&>", "1") + oneOf(r, "", "", "z", "é", "\u2028", string([]byte{byte(r.IntN(256))}))
	}
	for range 500 {
		var value T
		fill(r, reflect.ValueOf(&value).Elem(), text, 0)
		compare(t, &value)
	}
}

func TestResourcesReadAsFromEncodingJSON(t *testing.T) {
	for _, test := range []func(*testing.T){
		compareMany[api.List[api.Host]], compareMany[api.Host], compareMany[api.Claim], compareMany[api.Pool], compareMany[api.Image],
		compareMany[api.Tenant], compareMany[api.Credential], compareMany[api.Token], compareMany[api.Tombstone],
		compareMany[api.Operation], compareMany[api.Erasure], compareMany[api.Inventory],
	} {
		test(t)
	}
}

type shouted string

func (s *shouted) MarshalText() ([]byte, error) { return []byte(strings.ToUpper(string(*s))), nil }

type negative int

func (n negative) IsZero() bool { return n < 0 }

type tree struct {
	Branches []tree `json:"branches"`
	Next     *tree  `json:"next,omitempty"`
}

type inner struct {
	A string `json:"a"`
}

// holder has a value in each way that a struct can.
type holder[T any] struct {
	Always T   `json:"always"`
	Many   []T `json:"many"`
	Empty  struct {
		Value T `json:"value,omitempty"`
	} `json:"empty"`
	Zero struct {
		Value T `json:"value,omitzero"`
	} `json:"zero"`
	Pointer struct {
		Value *T `json:"value,omitzero"`
	} `json:"pointer"`
}

func TestOtherTypesReadAsFromEncodingJSON(t *testing.T) {
	for _, test := range []func(*testing.T){
		compareMany[holder[shouted]], compareMany[holder[negative]], compareMany[holder[tree]], compareMany[holder[time.Time]],
		compareMany[holder[[]byte]], compareMany[holder[float64]], compareMany[holder[int32]], compareMany[holder[uint64]],
		compareMany[holder[any]], compareMany[holder[[2]int]], compareMany[holder[map[int]shouted]], compareMany[holder[struct{}]],
		compareMany[holder[json.Number]], compareMany[holder[netip.Addr]], compareMany[holder[map[string]string]],
		compareMany[struct{ Untagged int }], compareMany[struct{ *api.Ref }], compareMany[struct{ inner }],
		compareMany[struct {
			inner
			B int `json:"a"`
		}],
		compareMany[struct {
			A int `json:"-"`
		}],
		compareMany[struct {
			A int `json:"a,string"`
		}],
	} {
		test(t)
	}
	compare(t, &api.Meta{CreatedAt: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)})
}

// A field that sends its whole struct to encoding/json would make lists slow, and that allocates.
func TestAnOrdinaryHostNeedsNoEncodingJSON(t *testing.T) {
	host := &api.Host{Status: api.HostStatus{Hardware: &api.Hardware{}, Deployment: &api.Deployment{}, SeenDisks: &api.SeenDisks{Disks: []api.SeenDisk{{}}}}}
	b := &Buffer{Bytes: make([]byte, 0, 1<<16)}
	encode := func() {
		b.Bytes = b.Bytes[:0]
		Encode(b, host)
	}
	if got := testing.AllocsPerRun(100, encode); got > 0 {
		t.Errorf("%v allocations", got)
	}
}
