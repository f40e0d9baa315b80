package store

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func open(t *testing.T, path string) Store {
	t.Helper()
	s, err := OpenBolt(path)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func commit(t *testing.T, s Store, revision uint64, writes ...Write) {
	t.Helper()
	expect.NoError(t, s.Commit(t.Context(), revision, writes))
}

func TestCommitsAreWholeAndLast(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := open(t, path)
	commit(t, s, 7, Write{Key: "a", Value: []byte("1")}, Write{Key: "b", Value: []byte("2")}, Write{Key: "a"})
	if s.Commit(t.Context(), 8, []Write{{Key: "c", Value: []byte("3")}, {Key: "", Value: []byte("no key")}}) == nil {
		t.Fatal("a write with no key was taken")
	}
	_ = s.Close()

	got := map[string]string{}
	revision, err := open(t, path).Load(t.Context(), func(key string, value []byte) error {
		got[key] = string(value)
		return nil
	})
	if want := map[string]string{"b": "2"}; err != nil || revision != 7 || !maps.Equal(got, want) {
		t.Errorf("got %v at revision %d (%v), want %v at 7", got, revision, err, want)
	}
}

func TestRecordsByPrefix(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "db"))
	for _, key := range []string{"a/1", "b/1", "b/2", "b/3", "b/4", "c/1"} {
		commit(t, s, 1, Write{Table: Records, Key: key, Value: []byte(key)})
	}
	scan := func(prefix, after string, limit int) (keys string) {
		entries, err := s.Scan(t.Context(), prefix, after, limit)
		expect.NoError(t, err)
		for _, e := range entries {
			keys += string(e.Value) + " "
		}
		return keys
	}
	if got := scan("b/", "b/1", 2) + "| " + scan("b/", "b/3", 9); got != "b/2 b/3 | b/4 " {
		t.Errorf("scans gave %q", got)
	}
	commit(t, s, 2, Write{Table: Records, Key: "b/", Prefix: true})
	if got := scan("", "", 9); got != "a/1 c/1 " {
		t.Errorf("left after deleting a prefix: %q", got)
	}
}

func TestRefusals(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := open(t, path)
	if _, err := OpenBolt(path); err == nil || !strings.Contains(err.Error(), "another hostd") {
		t.Errorf("a second daemon: %v", err)
	}
	err := s.(*boltStore).db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("99")) })
	expect.NoError(t, err)
	_ = s.Close()
	if _, err := OpenBolt(path); err == nil || !strings.Contains(err.Error(), "format 99") {
		t.Errorf("a newer format: %v", err)
	}
}

func TestSealing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	key := NewKey()
	expect.NoError(t, key.Save(path))
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("the key file has mode %v", info.Mode())
	}
	sealed := key.Seal("owner", []byte("hunter2"))
	again, err := ReadKey(path)
	expect.NoError(t, err)
	if got, err := again.Open("owner", bytes.Clone(sealed)); err != nil || string(got) != "hunter2" || bytes.Contains(sealed, got) {
		t.Errorf("opened %q, %v", got, err)
	}
	if _, err := again.Open("thief", bytes.Clone(sealed)); err == nil {
		t.Error("it opened for another owner")
	}
	if _, err := NewKey().Open("owner", sealed); err == nil {
		t.Error("it opened with another key")
	}
	if bytes.Equal(key.Derive("ab", "c"), key.Derive("a", "bc")) {
		t.Error("the parts of a derivation run together")
	}
	if strings.Contains(fmt.Sprintf("%+v", *key), strings.Trim(fmt.Sprintf("%d", key.bytes()), "[]")) {
		t.Error("printing a key shows it")
	}
}

func TestKeyOrderKeepsTheEffect(t *testing.T) {
	put := func(key, value string) Write { return Write{Key: key, Value: []byte(value)} }
	drop := Write{Key: "b", Prefix: true}
	got := inKeyOrder([]Write{put("b2", "old"), put("b1", ""), put("b2", "new"), drop, put("b3", ""), put("a", "")})
	if want := []Write{put("b1", ""), put("b2", "old"), put("b2", "new"), drop, put("a", ""), put("b3", "")}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
