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
// Nothing else that a machine or a user says goes into one.

// dialect is the language of a boot loader.
type dialect struct {
	// agent and rescue are the scripts that boot those. Each is a format string that takes the boot listener's
	// HOST:PORT, the boot's path and the kernel arguments.
	agent, rescue string
	// quote goes around each of a rescue's kernel arguments.
	quote string
	// disk is the script that boots from the local disk.
	disk string
}

// Under UEFI, an older iPXE hands the kernel only the initrds that initrd= names.
var ipxe = dialect{
	agent: ipxeBoots(`kernel http://%[1]s/%[2]s/vmlinuz initrd=initrd.img initrd=boot.cpio %[3]s || goto retry
initrd http://%[1]s/%[2]s/initrd.img || goto retry
initrd http://%[1]s/%[2]s/boot.cpio || goto retry`),
	rescue: ipxeBoots(`kernel http://%[1]s/%[2]s/vmlinuz initrd=initrd.img %[3]s || goto retry
initrd http://%[1]s/%[2]s/initrd.img || goto retry`),
	disk: `#!ipxe
iseq ${platform} pcbios && sanboot --no-describe --drive 0x80 ||
exit 1
`,
}

// ipxeBoots returns a script around the lines that fetch a system. It retries, because a switch may block the port
// for a while. It exits with 1, because after "exit 0" firmware assumes that the boot worked and stops at its menu.
func ipxeBoots(fetch string) string {
	return `#!ipxe
set tries:int32 0
:fetch
imgfree
` + fetch + `
boot || exit 1
:retry
inc tries
iseq ${tries} 30 && exit 1 ||
sleep 5
goto fetch
`
}

// The paths name no device, so GRUB fetches them by the protocol that it was loaded with. GRUB's exit cannot
// report a failure, and some firmware then stops at its menu. So the disk script starts the disk's own
// loader if it can find one.
var grub = dialect{
	agent: `echo Loading the hostd agent
linux /%[2]s/vmlinuz %[3]s
initrd /%[2]s/initrd.img /%[2]s/boot.cpio
boot
exit
`,
	rescue: `echo Loading the rescue system
linux /%[2]s/vmlinuz %[3]s
initrd /%[2]s/initrd.img
boot
exit
`,
	quote: "'",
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

// grubEntry is the first script of every machine. It fetches a second one, whose path identifies the
// machine. GRUB cannot escape a URL, so a serial number with unusual characters is left out.
const grubEntry = `smbios --type 1 --get-uuid 8 --set uuid
smbios --type 1 --get-string 7 --set text
regexp --set=1:serial '^([A-Za-z0-9._-]+)$' "$text"
source "` + grubRoute + `$net_default_mac,$grub_cpu,$uuid,$serial"
exit
`

// grubFields splits what grubEntry puts after grubRoute.
func grubFields(machine string) (identity [4]string) {
	copy(identity[:], strings.SplitN(machine, ",", len(identity)))
	return identity
}

var errNoScript = errors.New("the boot script cannot be served; see hostd's log")

// scriptFor returns the script of the machine whose MAC, architecture, UUID and serial number are in
// identity.
func (s *Service) scriptFor(ctx context.Context, d dialect, identity [4]string) (string, error) {
	m, err := parseMachine(identity[0], identity[1], identity[2], identity[3])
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
	if plan.Rescue {
		folder, args, err := plan.RescueKernel()
		for i, arg := range args {
			args[i] = d.quote + arg + d.quote
		}
		return fill(d.rescue, folder, args), err
	}
	if !plan.Agent {
		return d.disk, nil
	}
	files, err := plan.Files()
	if err != nil {
		return "", err
	}
	defer files.Ramdisk.Close()
	return fill(d.agent, files.URL, files.Ramdisk.KernelArgs()), nil
}

// fill completes a script with the URL of its files' folder, and the kernel's arguments.
func fill(script, folder string, args []string) string {
	address, path, _ := strings.Cut(strings.TrimPrefix(folder, "http://"), "/")
	return fmt.Sprintf(script, address, path, strings.Join(args, " "))
}

var (
	archNames     = map[string]string{"amd64": "amd64", "x86_64": "amd64", "arm64": "arm64"}
	serialPattern = regexp.MustCompile(`^[ -~]+$`)
)

// parseMachine fails on a bad MAC. It leaves out any other field that is not valid.
func parseMachine(mac, arch, id, serial string) (m provisioner.Machine, err error) {
	if m.MAC, err = api.ParseMAC(strings.ReplaceAll(strings.ToLower(mac), "%3a", ":")); err != nil {
		return m, err
	}
	m.Arch = archNames[arch]
	if parsed, err := uuid.Parse(id); err == nil {
		m.UUID = parsed.String()
	}
	if len(serial) <= 128 && serialPattern.MatchString(serial) {
		m.Serial = strings.TrimSpace(serial)
	}
	return m, nil
}
