package images

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"testing"
	"testing/iotest"

	"github.com/hostd-project/hostd/api"
)

// shelf serves a different image of the given size for each letter.
func shelf(t *testing.T, size int, saw *notes) func(letter byte) Source {
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		saw.add(r.URL.Path[1:])
		_, _ = w.Write(noise(r.URL.Path[1], size))
	})
	return func(letter byte) Source {
		return Source{URL: base + "/" + string(letter), Checksum: digestOf(noise(letter, size))}
	}
}

func TestEvictionTakesTheLeastRecentlyUsedAndSparesWhatIsHeld(t *testing.T) {
	var saw notes
	image := shelf(t, 100000, &saw)
	cache := openCache(t, CacheConfig{MaxBytes: 350000})
	held := cache.Acquire(image('a'))
	_, err := held.Wait(t.Context())
	check(t, err)
	for _, letter := range []byte("bcbdabc") {
		mustFetch(t, cache, image(letter))
	}
	saw.expect(t, "a", "b", "c", "d", "c")
	if _, total := cache.survey(); total > 350000 {
		t.Errorf("the cache holds %d bytes", total)
	}
}

func TestEvictionSparesAPinnedImageUnderEveryName(t *testing.T) {
	var saw notes
	image := shelf(t, 100000, &saw)
	cache, moving := openCache(t, CacheConfig{MaxBytes: 1}), image('a')
	digest := moving.Checksum
	moving.Checksum = serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, digest) })
	pinned, err := cache.Pin(moving, mustFetch(t, cache, moving))
	check(t, err)
	live := cache.Acquire(pinned)
	mustFetch(t, cache, image('b'))
	_, err = live.Wait(t.Context())
	check(t, err)
	packedFile(t, live)
	mustFetch(t, cache, moving)
	saw.expect(t, "a", "b")
}

func TestUploadsOutliveEviction(t *testing.T) {
	config := CacheConfig{UploadDir: t.TempDir(), MaxBytes: 1, MaxUploadBytes: 2 * mib}
	cache, file := openCache(t, config), append(noise(1, 5000), make([]byte, mib)...)
	for want, try := range map[string]struct {
		from     io.Reader
		length   int64
		checksum string
		code     api.Code
	}{
		"--image-max-upload": {iotest.ErrReader(io.ErrClosedPipe), gib, "", api.CodeTooLarge},
		"limit":              {bytes.NewReader(make([]byte, 3*mib)), -1, "", api.CodeTooLarge},
		"broke off":          {io.MultiReader(bytes.NewReader(file), iotest.ErrReader(io.ErrUnexpectedEOF)), -1, "", api.CodeInvalid},
		"empty":              {bytes.NewReader(nil), 0, "", api.CodeInvalid},
		digestOf(file):       {bytes.NewReader(file), -1, digestOf(nil), api.CodeChecksumMismatch},
	} {
		_, err := cache.Upload(t.Context(), "id", try.from, try.length, try.checksum)
		wantError(t, err, try.code, want)
		if left, _ := os.ReadDir(config.UploadDir); len(left) > 0 {
			t.Errorf("%s: %v was left behind", want, left)
		}
	}
	digest, err := cache.Upload(t.Context(), "id", bytes.NewReader(file), -1, "")
	check(t, err)
	source := Source{Upload: "id", Checksum: digest}
	for range 2 {
		if p := mustFetch(t, cache, source); p.Digest != "sha256:"+digestOf(file) || p.VirtualSize != int64(len(file)) || !cache.evict(0) {
			t.Fatalf("got %+v, or it was not evicted", p)
		}
	}
	check(t, cache.RemoveUpload("id"))
	_, err = fetched(t, cache, source)
	wantError(t, err, api.CodeImageInvalid, "deleted")
}
