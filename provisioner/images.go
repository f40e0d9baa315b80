package provisioner

import (
	"net/url"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

// origin is where an image comes from. It is stored sealed, since the query of
// a URL can be a signature.
type origin struct {
	URL      string `json:"url"`
	Checksum string `json:"checksum"`
	// Tenant is whose share of the cache holds it, so that knowing a checksum gets nobody an image.
	Tenant string `json:"tenant"`
	// Confined is set when a tenant chose the URLs.
	Confined bool `json:"confined,omitempty"`
	Live     bool `json:"live,omitempty"`
}

func (o origin) kind() api.ImageKind {
	if o.Live {
		return api.ImageLiveISO
	}
	return api.ImageDisk
}

// shown is the origin without what may be secret.
func (o origin) shown() origin {
	trim := func(text string) string {
		text, _, _ = strings.Cut(text, "?")
		return text
	}
	return origin{URL: trim(o.URL), Checksum: trim(o.Checksum)}
}

// checkOrigin checks what every driver needs, and if fetched what hostd's own download does.
func (p *Provisioner) checkOrigin(o origin, fetched bool) error {
	if len(o.URL) > api.MaxURLLength || len(o.Checksum) > api.MaxURLLength {
		return api.Errorf(api.CodeInvalid, "an image's URL and checksum can have up to %d bytes each", api.MaxURLLength)
	}
	for _, text := range []string{o.URL, o.Checksum} {
		switch u, err := url.Parse(text); {
		case !strings.Contains(text, "://"):
		case err != nil || u.User != nil:
			return api.Errorf(api.CodeInvalid, "an image's URLs must be well formed, and hold no username or password")
		case o.Confined:
			if err := p.allowTenantURL(u); err != nil {
				return err
			}
		}
	}
	if !fetched {
		return nil
	}
	return images.Source{URL: o.URL, Checksum: o.Checksum}.Validate()
}

type imageRecord struct {
	api.Meta
	// Spec is as it is shown.
	Spec   api.ImageSpec  `json:"spec"`
	Origin sealed[origin] `json:"origin"`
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
		Reader: Reader[api.Image]{p, imageNames, func(_ *state, o object) api.Image {
			i := o.(*imageRecord)
			return api.Image{Meta: viewMeta(i.Meta), Spec: i.Spec}
		}},
		create: (*txn).createImage,
		patch:  (*txn).patchImage,
		// A deployment has its own copy of the origin, so nothing depends on the name.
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
	return i, tx.putImage(call, i, request.Spec, call.Confined)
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
	if spec.URL != i.Spec.URL || spec.Checksum != i.Spec.Checksum {
		whole.Confined = call.Confined
	}
	if spec.URL == i.Spec.URL {
		spec.URL = whole.URL
	}
	if spec.Checksum == i.Spec.Checksum {
		spec.Checksum = whole.Checksum
	}
	return tx.putImage(call, i, spec, whole.Confined)
}

func (tx *txn) putImage(call Call, i *imageRecord, spec api.ImageSpec, confined bool) error {
	from := origin{URL: spec.URL, Checksum: spec.Checksum, Tenant: i.Tenant, Confined: confined, Live: spec.Kind == api.ImageLiveISO}
	if spec.Kind != "" && spec.Kind != from.kind() {
		return oneOf("kind", spec.Kind, api.ImageDisk, api.ImageLiveISO)
	}
	if err := tx.p.checkOrigin(from, true); err != nil {
		return err
	}
	if !slices.Equal(spec.Tenants, i.Spec.Tenants) {
		if err := tx.checkSharing(call, spec.Tenants); err != nil {
			return err
		}
	}
	spec.URL, spec.Checksum = from.shown().URL, from.shown().Checksum
	i.Spec, i.Origin = spec, seal(tx.p.key, i.UID, from)
	tx.put(i)
	return nil
}

// resolveImage returns the origin of an image given by URL or by name.
func (tx *txn) resolveImage(call Call, scope api.Scope, image, checksum string) (origin, error) {
	if strings.Contains(image, "://") {
		return origin{URL: image, Checksum: checksum, Tenant: scope.Tenant, Confined: call.Confined}, nil
	}
	if parts := strings.Split(image, "/"); len(parts) == 2 || api.ValidateName(parts[0]) != nil {
		return origin{}, api.Errorf(api.CodeInvalid, "the image must be an http(s) URL or the name of an image; a path on a disk is neither")
	}
	i, err := resolve[*imageRecord](tx.state, imageNames, scope, image)
	if err != nil {
		return origin{}, err
	}
	if checksum != "" {
		return origin{}, api.Errorf(api.CodeInvalid, "image %q has a checksum of its own; give one only with a URL", image)
	}
	return i.Origin.open(tx.p.key, i.UID)
}
