package drivers

import (
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// BareScheme is given to an address that has none.
const BareScheme = "auto"

// Registry picks a driver by an address's scheme.
type Registry struct{ schemes map[string]Driver }

// NewRegistry registers the drivers. No two may serve the same scheme.
func NewRegistry(all ...Driver) (*Registry, error) {
	r := &Registry{schemes: map[string]Driver{}}
	for _, d := range all {
		for _, scheme := range d.Schemes() {
			if other, taken := r.schemes[scheme]; taken {
				return nil, api.Errorf(api.CodeInvalid, "the drivers %s and %s both serve %s://", other.Name(), d.Name(), scheme)
			}
			r.schemes[scheme] = d
		}
	}
	return r, nil
}

// Lookup parses an address and finds its driver. Its errors never repeat the
// address, which someone may have put a password in.
func (r *Registry) Lookup(address string) (Driver, *url.URL, error) {
	if len(address) > api.MaxURLLength {
		return nil, nil, api.Errorf(api.CodeInvalid, "the BMC address is longer than %d bytes", api.MaxURLLength)
	}
	if !strings.Contains(address, "://") {
		if r.schemes[BareScheme] == nil {
			return nil, nil, api.Errorf(api.CodeUnknownScheme, "the BMC address has no scheme; use one of %s", r.known())
		}
		if ip, err := netip.ParseAddr(address); err == nil && ip.Is6() {
			address = "[" + strings.ReplaceAll(address, "%", "%25") + "]"
		}
		address = BareScheme + "://" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, nil, api.Errorf(api.CodeInvalid, "the BMC address is not a URL of the form SCHEME://HOST[:PORT][/PATH]")
	}
	if u.User != nil {
		return nil, nil, api.Errorf(api.CodeInvalid, "the BMC address holds a login; give the username and password separately")
	}
	d, ok := r.schemes[u.Scheme]
	if !ok {
		return nil, nil, api.Errorf(api.CodeUnknownScheme, "no driver serves the scheme %.40q; use one of %s", u.Scheme, r.known())
	}
	return d, u, nil
}

// mainSchemes leaves out the variants that only pick a transport.
func (r *Registry) mainSchemes() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.schemes)), func(scheme string) bool {
		base, _, variant := strings.Cut(scheme, "+")
		return variant && r.schemes[base] != nil
	})
}

// known lists the schemes that people type.
func (r *Registry) known() string {
	return strings.Join(slices.DeleteFunc(r.mainSchemes(), func(scheme string) bool { return scheme == BareScheme }), ", ")
}

// Describe says what each scheme can do.
func (r *Registry) Describe() []api.Driver {
	all := []api.Driver{}
	for _, scheme := range r.mainSchemes() {
		d := r.schemes[scheme]
		entry := api.Driver{Name: d.Name(), Scheme: scheme, Example: scheme + "://HOST"}
		if exampler, ok := d.(Exampler); ok {
			entry.Example = exampler.Example(scheme)
		}
		if _, address, err := r.Lookup(entry.Example); err == nil {
			at, _ := d.Locate(address)
			entry.NeedsLogin, entry.Capabilities = at.NeedsLogin, at.Capabilities
		}
		all = append(all, entry)
	}
	return all
}
