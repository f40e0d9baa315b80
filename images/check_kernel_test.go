package images

import (
	"bytes"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestAKernelMustSuitItsMachine(t *testing.T) {
	bzImage, arm := make([]byte, 1024), make([]byte, 1024)
	copy(bzImage[0x202:], "HdrS")
	copy(arm, "MZ")
	copy(arm[60:], "\x40\x00\x00\x00PE\x00\x00\x64\xaa")
	judge := func(file []byte, use Use) error { return checkKernel(bytes.NewReader(file), use) }

	expect.NoError(t, judge(bzImage, Use{Arch: "amd64"}))
	expect.NoError(t, judge(arm, Use{Arch: "arm64"}))
	expect.NoError(t, judge(arm, Use{}))
	expect.Code(t, judge(arm, Use{Arch: "amd64"}), api.CodeImageInvalid, "for arm64, and the machine is amd64")
	expect.Code(t, judge([]byte("#!ipxe\nshell\n"), Use{}), api.CodeImageInvalid, "not a Linux kernel")
	expect.NoError(t, judge([]byte("a kernel of another kind"), Use{AllowUnbootable: true}))
}
