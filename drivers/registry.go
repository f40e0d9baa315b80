package drivers

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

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
		return nil, nil, api.Errorf(api.CodeUnknownScheme, "the BMC address has no scheme; use one of %s", r.known())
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

// known lists the schemes, leaving out the variants that only pick a transport.
func (r *Registry) known() string {
	schemes := slices.DeleteFunc(slices.Sorted(maps.Keys(r.schemes)), func(scheme string) bool {
		base, _, variant := strings.Cut(scheme, "+")
		return variant && r.schemes[base] != nil
	})
	return strings.Join(schemes, ", ")
}
