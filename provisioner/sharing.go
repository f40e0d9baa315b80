package provisioner

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// everyTenant stands for all of them in a list of tenants.
const everyTenant = "*"

// shared is a pool or an image: the only things that can be used from another namespace.
type shared interface {
	object
	offeredTo(tenant string) bool
}

// checkSharing checks a new list of tenants. A tenant may not offer things to
// others, or its image could be picked up under a name that they trust.
func (tx *txn) checkSharing(call Call, tenants []string) error {
	if call.Confined {
		return api.Errorf(api.CodeForbidden, "only an administrator can change which tenants may use a pool or an image")
	}
	if len(tenants) > api.MaxPageSize {
		return api.Errorf(api.CodeInvalid, "a list of tenants can have up to %d entries", api.MaxPageSize)
	}
	for _, name := range tenants {
		if name != everyTenant && tx.tenant(name) == nil {
			return api.Errorf(api.CodeInvalid, "there is no tenant %.80q to share with", name)
		}
	}
	return nil
}

// resolve finds what a reference means to someone in a scope: NAME in their own
// namespace, or else the one thing of that name that their tenant is offered.
// What they may not use does not exist.
func resolve[S shared](s *state, t table, from api.Scope, reference string) (S, error) {
	var found []S
	if own := get[object](s, t.key(from.Ref(reference))); own != nil {
		return own.(S), nil
	}
	for o := range scan[S](s, string(t)) {
		if m := o.meta(); o.offeredTo(from.Tenant) && (reference == "" || reference == m.Name || reference == m.String()) {
			found = append(found, o)
		}
	}
	var none S
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		var refs []string
		for _, o := range found[:min(len(found), 20)] {
			refs = append(refs, o.meta().String())
		}
		return none, api.Errorf(api.CodeInvalid, "say which %s you mean: %s", t.noun(), strings.Join(refs, ", "))
	case reference == "":
		return none, api.Errorf(api.CodeInvalid, "no %s is offered to tenant %q", t.noun(), from.Tenant)
	}
	return none, api.Errorf(api.CodeInvalid, "there is no %s %.80q that tenant %q may use; `hostctl offer list` shows what there is",
		t.noun(), reference, from.Tenant)
}

// Offers returns the pools and images that a tenant may use.
func (p *Provisioner) Offers(tenant string) (api.List[api.Offer], error) {
	s := p.live.Load()
	list := api.List[api.Offer]{Items: []api.Offer{}, Version: s.revision}
	for r := range scan[*poolRecord](s, string(pools)) {
		if grant, ok := r.grant(tenant); ok && r.Deletion == nil {
			list.Items = append(list.Items, api.Offer{
				Kind: r.Kind, Ref: r.Ref, Level: r.Spec.Level, Quota: grant.Quota,
				Free: viewPool(s, r).Status.Free, Held: s.held(r, tenant),
			})
		}
	}
	for i := range scan[*imageRecord](s, string(imageNames)) {
		if i.offeredTo(tenant) {
			list.Items = append(list.Items, api.Offer{Kind: i.Kind, Ref: i.Ref})
		}
	}
	return list, s.checkScope(api.Scope{Tenant: tenant})
}

// allowTenantURL keeps a tenant from making the daemon fetch from wherever it can reach.
func (p *Provisioner) allowTenantURL(u *url.URL) error {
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
	if slices.ContainsFunc(p.cfg.TenantImageURLs, within) {
		return nil
	}
	return api.Errorf(api.CodeForbidden, "tenants may not fetch from this place on %.80s; "+
		"use a shared image, or ask an administrator to allow it with hostd's --tenant-image-url", u.Host)
}
