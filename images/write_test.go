package images

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/partition/gpt"

	"github.com/hostd-project/hostd/api"
)

func allocated(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	check(t, err)
	return info.Sys().(*syscall.Stat_t).Blocks * 512
}

func TestWriteOverOldData(t *testing.T) {
	image, disk := gptImage(t, 512), usedDisk(t, 40*mib)
	options := writeOptions(t, image)
	var last api.Progress
	options.Progress = func(p api.Progress) { last = p }
	deploy(t, openDisk(t, disk, 512), options)

	want, got := contents(t, image), contents(t, disk)
	if !bytes.Equal(got[:446], want[:446]) || !bytes.Equal(got[34*512:12*mib-512], want[34*512:12*mib-512]) {
		t.Error("the disk differs from the image outside the partition table")
	}
	if n := bytes.Count(got, []byte("EFI PART")); n != 2 || !bytes.HasPrefix(got[40*mib-512:], []byte("EFI PART")) {
		t.Errorf("%d GPT headers, or none at the end", n)
	}
	if last.Done != last.Total || last.Total != 12*mib {
		t.Errorf("progress ended at %+v", last)
	}
	backend, err := file.OpenFromPath(disk, true)
	check(t, err)
	defer backend.Close()
	table, err := gpt.Read(backend, 512, 512)
	check(t, err)
	if len(table.Partitions) != 2 || table.Partitions[1].Name != "config-2" || table.Partitions[1].Start != 38*mib/512 {
		t.Errorf("the partitions are %+v", table.Partitions)
	}
}

func TestImageWithoutTableIsWrittenAsItIs(t *testing.T) {
	for _, image := range [][]byte{{7}, make([]byte, 3*mib), noise(1, headSize+1), append(make([]byte, 9*mib), noise(1, 777)...)} {
		options, disk := writeOptions(t, fileOf(t, image)), usedDisk(t, 20*mib)
		var warning string
		options.FirstBoot.Hostname, options.Warn = "a", func(message string) { warning = message }
		plan := deploy(t, openDisk(t, disk, 4096), options)
		if !bytes.Equal(get(t, disk, 0, len(image)), image) {
			t.Errorf("an image of %d bytes changed", len(image))
		}
		wantText(t, warning, "no config drive", "no partition table")
		_, err := plan.Loader()
		wantError(t, err, api.CodeImageInvalid, "no partition table")
	}
}

func TestRefusalsWriteNothing(t *testing.T) {
	plain, damaged, labelled := gptImage(t, 512), gptImage(t, 512), gptImage(t, 512)
	put(t, damaged, 1100, []byte{1})
	put(t, labelled, mib+43, []byte("CONFIG-2   FAT16   "))
	full := sparseFile(t, 6*mib)
	for i := range 4 {
		put(t, full, int64(446+16*i), []byte{0, 0, 0, 0, 0x83, 0, 0, 0, 0, byte(8 * (i + 1)), 0, 0, 0, 8})
	}
	put(t, full, 510, []byte{0x55, 0xaa})
	bare, userData := fileOf(t, noise(1, 5000)), api.FirstBoot{UserData: []byte("#cloud-config")}
	for name, test := range map[string]struct {
		image  string
		size   int64
		sector int
		boot   api.FirstBoot
		code   api.Code
		want   []string
	}{
		"larger than the disk":  {plain, 11 * mib, 512, api.FirstBoot{}, api.CodeImageTooLarge, []string{"12582912", "11534336"}},
		"no room for the drive": {plain, 13 * mib, 512, api.FirstBoot{}, api.CodeImageTooLarge, []string{"config drive", "13631488"}},
		"512 on 4Kn":            {plain, gib, 4096, api.FirstBoot{}, api.CodeImageInvalid, []string{"made for 512-byte"}},
		"4Kn on 512":            {gptImage(t, 4096), gib, 512, api.FirstBoot{}, api.CodeImageInvalid, []string{"made for 4096-byte"}},
		"512 MBR on 4Kn":        {mbrImage(t, 512), gib, 4096, api.FirstBoot{}, api.CodeImageInvalid, []string{"made for 512-byte"}},
		"4Kn MBR on 512":        {mbrImage(t, 4096), gib, 512, api.FirstBoot{}, api.CodeImageInvalid, []string{"made for 4096-byte"}},
		"data with no drive":    {plain, gib, 512, api.FirstBoot{ConfigDrive: api.ConfigDriveNone, UserData: []byte("x")}, api.CodeInvalid, []string{"cannot carry"}},
		"unknown drive":         {plain, gib, 512, api.FirstBoot{ConfigDrive: "floppy"}, api.CodeInvalid, []string{"floppy"}},
		"full MBR":              {full, gib, 512, api.FirstBoot{}, api.CodeImageInvalid, []string{"four primary"}},
		"damaged GPT":           {damaged, gib, 512, api.FirstBoot{}, api.CodeImageInvalid, []string{"checksum"}},
		"label taken":           {labelled, gib, 512, userData, api.CodeImageInvalid, []string{"already labelled"}},
		"user data lost":        {bare, gib, 512, userData, api.CodeImageInvalid, []string{"no partition table"}},
		"keys lost":             {bare, gib, 512, api.FirstBoot{SSHKeys: []string{"k"}}, api.CodeImageInvalid, nil},
		"network data lost":     {bare, gib, 512, api.FirstBoot{NetworkData: []byte("{}")}, api.CodeImageInvalid, nil},
		"metadata lost":         {bare, gib, 512, api.FirstBoot{MetaData: []byte("{}")}, api.CodeImageInvalid, nil},
		"metadata not JSON":     {plain, gib, 512, api.FirstBoot{MetaData: []byte("a: b")}, api.CodeInvalid, []string{"JSON object"}},
	} {
		t.Run(name, func(t *testing.T) {
			options := writeOptions(t, test.image)
			options.FirstBoot = test.boot
			_, err := PlanWrite(t.Context(), spyDevice{openDisk(t, sparseFile(t, test.size), test.sector), func(int64, int64) (bool, error) {
				t.Error("the disk was changed")
				return false, nil
			}}, options)
			wantError(t, err, test.code, test.want...)
		})
	}
}

func TestBrokenWriteNeverLooksBootable(t *testing.T) {
	options, disk := writeOptions(t, gptImage(t, 512)), sparseFile(t, 14*mib)
	device := openDisk(t, disk, 512)
	for allowed := 1; ; allowed++ {
		deploy(t, device, options)
		var changes atomic.Int64
		plan, err := PlanWrite(t.Context(), spyDevice{device, func(int64, int64) (bool, error) {
			if changes.Add(1) > int64(allowed) {
				return false, syscall.EIO
			}
			return true, nil
		}}, options)
		check(t, err)
		if err = plan.Write(t.Context()); err == nil {
			if allowed < 5 {
				t.Fatalf("the write took only %d steps", allowed)
			}
			return
		}
		wantError(t, err, api.CodeDiskFailed, "input/output error")
		if !bytes.Equal(get(t, disk, 0, 1024), make([]byte, 1024)) {
			t.Fatalf("after %d changes the disk has a partition table", allowed)
		}
	}
}

func TestWriteResumesAfterALongOutage(t *testing.T) {
	image := noise(1, 3*mib)
	options, disk := writeOptions(t, fileOf(t, image)), sparseFile(t, 8*gib)
	whole := options.Fetch
	synctest.Test(t, func(t *testing.T) {
		var back time.Time
		var sent int64
		options.Fetch = func(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
			if time.Now().Before(back) {
				return nil, errors.New("connection refused")
			}
			if late := time.Since(back); offset%mib > 1000 && late > 2*time.Second {
				t.Errorf("came back %s late", late)
			}
			back = time.Now().Add(10 * time.Minute)
			length = min(length, 700001)
			sent += length
			body, err := whole(ctx, offset, length)
			return io.NopCloser(io.MultiReader(body, iotest.ErrReader(syscall.ECONNRESET))), err
		}
		deploy(t, openDisk(t, disk, 512), options)
		// The first chunk is also read for the plan.
		if sent > 4*mib+10000 {
			t.Errorf("%d bytes were sent, so some were sent again", sent)
		}
	})
	if !bytes.Equal(get(t, disk, 0, len(image)), image) {
		t.Error("the disk differs from the image")
	}
}

func TestDamagedPackIsNotWritten(t *testing.T) {
	lease, pack, err := acquire(t, noise(1, 3*mib))
	check(t, err)
	good := packedFile(t, lease)
	for _, offset := range []int64{100, 2*mib + 1000, pack.IndexOffset + 20} {
		bad, disk := slices.Clone(good), sparseFile(t, gib)
		bad[offset]++
		plan, err := PlanWrite(t.Context(), openDisk(t, disk, 512), WriteOptions{Pack: pack, Fetch: fetchFrom(bad)})
		if err == nil {
			err = plan.Write(t.Context())
		}
		wantError(t, err, api.CodeChecksumMismatch, "damaged")
		if !bytes.Equal(get(t, disk, 2*mib, mib), make([]byte, mib)) {
			t.Error("the damaged chunk was written")
		}
	}
}

func TestOpenDeviceRefusesOtherFiles(t *testing.T) {
	_, err := OpenDevice(t.TempDir(), 512)
	wantError(t, err, api.CodeDiskFailed, "neither")
	if _, err := openDisk(t, sparseFile(t, 1024), 0).WriteAt([]byte("ab"), 1023); err == nil {
		t.Error("a write made the disk grow")
	}
}

// BenchmarkWrite measures the writer alone, on 64 MiB that compresses by half.
func BenchmarkWrite(b *testing.B) {
	image := noise(1, 64*mib)
	for block := range slices.Chunk(image, 4096) {
		copy(block[2048:], block)
	}
	options, device := writeOptions(b, fileOf(b, image)), openDisk(b, sparseFile(b, 8*gib), 512)
	b.SetBytes(int64(len(image)))
	b.ReportAllocs()
	for b.Loop() {
		deploy(b, device, options)
	}
}
