package grub

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func volumeOf(number int, uuid string, files fs.FS) Volume {
	return Volume{Partition: number, Filesystem: Ext4, UUID: uuid, Label: "label-" + uuid, Mount: func() (fs.FS, error) { return files, nil }}
}

// disk has an EFI system partition with the UUID "esp" and a root with "root". A name starts with its partition's number.
func disk(files map[string]string) []Volume {
	on := map[byte]fstest.MapFS{'1': {}, '2': {}}
	for name, text := range files {
		on[name[0]][name[2:]] = &fstest.MapFile{Data: []byte(text)}
	}
	return []Volume{volumeOf(1, "esp", on['1']), volumeOf(2, "root", on['2'])}
}

var shim = Loader{Partition: 1, Path: `\EFI\os\shimx64.efi`}

func outcome(volumes []Volume, loader Loader) string {
	kernel, err := Find(volumes, loader, "amd64")
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprintf("%s %s %s", kernel.Image, kernel.Initrds, kernel.CommandLine)
}

// These were written by the distributions' own tools. u-root, which the agent depends on, keeps them for its tests.
func TestInstalledSystems(t *testing.T) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/u-root/u-root").Output()
	expect.NoError(t, err)
	for _, c := range []struct {
		volumes []string
		loader  Loader
		want    string
	}{
		{[]string{"debian_10_4_installed"}, Loader{}, "/boot/vmlinuz-4.19.0-9-amd64 on partition 1 [/boot/initrd.img-4.19.0-9-amd64 on partition 1] " +
			"BOOT_IMAGE=/boot/vmlinuz-4.19.0-9-amd64 root=UUID=39ec20e2-83f5-44ce-8671-f31ce0856377 ro console=ttyS0 quiet"},
		{[]string{"ubuntu_16_04_boot"}, Loader{}, "/vmlinuz-4.10.0-42-generic.efi.signed on partition 1 [/initrd.img-4.10.0-42-generic on partition 1] " +
			"BOOT_IMAGE=/vmlinuz-4.10.0-42-generic.efi.signed root=/dev/mapper/ubuntu--vg-root ro quiet splash vt.handoff=7"},
		{[]string{"rhel_7_8_installed"}, Loader{}, "/vmlinuz-3.10.0-1127.el7.x86_64 on partition 1 [/initramfs-3.10.0-1127.el7.x86_64.img on partition 1] " +
			"BOOT_IMAGE=/vmlinuz-3.10.0-1127.el7.x86_64 root=/dev/mapper/rhel-root ro crashkernel=auto spectre_v2=retpoline " +
			"rd.lvm.lv=rhel/root rd.lvm.lv=rhel/swap LANG=en_US.UTF-8 console=ttyS0,9600"},
		{[]string{"CentOS_7_x86_64_DVD_1810_efi_install_sda1", "CentOS_7_x86_64_DVD_1810_efi_install_sda2"}, Loader{1, `\EFI\centos\shimx64.efi`},
			"/vmlinuz-3.10.0-957.el7.x86_64 on partition 2 [/initramfs-3.10.0-957.el7.x86_64.img on partition 2] BOOT_IMAGE=/vmlinuz-3.10.0-957.el7.x86_64 " +
				"root=/dev/mapper/centos-root ro crashkernel=auto rd.lvm.lv=centos/root rd.lvm.lv=centos/swap console=ttyS0,115200,8n1 LANG=en_US.UTF-8"},
		{[]string{"CentOS_8_Stream_x86_64_blscfg_sda1"}, Loader{1, `\EFI\centos\shimx64.efi`}, "/boot/vmlinuz-5.18.0 on partition 1 [/boot/initramfs-5.18.0.img on partition 1] " +
			"BOOT_IMAGE=/boot/vmlinuz-5.18.0 root=UUID=d0be5cb9-622d-42d5-a531-674aaa120309 ro crashkernel=auto rhgb quiet console=ttyS1,57600n8"},
		{[]string{"qubes_3_2_boot"}, Loader{}, `error: hostd does not know GRUB's command "multiboot"`},
	} {
		var volumes []Volume
		for i, name := range c.volumes {
			dir := filepath.Join(strings.TrimSpace(string(module)), "pkg/boot/grub/testdata_new", name)
			uuid, err := os.ReadFile(filepath.Join(dir, "UUID"))
			expect.NoError(t, err)
			files := os.DirFS(dir)
			if config, err := fs.ReadFile(files, "grub/grub.cfg"); err == nil { // u-root has added a command of its own to Ubuntu's
				files = fstest.MapFS{"grub/grub.cfg": {Data: bytes.ReplaceAll(config, []byte("devicetree"), []byte("#"))}}
			}
			volumes = append(volumes, volumeOf(i+1, strings.TrimSpace(string(uuid)), files))
		}
		if got := outcome(volumes, c.loader); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.volumes[0], got, c.want)
		}
	}
}

func TestScripts(t *testing.T) {
	const menu = `
menuentry 'First one' --class os { linux /a; }
submenu More --id more {
	menuentry Second { linux /b $shared $private; }
	menuentry --id=third Third { linux /c; }
}`
	for script, want := range map[string]string{
		"search --label label-root --set root\nlinux /vmlinuz rw\ninitrd /ucode /initrd\nboot": "/vmlinuz on partition 2 [/ucode on partition 2 /initrd on partition 2] BOOT_IMAGE=/vmlinuz rw",
		"search --set=dev -u ROOT; linux ($dev)/k; boot":                                       "/k on partition 2",
		"search.file /marker root; linux /k; boot":                                             "/k on partition 2",
		"set root='hd0,gpt2'; linux /../../k; boot":                                            "/k on partition 2",
		`a="1 2"; linux /k $a "x=$a" $none ds=nocloud\;s=y # no` + "\nboot":                    `BOOT_IMAGE=/k 1 2 "x=1 2" ds=nocloud;s=y`,
		"function f\n{ linux /$2; }; f a b; boot":                                              "/b on",
		`if [ a = b -a c = d -o 2 -lt 10 ]; then linux /y; else linux /n; fi; boot`:            "/y on",
		`if [ ! -f /none -a -s (hd0,2)/marker ]; then linux /y; fi; boot`:                      "/y on",
		`if [ fwsetup --is-supported ]; then linux /y; fi; boot`:                               "/y on",
		`if [ ! insmod bli ]; then linux /n; else linux /y; fi; boot`:                          "/y on",
		`if false; then linux /n; elif [ "$none" ]; then linux /n; else linux /y; fi; boot`:    "/y on",

		menu:                              "/a on",
		"set default=9" + menu:            "/a on",
		"set default=gone" + menu:         "/a on",
		"set default='1>1'" + menu:        "/c on",
		"set default=more\\>third" + menu: "/c on",
		"default=More; shared=s; private=p; export shared" + menu: "BOOT_IMAGE=/b s",

		"":                                       "starts no kernel",
		"menuentry W { chainloader /w.efi; }":    `does not know GRUB's command "chainloader"`,
		"menuentry E { echo; }":                  `entry "E" starts no Linux kernel`,
		"for a in b; do echo; done":              `does not know GRUB's command "for"`,
		"search --fs-uuid --set=root other":      "fits 0 of the root disk's partitions",
		"linux (hd1,gpt2)/k":                     `"hd1,gpt2" is not a partition of the root disk`,
		"linux (http,example.com)/k":             "is not a partition of the root disk",
		"linux (hd0,7)/k":                        "no partition 7",
		`linux /k 'a"b'`:                         "has a quote or a backslash",
		"[ /a -nt /b ]":                          "does not understand GRUB's test",
		"[ ( a ) ]":                              "does not understand GRUB's test",
		"if true; then":                          `"fi" is missing`,
		"echo 'a":                                "a quote is not closed",
		"source $prefix/grub.cfg":                "nests more than 32 deep",
		strings.Repeat("if ", 100):               "nests more than 32 deep",
		"a=x\n" + strings.Repeat("a=$a$a\n", 60): "takes too long",
		strings.Repeat("echo\n", maxCommands+1):  "takes too long",
		strings.Repeat("#", maxScriptBytes+1):    "the limit is 1048576",
		"source (hd0,2)/":                        "is not a regular file",
	} {
		got := outcome(disk(map[string]string{"1/EFI/os/grub.cfg": script, "2/marker": "x"}), shim)
		if !strings.Contains(got, want) || strings.HasPrefix(want, "BOOT_IMAGE") && !strings.HasSuffix(got, want) {
			t.Errorf("%.200s\n got %s\nwant %s", script, got, want)
		}
	}
}

func TestBootLoaderEntries(t *testing.T) {
	files := map[string]string{
		"1/EFI/os/grub.cfg": "search --no-floppy --fs-uuid --set=dev root\nset prefix=($dev)/grub2\nexport $prefix\nconfigfile $prefix/grub.cfg",
		"2/grub2/grub.cfg":  "load_env -f ${config_directory}/grubenv\nset default=\"${saved_entry}\"\nsearch --fs-uuid --set=root root\nblscfg",
	}
	for _, version := range []string{"0-rescue", "5.9.1-1.el9", "5.14.0-70.el9", "5.14.0-162.el9", "5.14-900.el9"} {
		files["2/loader/entries/id-"+version+".conf"] = fmt.Sprintf("title OS %s\nlinux /k-%[1]s\ninitrd /i $tuned_initrd\noptions $kernelopts\noptions last", version)
	}
	for saved, version := range map[string]string{"": "5.14.0-162.el9", "1": "5.14.0-70.el9", "id-5.9.1-1.el9": "5.9.1-1.el9", "OS 0-rescue": "0-rescue"} {
		files["2/grub2/grubenv"] = "# GRUB Environment Block\nsaved_entry=" + saved + "\nkernelopts=root=/dev/x ro\n####"
		want := fmt.Sprintf("/k-%s on partition 2 [/i on partition 2] BOOT_IMAGE=/k-%[1]s root=/dev/x ro last", version)
		if got := outcome(disk(files), shim); got != want {
			t.Errorf("with %q saved:\n got %s\nwant %s", saved, got, want)
		}
	}
}

func TestWhichConfigIsRead(t *testing.T) {
	removable := Loader{1, `\EFI\BOOT\BOOTX64.EFI`}
	for _, c := range []struct {
		loader      Loader
		files, want string
	}{
		{shim, "1/EFI/os/grub.cfg 1/EFI/other/grub.cfg 2/boot/grub/grub.cfg", "/1/EFI/os/grub.cfg on"},
		{removable, "1/EFI/BOOT/grubx64.efi 1/EFI/os/grub.cfg 2/boot/grub/grub.cfg", "/1/EFI/os/grub.cfg on"},
		{removable, "1/EFI/BOOT/grubx64.efi 2/boot/grub/grub.cfg", "/2/boot/grub/grub.cfg on"},
		{removable, "1/EFI/BOOT/BOOTX64.EFI 2/boot/grub/grub.cfg", "has no GRUB beside it"},
		{Loader{}, "1/EFI/os/grub.cfg 2/grub2/grub.cfg", "/2/grub2/grub.cfg on"},
		{Loader{}, "1/grub/grub.cfg 2/boot/grub/grub.cfg", "could read either"},
		{Loader{}, "2/vmlinuz", "has no grub.cfg"},
	} {
		files := map[string]string{}
		for name := range strings.FieldsSeq(c.files) {
			files[name] = "linux /" + name + "; boot"
		}
		if got := outcome(disk(files), c.loader); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.files, got, c.want)
		}
	}
}

// KIWI, which builds the cloud images of Rocky Linux and Fedora, links boot to the top of a boot partition.
func TestLinkToAFolderIsNoSecondConfig(t *testing.T) {
	dir := t.TempDir()
	expect.NoError(t, os.CopyFS(dir, fstest.MapFS{"grub2/grub.cfg": {Data: []byte("linux /k; boot")}}))
	expect.NoError(t, os.Symlink(".", filepath.Join(dir, "boot")))
	root, err := os.OpenRoot(dir)
	expect.NoError(t, err)
	defer root.Close()
	if got := outcome([]Volume{volumeOf(1, "boot", root.FS())}, Loader{}); !strings.HasPrefix(got, "/k on") {
		t.Error(got)
	}
}

func TestUbuntuGetsTheInitrdThatItKeepsInReserve(t *testing.T) {
	const script = `load_env
if [ "$initrdfail" = 1 ]; then next_entry="$prev_entry"; fi
default="$next_entry"
menuentry Other { linux /other; }
menuentry Ubuntu { if [ "$initrdfail" = 1 ]; then linux /k; initrd /i; else linux /k panic=-1; fi; }`
	got := outcome(disk(map[string]string{"1/EFI/os/grub.cfg": script, "1/EFI/os/grubenv": "initrdfail=\nnext_entry=1"}), shim)
	if want := "/k on partition 1 [/i on partition 1] BOOT_IMAGE=/k"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestProbeAgreesWithMkfs(t *testing.T) {
	const id = "0a1b2c3d-1111-4222-8333-444455556666"
	for command, want := range map[string]Volume{
		"mkfs.ext4 -q -L root -U " + id:      {Filesystem: Ext4, UUID: id, Label: "root"},
		"mkfs.xfs -q -L root -m uuid=" + id:  {Filesystem: XFS, UUID: id, Label: "root"},
		"mkfs.btrfs -q -L root -U " + id:     {Filesystem: Btrfs, UUID: id, Label: "root"},
		"mkfs.vfat -F 16 -n ESP -i 0A1B2C3D": {Filesystem: FAT, UUID: "0a1b-2c3d", Label: "ESP"},
		"mkfs.vfat -F 32 -n ESP -i 0A1B2C3D": {Filesystem: FAT, UUID: "0a1b-2c3d", Label: "ESP"},
		"mkswap":                             {},
	} {
		t.Run(command, func(t *testing.T) {
			words := strings.Fields(command)
			f, err := os.Create(filepath.Join(t.TempDir(), "partition"))
			expect.NoError(t, err)
			defer f.Close()
			expect.NoError(t, f.Truncate(320<<20))
			testtool.Run(t, words[0], append(words[1:], f.Name())...)
			if got, known := Probe(0, f); known != (want.Filesystem != "") || got.Filesystem != want.Filesystem || got.UUID != want.UUID || got.Label != want.Label {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

// A panic would end the agent, and cost the wait for its answer.
func FuzzFind(f *testing.F) {
	f.Add("search -s r -l label-root\nif [ ! -e /a -o $? -ge 1 ]; then load_env --file=/e x; blscfg; fi\nsubmenu a { menuentry b { linux \"$1\"; }\n}", "linux /k\noptions ${a}")
	f.Fuzz(func(t *testing.T, script, entry string) {
		kernel, err := Find(disk(map[string]string{"1/EFI/os/grub.cfg": script, "1/loader/entries/a.conf": entry, "1/e": entry}), shim, "amd64")
		if err == nil {
			if _, _ = kernel.Image.CopyTo(io.Discard, 1); strings.HasPrefix(kernel.Image.path+"/", "../") {
				t.Errorf("%s is outside its volume", kernel.Image)
			}
		}
	})
}
