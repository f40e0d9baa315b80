package view

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// search finds hosts by a name, serial number, UUID, MAC, IP address or BMC address, or by their node's name or UUID.
type search struct {
	text string
	// mac is the text as a MAC address or, for an IP address, the MAC that holds a lease on it.
	mac string
	ip  netip.Addr
	// admin is set for a caller who may see BMC addresses, and what only a BMC has said.
	admin bool
}

// FindHosts returns the test for api.ListOptions.Find. A tenant finds nothing by what is hidden from it.
func (v View) FindHosts(call rules.Call, text string) (func(*record.Host) bool, error) {
	q := search{text: strings.TrimSpace(text), admin: !call.Confined}
	if q.text == "" || len(text) > api.MaxTextLength {
		return nil, api.Errorf(api.CodeInvalid, "find must have from 1 to %d bytes of text", api.MaxTextLength)
	}
	// Text that is neither a MAC nor an IP address can still be something else.
	q.mac, _ = api.ParseMAC(strings.Join(strings.Fields(text), ""))
	q.ip, _ = netip.ParseAddr(strings.Trim(q.text, "[]"))
	if q.ip.IsValid() {
		q.mac = "" // 100.100.100.100 has twelve digits too
		if lease := record.Get[*record.DHCPLease](v.State, (&record.DHCPLease{Address: q.ip}).Key()); lease != nil && q.admin {
			q.mac = lease.MAC
		}
	}
	return func(h *record.Host) bool {
		return q.matches(h) || (q.ip.IsValid() && q.isOS(readiness.Show(v.State, h)))
	}, nil
}

func (q search) isOS(os *api.OS) bool { return os != nil && slices.ContainsFunc(os.Addresses, q.isIP) }

func (q search) matches(h *record.Host) bool {
	systems, macs := []api.System{h.KnownHardware().System}, append([]string{h.Spec.MAC}, h.KnownHardware().MACs...)
	if q.admin {
		systems, macs = append(systems, h.Identity), h.MACs()
	}
	isNode := h.Node != nil && (q.is(h.Node.Name) || q.is(h.Node.UUID))
	return q.is(h.Name) || isNode || slices.ContainsFunc(systems, q.isSystem) || (q.mac != "" && slices.Contains(macs, q.mac)) ||
		q.inNetwork(h.Spec.Network) || q.inNetwork(h.Spec.AgentNetwork) || (h.Running != nil && q.inNetwork(h.Running.Network)) ||
		(q.admin && (q.isBMC(h.Spec.BMC.Address) || q.isBMC(h.Link.Address)))
}

func (q search) is(text string) bool { return strings.EqualFold(q.text, text) }

func (q search) isSystem(s api.System) bool {
	return q.is(s.Serial) || (s.UUID != "" && len(q.text) >= 32 && identity.SameUUID(s.UUID, q.text))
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

func (q search) inNetwork(n *api.Network) bool { return slices.ContainsFunc(n.Addresses(), q.isIP) }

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
