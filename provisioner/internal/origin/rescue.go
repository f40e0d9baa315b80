package origin

import (
	"cmp"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// Rescue finds and checks the image of a request to rescue a host, and gives the rescue an id.
func (f Finder) Rescue(id string, request api.Rescue, h *record.Host) (*record.Rescue, error) {
	if request.Image == "" {
		return nil, api.Errorf(api.CodeInvalid, "name the image to boot: a URL or the name of an image")
	}
	from, err := f.resolve(request.Image, request.Checksum)
	switch {
	case err != nil:
		return nil, err
	case IsURL(request.Image):
		from.Netboot, from.Live = request.Netboot, request.Initrd == ""
	case request.Initrd != "" || request.InitrdChecksum != "":
		return nil, api.Errorf(api.CodeInvalid, "give an initrd only with the URL of a kernel; a named image has its own")
	default:
		from.KernelArgs = strings.TrimSpace(from.KernelArgs + " " + request.KernelArgs)
	}
	if err := cmp.Or(h.CheckRescueKind(from.Kind()), validate.Netboot(from.Kind(), from.Netboot), f.Check(from, true)); err != nil {
		return nil, err
	}
	return &record.Rescue{
		ID: id, Image: record.WithoutQuery(request.Image), Kind: from.Kind(), Origin: record.Seal(f.Key, id, from), AllowUnbootable: request.AllowUnbootable,
	}, nil
}

// RescueOfKind is Rescue for a preview, which names an image, or gives the kind of a URL, or neither.
func (f Finder) RescueOfKind(id string, o api.ActionOptions, h *record.Host) (*record.Rescue, error) {
	if o.Image != "" && !IsURL(o.Image) {
		return f.Rescue(id, api.Rescue{Image: o.Image}, h)
	}
	return &record.Rescue{ID: id}, h.CheckRescueKind(cmp.Or(o.ImageKind, h.RescueKind()))
}
