package origin

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Policy is where images may come from.
type Policy struct {
	// TenantURLs are the places below which tenants may name an image by URL.
	TenantURLs []*url.URL
	// CheckSource says why the image cache could not fetch from an origin.
	CheckSource func(record.Origin) error
}

// Check checks what every driver needs of an origin and, if hostd itself is to fetch it, what that needs.
func (p Policy) Check(o record.Origin, fetched bool) error {
	for _, file := range o.Files() {
		if err := p.checkFile(file, fetched); err != nil {
			return file.File.Blame(err)
		}
	}
	return nil
}

func (p Policy) checkFile(o record.Origin, fetched bool) error {
	if len(o.URL) > api.MaxURLLength || len(o.Checksum) > api.MaxURLLength {
		return api.Errorf(api.CodeInvalid, "an image's URL and checksum can have up to %d bytes each", api.MaxURLLength)
	}
	for _, text := range []string{o.URL, o.Checksum} {
		switch u, err := url.Parse(text); {
		case !IsURL(text):
		case err != nil || u.User != nil:
			return api.Errorf(api.CodeInvalid, "an image's URLs must be well formed, and hold no username or password")
		case o.Confined:
			if err := p.AllowTenantURL(u); err != nil {
				return err
			}
		}
	}
	if !fetched {
		return nil
	}
	return p.CheckSource(o)
}

// AllowTenantURL keeps a tenant from making the daemon fetch from wherever the daemon can reach.
func (p Policy) AllowTenantURL(u *url.URL) error {
	place := u.Path
	if strings.HasPrefix(u.Scheme, "oci") {
		// A repository is allowed with all its tags and digests.
		place, _, _ = strings.Cut(strings.ReplaceAll(place, "@", ":"), ":")
	}
	within := func(prefix *url.URL) bool {
		folder := strings.TrimSuffix(path.Clean("/"+prefix.Path), "/") + "/"
		return u.Scheme == prefix.Scheme && strings.EqualFold(u.Host, prefix.Host) &&
			strings.HasPrefix(path.Clean("/"+place)+"/", folder) && !strings.Contains(u.Path, "..")
	}
	if slices.ContainsFunc(p.TenantURLs, within) {
		return nil
	}
	return api.Errorf(api.CodeForbidden, "tenants may not fetch from this place on %.80s; "+
		"use a shared image, or ask an administrator to allow it with hostd's --tenant-image-url", u.Host)
}
