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
	// Upload, in place of URL, is the uid of the image whose file it is.
	Upload string    `json:"upload,omitempty"`
	Login  api.Login `json:"login,omitzero"`
	Arch   string    `json:"arch,omitempty"`
	// Tenant is whose share of the cache holds it, so that knowing a checksum gets nobody an image.
	Tenant string `json:"tenant"`
	// Confined is set when a tenant chose the URLs.
	Confined bool `json:"confined,omitempty"`
	Live     bool `json:"live,omitempty"`

	// ConfigDrive is only passed on from a named image. A deployment stores its own.
	ConfigDrive api.ConfigDrive `json:"-"`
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
	return p.sourceOf(o).Validate()
}

func (p *Provisioner) sourceOf(o origin) images.Source {
	source := images.Source{URL: o.URL, Upload: o.Upload, Checksum: o.Checksum, Login: o.Login, Arch: o.Arch, Scope: o.Tenant}
	if o.Confined {
		// It must not join a download that was free to follow any redirect.
		source.Scope, source.Allow = o.Tenant+"/confined", p.allowTenantURL
	}
	return source
}

// cacheShare names a tenant by its uid, so that a later one of the same name inherits nothing.
func (s *state) cacheShare(tenant string) string {
	if r := s.tenant(tenant); r != nil {
		return r.UID
	}
	return tenant
}

// sameServer reports whether two URLs have one scheme, host and port.
func sameServer(a, b string) bool {
	first, err := url.Parse(a)
	second, otherErr := url.Parse(b)
	return err == nil && otherErr == nil && first.Scheme == second.Scheme && strings.EqualFold(first.Host, second.Host)
}
