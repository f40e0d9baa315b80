package images

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// Linux takes 2,048 bytes, and boot loaders add some of their own.
const maxKernelLineBytes = 1536

var kernelArgPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.,:=/+@-]*$`)

// kernelArgs puts the defaults before the operator's arguments, which so win.
func kernelArgs(arch ramdiskArch, extra []string) []string {
	args := []string{"console=tty0"}
	// Linux uses only the first of several serial consoles.
	if !slices.ContainsFunc(extra, func(arg string) bool { return strings.HasPrefix(arg, "console=") && arg != "console=tty0" }) {
		args = append(args, "console="+arch.serial+",115200")
	}
	// With a synchronous scan, a controller's disks exist once its driver has loaded.
	return append(append(args, "quiet", "scsi_mod.scan=sync"), extra...)
}

func checkKernelArgs(args []string) error {
	if n := len(strings.Join(args, " ")); n > maxKernelLineBytes {
		return api.Errorf(api.CodeInvalid, "the kernel arguments take %d bytes, and the limit is %d", n, maxKernelLineBytes)
	}
	for _, arg := range args {
		if !kernelArgPattern.MatchString(arg) {
			return api.Errorf(api.CodeInvalid, "the kernel argument %q must start with a letter or digit, and hold only those and _.,:=/+@-", arg)
		}
		if key, _, _ := strings.Cut(arg, "="); key == "rdinit" || key == "initrd" || key == "noinitrd" {
			return api.Errorf(api.CodeInvalid, "the kernel argument %q would keep the agent from starting", arg)
		}
	}
	return nil
}
