package sim

import (
	"context"
	"os"
	"path/filepath"

	"github.com/hostd-project/hostd/images"
)

// BuildRamdisk writes a ramdisk that light machines boot. Its layout is real,
// and its kernel, boot loaders and agent are placeholders.
func BuildRamdisk(dir string) error {
	scratch, err := os.MkdirTemp("", "hostsim-ramdisk-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	part := filepath.Join(scratch, "placeholder")
	if err := os.WriteFile(part, []byte("A placeholder from hostsim. Real machines cannot boot it.\n"), 0o600); err != nil {
		return err
	}
	return images.BuildRamdisk(context.Background(), images.RamdiskInputs{
		Agent: part, Kernel: part, Shim: part, GRUB: part, IPXEBIOS: part, IPXEEFI: part, GRUBNet: part,
	}, dir)
}
