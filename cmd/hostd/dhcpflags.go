package main

import (
	"encoding"
	"net/netip"
	"time"

	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/server"
)

func dhcpFlags(flags *pflag.FlagSet, c *server.DHCP) {
	flags.StringVar((*string)(&c.Mode), "dhcp", string(server.DHCPOff), "the `mode` of DHCP and TFTP: off, proxy (beside another DHCP server) or full")
	flags.StringVar(&c.Interface, "dhcp-interface", "", "the one `interface` on which they are served")
	flags.TextVar(&c.Range, "dhcp-range", server.DHCPRange{}, "give out the addresses `FIRST-LAST` in that interface's subnet")
	flags.TextVar(&c.Router, "dhcp-router", netip.Addr{}, "that subnet's router, an `IP` address")
	flags.Func("dhcp-dns", "a DNS server's `IP` address; repeatable", appendText(&c.DNS))
	flags.DurationVar(&c.LeaseTime, "dhcp-lease-time", time.Hour, "how long a lease lasts")
	flags.Func("dhcp-subnet", "a `subnet` behind a relay, as CIDR,router=IP[,range=FIRST-LAST][,dns=IP]; repeatable", appendText(&c.Subnets))
	flags.Func("dhcp-reserve", "a fixed address, as `MAC=IP`; repeatable", appendText(&c.Reservations))
}

// appendText parses each use of a repeatable flag.
func appendText[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](list *[]T) func(string) error {
	return func(text string) error {
		var value T
		if err := P(&value).UnmarshalText([]byte(text)); err != nil {
			return err
		}
		*list = append(*list, value)
		return nil
	}
}
