package images

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/fetch"
)

// Source says where an OS image is and how to verify it.
type Source struct {
	// URL is http or https, without a login.
	URL string
	// Checksum is HEX, ALGO:HEX or the URL of a checksum file.
	Checksum string
	// Scope keeps users apart: scopes never share a cached image.
	Scope string
	// Allow is asked about the image's URL, the checksum file's and every
	// redirect. A refusal gives api.CodeForbidden. Nil allows all.
	Allow func(*url.URL) error
}

// Validate checks the form of the URL and the checksum. It does no I/O.
func (s Source) Validate() error {
	_, err := s.parse()
	return err
}

// origin is a parsed Source. It has either a digest or a checksum file.
type origin struct {
	key          string
	image        *url.URL
	digest       fetch.Digest
	checksumFile *url.URL
	policy       fetch.Policy
}

func (s Source) parse() (origin, error) {
	o := origin{policy: s.Allow}
	var err error
	if o.image, err = fetch.ParseURL(s.URL); err != nil {
		return o, api.Errorf(api.CodeInvalid, "the image's URL %v", err)
	}
	checksum := s.Checksum
	switch {
	case checksum == "":
		return o, api.Errorf(api.CodeInvalid, "the image needs a checksum: a digest, or the URL of a checksum file")
	case strings.Contains(checksum, "://"):
		if o.checksumFile, err = fetch.ParseURL(checksum); err != nil {
			return o, api.Errorf(api.CodeInvalid, "the checksum file's URL %v", err)
		}
	default:
		if o.digest, err = fetch.ParseDigest(checksum); err != nil {
			return o, api.Errorf(api.CodeInvalid, "the checksum %v", err)
		}
		checksum = o.digest.String()
	}
	o.key = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", s.Scope, s.URL, checksum)))
	return o, nil
}

func (o origin) allowed() error {
	if err := o.policy.Check(o.image); err != nil || o.checksumFile == nil {
		return err
	}
	return o.policy.Check(o.checksumFile)
}
