package validate

import (
	"regexp"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// kernelArg has no character that iPXE or, between single quotes, GRUB would act on. Its
// first character keeps it from being one of iPXE's separators, options or comments.
var kernelArg = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.,:;=/+@%?&~!\[\]-]*$`)

// Netboot checks what goes with an image of a kind. It is all that lets a user's text into a boot script.
func Netboot(kind api.ImageKind, n api.Netboot) error {
	switch {
	case kind != api.ImageNetboot && n != api.Netboot{}:
		return api.Errorf(api.CodeInvalid, "an initrd and kernel arguments go only with a kernel, which is an image of the kind netboot")
	case kind == api.ImageNetboot && n.Initrd == "":
		return api.Errorf(api.CodeInvalid, "a netboot image needs the URL of an initrd")
	}
	if err := ShortText("the kernel's command line", n.KernelArgs); err != nil {
		return err
	}
	for i, arg := range strings.Fields(n.KernelArgs) {
		if !kernelArg.MatchString(arg) { // it is not quoted, since it can be a password
			return api.Errorf(api.CodeInvalid, "kernel argument %d must start with a letter or a digit, and hold only those and %s", i+1, "_.,:;=/+@%?&~![]-")
		}
	}
	return nil
}

// BootOnce checks a request to pick the next boot's device.
func BootOnce(b api.BootOnce) error {
	if b.Hard && !b.Reboot {
		return api.Errorf(api.CodeInvalid, "hard goes only with reboot")
	}
	return OneOf("device", b.Device, api.BootDisk, api.BootNetwork, api.BootCD, api.BootSetup)
}
