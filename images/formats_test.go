package images

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
)

// bareImage has no partition table, so it reaches the disk unchanged.
func bareImage(t *testing.T) string {
	path := sparseFile(t, 5*mib+512)
	put(t, path, 0, bytes.Repeat([]byte("compressible "), 100000))
	put(t, path, 3*mib-100, noise(1, 70000))
	put(t, path, 5*mib+500, []byte("the very end"))
	return path
}

func convert(t *testing.T, raw, args string) string {
	out := filepath.Join(t.TempDir(), "image")
	tool(t, "", "qemu-img", slices.Concat([]string{"convert", "-f", "raw"}, strings.Fields(args), []string{raw, out})...)
	return out
}

func TestQCOW2ReadsAsQEMUWroteIt(t *testing.T) {
	raw := bareImage(t)
	want := contents(t, raw)
	for _, args := range []string{
		"", "-c", "-c -o compression_type=zstd", "-o compat=0.10", "-c -o compat=0.10,cluster_size=512",
		"-c -o cluster_size=2M", "-c -o cluster_size=2M,compression_type=zstd", "-o extended_l2=on", "-o preallocation=metadata",
	} {
		t.Run(args, func(t *testing.T) {
			image := convert(t, raw, "-O qcow2 "+args)
			tool(t, "", "qemu-img", "snapshot", "-c", "before", image)
			options, disk := writeOptions(t, image), usedDisk(t, 6*mib)
			deploy(t, openDisk(t, disk, 512), options)
			if options.Pack.Format != "qcow2" || !bytes.Equal(get(t, disk, 0, len(want)), want) {
				t.Errorf("the disk differs from the %s image", options.Pack.Format)
			}
		})
	}
}

func TestOtherFormatsAreRefusedByName(t *testing.T) {
	raw := fileOf(t, noise(1, 4096))
	for format, name := range map[string]string{
		"vmdk": "VMDK", "vhdx": "VHDX", "vpc": "VHD ", "vdi": "VDI", "qed": "QED", "parallels": "Parallels", "qcow": "version 1",
	} {
		_, _, err := acquire(t, contents(t, convert(t, raw, "-O "+format)))
		wantError(t, err, api.CodeImageInvalid, name, "qemu-img convert")
	}
	for want, file := range map[string][]byte{
		"VMDK":  contents(t, convert(t, raw, "-O vmdk")),
		"twice": squeeze(t, "xz", []byte("image")),
		"tar":   []byte(tool(t, "", "tar", "-cf", "-", "-C", filepath.Dir(raw), filepath.Base(raw))),
		"empty": nil,
	} {
		_, _, err := acquire(t, squeeze(t, "gzip", file))
		wantError(t, err, api.CodeImageInvalid, want)
	}
}

func TestUnsafeQCOW2IsRefused(t *testing.T) {
	raw := fileOf(t, noise(1, 200000))
	for want, args := range map[string][]string{
		"backing file":       {"-b", raw, "-F", "raw"},
		"external data file": {"-o", "data_file=" + filepath.Join(t.TempDir(), "data")},
	} {
		path := filepath.Join(t.TempDir(), "image")
		tool(t, "", "qemu-img", slices.Concat([]string{"create", "-f", "qcow2"}, args, []string{path, "1M"})...)
		_, _, err := acquire(t, contents(t, path))
		wantError(t, err, api.CodeImageInvalid, want)
	}
	good := contents(t, convert(t, raw, "-O qcow2"))
	for _, test := range []struct {
		offset int
		value  uint32
		code   api.Code
		want   string
	}{
		{32, 2, api.CodeImageInvalid, "encrypted"},
		{20, 40, api.CodeImageInvalid, "cluster size"},
		{36, 1 << 31, api.CodeImageInvalid, "L1 table"},
		{76, 2, api.CodeImageInvalid, "corrupt"},
		{76, 1 << 9, api.CodeImageInvalid, "feature"},
		{24, 1 << 31, api.CodeImageTooLarge, "limit"},
	} {
		bad := slices.Clone(good)
		binary.BigEndian.PutUint32(bad[test.offset:], test.value)
		_, _, err := acquire(t, bad)
		wantError(t, err, test.code, test.want)
	}
	_, _, err := acquire(t, good[:len(good)-100000])
	wantError(t, err, api.CodeImageInvalid, "cut short")
}

func TestDamagedQCOW2IsBlamedOnTheImage(t *testing.T) {
	good := contents(t, convert(t, fileOf(t, bytes.Repeat([]byte("text"), 2000)), "-O qcow2 -c -o cluster_size=512"))
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for range 40 {
		bad := slices.Clone(good)
		for range 20 {
			bad[32+random.IntN(len(bad)-32)] = byte(random.Uint32())
		}
		if _, _, err := acquire(t, bad); err != nil {
			refused++
			wantError(t, err, api.CodeImageInvalid)
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}
