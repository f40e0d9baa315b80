package images

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/esp"
)

type listedPartition struct {
	Node, Type, UUID, Name, Attrs string
	Start, Size                   int64
	Bootable                      bool
}

// listPartitions returns sfdisk's view, which must come with no warning.
func listPartitions(t *testing.T, disk string) []listedPartition {
	t.Helper()
	var listing struct {
		Table struct{ Partitions []listedPartition } `json:"partitiontable"`
	}
	out := tool(t, "", "sfdisk", "--json", disk)
	if strings.HasPrefix(out, "The size of this disk is") {
		// It remarks on any MBR on a disk of over 2 TiB.
		_, out, _ = strings.Cut(out, "\n")
	}
	if err := json.Unmarshal([]byte(out), &listing); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	for i, p := range listing.Table.Partitions {
		listing.Table.Partitions[i].Node = strings.TrimPrefix(p.Node, disk)
	}
	return listing.Table.Partitions
}

func partitioned(t *testing.T, size int64, script string) string {
	disk := sparseFile(t, size)
	tool(t, script, "sfdisk", "--no-tell-kernel", "--no-reread", disk)
	return disk
}

func TestTablesAsOtherToolsSeeThem(t *testing.T) {
	gptImage := partitioned(t, 12*mib, "label: gpt\np14: size=1M\np15: size=2M,type=U\np1: size=6M,attrs=GUID:59\n")
	dosImage := partitioned(t, 12*mib, "label: dos\n,4M,83,*\n,,5\n,2M,83\n")
	for name, image := range map[string]string{"gpt": gptImage, "dos": dosImage} {
		options := writeOptions(t, image)
		for _, size := range []int64{14 * mib, 8*gib + 512, 3 << 40} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				disk := partitioned(t, size, "label: gpt\n,2M\n")
				deploy(t, openDisk(t, disk, 512), options)

				var kept, added []listedPartition
				before := listPartitions(t, image)
				for _, p := range listPartitions(t, disk) {
					if p.Start*512 >= 12*mib {
						added = append(added, p)
					} else {
						kept = append(kept, p)
					}
				}
				if !reflect.DeepEqual(kept, before) || len(added) != 1 {
					t.Fatalf("%+v became %+v and %+v", before, kept, added)
				}
				wantText(t, tool(t, "", "blkid", "-p", "-O", fmt.Sprint(added[0].Start*512), "-S", fmt.Sprint(added[0].Size*512), disk), `LABEL="config-2"`, `TYPE="iso9660"`)
				signatures := strings.Fields(tool(t, "", "wipefs", "-i", "-O", "TYPE", disk))
				want := []string{"dos"}
				if name == "gpt" {
					want = []string{"gpt", "gpt", "PMBR"}
					wantText(t, tool(t, "", "sgdisk", "-v", disk), "No problems found")
				} else if bytes.Contains(get(t, disk, size-512, 512), []byte("EFI PART")) {
					t.Error("the old backup GPT is still there")
				}
				if !reflect.DeepEqual(signatures, want) {
					t.Errorf("wipefs finds %v", signatures)
				}
				if used := allocated(t, disk); used > 8*mib {
					t.Errorf("the disk takes up %d bytes", used)
				}
			})
		}
	}
}

func TestConfigDriveAsXorrisoSeesIt(t *testing.T) {
	options, disk := writeOptions(t, gptImage(t, 512)), sparseFile(t, gib)
	options.FirstBoot = api.FirstBoot{
		Hostname:    "node-1",
		SSHKeys:     []string{"ssh-ed25519 AAAA a\n# comment\nssh-ed25519 BBBB b\n"},
		UserData:    append([]byte("#cloud-config\r\n\x00"), noise(4, 3*mib)...),
		NetworkData: []byte(`{ "links": [] }`),
		MetaData:    []byte(`{"name": "mine", "big": 12345678901234567890, "public_keys": {"key-000": "ssh-rsa CCCC"}}`),
	}
	deploy(t, openDisk(t, disk, 512), options)
	part := listPartitions(t, disk)[1]
	iso, out := fileOf(t, get(t, disk, part.Start*512, int(part.Size*512))), filepath.Join(t.TempDir(), "out")
	report := tool(t, "", "xorriso", "-return_with", "WARNING", "32", "-osirrox", "on", "-indev", iso, "-extract", "/", out)
	tool(t, "", "chmod", "-R", "u+w", out)
	wantText(t, report, "'config-2'")
	for name, want := range map[string][]byte{
		"user_data":         options.FirstBoot.UserData,
		"network_data.json": options.FirstBoot.NetworkData,
		"meta_data.json": []byte(`{"big":12345678901234567890,"hostname":"node-1","local-hostname":"node-1","local_hostname":"node-1","name":"mine",` +
			`"public_keys":{"key-000":"ssh-ed25519 AAAA a","key-000+":"ssh-rsa CCCC","key-001":"ssh-ed25519 BBBB b"},"uuid":"i-1"}`),
	} {
		if got := contents(t, filepath.Join(out, "openstack/latest", name)); !bytes.Equal(got, want) {
			t.Errorf("%s is %.400q", name, got)
		}
	}
}

func utf16File(text string) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
	return data
}

func fatVolume(t *testing.T, bits int, size int64, files map[string][]byte) []byte {
	volume := sparseFile(t, size)
	tool(t, "", "mkfs.vfat", "-F", fmt.Sprint(bits), "-s", "1", volume)
	made := map[string]bool{".": true}
	for name, data := range files {
		for _, dir := range []string{"EFI", path.Dir(name)} {
			if !made[dir] {
				made[dir] = true
				tool(t, "", "mmd", "-i", volume, "::"+dir)
			}
		}
		tool(t, "", "mcopy", "-i", volume, fileOf(t, data), "::"+name)
	}
	return contents(t, volume)
}

func TestLoader(t *testing.T) {
	type files = map[string][]byte
	program := []byte("MZ")
	crowded := files{"EFI/almalinux/BOOTX64.CSV": utf16File("gone.efi,Old,,\nA-Long-Loader-x64.efi,Alma\x1b Linux é,,x\n"), "EFI/almalinux/a-long-loader-x64.efi": program}
	for i := range 12 {
		crowded[fmt.Sprintf("EFI/almalinux/a file that fills the folder %d", i)] = program
	}
	debian := files{"EFI/BOOT/BOOTX64.EFI": program, "EFI/debian/shimx64.efi": program, "EFI/debian/BOOTX64.CSV": utf16File("\ufeffshimx64.efi,debian,,Text\r\n")}
	for name, test := range map[string]struct {
		bits       int
		size       int64
		files      files
		arch       string
		want       string
		hasDefault bool
	}{
		"CSV on FAT16":        {16, 4 * mib, debian, "amd64", `debian \EFI\debian\shimx64.efi`, true},
		"long names on FAT12": {12, mib, crowded, "", `Alma Linux é \EFI\almalinux\a-long-loader-x64.efi`, false},
		"long names on FAT32": {32, 34 * mib, crowded, "", `Alma Linux é \EFI\almalinux\a-long-loader-x64.efi`, false},
		"CSV names nothing":   {12, mib, files{"EFI/boot/bootx64.efi": program, "EFI/x/BOOTX64.CSV": utf16File("gone.efi,x,,")}, "", `hostd \EFI\BOOT\BOOTX64.EFI`, true},
		"only shim and GRUB":  {12, mib, files{"EFI/debian/grubx64.efi": program, "EFI/debian/shimx64.efi": program}, "", `hostd \EFI\debian\shimx64.efi`, false},
		"arm64":               {12, mib, files{"EFI/BOOT/BOOTAA64.EFI": program}, "arm64", `hostd \EFI\BOOT\BOOTAA64.EFI`, true},
		"another processor's": {12, mib, debian, "arm64", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			image := partitioned(t, test.size+4*mib, fmt.Sprintf("label: gpt\nstart=2048,size=1M\nstart=4096,size=%d,type=U,uuid=00112233-4455-6677-8899-aabbccddeeff\n", test.size/512))
			put(t, image, 2*mib, fatVolume(t, test.bits, test.size, test.files))
			options := writeOptions(t, image)
			options.Arch = test.arch
			plan, err := PlanWrite(t.Context(), openDisk(t, sparseFile(t, gib), 512), options)
			check(t, err)
			loader, err := plan.Loader()
			if test.want == "" {
				wantError(t, err, api.CodeImageInvalid, "BOOTAA64.EFI")
				return
			}
			check(t, err)
			if loader.Label+" "+loader.Path != test.want || loader.HasDefault != test.hasDefault ||
				loader.Partition != 2 || loader.FirstLBA != 4096 || loader.Sectors != uint64(test.size/512) ||
				fmt.Sprintf("%x", loader.PartitionGUID) != "33221100554477668899aabbccddeeff" {
				t.Errorf("got %+v", loader)
			}
		})
	}
	t.Run("MBR", func(t *testing.T) {
		image := partitioned(t, 3*mib, "label: dos\nlabel-id: 0x12345678\n2048,1M,ef\n")
		put(t, image, mib, fatVolume(t, 12, mib, debian))
		loader, err := deploy(t, openDisk(t, sparseFile(t, gib), 512), writeOptions(t, image)).Loader()
		if check(t, err); loader.MBRSignature != 0x12345678 || loader.Partition != 1 || loader.PartitionGUID != [16]byte{} {
			t.Errorf("got %+v", loader)
		}
	})
	t.Run("damaged", func(t *testing.T) {
		good, random := fatVolume(t, 12, mib, debian)[:40000], rand.New(rand.NewPCG(1, 2))
		for range 2000 {
			bad := bytes.Clone(good)
			bad[11+random.IntN(40)] = byte(random.Uint32())
			for range 50 {
				bad[random.IntN(len(bad))] = byte(random.Uint32())
			}
			if loader, err := esp.Find(bytes.NewReader(bad), ""); err == nil && !strings.HasPrefix(loader.Path, `\EFI\`) {
				t.Fatalf("got %+v", loader)
			}
		}
	})
}
