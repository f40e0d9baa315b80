package provisioner

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// search finds hosts by a name, serial number, UUID, MAC, IP address or BMC address.
type search struct {
	text string
	// mac is the text's, or that of the machine which holds a lease on it.
	mac string
	ip  netip.Addr
	// bmc is set for a caller who may see BMC addresses.
	bmc bool
}

// finder returns the test for ListOptions.Find.
func (r Reader[T]) finder(s *state, call Call, text string) (func(object) bool, error) {
	if text == "" {
		return func(object) bool { return true }, nil
	}
	q := search{text: strings.TrimSpace(text), bmc: !call.Confined}
	switch {
	case r.table != hosts:
		return nil, api.Errorf(api.CodeInvalid, "find is only for hosts")
	case q.text == "" || len(text) > api.MaxTextLength:
		return nil, api.Errorf(api.CodeInvalid, "find must have from 1 to %d bytes of text", api.MaxTextLength)
	}
	// Text that is neither can still be something else.
	q.mac, _ = api.ParseMAC(strings.Join(strings.Fields(text), ""))
	q.ip, _ = netip.ParseAddr(strings.Trim(q.text, "[]"))
	if q.ip.IsValid() {
		q.mac = "" // 100.100.100.100 has twelve digits too
		if lease := get[*DHCPLease](s, (&DHCPLease{Address: q.ip}).key()); lease != nil && !call.Confined {
			q.mac = lease.MAC
		}
	}
	return func(o object) bool { return q.matches(o.(*hostRecord)) }, nil
}

func (q search) matches(h *hostRecord) bool {
	systems, macs := []api.System{h.hardware().System}, append([]string{h.Spec.MAC}, h.hardware().MACs...)
	if q.bmc { // what only the BMC has said is in no reply to a tenant
		systems, macs = append(systems, h.Identity), h.macs()
	}
	return q.is(h.Name) || slices.ContainsFunc(systems, q.isSystem) || (q.mac != "" && slices.Contains(macs, q.mac)) ||
		q.inNetwork(h.Spec.Network) || q.inNetwork(h.Spec.AgentNetwork) ||
		(h.Running != nil && slices.ContainsFunc(h.Running.view().Addresses, q.isIP)) ||
		(q.bmc && (q.isBMC(h.Spec.BMC.Address) || q.isBMC(h.Link.Address)))
}

func (q search) is(text string) bool { return strings.EqualFold(q.text, text) }

func (q search) isSystem(s api.System) bool {
	return q.is(s.Serial) || (s.UUID != "" && len(q.text) >= 32 && agentapi.SameUUID(s.UUID, q.text))
}

// isIP takes an address with or without its prefix length.
func (q search) isIP(address string) bool {
	if !q.ip.IsValid() {
		return q.is(address)
	}
	bare, _, _ := strings.Cut(address, "/")
	ip, err := netip.ParseAddr(bare)
	return err == nil && ip == q.ip
}

func (q search) inNetwork(n *api.Network) bool {
	return n != nil && slices.ContainsFunc(n.Interfaces, func(i api.Interface) bool {
		return slices.ContainsFunc(i.Addresses, q.isIP) ||
			slices.ContainsFunc(i.VLANs, func(v api.VLAN) bool { return slices.ContainsFunc(v.Addresses, q.isIP) })
	})
}

// isBMC takes the whole address, or its host with or without the port.
func (q search) isBMC(address string) bool {
	if q.is(address) {
		return true
	}
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	return err == nil && (q.is(u.Host) || q.isIP(u.Hostname()))
}
