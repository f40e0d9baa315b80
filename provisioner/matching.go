package provisioner

import (
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

func bySystemUUID(form string) string { return "system-uuid/" + form + "\x00" }
func bySerial(serial string) string {
	return "serial/" + strings.ToLower(strings.TrimSpace(serial)) + "\x00"
}

// systemPrefixes are the index keys that find a host by what a machine says of itself.
func systemPrefixes(system api.System) (prefixes []string) {
	if !agentapi.Placeholder(system.UUID) {
		prefixes = append(prefixes, bySystemUUID(agentapi.UUIDForms(system.UUID)[0]))
	}
	if !agentapi.Placeholder(system.Serial) {
		prefixes = append(prefixes, bySerial(system.Serial))
	}
	return prefixes
}

// sameSystem lets the strongest fact that both sides know decide, as the agent does.
func sameSystem(a, b api.System) (same, known bool) {
	switch {
	case !agentapi.Placeholder(a.UUID) && !agentapi.Placeholder(b.UUID):
		return agentapi.SameUUID(a.UUID, b.UUID), true
	case !agentapi.Placeholder(a.Serial) && !agentapi.Placeholder(b.Serial):
		return bySerial(a.Serial) == bySerial(b.Serial), true
	}
	return false, false
}

// hostsLike returns the hosts that may be a machine, going by its UUID or else its serial number.
func (s *state) hostsLike(system api.System) (found []*hostRecord) {
	prefixes := []string{bySerial(system.Serial)}
	for _, form := range agentapi.UUIDForms(system.UUID) {
		prefixes = append(prefixes, bySystemUUID(form))
	}
	for _, prefix := range prefixes {
		for h := range scanIndex[*hostRecord](s, prefix) {
			if same, _ := sameSystem(h.hardware().System, system); same && !slices.Contains(found, h) {
				found = append(found, h)
			}
		}
	}
	return found
}

// hostWithoutMAC returns the host that a machine with an unknown MAC is, if there is no doubt of it.
func (s *state) hostWithoutMAC(system api.System) []*hostRecord {
	if found := s.hostsLike(system); len(found) == 1 && len(found[0].macs()) == 0 {
		return found
	}
	return nil
}

// checkRecognisable says why a host's machine could not be told from others when it boots from the network.
func (s *state) checkRecognisable(h *hostRecord) error {
	if len(h.macs()) > 0 {
		return nil
	}
	why := "no UUID or serial number is known for it"
	switch len(s.hostsLike(h.hardware().System)) {
	case 0:
	case 1:
		return nil
	default:
		why = "another host has its UUID or serial number"
	}
	return api.Errorf(api.CodeNotConfigured, "a network boot needs the host's MAC address, as %s: `hostctl host set NAME --mac MAC`", why)
}
