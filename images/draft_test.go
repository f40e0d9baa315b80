package images

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hostd-project/hostd/api"
)

// draftImage has 32 chunks that hold data. Its backup GPT is at 12 MiB, as in an image that was padded.
func draftImage(t *testing.T, seed byte) []byte {
	image := contents(t, gptImage(t, 512))
	copy(image[mib:], noise(seed, 10*mib))
	return slices.Concat(image, make([]byte, 2*mib), noise(seed, 20*mib))
}

// arriving returns the lease and draft of an image whose server holds back its last bytes until finish is called.
func arriving(t *testing.T, image []byte, checksum string) (lease *Lease, draft Draft, finish func()) {
	held, finish := context.WithCancel(t.Context())
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(image)))
		_, _ = w.Write(image[:len(image)-mib/2])
		<-held.Done()
		_, _ = w.Write(image[len(image)-mib/2:])
	})
	lease = openCache(t, CacheConfig{}).Acquire(Source{URL: url, Checksum: checksum})
	for tick, limit := time.Tick(time.Millisecond), time.Now().Add(time.Minute); lease.Draft() == nil; <-tick {
		if time.Now().After(limit) {
			t.Fatal("there is no draft while the download lasts")
		}
	}
	return lease, *lease.Draft(), finish
}

// writeDraft writes a draft whose stream goes through filter.
func writeDraft(t *testing.T, lease *Lease, draft Draft, device Device, filter func(io.Reader) io.Reader) (Drafted, error) {
	return draft.Write(t.Context(), device, func(ctx context.Context) (io.ReadCloser, error) {
		stream, err := lease.OpenDraft(ctx, draft.ID)
		return io.NopCloser(filter(stream)), err
	}, func(api.Progress) {})
}

func cutAt(length int64) func(io.Reader) io.Reader {
	return func(r io.Reader) io.Reader {
		return io.MultiReader(io.LimitReader(r, length), iotest.ErrReader(errors.New("cut")))
	}
}

// finishWrite writes a lease's image, checks that the disk is as after a plain write, and returns how many bytes it wrote.
func finishWrite(t *testing.T, lease *Lease, path string, drafted Drafted) int64 {
	t.Helper()
	pack, err := lease.Wait(t.Context())
	check(t, err)
	options := WriteOptions{Pack: pack, Fetch: fetchFrom(packedFile(t, lease)), FirstBoot: api.FirstBoot{ConfigDrive: api.ConfigDriveNone}}
	plain := usedDisk(t, len(contents(t, path)))
	deploy(t, openDisk(t, plain, 512), options)

	var last api.Progress
	options.Drafted, options.Progress = drafted, func(p api.Progress) { last = p }
	counter := &writeCounter{Device: openDisk(t, path, 512)}
	deploy(t, counter, options)
	if !bytes.Equal(contents(t, path), contents(t, plain)) || last.Done != pack.VirtualSize {
		t.Errorf("the disk differs from that of a plain write, or the progress ended at %+v", last)
	}
	return counter.written.Load()
}

type writeCounter struct {
	Device
	written atomic.Int64
}

func (c *writeCounter) WriteAt(p []byte, offset int64) (int, error) {
	c.written.Add(int64(len(p)))
	return c.Device.WriteAt(p, offset)
}

func TestWriteGoesOnFromADraft(t *testing.T) {
	image := draftImage(t, 1)
	for name, test := range map[string]struct {
		filter func(io.Reader) io.Reader
		chunks int
	}{
		"cut at once":    {cutAt(0), 0},
		"cut in a chunk": {cutAt(24*mib + mib/2), 26}, // two of the chunks are nearly empty
		"damaged": {func(r io.Reader) io.Reader {
			start, _ := io.ReadAll(io.LimitReader(r, 8*mib))
			start[4*mib+mib/2] ^= 1
			return bytes.NewReader(start)
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			lease, draft, finish := arriving(t, image, digestOf(image))
			path := usedDisk(t, 48*mib)
			drafted, err := writeDraft(t, lease, draft, openDisk(t, path, 512), test.filter)
			check(t, err)
			finish()
			if rest := finishWrite(t, lease, path, drafted); drafted.Chunks != test.chunks || int((rest+mib/2)/mib) != 32-test.chunks {
				t.Errorf("%d chunks were written ahead and %d bytes afterwards, want %d chunks and only the rest", drafted.Chunks, rest, test.chunks)
			}
		})
	}
}

func TestDraftOfAWrongImageCannotBootAndIsNotKept(t *testing.T) {
	forged, image := draftImage(t, 2), draftImage(t, 1)
	lease, draft, finish := arriving(t, forged, digestOf(image))
	path := usedDisk(t, len(image))
	drafted, err := writeDraft(t, lease, draft, openDisk(t, path, 512), func(r io.Reader) io.Reader {
		start, _ := io.ReadAll(io.LimitReader(r, 20*mib))
		finish()
		return io.MultiReader(bytes.NewReader(start), r)
	})
	check(t, err)
	_, err = lease.Wait(t.Context())
	wantError(t, err, api.CodeChecksumMismatch)
	_, err = lease.OpenDraft(t.Context(), draft.ID)
	wantError(t, err, api.CodeUnavailable)
	if !bytes.Equal(get(t, path, mib, mib), forged[mib:2*mib]) || lease.Draft() != nil {
		t.Error("the draft was not written, or is still offered")
	}
	if !bytes.Equal(slices.Concat(get(t, path, 0, headSize), get(t, path, int64(len(image)-mib), mib)), make([]byte, headSize+mib)) {
		t.Error("something is where a boot sector or a partition table goes")
	}

	lease, _, finish = arriving(t, image, digestOf(image))
	finish()
	finishWrite(t, lease, path, drafted)
}

func TestDraftHoldsBackItsLastChunk(t *testing.T) {
	image := draftImage(t, 1)
	lease, draft, finish := arriving(t, image, digestOf(image))
	finish()
	pack, err := lease.Wait(t.Context())
	check(t, err)
	// A real stream races with the end of the packing, so this one is made from the finished pack.
	packed := packedFile(t, lease)
	var stream []byte
	for entry := range slices.Chunk(packed[pack.IndexOffset:][:pack.IndexLength], 24) {
		length, offset := binary.BigEndian.Uint32(entry[4:]), binary.BigEndian.Uint64(entry[8:])
		stream = append(append(stream, entry...), packed[offset:][:length]...)
	}
	path := usedDisk(t, len(image))
	drafted, err := draft.Write(t.Context(), openDisk(t, path, 512), func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(stream)), nil
	}, func(api.Progress) {})
	check(t, err)
	if drafted.Chunks != 31 || !bytes.Equal(get(t, path, int64(len(image)-mib), mib), make([]byte, mib)) {
		t.Errorf("%d chunks were written, want all but the last", drafted.Chunks)
	}
	finishWrite(t, lease, path, drafted)
}

func TestDraftReportsTheDisksFaults(t *testing.T) {
	image := draftImage(t, 1)
	lease, draft, _ := arriving(t, image, digestOf(image))
	_, err := writeDraft(t, lease, draft, openDisk(t, usedDisk(t, 20*mib), 512), cutAt(0))
	wantError(t, err, api.CodeImageTooLarge)

	failing := spyDevice{openDisk(t, sparseFile(t, 48*mib), 512), func(offset, _ int64) (bool, error) {
		if offset == 5*mib {
			return false, errors.New("bad sector")
		}
		return true, nil
	}}
	_, err = writeDraft(t, lease, draft, failing, func(r io.Reader) io.Reader { return r })
	wantError(t, err, api.CodeDiskFailed, "bad sector")
}

func TestDamageToATrustedCacheIsFoundAndMended(t *testing.T) {
	image := draftImage(t, 1)
	for name, test := range map[string]struct {
		at   int64
		find func(*Lease) error
	}{
		"by Verify": {20 * mib, func(l *Lease) error { return l.Verify(t.Context()) }},
		"by Check":  {10, func(l *Lease) error { return l.Check(t.Context(), Use{}) }},
	} {
		t.Run(name, func(t *testing.T) {
			var downloads atomic.Int32
			dir := t.TempDir()
			cache, source := openCache(t, CacheConfig{Dir: dir}), Source{Checksum: digestOf(image), TrustCache: true}
			source.URL = serve(t, func(w http.ResponseWriter, _ *http.Request) { downloads.Add(1); _, _ = w.Write(image) })
			first := cache.Acquire(source)
			check(t, first.Verify(t.Context()))
			first.Release()
			files, _ := filepath.Glob(filepath.Join(dir, "*"+packSuffix))
			put(t, files[0], test.at, []byte("rot"))

			finder, other := cache.Acquire(source), cache.Acquire(source)
			if _, err := finder.Wait(t.Context()); err != nil || downloads.Load() != 1 {
				t.Fatalf("a trusted cache gave %v after %d downloads", err, downloads.Load())
			}
			wantError(t, test.find(finder), api.CodeUnavailable, "damaged")
			check(t, cache.Acquire(source).Verify(t.Context()))
			if downloads.Load() != 2 {
				t.Errorf("%d downloads, want 2", downloads.Load())
			}
			wantError(t, other.Check(t.Context(), Use{}), api.CodeUnavailable, "damaged")
		})
	}
}
