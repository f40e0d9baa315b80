package store

import (
	"reflect"
	"testing"
)

func TestKeyOrderKeepsTheEffect(t *testing.T) {
	put := func(key, value string) Write { return Write{Key: key, Value: []byte(value)} }
	drop := Write{Key: "b", Prefix: true}
	got := inKeyOrder([]Write{put("b2", "old"), put("b1", ""), put("b2", "new"), drop, put("b3", ""), put("a", "")})
	if want := []Write{put("b1", ""), put("b2", "old"), put("b2", "new"), drop, put("a", ""), put("b3", "")}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
