package provisioner

import (
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

// origin is where an image comes from. It is stored sealed, since the query of
// a URL can be a signature.
type origin struct {
	URL      string `json:"url"`
	Checksum string `json:"checksum"`
}

// shown is the origin without what may be secret.
func (o origin) shown() origin {
	trim := func(text string) string {
		text, _, _ = strings.Cut(text, "?")
		return text
	}
	return origin{URL: trim(o.URL), Checksum: trim(o.Checksum)}
}

// validate checks what every driver needs, and if fetched what hostd's own download does.
func (o origin) validate(fetched bool) error {
	if len(o.URL) > api.MaxURLLength || len(o.Checksum) > api.MaxURLLength {
		return api.Errorf(api.CodeInvalid, "an image's URL and checksum can have up to %d bytes each", api.MaxURLLength)
	}
	for _, text := range []string{o.URL, o.Checksum} {
		if u, err := url.Parse(text); strings.Contains(text, "://") && (err != nil || u.User != nil) {
			return api.Errorf(api.CodeInvalid, "an image's URLs must be well formed, and hold no username or password")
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

func (tx *txn) createImage(_ Call, scope api.Scope, request api.NewImage) (object, error) {
	meta, err := tx.admit(imageNames, api.KindImage, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	i := &imageRecord{Meta: meta}
	return i, tx.putImage(i, request.Spec)
}

func (tx *txn) patchImage(_ Call, o object, patch mergePatch) error {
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
	if spec.URL == i.Spec.URL {
		spec.URL = whole.URL
	}
	if spec.Checksum == i.Spec.Checksum {
		spec.Checksum = whole.Checksum
	}
	return tx.putImage(i, spec)
}

func (tx *txn) putImage(i *imageRecord, spec api.ImageSpec) error {
	from := origin{URL: spec.URL, Checksum: spec.Checksum}
	if err := from.validate(true); err != nil {
		return err
	}
	if err := validateTenants(spec.Tenants); err != nil {
		return err
	}
	spec.URL, spec.Checksum = from.shown().URL, from.shown().Checksum
	i.Spec, i.Origin = spec, seal(tx.p.key, i.UID, from)
	tx.put(i)
	return nil
}

// everyTenant stands for all of them in a list of tenants.
const everyTenant = "*"

func validateTenants(tenants []string) error {
	if len(tenants) > api.MaxPageSize {
		return api.Errorf(api.CodeInvalid, "a list of tenants can have up to %d entries", api.MaxPageSize)
	}
	for _, name := range tenants {
		if err := api.ValidateName(name); err != nil && name != everyTenant {
			return api.Errorf(api.CodeInvalid, "tenants: %v", err)
		}
	}
	return nil
}

// resolveImage returns the origin of an image given by URL or by name.
func (tx *txn) resolveImage(scope api.Scope, image, checksum string) (origin, error) {
	if strings.Contains(image, "://") {
		return origin{URL: image, Checksum: checksum}, nil
	}
	if err := api.ValidateName(image); err != nil {
		return origin{}, api.Errorf(api.CodeInvalid, "the image must be an http(s) URL or the name of an image; a path on a disk is neither")
	}
	i, err := lookup[*imageRecord](tx.state, imageNames, scope.Ref(image), "")
	if err != nil {
		return origin{}, api.Errorf(api.CodeInvalid, "%v; give a URL, or name one with `hostctl image add`", err)
	}
	if checksum != "" {
		return origin{}, api.Errorf(api.CodeInvalid, "image %q has a checksum of its own; give one only with a URL", image)
	}
	return i.Origin.open(tx.p.key, i.UID)
}
