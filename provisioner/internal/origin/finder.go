package origin

import (
	"cmp"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// Finder finds images for one caller.
type Finder struct {
	Policy
	State *record.State
	Key   record.Key
	// Scope is where a bare name is looked up.
	Scope api.Scope
	// Confined marks a tenant's call. Fetched says that hostd, and not a backend, may have to download the image.
	Confined, Fetched bool
	// Resolved, if it is set, is what the request's image meant when a rollout was made.
	Resolved *record.Origin
}

// Of finds and checks the image of a request, which for a rebuild can be that of base.
// If it is Unverified, the caller puts the id of its deployment there.
func (f Finder) Of(request api.Provision, base *record.Deployment) (from record.Origin, err error) {
	switch {
	case request.Image != "":
		from, err = f.resolve(request.Image, request.Checksum)
		if IsURL(request.Image) {
			from.Live = request.ImageKind == api.ImageLiveISO || (request.ImageKind == "" && base.Live())
		}
	case base != nil:
		from, err = base.Origin.Open(f.Key, base.ID())
		from.Checksum = cmp.Or(request.Checksum, from.Checksum)
		if f.Confined && request.Checksum != "" {
			// A checksum can be the URL of any file, which a tenant must not fetch with the login of the image's owner.
			from.Confined, from.Login = true, api.Login{}
		}
	default:
		err = api.Errorf(api.CodeInvalid, "name the image to write: a URL or the name of an image")
	}
	switch {
	case err == nil && request.AllowUnverified && !from.Live:
		err = api.Errorf(api.CodeInvalid, "only a live ISO can be unverified; an image that is written to a disk needs a checksum")
	case from.Checksum != "":
		from.Unverified = ""
	case request.AllowUnverified:
		from.Unverified = "new"
	}
	switch err = cmp.Or(err, f.Check(from, f.Fetched), validate.Disks(request.RootDisk, request.Mirroring), validate.Startup(request.Startup)); {
	case err != nil:
	case from.Kind() == api.ImageNetboot:
		err = api.Errorf(api.CodeInvalid, "a netboot image is only for a rescue, and cannot be provisioned")
	case request.ImageKind != "" && request.ImageKind != from.Kind():
		err = api.Errorf(api.CodeInvalid, "the image's kind is %s, not %.40q", from.Kind(), request.ImageKind)
	case base != nil && base.Live() != from.Live:
		err = api.Errorf(api.CodeInvalid, "a rebuild cannot change between a disk image and a live ISO; deprovision the host first")
	}
	return from, err
}

// resolve returns the origin of an image given by URL or by name.
func (f Finder) resolve(image, checksum string) (record.Origin, error) {
	if f.Resolved != nil {
		return *f.Resolved, nil
	}
	if IsURL(image) {
		return record.Origin{URL: image, Checksum: checksum, Tenant: f.State.TenantUID(f.Scope.Tenant), Confined: f.Confined}, nil
	}
	if parts := strings.Split(image, "/"); len(parts) == 2 || api.ValidateName(parts[0]) != nil {
		return record.Origin{}, api.Errorf(api.CodeInvalid, "the image must be a URL or the name of an image; a path on a disk is neither")
	}
	i, err := record.Resolve(f.State, record.Images, f.Scope, image)
	switch {
	case err != nil:
		return record.Origin{}, err
	case i.Status.State == api.ImageAwaitingUpload:
		return record.Origin{}, NotUploaded(i)
	case checksum != "":
		return record.Origin{}, api.Errorf(api.CodeInvalid, "image %q has a checksum of its own; give one only with a URL", image)
	}
	from, err := i.Origin.Open(f.Key, i.UID)
	from.ConfigDrive, from.Startup = i.Spec.ConfigDrive, i.Spec.Startup
	return from, err
}

// IsURL tells an image that is given by URL from one that is given by name.
func IsURL(text string) bool { return strings.Contains(text, "://") }

// NotUploaded is the error of an image whose file has yet to arrive.
func NotUploaded(i *record.Image) error {
	return api.Errorf(api.CodeConflict, "the file of image %q has not been uploaded", i.Name)
}
