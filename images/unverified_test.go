package images

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func TestUnverifiedFileIsItsUsersFirstDownload(t *testing.T) {
	var version, downloads atomic.Int32
	file := func(version int32) []byte { return noise(byte(version), 5000) }
	url, dir := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		downloads.Add(1)
		_, _ = w.Write(file(version.Load()))
	}), t.TempDir()
	cache := openCache(t, CacheConfig{Dir: dir})
	pin := func(user string) Source {
		t.Helper()
		lease := cache.Acquire(Source{URL: url, Unverified: user})
		defer lease.Release()
		pack, err := lease.Wait(t.Context())
		check(t, err)
		pinned, err := cache.Pin(Source{URL: url, Unverified: user}, pack)
		if check(t, err); pinned.Checksum != "sha256:"+digestOf(file(version.Load())) {
			t.Fatalf("%s was pinned to %s, which is not what the URL has", user, pinned.Checksum)
		}
		return pinned
	}
	packs := func() []string {
		found, _ := filepath.Glob(filepath.Join(dir, "*"+packSuffix))
		return found
	}
	first := pin("first")
	for user := range 5 {
		pin(strconv.Itoa(user))
	}
	if len(packs()) != 3 { // two names of the pinned file, and the latest copy
		t.Errorf("copies pile up: %v", packs())
	}
	version.Add(1)
	pin("later")

	check(t, cache.Close())
	cache = openCache(t, CacheConfig{Dir: dir})
	if pack, err := fetched(t, cache, first); err != nil || pack.Digest != first.Checksum || downloads.Load() != 7 {
		t.Fatalf("after a restart: %s, %v, %d downloads", pack.Digest, err, downloads.Load())
	}

	check(t, cache.Close())
	for _, name := range packs() {
		check(t, os.Remove(name))
	}
	cache = openCache(t, CacheConfig{Dir: dir})
	_, err := fetched(t, cache, first)
	wantError(t, err, api.CodeChecksumMismatch, "changed since its first download")
	version.Store(0)
	mustFetch(t, cache, first)
}

func TestUnverifiedFileIsNotPiecedFromTwo(t *testing.T) {
	old, current := noise(1, 3*mib), noise(2, 3*mib)
	for name, test := range map[string]struct {
		first         []byte
		before, after string // the ETags
		requests      int32
	}{
		"no validator":             {old, "", "", 3},
		"If-Range is ignored":      {old, `"old"`, `"new"`, 3},
		"the same file is resumed": {current, `"new"`, `"new"`, 2},
	} {
		var requests atomic.Int32
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 1 {
				w.Header().Set("ETag", test.before)
				w.Header().Set("Content-Length", strconv.Itoa(len(test.first)))
				_, _ = w.Write(test.first[:mib])
				return
			}
			w.Header().Set("ETag", test.after)
			r.Header.Del("If-Range")
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(current))
		})
		pack := mustFetch(t, openCache(t, CacheConfig{Dir: t.TempDir()}), Source{URL: url, Unverified: "user"})
		if pack.Digest != "sha256:"+digestOf(current) || requests.Load() != test.requests {
			t.Errorf("%s: the digest is %s after %d requests", name, pack.Digest, requests.Load())
		}
	}
}

func TestUnverifiedFileStandsInForNoOther(t *testing.T) {
	var downloads atomic.Int32
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(noise(byte(downloads.Add(1)), 5000)) })
	// The id looks like a checksum, and the URL never gives the same file twice.
	id, cache := "sha256:"+digestOf(nil), openCache(t, CacheConfig{Dir: t.TempDir()})
	source := Source{URL: url, Unverified: id, Scope: "red"}
	pinned, err := cache.Pin(source, mustFetch(t, cache, source))
	check(t, err)
	for _, other := range []Source{{URL: url, Checksum: id, Scope: "red"}, {URL: url, Checksum: pinned.Checksum, Scope: "blue"}} {
		_, err := fetched(t, cache, other)
		wantError(t, err, api.CodeChecksumMismatch, "must cover the file")
	}
	if source.Scope = "blue"; mustFetch(t, cache, source).Digest == pinned.Checksum {
		t.Error("one scope was given another's file")
	}
}
