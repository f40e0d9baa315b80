package images

import (
	"bytes"
	"compress/gzip"
	"crypto/md5" //nolint:gosec // a checksum that users bring
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

func TestSourceValidate(t *testing.T) {
	sum := digestOf(nil)
	for _, test := range []struct{ url, checksum, want string }{
		{"http://127.0.0.1/a", sum, ""},
		{"https://127.0.0.1/a?sig=1", "SHA256:" + strings.ToUpper(sum), ""},
		{"http://127.0.0.1/a", "http://127.0.0.1/SUMS", ""},
		{"file:///dev/zero", sum, "http://"},
		{"http:///a", sum, "no host"},
		{"http://me:hunter2@127.0.0.1/a", sum, "password"},
		{"http://127.0.0.1/%zz?hunter2", sum, "malformed"},
		{"http://127.0.0.1/" + strings.Repeat("a", api.MaxURLLength), sum, "longer"},
		{"http://127.0.0.1/a", "", "needs a checksum"},
		{"http://127.0.0.1/a", sum[:40], "hex digits"},
		{"http://127.0.0.1/a", "sha512:" + sum, "another algorithm"},
		{"http://127.0.0.1/a", "file:///SUMS", "checksum file's URL"},
	} {
		err := Source{URL: test.url, Checksum: test.checksum}.Validate()
		if test.want == "" {
			check(t, err)
			continue
		}
		if wantError(t, err, api.CodeInvalid, test.want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q holds a secret", err)
		}
	}
}

func TestCacheDownloadsOnce(t *testing.T) {
	image, dir := noise(1, 3*mib+5), t.TempDir()
	var downloads atomic.Int32
	source := Source{Checksum: digestOf(image), URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(image))
	})}
	use := func(source Source, wantDownloads int32) []byte {
		t.Helper()
		cache := openCache(t, CacheConfig{Dir: dir})
		defer cache.Close()
		var leases []*Lease
		for range 50 {
			leases = append(leases, cache.Acquire(source))
		}
		leases[0].Release()
		leases[0].Release()
		for _, lease := range leases[1:] {
			pack, err := lease.Wait(t.Context())
			if check(t, err); pack.VirtualSize != int64(len(image)) || pack.Format != "raw" {
				t.Fatalf("got %+v", pack)
			}
		}
		if p := leases[1].Progress(); p.Done != p.Total || (wantDownloads == 1 && p.Done != 0 && p.Done != int64(len(image))) {
			t.Errorf("progress is %+v", p)
		}
		if got := downloads.Load(); got != wantDownloads {
			t.Fatalf("%d downloads, want %d", got, wantDownloads)
		}
		return packedFile(t, leases[1])
	}
	first := use(source, 1)

	check(t, os.WriteFile(filepath.Join(dir, "crash.partial"), nil, 0o600))
	if !bytes.Equal(use(source, 1), first) {
		t.Error("the pack changed over a restart")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	if len(files) != 1 {
		t.Fatalf("the cache holds %v", files)
	}

	put(t, files[0], 2*mib, []byte("rot"))
	if !bytes.Equal(use(source, 2), first) {
		t.Error("a damaged pack was not rebuilt to the same bytes")
	}
	check(t, os.Truncate(files[0], mib))
	use(source, 3)

	source.Scope = "another tenant"
	use(source, 4)
}

func TestCacheFailures(t *testing.T) {
	image := noise(1, 5000)
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	redirect := func(to string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
		}
	}
	sending := func(length int, data []byte, then func(*http.Request)) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if length > 0 {
				w.Header().Set("Content-Length", fmt.Sprint(length))
			}
			_, _ = w.Write(data)
			w.(http.Flusher).Flush()
			if then != nil {
				then(r)
			}
		}
	}
	hang := func(r *http.Request) { <-r.Context().Done() }
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		code    api.Code
		want    string
	}{
		"404":               {status(404), api.CodeImageInvalid, "404"},
		"503":               {status(503), api.CodeImageUnreachable, "503"},
		"429":               {status(429), api.CodeImageUnreachable, "429"},
		"wrong bytes":       {sending(0, image[1:], nil), api.CodeChecksumMismatch, digestOf(image[1:])},
		"cut":               {sending(5000, image[:3000], nil), api.CodeImageUnreachable, "EOF"},
		"stalled":           {sending(5000, image[:3000], hang), api.CodeImageUnreachable, "sent nothing"},
		"silent":            {func(_ http.ResponseWriter, r *http.Request) { hang(r) }, api.CodeImageUnreachable, "sent nothing"},
		"declared too long": {sending(gib, nil, hang), api.CodeImageTooLarge, "10000"},
		"runs on":           {sending(0, noise(1, 20000), hang), api.CodeImageTooLarge, "10000"},
		"empty":             {status(200), api.CodeImageInvalid, "empty"},
		"login page":        {sending(0, []byte("\n<!DOCTYPE HTML><p>Sign in"), nil), api.CodeImageInvalid, "HTML"},
		"redirect loop":     {redirect("/again?sig=hunter2"), api.CodeImageInvalid, "10 times"},
		"redirect to file":  {redirect("file:///dev/zero"), api.CodeImageInvalid, "http://"},
		"redirect refused":  {redirect("/private?sig=hunter2"), api.CodeForbidden, "/private"},
		"bad redirect":      {redirect("/%zz?sig=hunter2"), api.CodeImageUnreachable, "Location"},
		"content encoding": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			_, _ = z.Write(image)
			z.Close()
		}, api.CodeChecksumMismatch, "as published"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var mended atomic.Bool
			config := CacheConfig{Dir: t.TempDir(), MaxDownloadBytes: 10000}
			if test.want == "sent nothing" {
				config.IdleTimeout = time.Second
			}
			cache := openCache(t, config)
			source := Source{Checksum: digestOf(image), Allow: denyPrivate}
			source.URL = serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/private" || r.Referer() != "" {
					t.Errorf("%s was requested, with referer %q", r.URL, r.Referer())
				}
				if mended.Load() {
					_, _ = w.Write(image)
				} else {
					test.handler(w, r)
				}
			}) + "/os.img?sig=hunter2"
			_, err := cache.Acquire(source).Wait(t.Context())
			if wantError(t, err, test.code, test.want); strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q holds the query", err)
			}
			if left, _ := os.ReadDir(config.Dir); len(left) > 0 && test.code != api.CodeImageUnreachable {
				t.Errorf("%v was left behind", left)
			}
			mended.Store(true)
			_, err = cache.Acquire(source).Wait(t.Context())
			check(t, err)
		})
	}
}

func denyPrivate(u *url.URL) error {
	if u.Path == "/private" {
		return fmt.Errorf("%s is private", u)
	}
	return nil
}

func TestAllowCoversCachedImagesAndChecksumFiles(t *testing.T) {
	image := noise(1, 5000)
	base := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(image) })
	cache, source := openCache(t, CacheConfig{}), Source{URL: base, Checksum: digestOf(image)}
	_, err := cache.Acquire(source).Wait(t.Context())
	check(t, err)
	source.Allow = func(*url.URL) error { return errors.New("no longer") }
	_, err = cache.Acquire(source).Wait(t.Context())
	wantError(t, err, api.CodeForbidden, "no longer")
	_, err = cache.Acquire(Source{URL: base, Checksum: base + "/private", Allow: denyPrivate}).Wait(t.Context())
	wantError(t, err, api.CodeForbidden, "/private")
}

func TestLastReleaseCancelsTheDownload(t *testing.T) {
	started, cancelled := make(chan struct{}), make(chan struct{})
	cache := openCache(t, CacheConfig{IdleTimeout: time.Hour})
	lease := cache.Acquire(Source{Checksum: digestOf(nil), URL: serve(t, func(_ http.ResponseWriter, r *http.Request) {
		close(started)
		<-r.Context().Done()
		close(cancelled)
	})})
	<-started
	_, err := lease.Open()
	wantError(t, err, api.CodeUnavailable, "not ready")
	lease.Release()
	<-cancelled
	_, err = lease.Wait(t.Context())
	wantError(t, err, api.CodeUnavailable, "stopped")
}

func TestChecksumFileFollowsAMovingURL(t *testing.T) {
	var version, downloads atomic.Int32
	var down atomic.Bool
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		image := noise(byte(version.Load()), 5000)
		switch {
		case down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/SUMS":
			fmt.Fprintf(w, "%x  os.img\n", sha512.Sum512(image))
		default:
			downloads.Add(1)
			_, _ = w.Write(image)
		}
	})
	cache := openCache(t, CacheConfig{})
	expect := func(wantVersion byte, wantDownloads int32) {
		t.Helper()
		lease := cache.Acquire(Source{URL: base + "/latest/os.img?sig=1", Checksum: base + "/SUMS"})
		defer lease.Release()
		pack, err := lease.Wait(t.Context())
		check(t, err)
		if pack.Digest != fmt.Sprintf("sha512:%x", sha512.Sum512(noise(wantVersion, 5000))) || downloads.Load() != wantDownloads {
			t.Fatalf("got %s after %d downloads", pack.Digest, downloads.Load())
		}
	}
	expect(0, 1)
	expect(0, 1)
	version.Store(1)
	expect(1, 2)
	down.Store(true)
	expect(1, 2)

	down.Store(false)
	_, err := cache.Acquire(Source{URL: base, Checksum: fmt.Sprintf("md5:%x", md5.Sum(noise(1, 5000)))}).Wait(t.Context()) //nolint:gosec // as above
	check(t, err)
}
