package hardware

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func specAddresses(h *record.Host) []record.Address {
	return record.Addresses(h.Spec.Network, h.Spec.AgentNetwork)
}

// CheckAddresses refuses a static address that is new to h and is in another host's spec. old is nil for a new host.
// Only an administrator can give a host an address, so no tenant is told the other host's name.
func CheckAddresses(s *record.State, old, h *record.Host) error {
	var had []record.Address
	if old != nil {
		had = specAddresses(old)
	}
	for _, address := range specAddresses(h) {
		if slices.Contains(had, address) {
			continue
		}
		if other := holder(s, h, address, specAddresses); other != nil {
			return api.Errorf(api.CodeInUse, "%s", belongsTo("the address "+address.IP.String(), other))
		}
	}
	return nil
}

// holder returns a host other than h that has the address among those that of returns. Two
// VLANs are two networks, but an untagged link can be in any.
func holder(s *record.State, h *record.Host, address record.Address, of func(*record.Host) []record.Address) *record.Host {
	for other := range record.Hosts.Indexed(s, record.ByAddress(address.IP)) {
		if other.UID != h.UID && slices.ContainsFunc(of(other), func(a record.Address) bool {
			return a.IP == address.IP && (a.VLAN == address.VLAN || a.VLAN == 0 || address.VLAN == 0)
		}) {
			return other
		}
	}
	return nil
}
