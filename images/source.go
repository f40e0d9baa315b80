package images

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/fetch"
)

// Source says where an OS image is and how to verify it.
type Source struct {
	// URL is http, https, oci or oci+http, without a login.
	URL string
	// Upload, in place of URL, is the id that Cache.Upload was given.
	Upload string
	// Checksum is HEX, ALGO:HEX or the URL of a checksum file. For a registry it
	// is optional, and names a layer.
	Checksum string
	// Unverified, if it is set, lets an http(s) URL go without a checksum. It is an id of the work that needs the file, such
	// as a deployment, and each id gets a download of its own. To keep the file, call Cache.Pin before releasing the lease.
	Unverified string
	// Login, if it is set, is sent to the URL's origin and nowhere else.
	Login api.Login
	// Arch picks from a registry's index. The default is amd64.
	Arch string
	// Verbatim keeps the file as it is published, and does not expand it or read it as a disk. It is for a kernel or an initrd.
	Verbatim bool
	// Scope keeps users apart: scopes never share a cached image.
	Scope string
	// Allow is asked about the image's URL, the checksum file's, every redirect
	// and a registry's token realm. A refusal gives api.CodeForbidden. Nil allows all.
	Allow func(*url.URL) error
	// TrustCache takes a cached image without reading all of it first. Each chunk is still verified
	// when it is used. A user who meets damage calls Lease.Verify, and then acquires the image again.
	TrustCache bool
}

// Validate checks the form of the URL and the checksum. It does no I/O.
func (s Source) Validate() error {
	_, err := s.parse()
	return err
}

// origin is a parsed Source. With no digest, a checksum file or a registry gives one, or else the download does.
type origin struct {
	key string
	// name is safe to show.
	name         string
	image        *url.URL
	upload       string
	digest       fetch.Digest
	checksumFile *url.URL
	login        api.Login
	arch         string
	policy       fetch.Policy
	trustCache   bool
	verbatim     bool
	// unverified says that nobody gave a checksum. A digest is then that of the first download.
	unverified bool
}

// unpinnedPrefix begins the key of a file that has no checksum yet.
const unpinnedPrefix = "unpinned-"

func unpinned(key string) bool { return strings.HasPrefix(key, unpinnedPrefix) }

// quotable reports whether an error may show what the file holds. More people read errors than
// may read a file that takes a login or a signed URL. And someone whose URLs are restricted
// must not be able to use errors to read files that only hostd can reach.
func (o origin) quotable() bool {
	return o.policy == nil && o.login == (api.Login{}) && (o.image == nil || o.image.RawQuery == "")
}

func (s Source) parse() (o origin, err error) {
	o = origin{name: "the uploaded image", upload: s.Upload, login: s.Login, policy: s.Allow, trustCache: s.TrustCache, verbatim: s.Verbatim}
	switch {
	case s.Upload != "":
		err = api.ValidateName(s.Upload)
	case s.URL == "":
		err = api.Errorf(api.CodeInvalid, "the image has no URL")
	default:
		if o.image, err = fetch.ParseImageURL(s.URL); err != nil {
			return o, api.Errorf(api.CodeInvalid, "the image's URL %v", err)
		}
		o.name = fetch.Redact(o.image)
	}
	if err != nil {
		return o, err
	}
	checksum, inRegistry := s.Checksum, o.image != nil && fetch.InRegistry(o.image)
	o.unverified = s.Unverified != "" && o.image != nil && !inRegistry
	var prefix string
	switch {
	case checksum == "" && inRegistry:
		o.arch = cmp.Or(s.Arch, "amd64")
	case checksum == "" && o.unverified:
		prefix, checksum = unpinnedPrefix, s.Unverified
	case checksum == "":
		return o, api.Errorf(api.CodeInvalid, "the image needs a checksum: a digest, or the URL of a checksum file")
	case !strings.Contains(checksum, "://"):
		if o.digest, err = fetch.ParseDigest(checksum); err != nil {
			return o, api.Errorf(api.CodeInvalid, "the checksum %v", err)
		}
		checksum = o.digest.String()
	case inRegistry || o.image == nil:
		return o, api.Errorf(api.CodeInvalid, "an upload or an image in a registry takes no checksum file; give a digest, or no checksum")
	default:
		if o.checksumFile, err = fetch.ParseURL(checksum); err != nil {
			return o, api.Errorf(api.CodeInvalid, "the checksum file's URL %v", err)
		}
	}
	// The login is part of the key, so an image fetched with it is not served to someone without it.
	parts := []string{s.Scope, s.URL, s.Upload, checksum, o.arch, s.Login.Username, s.Login.Password.Reveal()}
	if s.Verbatim {
		parts = append(parts, "verbatim")
	}
	o.key = fmt.Sprintf("%s%x", prefix, sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
	return o, nil
}
