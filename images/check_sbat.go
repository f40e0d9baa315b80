package images

import (
	"io"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/esp"
	"github.com/hostd-project/hostd/images/internal/sbat"
	"github.com/hostd-project/hostd/images/internal/table"
)

// checkSBAT refuses an image whose shim, or the GRUB that this starts, is older than the machine's
// level allows. Only shim enforces a level, so any other loader passes, as does whatever cannot be read.
func checkSBAT(image io.ReaderAt, use Use) error {
	t, err := table.Read(image)
	if err != nil {
		return nil //nolint:nilerr // there is no loader to judge
	}
	loader, err := findLoader(image, t, use.Arch)
	if err != nil {
		return nil //nolint:nilerr // likewise
	}
	volume := io.NewSectionReader(image, int64(loader.FirstLBA)*t.SectorSize, int64(loader.Sectors)*t.SectorSize)
	folder := loader.Path[:strings.LastIndex(loader.Path, `\`)+1]
	for i, path := range []string{loader.Path, folder + esp.GRUBName(use.Arch)} {
		var generations string
		if file, err := esp.Open(volume, path); err == nil {
			generations = sbat.Generations(file)
		}
		if i == 0 && !sbat.IsShim(generations) {
			break
		}
		if has, needs, revoked := sbat.Revoked(generations, use.SBATLevel); revoked {
			return api.Errorf(api.CodeImageInvalid, "the image would not boot with Secure Boot: its %#.200q is SBAT generation %#.80q, and the machine, once it has booted "+
				"the ramdisk, requires %#.80q; use an image with newer loaders, turn Secure Boot off, or pass --allow-unbootable to write it anyway", path, has, needs)
		}
	}
	return nil
}
