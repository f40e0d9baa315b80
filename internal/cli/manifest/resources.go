package manifest

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hostd-project/hostd/api"
)

var specTypes = map[api.Kind]reflect.Type{
	api.KindTenant: reflect.TypeFor[struct{}](), api.KindNamespace: reflect.TypeFor[struct{}](),
	api.KindCredential: reflect.TypeFor[api.CredentialSpec](), api.KindImage: reflect.TypeFor[api.ImageSpec](),
	api.KindPool: reflect.TypeFor[api.PoolSpec](), api.KindHost: reflect.TypeFor[api.HostSpec](), api.KindClaim: reflect.TypeFor[api.ClaimSpec](),
	api.KindProfile: reflect.TypeFor[api.ProfileSpec](),
}

const kindList = "Tenant, Namespace, Credential, Image, Profile, Pool, Host or Claim"

// readResource reads a document, or an item of a list.
func (r *Reader) readResource(n *yaml.Node, depth int) {
	switch n = r.follow(n); {
	case isNull(n):
		return
	case depth > maxNesting:
		r.giveUp(n.Line, "lists are nested more than %d deep", maxNesting)
		return
	case n.Kind == yaml.SequenceNode:
		r.emptyList = r.emptyList || len(n.Content) == 0
		for _, item := range n.Content {
			r.readResource(item, depth+1)
		}
		return
	case n.Kind != yaml.MappingNode:
		r.fault(n.Line, "want a resource with a kind and a name, or a list of them; a table's file name ends in .csv")
		return
	}
	entries := r.entries(n, "the resource")
	kind, kubernetes := trim(lookup(entries, "kind").Value), lookup(entries, "apiVersion").Value != ""
	switch items := lookup(entries, "items"); {
	case items.Line > 0 && (kind == "" || strings.HasSuffix(kind, "List")):
		r.readResource(items, depth+1)
	case fold(kind) == "baremetalhost":
		r.draft(api.KindHost, n.Line, func(d *draft) { r.readBareMetalHost(d, entries) })
	case hostResources[fold(kind)] != nil:
		r.readHostResource(kind, n.Line, entries)
	case fold(kind) == "secret":
		r.readSecret(n.Line, entries)
	case strings.HasPrefix(strings.ToLower(filepath.Base(r.file)), "kustomization.") || kind == "Kustomization":
		r.note(n.Line, "skipped a kustomization; to have its namespace, patches and generated Secrets, apply the output of 'kustomize build'")
	case kubernetes && r.hasBMC(lookup(entries, "spec")) && lookup(entries, "metadata").Line > 0:
		r.fault(n.Line, "kind is %.60q, and it has a BMC; is BareMetalHost meant?", kind)
	case kubernetes && (lookup(entries, "metadata").Line > 0 || specTypes[api.Kind(kind)] == nil):
		r.note(n.Line, "skipped a Kubernetes %.60s; of those, only BareMetalHosts, their Secrets and their firmware resources are read", kind)
	case kind == string(api.KindToken) || kind == string(api.KindTombstone) || kind == string(api.KindRollout):
		r.note(n.Line, "skipped a %s, which cannot be applied", strings.ToLower(kind))
	case kind == "":
		r.fault(n.Line, "it has no kind; want "+kindList)
	default:
		for known := range specTypes {
			if strings.EqualFold(kind, string(known)) {
				r.draft(known, n.Line, func(d *draft) { r.readOwn(d, entries) })
				return
			}
		}
		r.fault(n.Line, "kind is %.60q; want "+kindList, kind)
	}
}

// hasBMC keeps a host whose kind is mistyped from being skipped as something else.
func (r *Reader) hasBMC(spec *yaml.Node) bool {
	if spec.Kind != yaml.MappingNode {
		return false
	}
	bmc := lookup(r.entries(spec, "spec"), "bmc")
	return bmc.Kind == yaml.MappingNode && lookup(r.entries(bmc, "spec.bmc"), "credentialsName").Line > 0
}

// lookup returns a key's value, or a null that is on no line.
func lookup(entries []entry, key string) *yaml.Node {
	for _, e := range entries {
		if strings.EqualFold(e.key, key) {
			return e.value
		}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
}

func (r *Reader) readOwn(d *draft, entries []entry) {
	for _, e := range entries {
		switch key := fold(e.key); {
		case key == "kind", key == "uid", key == "version", key == "createdat", key == "status": // as -o yaml prints them
		case key == "name":
			d.Name = trim(r.scalar(e.value, key))
		case key == "tenant":
			d.Tenant = trim(r.scalar(e.value, key))
		case key == "namespace":
			d.Namespace = trim(r.scalar(e.value, key))
		case key == "labels":
			d.labels = r.object(e.value, textMap, key)
		case key == "annotations":
			d.annotations = r.object(e.value, textMap, key)
		case key == "spec":
			d.spec = r.object(e.value, specTypes[d.kind], key)
		case key == "login" && d.kind == api.KindHost:
			login := r.object(e.value, reflect.TypeFor[api.Login](), key)
			d.login = api.Login{Username: login.text("username"), Password: api.Secret(login.text("password"))}
		case key == "firstboot" && d.kind == api.KindClaim:
			// It has been read by its own type, so it fits.
			_ = json.Unmarshal(r.object(e.value, reflect.TypeFor[api.FirstBoot](), "firstBoot").raw(), &d.firstBoot)
			if warning := UserDataWarning(cmp.Or(d.firstBoot, &api.FirstBoot{}).UserData); warning != "" {
				r.note(e.line, "%s", warning)
			}
		default:
			r.fault(e.line, "a %s has no field %.60q; it has kind, name, tenant, namespace, labels, annotations and spec, "+
				"a host has login, and a claim firstBoot", strings.ToLower(string(d.kind)), e.key)
		}
	}
	if text := d.spec.text("bmc.address"); text != "" {
		address, err := bmcAddress(text)
		if d.spec.set("bmc.address", address); err != nil {
			r.fault(d.at.Line, "spec.bmc.address: %v", err)
		}
	}
}
