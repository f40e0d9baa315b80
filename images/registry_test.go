package images

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/content/memory"

	"github.com/hostd-project/hostd/api"
)

func diskFor(arch string) []byte { return noise(arch[1], 5000) }

// pushDisks tags, as v1, an index of two disks that each have a README beside them, and returns its digest.
func pushDisks(t *testing.T, to oras.Target) digest.Digest {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	layer := func(title string, data []byte) ocispec.Descriptor {
		d, err := oras.PushBytes(t.Context(), to, "application/octet-stream", data)
		check(t, err)
		d.Annotations = map[string]string{ocispec.AnnotationTitle: title}
		return d
	}
	for arch, spelling := range map[string]string{"amd64": "x86_64", "arm64": "arm64"} {
		manifest, err := oras.PackManifest(t.Context(), to, oras.PackManifestVersion1_1, "application/vnd.example.disk",
			oras.PackManifestOptions{Layers: []ocispec.Descriptor{layer("README", []byte(arch)), layer("disk.raw", diskFor(arch))}})
		check(t, err)
		manifest.Platform = &ocispec.Platform{OS: "linux", Architecture: spelling}
		index.Manifests = append(index.Manifests, manifest)
	}
	data, err := json.Marshal(index)
	check(t, err)
	tagged, err := oras.TagBytes(t.Context(), to, index.MediaType, data, "v1")
	check(t, err)
	return tagged.Digest
}

// checkRegistry fetches what pushDisks put in the repository team/os.
func checkRegistry(t *testing.T, base string, index digest.Digest, login api.Login) {
	cache, repository := openCache(t, CacheConfig{}), "oci+"+base+"/team/os"
	for _, test := range []struct{ reference, arch, checksum, want string }{
		{":v1", "", "", "amd64"}, {":v1", "arm64", "", "arm64"}, {"@" + index.String(), "amd64", "", "amd64"},
		{":v1", "amd64", digestOf(diskFor("arm64")), "arm64"},
	} {
		got := mustFetch(t, cache, Source{URL: repository + test.reference, Arch: test.arch, Checksum: test.checksum, Login: login})
		if got.Digest != "sha256:"+digestOf(diskFor(test.want)) {
			t.Errorf("%+v: got another disk", test)
		}
	}
	_, err := fetched(t, cache, Source{URL: repository + ":v1", Arch: "riscv64", Login: login})
	wantError(t, err, api.CodeImageInvalid, "riscv64", "arm64, x86_64")
	_, err = fetched(t, cache, Source{URL: repository + ":v2", Login: login})
	wantError(t, err, api.CodeImageInvalid, "404")
	for _, wrong := range []api.Login{{}, {Username: login.Username, Password: "wrong"}} {
		_, err = fetched(t, cache, Source{URL: repository + ":v1", Login: wrong})
		wantError(t, err, api.CodeImageInvalid, "401")
	}
}

// smallRegistry wants a token from its realm, and sends blobs to its store. Either may be on another server.
type smallRegistry struct {
	objects      map[string][]byte
	realm, store string
	oras.Target
}

func (s *smallRegistry) Push(ctx context.Context, d ocispec.Descriptor, from io.Reader) error {
	data, err := content.ReadAll(from, d)
	s.objects[d.Digest.String()] = data
	return errors.Join(err, s.Target.Push(ctx, d, bytes.NewReader(data)))
}

func (s *smallRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	_, password, _ := r.BasicAuth()
	switch data := s.objects[name]; {
	case name == "token" && password == "hunter2":
		fmt.Fprint(w, `{"token":"granted"}`)
	case r.Header.Get("Authorization") != "Bearer granted":
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="test",scope="repository:team/os:pull"`, s.realm))
		w.WriteHeader(http.StatusUnauthorized)
	case data == nil:
		w.WriteHeader(http.StatusNotFound)
	case strings.Contains(r.URL.Path, "/blobs/"):
		http.Redirect(w, r, s.store+"/"+name, http.StatusTemporaryRedirect) //nolint:gosec // to the test's own server
	default:
		var manifest struct{ MediaType string }
		_ = json.Unmarshal(data, &manifest)
		w.Header().Set("Content-Type", manifest.MediaType)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}
}

func TestRegistry(t *testing.T) {
	registry := &smallRegistry{objects: map[string][]byte{}, Target: memory.New()}
	index := pushDisks(t, registry)
	registry.objects["v1"] = registry.objects[index.String()]
	var elsewhere notes
	base := serve(t, registry.ServeHTTP)
	registry.realm, registry.store = base, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if elsewhere.add(r.URL.Path[:6]); r.Header.Get("Authorization") != "" {
			t.Errorf("another origin was sent a login or a token for %s", r.URL.Path)
		}
		if r.URL.Path == "/token" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write(registry.objects[r.URL.Path[1:]])
	})
	login := api.Login{Username: "u", Password: "hunter2"}
	checkRegistry(t, base, index, login)

	elsewhere.seen = nil
	source := Source{URL: "oci+" + base + "/team/os:v1", Login: login}
	try := func(allowed ...string) error {
		source.Allow = func(u *url.URL) error {
			for _, prefix := range append(allowed, source.URL) {
				if strings.HasPrefix(u.String(), prefix) {
					return nil
				}
			}
			return errors.New("not listed")
		}
		_, err := fetched(t, openCache(t, CacheConfig{}), source)
		return err
	}
	wantError(t, try(base+"/token"), api.CodeForbidden, registry.store+"/sha256")
	check(t, try(base+"/token", registry.store+"/"))
	registry.realm = registry.store
	wantError(t, try(base+"/token"), api.CodeForbidden, registry.store+"/token")
	wantError(t, try(registry.store+"/"), api.CodeImageInvalid, "401", "own origin")
	elsewhere.expect(t, "/sha25", "/token")

	// A registry that answers a digest with another manifest is not believed.
	registry.realm, source.URL = base, "oci+"+base+"/team/os@"+index.String()
	registry.objects[index.String()] = bytes.ReplaceAll(registry.objects["v1"], []byte("linux"), []byte("Linux"))
	if err := try(base+"/token", registry.store+"/"); !strings.Contains(fmt.Sprint(err), "digest") {
		t.Errorf("got %v", err)
	}
}
