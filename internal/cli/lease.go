package cli

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func (a *app) leaseCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "lease", Aliases: []string{"leases"}, Short: "See the addresses that the daemon's DHCP has given out"},
		a.listVerb("List the leases, with their hosts; for administrators", "  hostctl lease list", a.listLeases))
}

func (a *app) listLeases(ctx context.Context) error {
	all, err := collect(a.client.Leases(ctx))
	if err != nil {
		return err
	}
	address := func(l api.Lease) netip.Addr {
		ip, _ := netip.ParseAddr(l.Address) // it is only for the order
		return ip
	}
	slices.SortFunc(all, func(a, b api.Lease) int { return address(a).Compare(address(b)) })
	return printRows(a, all, []string{"ADDRESS", "MAC", "HOST", "EXPIRES"}, func(l api.Lease) []string {
		host, expires := "", "expired"
		if l.Host != nil {
			host = l.Host.String()
		}
		if left := time.Until(l.Expires); left > 0 {
			expires = "in " + span(left)
		}
		return []string{l.Address, l.MAC, host, expires}
	})
}
