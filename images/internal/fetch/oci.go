package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/hostd-project/hostd/api"
)

const (
	plainRegistry = "oci+http"
	maxManifest   = 4 << 20
	maxIndexDepth = 3
)

// InRegistry reports whether a URL names an artifact in an OCI registry.
func InRegistry(u *url.URL) bool { return u.Scheme == "oci" || u.Scheme == plainRegistry }

func parseReference(u *url.URL) (registry.Reference, error) {
	ref, err := registry.ParseReference(u.Host + u.Path)
	if err != nil || u.RawQuery != "" || u.Fragment != "" {
		return ref, errors.New("must be oci://REGISTRY/REPOSITORY, in lower case, with :TAG or @sha256:HEX")
	}
	return ref, nil
}

// reference is the image's, which ParseImageURL has checked.
func (s *Session) reference() registry.Reference {
	ref, _ := parseReference(s.image)
	return ref
}

// inRepository reports whether u is a manifest or blob of the image's own repository.
func (s *Session) inRepository(u *url.URL) bool {
	if !InRegistry(s.image) || !sameOrigin(u, s.image) || path.Clean(u.Path) != u.Path {
		return false
	}
	base := "/v2/" + s.reference().Repository
	return path.Dir(u.Path) == base+"/manifests" || path.Dir(u.Path) == base+"/blobs"
}

func (s *Session) registryClient(web *http.Client) *auth.Client {
	// The cache is the session's own, or one tenant's token would serve another.
	return &auth.Client{Client: web, Cache: auth.NewCache(), Credential: auth.StaticCredential(s.image.Host,
		auth.Credential{Username: s.login.Username, Password: s.login.Password.Reveal()})}
}

// Do lets the session stand in for the library's HTTP client.
func (s *Session) Do(req *http.Request) (*http.Response, error) { return s.do(req) }

// Location returns the URL of the image's bytes.
func (s *Session) Location(digest Digest) *url.URL {
	if !InRegistry(s.image) {
		return s.image
	}
	return &url.URL{Scheme: httpScheme(s.image), Host: s.image.Host, Path: "/v2/" + s.reference().Repository + "/blobs/" + digest.String()}
}

// Resolve returns the digest of the layer that holds the disk for an architecture.
func (s *Session) Resolve(ctx context.Context, arch string) (Digest, error) {
	name, ref := Redact(s.image), s.reference()
	repository := &remote.Repository{Client: s, Reference: ref, PlainHTTP: s.image.Scheme == plainRegistry, MaxMetadataBytes: maxManifest}
	unusable := func(err error) (Digest, error) { return "", api.Errorf(api.CodeImageInvalid, "%s %v", name, err) }
	target := ref.ReferenceOrDefault()
	for range maxIndexDepth {
		data, err := readManifest(ctx, repository, target)
		if err != nil {
			return "", registryFailure(name, err)
		}
		var manifest struct{ Manifests, Layers []ocispec.Descriptor }
		if json.Unmarshal(data, &manifest) != nil {
			return unusable(errors.New("has a manifest that is not valid JSON"))
		}
		if len(manifest.Manifests) == 0 {
			digest, err := diskLayer(manifest.Layers)
			if err != nil {
				return unusable(err)
			}
			return digest, nil
		}
		if target, err = chooseManifest(manifest.Manifests, arch); err != nil {
			return unusable(err)
		}
	}
	return unusable(fmt.Errorf("has indexes nested %d deep", maxIndexDepth))
}

func readManifest(ctx context.Context, repository *remote.Repository, target string) ([]byte, error) {
	descriptor, body, err := repository.FetchReference(ctx, target)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	if descriptor.Size > maxManifest {
		return nil, errdef.ErrSizeExceedsLimit
	}
	return content.ReadAll(body, descriptor)
}

// registryFailure is failure for a request that may have gone through the library.
func registryFailure(name string, err error) error {
	if answer, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return refusal(name, answer.StatusCode)
	}
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return refusal(name, http.StatusNotFound)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return refusal(name, http.StatusUnauthorized)
	case errors.Is(err, errdef.ErrSizeExceedsLimit):
		return api.Errorf(api.CodeImageInvalid, "%s has a manifest of over %d MiB", name, maxManifest>>20)
	case errors.Is(err, content.ErrMismatchedDigest):
		return api.Errorf(api.CodeChecksumMismatch, "the manifest of %s does not match its digest", name)
	}
	return failure(name, err)
}

var (
	kernelArch = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}
	// diskTypes are the values of the disktype annotation that can be read, best first.
	diskTypes = []string{"raw", "qcow2", "qemu", "applehv", ""}
	diskName  = regexp.MustCompile(`(?i)\.(raw|qcow2|img|iso)(\.(gz|xz|zstd?|bz2))?$`)
)

// chooseManifest prefers an entry that says it is a disk, since an index can hold a container too.
func chooseManifest(entries []ocispec.Descriptor, arch string) (string, error) {
	var offered []string
	for _, diskType := range diskTypes {
		for _, entry := range entries {
			switch platform := entry.Platform; {
			case entry.Annotations["disktype"] != diskType || entry.Digest.Validate() != nil:
			case platform == nil || platform.Architecture == "" || platform.Architecture == arch || platform.Architecture == kernelArch[arch]:
				return entry.Digest.String(), nil
			default:
				offered = append(offered, platform.Architecture)
			}
		}
	}
	slices.Sort(offered)
	return "", fmt.Errorf("has no raw or qcow2 disk for %s; its architectures are %.200q", arch, strings.Join(slices.Compact(offered), ", "))
}

func diskLayer(layers []ocispec.Descriptor) (Digest, error) {
	disks := layers
	if len(layers) > 1 {
		disks = slices.DeleteFunc(slices.Clone(layers), func(l ocispec.Descriptor) bool {
			return !diskName.MatchString(l.Annotations[ocispec.AnnotationTitle])
		})
	}
	if len(disks) != 1 {
		return "", fmt.Errorf("has %d layers, of which %d are named as disks; give the digest of the right one as the checksum", len(layers), len(disks))
	}
	digest, err := ParseDigest(disks[0].Digest.String())
	if err != nil || digest.Algorithm() == "md5" {
		return "", errors.New("has a layer whose digest is not SHA-256 or SHA-512")
	}
	return digest, nil
}
