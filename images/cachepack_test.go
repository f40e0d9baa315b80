package images

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

// packing reports whether a pack of at least size bytes is being written.
func packing(dir string, size int64) bool {
	names, _ := filepath.Glob(filepath.Join(dir, "*"+partialSuffix))
	return slices.ContainsFunc(names, func(name string) bool {
		info, err := os.Stat(name)
		return err == nil && info.Size() >= size
	})
}

func TestPackingOverlapsTheDownload(t *testing.T) {
	// Zeros at the end of a download are never written to its file.
	want := slices.Concat(noise(1, 3*mib), make([]byte, 2*mib), noise(2, mib+512), make([]byte, mib/2))
	for _, format := range []string{"raw", "qcow2", "qcow2 -c", "qcow2 -c -o compression_type=zstd"} {
		t.Run(format, func(t *testing.T) {
			data, dir := contents(t, convert(t, fileOf(t, want), "-O "+format)), t.TempDir()
			url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", fmt.Sprint(len(data)))
				_, _ = w.Write(data[:3*mib])
				for tick, limit := time.Tick(time.Millisecond), time.Now().Add(30*time.Second); !packing(dir, mib); <-tick {
					if time.Now().After(limit) {
						t.Error("nothing is packed while the download lasts")
						break
					}
				}
				_, _ = w.Write(data[3*mib:])
			})
			cache := openCache(t, CacheConfig{Dir: dir})
			_, err := cache.Acquire(Source{URL: url, Checksum: digestOf(nil)}).Wait(t.Context())
			wantError(t, err, api.CodeChecksumMismatch)
			if left, _ := os.ReadDir(dir); len(left) > 0 {
				t.Errorf("an image with the wrong checksum left %v", left)
			}

			lease := cache.Acquire(Source{URL: url, Checksum: digestOf(data)})
			pack, err := lease.Wait(t.Context())
			check(t, err)
			disk := usedDisk(t, 8*mib)
			deploy(t, openDisk(t, disk, 512), WriteOptions{Pack: pack, Fetch: fetchFrom(packedFile(t, lease))})
			if !bytes.Equal(get(t, disk, 0, len(want)), want) {
				t.Error("the disk differs from the image")
			}
		})
	}
}
