package images

import (
	"io"

	"github.com/hostd-project/hostd/api"
)

// checkKernel refuses a file that no network loader would start on the machine.
func checkKernel(file io.ReaderAt, use Use) error {
	head := make([]byte, 4096)
	_, _ = file.ReadAt(head, 0) // a short file has no header, and the caller reports a failed read
	switch arch := kernelArch(head); {
	case use.AllowUnbootable:
	case arch == "":
		return api.Errorf(api.CodeImageInvalid, "the file is not a Linux kernel that a network loader starts; "+
			"give the URL of a vmlinuz, or pass --allow-unbootable to boot it anyway")
	case use.Arch != "" && arch != use.Arch:
		return api.Errorf(api.CodeImageInvalid, "the kernel is for %s, and the machine is %s", arch, use.Arch)
	}
	return nil
}

// kernelArch returns the architecture of a bzImage or an EFI program, or "".
func kernelArch(head []byte) string {
	if string(head[0x202:0x206]) == "HdrS" {
		return "amd64"
	}
	for name, arch := range ramdiskArchs {
		if arch.checkEFI(head) == nil {
			return name
		}
	}
	return ""
}
