package manifest

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hostd-project/hostd/api"
)

// secret is a Kubernetes Secret. It is looked into only if a host names it.
type secret struct {
	api.Ref
	at      Place
	entries []entry
}

func (r *Reader) readSecret(line int, entries []entry) {
	s := &secret{r.kubernetesRef(r.entries(lookup(entries, "metadata"), "metadata")), Place{r.file, line}, entries}
	s.Scope = api.Scope{Tenant: r.opts.Scope.Tenant, Namespace: cmp.Or(s.Namespace, r.opts.Scope.Namespace)}
	if r.secrets = append(r.secrets, s); len(r.secrets) > api.MaxApplyItems {
		r.tooMany(line)
	}
}

// linkMetal3 adds what BareMetalHosts need: their namespaces, and their Secrets as credentials.
func (r *Reader) linkMetal3() {
	given, byName := map[identity]bool{}, map[string]*secret{}
	for _, d := range r.drafts {
		given[d.identity] = true
	}
	for _, s := range r.secrets {
		given[identity{api.KindCredential, s.Ref}], byName[s.Name] = true, s
	}
	wanted := map[api.Ref]bool{}
	for _, d := range slices.Clone(r.drafts) {
		if !d.metal3 {
			continue
		}
		r.file = d.at.File
		namespace := identity{api.KindNamespace, api.Scope{Tenant: d.Tenant}.Ref(d.Namespace)}
		if !given[namespace] && d.Scope != r.opts.Scope {
			given[namespace] = true
			r.draft(api.KindNamespace, d.at.Line, func(n *draft) { n.Ref = namespace.Ref })
		}
		credential := d.Scope.Ref(d.spec.text("bmc.credential"))
		wanted[credential] = true
		if s := byName[credential.Name]; s != nil && !given[identity{api.KindCredential, credential}] {
			r.fault(d.at.Line, "the host is in namespace %.80q, and its Secret (%s) in %.80q; they must be in the same one", d.Namespace, s.at, s.Namespace)
			d.broken = true
		}
	}
	for _, s := range r.secrets {
		if r.file = s.at.File; !wanted[s.Ref] {
			r.note(s.at.Line, "skipped a Secret that no BareMetalHost here names in credentialsName")
			continue
		}
		r.draft(api.KindCredential, s.at.Line, func(d *draft) {
			plain, encoded := r.entries(lookup(s.entries, "stringData"), "stringData"), r.entries(lookup(s.entries, "data"), "data")
			d.Ref = s.Ref
			for _, key := range []string{"username", "password"} {
				d.spec[key] = r.secretValue(s, key, plain, encoded)
			}
		})
	}
}

// secretValue drops the spaces around a value as Metal3 does, and so the newline of `echo pw | base64`.
func (r *Reader) secretValue(s *secret, key string, plain, encoded []entry) string {
	n, path, faults := lookup(plain, key), "stringData."+key, len(r.result.Faults)
	isEncoded := isNull(n)
	if isEncoded {
		n, path = lookup(encoded, key), "data."+key
	}
	text := r.scalar(n, path)
	if strings.HasPrefix(text, "ENC[") {
		r.fault(n.Line, "%s is encrypted; apply the output of 'sops decrypt'", path)
		return ""
	}
	if isEncoded {
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
		if text = string(data); err != nil || !utf8.Valid(data) {
			r.fault(n.Line, "%s is not text in base64; plain text goes below stringData", path)
			return ""
		}
	}
	if text = strings.TrimSpace(text); text == "" && len(r.result.Faults) == faults {
		r.fault(s.at.Line, "Secret %.80q has no %s, in data or stringData", s.Name, key)
	}
	return text
}
