package images

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
)

// squeeze compresses data with a real program.
func squeeze(t *testing.T, command string, data []byte) []byte {
	words := strings.Fields(command)
	return []byte(tool(t, string(data), words[0], append(words[1:], "-c")...))
}

func TestCompressedImagesReachTheDiskAsQEMUConvertsThem(t *testing.T) {
	raw := bareImage(t)
	for format, path := range map[string]string{"raw": raw, "qcow2": convert(t, raw, "-O qcow2")} {
		converted := sparseFile(t, 0)
		tool(t, "", "qemu-img", "convert", "-f", format, "-O", "raw", path, converted)
		want, file := contents(t, converted), contents(t, path)
		for command, compression := range map[string]string{
			"": "", "gzip": "gzip", "xz -0": "xz", "xz -T2 --block-size=1MiB --x86 --lzma2=preset=0": "xz",
			"zstd": "zstd", "zstd --long": "zstd", "pzstd -q": "zstd", "bzip2 -1": "bzip2",
		} {
			t.Run(format+" "+command, func(t *testing.T) {
				published := file
				if command != "" {
					// Several streams, one of them empty and one shorter than a header.
					published = slices.Concat(squeeze(t, command, file[:3]), squeeze(t, command, nil), squeeze(t, command, file[3:]))
				}
				options, disk := writeOptions(t, fileOf(t, published)), usedDisk(t, 6*mib)
				deploy(t, openDisk(t, disk, 512), options)
				if p := options.Pack; p.Format != format || p.Compression != compression || p.VirtualSize != int64(len(want)) {
					t.Errorf("got %+v", p)
				}
				if !bytes.Equal(get(t, disk, 0, len(want)), want) {
					t.Error("the disk differs")
				}
			})
		}
	}
}

func TestDamagedCompressionIsRefused(t *testing.T) {
	for _, program := range []string{"gzip", "xz", "zstd", "bzip2"} {
		good := squeeze(t, program, noise(1, 5000))
		flipped := slices.Clone(good)
		flipped[len(good)/2] ^= 1
		for _, bad := range [][]byte{good[:len(good)/2], good[:len(good)-1], flipped} {
			_, _, err := acquire(t, bad)
			wantError(t, err, api.CodeImageInvalid, program)
		}
		// If it was damaged on the way, the checksum is the better explanation.
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(flipped) })
		_, err := openCache(t, CacheConfig{}).Acquire(Source{URL: url, Checksum: digestOf(good)}).Wait(t.Context())
		wantError(t, err, api.CodeChecksumMismatch)
	}
}

// Each server sends only a start and then hangs, so a refusal that waited for the end would time out.
func TestOversizeImagesAreRefusedEarly(t *testing.T) {
	qcow2 := contents(t, convert(t, sparseFile(t, gib), "-O qcow2"))
	for name, test := range map[string]struct {
		start  []byte
		length int
	}{
		"raw, by its length": {noise(1, 1000), gib},
		"raw, as it runs on": {noise(1, 3*mib), 0},
		"qcow2":              {qcow2[:1000], 0},
		"compressed qcow2":   {squeeze(t, "gzip", slices.Concat(qcow2, noise(1, mib))), 0},
		"compressed zeros":   {bytes.Repeat(squeeze(t, "zstd", make([]byte, mib)), 100), 0},
	} {
		t.Run(name, func(t *testing.T) {
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if test.length > 0 {
					w.Header().Set("Content-Length", fmt.Sprint(test.length))
				}
				_, _ = w.Write(test.start)
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			})
			_, err := openCache(t, CacheConfig{MaxVirtualBytes: 2 * mib}).Acquire(Source{URL: url, Checksum: digestOf(nil)}).Wait(t.Context())
			wantError(t, err, api.CodeImageTooLarge, "--image-max-size")
		})
	}
}
