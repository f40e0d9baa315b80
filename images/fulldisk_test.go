//go:build e2e

package images

import (
	"bytes"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
)

func TestCacheOnAFullFileSystem(t *testing.T) {
	dir := t.TempDir()
	check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=5m"))
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	var saw notes
	image := shelf(t, 2*mib, &saw)
	cache := openCache(t, CacheConfig{Dir: filepath.Join(dir, "images"), UploadDir: filepath.Join(dir, "uploads")})
	held := cache.Acquire(image('a'))
	_, err := held.Wait(t.Context())
	check(t, err)

	_, err = fetched(t, cache, image('b'))
	if wantError(t, err, api.CodeStorageFull, "disk is full"); api.AsError(err).Code.Class() != api.ClassPermanent {
		t.Error("a full disk would be tried again and again")
	}
	_, err = cache.Upload(t.Context(), "id", bytes.NewReader(noise(1, 4*mib)), -1, "")
	wantError(t, err, api.CodeStorageFull, "disk is full")
	if left, _ := filepath.Glob(filepath.Join(dir, "*", "*")); len(left) != 1 {
		t.Errorf("the disk holds %v", left)
	}

	held.Release() // which lets it make room
	mustFetch(t, cache, image('b'))
	saw.expect(t, "a", "b", "b", "b")
}
