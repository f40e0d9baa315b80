package provisioner

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// Leases returns a page of DHCP's leases, in the order of their addresses as text. after is the Next of the page before.
func (p *Provisioner) Leases(after string, limit int) (api.List[api.Lease], error) {
	limit, err := validate.PageSize(limit)
	s, list := p.db.State(), api.List[api.Lease]{Items: []api.Lease{}}
	if err != nil {
		return list, err
	}
	for l := range record.Scan[*record.DHCPLease](s, string(record.DHCPLeases), string(record.DHCPLeases)+after) {
		if len(list.Items) == limit {
			list.Next = list.Items[limit-1].Address
			break
		}
		lease := api.Lease{Address: l.Address.String(), MAC: l.MAC, Expires: l.Expires}
		if h := s.HostWithMAC(l.MAC); h != nil {
			lease.Host = new(h.Ref)
		}
		list.Items = append(list.Items, lease)
	}
	return list, nil
}
