package record

import (
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
)

func bySystemUUID(form string) string { return "system-uuid/" + form + "\x00" }

// BySerial finds the hosts whose machines have a serial number. It finds none for a placeholder.
func BySerial(serial string) string {
	return "serial/" + strings.ToLower(strings.TrimSpace(serial)) + "\x00"
}

// systemPrefixes are the index keys that find a host by what a machine says of itself.
func systemPrefixes(system api.System) (prefixes []string) {
	if !identity.Placeholder(system.UUID) {
		prefixes = append(prefixes, bySystemUUID(identity.UUIDForms(system.UUID)[0]))
	}
	if !identity.Placeholder(system.Serial) {
		prefixes = append(prefixes, BySerial(system.Serial))
	}
	return prefixes
}

// Accepted reports whether the machine at the host's BMC address has been taken as the host's. It is not
// judged again by rules that came later, or its login could be neither verified nor changed.
func (h *Host) Accepted() bool { return h.Life.Registered && h.Link.Verified }

// HostsLike returns the hosts that may be a machine, going by its UUID or else its serial number.
func (s *State) HostsLike(system api.System) (found []*Host) {
	if identity.Placeholder(system.UUID) && identity.Placeholder(system.Serial) {
		return nil
	}
	prefixes := []string{BySerial(system.Serial)}
	for _, form := range identity.UUIDForms(system.UUID) {
		prefixes = append(prefixes, bySystemUUID(form))
	}
	for _, prefix := range prefixes {
		for h := range Hosts.Indexed(s, prefix) {
			if same, _ := identity.SameSystem(h.KnownHardware().System, system); same && !slices.Contains(found, h) {
				found = append(found, h)
			}
		}
	}
	return found
}

// HostWithoutMAC returns the host that a machine with an unknown MAC is, if there is no doubt of it.
func (s *State) HostWithoutMAC(system api.System) []*Host {
	if found := s.HostsLike(system); len(found) == 1 && len(found[0].MACs()) == 0 {
		return found
	}
	return nil
}

// CheckRecognisable says why a host's machine could not be told from others when it boots from the network.
func (s *State) CheckRecognisable(h *Host) error {
	if len(h.MACs()) > 0 {
		return nil
	}
	why := "another host has its UUID or serial number"
	switch len(s.HostsLike(h.KnownHardware().System)) {
	case 0:
		why = "no UUID or serial number is known for it"
	case 1:
		return nil
	}
	return api.Errorf(api.CodeNotConfigured, "a network boot needs the host's MAC address, as %s: `hostctl host set NAME --mac MAC`", why)
}
