package provisioner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// maxImagePassword allows for a cloud registry's, which is a token or a key file.
const maxImagePassword = 16 << 10

type imageRecord struct {
	api.Meta
	// Spec is as it is shown.
	Spec   api.ImageSpec   `json:"spec"`
	Origin sealed[origin]  `json:"origin"`
	Status api.ImageStatus `json:"status,omitzero"`
	// Round counts the fetches, so that the result of an earlier one is dropped.
	Round int `json:"round,omitempty"`
}

func (i *imageRecord) fetching() bool {
	return cmp.Or(i.Status.State, api.ImageFetching) == api.ImageFetching
}

func (i *imageRecord) refetch() {
	i.Status, i.Round = api.ImageStatus{State: api.ImageFetching}, i.Round+1
}

func (p *Provisioner) viewImage(i *imageRecord) api.Image {
	return api.Image{Meta: viewMeta(i.Meta), Spec: i.Spec, Status: p.imageStatus(i)}
}

func (i *imageRecord) meta() *api.Meta     { return &i.Meta }
func (i *imageRecord) key() string         { return imageNames.key(i.Ref) }
func (i *imageRecord) indexKeys() []string { return []string{byUID(i.UID)} }

func (i *imageRecord) offeredTo(tenant string) bool {
	return tenant == i.Tenant || slices.Contains(i.Spec.Tenants, tenant) || slices.Contains(i.Spec.Tenants, everyTenant)
}

// Images returns the named OS images.
func (p *Provisioner) Images() Collection[api.Image, api.NewImage] {
	return Collection[api.Image, api.NewImage]{
		Reader: Reader[api.Image]{p, imageNames, func(_ *state, o object) api.Image { return p.viewImage(o.(*imageRecord)) }},
		create: (*txn).createImage,
		patch:  (*txn).patchImage,
		// A deployment has its own copy of the origin, so nothing depends on the name. An upload goes with it.
		remove: func(tx *txn, _ Call, o object, _ api.DeleteOptions) (*operationRecord, error) {
			return tx.removeAtOnce(o), nil
		},
	}
}

func (tx *txn) createImage(call Call, scope api.Scope, request api.NewImage) (object, error) {
	meta, err := tx.admit(imageNames, api.KindImage, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	i := &imageRecord{Meta: meta}
	if request.Spec.Upload {
		i.Status.State = api.ImageAwaitingUpload
		tx.put(&uploadRecord{Image: i.UID})
	}
	return i, tx.putImage(call, i, request.Spec, origin{}, call.Confined)
}

func (tx *txn) patchImage(call Call, o object, patch mergePatch) error {
	i := edit(o.(*imageRecord))
	spec, changed, err := applyPatch(patch, &i.Meta, i.Spec)
	if err != nil || !changed {
		return err
	}
	// What reads as it was shown keeps the query that was not.
	whole, err := i.Origin.open(tx.p.key, i.UID)
	if err != nil {
		return err
	}
	confined := whole.Confined
	if spec.URL != i.Spec.URL || spec.Checksum != i.Spec.Checksum {
		confined = call.Confined
	}
	if spec.Upload != i.Spec.Upload || (spec.Upload && spec.Checksum != i.Spec.Checksum) {
		return api.Errorf(api.CodeInvalid, "an upload cannot be replaced, nor put in place of a URL; add another image")
	}
	if spec.Username != "" && spec.Password == "" {
		// An edit must not send a password to a server, or for a file, of the editor's choosing.
		moved := spec.URL != i.Spec.URL || spec.Checksum != i.Spec.Checksum
		if !sameServer(spec.URL, i.Spec.URL) || (moved && call.Confined) {
			return api.Errorf(api.CodeInvalid, "give the password again with this change, or remove the username")
		}
		spec.Password = whole.Login.Password
	}
	if spec.URL == i.Spec.URL {
		spec.URL = whole.URL
	}
	if spec.Checksum == i.Spec.Checksum && !spec.Upload {
		spec.Checksum = whole.Checksum
	}
	return tx.putImage(call, i, spec, whole, confined)
}

func checkImageSpec(spec api.ImageSpec) error {
	switch {
	case spec.Upload && (spec.URL != "" || spec.Username != ""):
		return api.Errorf(api.CodeInvalid, "an upload has no URL and no login")
	case (spec.Username == "") != (spec.Password == ""):
		return api.Errorf(api.CodeInvalid, "an image's username and password go together")
	case strings.Contains(spec.Username, ":") || len(spec.Username) > api.MaxTextLength || len(spec.Password) > maxImagePassword:
		return api.Errorf(api.CodeInvalid, "an image's username can have up to %d bytes and no colon, and its password up to %d",
			api.MaxTextLength, maxImagePassword)
	case spec.Arch != "":
		return oneOf("arch", spec.Arch, architectures...)
	}
	return nil
}

// putImage stores a spec that has all its secrets, and fetches the image unless it still comes from where it did.
func (tx *txn) putImage(call Call, i *imageRecord, spec api.ImageSpec, before origin, confined bool) error {
	from := origin{
		URL: spec.URL, Checksum: spec.Checksum, Login: api.Login{Username: spec.Username, Password: spec.Password}, Arch: spec.Arch,
		Tenant: tx.cacheShare(i.Tenant), Confined: confined, Live: spec.Kind == api.ImageLiveISO,
	}
	if spec.Upload {
		// Once the file is there, the origin has its digest.
		from.Upload, from.Checksum = i.UID, cmp.Or(before.Checksum, spec.Checksum)
	}
	if spec.Kind != "" && spec.Kind != from.kind() {
		return oneOf("kind", spec.Kind, api.ImageDisk, api.ImageLiveISO)
	}
	if err := cmp.Or(checkImageSpec(spec), validateImageDrive(spec), tx.p.checkOrigin(from, !spec.Upload || from.Checksum != "")); err != nil {
		return err
	}
	if !slices.Equal(spec.Tenants, i.Spec.Tenants) {
		if err := tx.checkSharing(call, spec.Tenants); err != nil {
			return err
		}
	}
	if from != before && i.Status.State != api.ImageAwaitingUpload {
		i.refetch()
	}
	shown := origin{URL: spec.URL, Checksum: spec.Checksum}.shown()
	spec.URL, spec.Checksum, spec.Password = shown.URL, shown.Checksum, ""
	i.Spec, i.Origin = spec, seal(tx.p.key, i.UID, from)
	tx.put(i)
	return nil
}

// resolveImage returns the origin of an image given by URL or by name.
func (tx *txn) resolveImage(call Call, scope api.Scope, image, checksum string) (origin, error) {
	if strings.Contains(image, "://") {
		return origin{URL: image, Checksum: checksum, Tenant: tx.cacheShare(scope.Tenant), Confined: call.Confined}, nil
	}
	if parts := strings.Split(image, "/"); len(parts) == 2 || api.ValidateName(parts[0]) != nil {
		return origin{}, api.Errorf(api.CodeInvalid, "the image must be a URL or the name of an image; a path on a disk is neither")
	}
	i, err := resolve[*imageRecord](tx.state, imageNames, scope, image)
	if err != nil {
		return origin{}, err
	}
	if i.Status.State == api.ImageAwaitingUpload {
		return origin{}, errNotUploaded(i)
	}
	if checksum != "" {
		return origin{}, api.Errorf(api.CodeInvalid, "image %q has a checksum of its own; give one only with a URL", image)
	}
	from, err := i.Origin.open(tx.p.key, i.UID)
	from.ConfigDrive = i.Spec.ConfigDrive
	return from, err
}
