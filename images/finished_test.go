package images

import (
	"bytes"
	"compress/gzip"
	"runtime"
	"testing"

	"github.com/hostd-project/hostd/api"
)

func gzipOf(data []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

func TestFinishedDriveReachesTheDiskUnread(t *testing.T) {
	drive := noise(7, mib+5) // no filesystem at all
	for _, sector := range []int{512, 4096} {
		for _, image := range []string{gptImage(t, sector), mbrImage(t, sector)} {
			options, disk := writeOptions(t, image), usedDisk(t, 32*mib)
			options.FirstBoot.Drive = gzipOf(drive)
			deploy(t, openDisk(t, disk, sector), options)
			volume, _ := lastPartition(t, disk, sector)
			if !bytes.Equal(contents(t, volume), append(drive, make([]byte, mib-5)...)) {
				t.Errorf("with %d-byte sectors, the last partition is not the drive and zeros", sector)
			}
		}
	}
}

func TestFinishedDriveRefusals(t *testing.T) {
	iso, err := ConfigDrive("i-1", api.FirstBoot{})
	check(t, err)
	packed := gzipOf(iso)
	for _, test := range []struct {
		image  string
		sector int
		boot   api.FirstBoot
		code   api.Code
		want   string
	}{
		{gptImage(t, 4096), 4096, api.FirstBoot{Drive: packed}, api.CodeImageInvalid, "cannot mount"},
		{fileOf(t, noise(1, mib)), 512, api.FirstBoot{Drive: packed}, api.CodeImageInvalid, "finished config drive cannot be added"},
		{gptImage(t, 512), 512, api.FirstBoot{Drive: gzipOf(make([]byte, 30*mib))}, api.CodeImageTooLarge, "config drive"},
		{gptImage(t, 512), 512, api.FirstBoot{Drive: iso}, api.CodeInvalid, "not a whole gzip file"},
		{gptImage(t, 512), 512, api.FirstBoot{Drive: gzipOf(nil)}, api.CodeInvalid, "unpacks to nothing"},
		{gptImage(t, 512), 512, api.FirstBoot{Drive: packed, VendorData: []byte("x")}, api.CodeInvalid, "no other first-boot data"},
		{gptImage(t, 512), 512, api.FirstBoot{Drive: packed, ConfigDrive: api.ConfigDriveNone}, api.CodeInvalid, "config-2"},
	} {
		options := writeOptions(t, test.image)
		options.FirstBoot = test.boot
		_, err := PlanWrite(t.Context(), openDisk(t, sparseFile(t, 32*mib), test.sector), options)
		wantError(t, err, test.code, test.want)
	}
}

func TestLargestFinishedDriveIsInMemoryOnce(t *testing.T) {
	options, disk := writeOptions(t, gptImage(t, 512)), openDisk(t, sparseFile(t, 128*mib), 512)
	options.FirstBoot.Drive = gzipOf(make([]byte, 64*mib-5))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := PlanWrite(t.Context(), disk, options)
	runtime.ReadMemStats(&after)
	if check(t, err); after.TotalAlloc-before.TotalAlloc > 110*mib {
		t.Errorf("the plan took %d MiB", (after.TotalAlloc-before.TotalAlloc)/mib)
	}
}
