package netboot

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
)

// A script holds only the boot listener's address, a boot's URL and the kernel
// arguments, each checked against a strict grammar where it enters the daemon.
// Nothing that a machine or a user says of a host goes into one.

// dialect is the language of a boot loader.
type dialect struct {
	// agent is a format, of the boot's HOST:PORT, its path and the kernel arguments.
	agent string
	disk  string
}

// Under UEFI, an older iPXE hands the kernel only the initrds that initrd= names.
// The retries ride out a switch that blocks the port for a while. Firmware takes
// "exit 0" for a boot that worked, and stops at its menu.
var ipxe = dialect{
	agent: `#!ipxe
set tries:int32 0
:fetch
imgfree
kernel http://%[1]s/%[2]s/vmlinuz initrd=initrd.img initrd=boot.cpio %[3]s || goto retry
initrd http://%[1]s/%[2]s/initrd.img || goto retry
initrd http://%[1]s/%[2]s/boot.cpio || goto retry
boot || exit 1
:retry
inc tries
iseq ${tries} 30 && exit 1 ||
sleep 5
goto fetch
`,
	disk: `#!ipxe
iseq ${platform} pcbios && sanboot --no-describe --drive 0x80 ||
exit 1
`,
}

// GRUB's paths name no device, so it keeps to the protocol that it came by.
// Its exit cannot report a failure, and some firmware then stops at its
// menu, so the disk's own loader is tried first.
var grub = dialect{
	agent: `echo Loading the hostd agent
linux /%[2]s/vmlinuz %[3]s
initrd /%[2]s/initrd.img /%[2]s/boot.cpio
boot
exit
`,
	disk: `set efi=x64
if [ "$grub_cpu" = arm64 ]; then
	set efi=aa64
fi
function start {
	if [ -f "$1" ]; then
		regexp --set=1:root '^\((.*)\)' "$1"
		chainloader "$1"
		boot
	fi
}
for part in (hd*,*); do
	start $part/EFI/BOOT/boot$efi.efi
	for folder in $part/EFI/*; do
		start "$folder/shim$efi.efi"
	done
done
exit
`,
}

// grubEntryPath is where Debian's signed network GRUB looks for its script.
const grubEntryPath = "grub/grub.cfg"

// grubEntry is the same for all machines, and makes each say who it is. GRUB
// cannot escape a URL, so a serial number with odd characters is left out.
const grubEntry = `smbios --type 1 --get-uuid 8 --set uuid
smbios --type 1 --get-string 7 --set text
regexp --set=1:serial '^([A-Za-z0-9._-]+)$' "$text"
source "` + grubRoute + `$net_default_mac,$grub_cpu,$uuid,$serial"
exit
`

// grubFields splits what grubEntry puts after grubRoute.
func grubFields(machine string) (said [4]string) {
	copy(said[:], strings.SplitN(machine, ",", len(said)))
	return said
}

var errNoScript = errors.New("the boot script cannot be served; see hostd's log")

// scriptFor takes the machine's MAC, architecture, UUID and serial number.
func (s *Service) scriptFor(ctx context.Context, d dialect, said [4]string) (string, error) {
	m, err := parseMachine(said[0], said[1], said[2], said[3])
	if err != nil {
		return "", errNoFile
	}
	plan := s.boots.Plan(m)
	script, err := d.script(plan)
	if err != nil {
		s.Warn("cannot serve a boot script", "mac", m.MAC, "error", err)
		return "", errNoScript
	}
	plan.Reached(ctx, api.BootScriptFetched)
	return script, nil
}

func (d dialect) script(plan provisioner.BootPlan) (string, error) {
	if !plan.Agent {
		return d.disk, nil
	}
	files, err := plan.Files()
	if err != nil {
		return "", err
	}
	defer files.Ramdisk.Close()
	address, path, _ := strings.Cut(strings.TrimPrefix(files.URL, "http://"), "/")
	return fmt.Sprintf(d.agent, address, path, strings.Join(files.Ramdisk.KernelArgs(), " ")), nil
}

var (
	archNames     = map[string]string{"amd64": "amd64", "x86_64": "amd64", "arm64": "arm64"}
	serialPattern = regexp.MustCompile(`^[ -~]{1,128}$`)
)

// parseMachine needs a MAC, and drops whatever else it cannot use.
func parseMachine(mac, arch, id, serial string) (m provisioner.Machine, err error) {
	if m.MAC, err = api.ParseMAC(strings.ReplaceAll(strings.ToLower(mac), "%3a", ":")); err != nil {
		return m, err
	}
	m.Arch = archNames[arch]
	if parsed, err := uuid.Parse(id); err == nil {
		m.UUID = parsed.String()
	}
	if serialPattern.MatchString(serial) {
		m.Serial = strings.TrimSpace(serial)
	}
	return m, nil
}
