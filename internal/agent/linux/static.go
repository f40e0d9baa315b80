//go:build linux

package linux

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hostd-project/hostd/api"
)

const (
	// staticMetric, plus a route's own, puts it before those from DHCP.
	staticMetric = 10
	// bondMonitorMillis is how often a bond looks at its members' links.
	bondMonitorMillis = 100
	// staticDNS stands in network.settings for the servers that belong to no NIC. It sorts first.
	staticDNS = ""
)

// outcome is how setting a NIC up went. A NIC that comes back has a new index.
type outcome struct {
	index   int64
	problem string
}

// useStatic takes the boot's settings, if it has any. It must come before watchLinks.
func (n *network) useStatic(given *api.Network, loadModule func(string)) error {
	static, err := given.Resolve("")
	if static == nil {
		return err
	}
	n.static = static.Interfaces
	for _, nic := range n.static {
		if nic.Bond != nil {
			loadModule("bonding")
		}
		if len(nic.VLANs) > 0 {
			loadModule("8021q")
		}
		n.log.printf("there are settings for %s", strings.Join(macsOf(nic), " and "))
	}
	s := settings{search: static.Search}
	for _, server := range static.DNS {
		s.dns = append(s.dns, net.ParseIP(server))
	}
	n.settings[staticDNS] = s
	return n.writeResolvConf()
}

func macsOf(nic api.Interface) []string {
	if nic.Bond != nil {
		return nic.Bond.Members
	}
	return []string{nic.MAC}
}

// keepStatic sets a NIC up unless that is done, and reports whether the settings name it.
func (n *network) keepStatic(nic string) bool {
	mac := n.sys.mac(nic)
	i := slices.IndexFunc(n.static, func(s api.Interface) bool { return slices.Contains(macsOf(s), mac) })
	if i < 0 {
		return false
	}
	last, now := n.outcomes[nic], outcome{index: n.sys.number("sys/class/net", nic, "ifindex")}
	if last == now {
		return true
	}
	if err := n.setUp(nic, i); err != nil {
		now.problem = err.Error()
	}
	if n.outcomes[nic] = now; now != last {
		n.log.printf("%s: found %s: %s", nic, mac, cmp.Or(now.problem, "it is set up"))
	}
	return true
}

// setUp gives a NIC its part in the ith interface. Every step is safe to repeat.
func (n *network) setUp(nic string, i int) error {
	want := n.static[i]
	link, err := netlink.LinkByName(nic)
	if err != nil {
		return err
	}
	// Names count from 1, since the bonding module makes a bond0 of its own.
	if want.Bond != nil {
		if link, err = joinBond(link, fmt.Sprintf("bond%d", i+1), *want.Bond); err != nil {
			return err
		}
	}
	// What does work may be enough to reach the daemon, so an error stops nothing else.
	errs := []error{n.configure(link, want.LinkSettings)}
	for _, vlan := range want.VLANs {
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.ParentIndex = fmt.Sprintf("vlan%d.%d", i+1, vlan.ID), link.Attrs().Index
		tagged, err := ensureLink(&netlink.Vlan{LinkAttrs: attrs, VlanId: vlan.ID})
		if err == nil {
			err = n.configure(tagged, vlan.LinkSettings)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func ensureLink(link netlink.Link) (netlink.Link, error) {
	name := link.Attrs().Name
	switch err := netlink.LinkAdd(link); {
	case errors.Is(err, unix.EOPNOTSUPP):
		return nil, fmt.Errorf("cannot make %s: the ramdisk's kernel has no %s support", name, link.Type())
	case err != nil && !errors.Is(err, unix.EEXIST):
		return nil, fmt.Errorf("cannot make %s: %w", name, err)
	}
	return netlink.LinkByName(name)
}

// bondLink describes a bond to the kernel. What is not set keeps the kernel's default.
func bondLink(name string, want api.Bond) *netlink.Bond {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	attrs.HardwareAddr, _ = net.ParseMAC(want.Members[0]) // Resolve has checked it
	spec := netlink.NewLinkBond(attrs)
	spec.Mode, spec.Miimon = netlink.StringToBondMode(string(want.Mode)), bondMonitorMillis
	if want.HashPolicy != "" {
		spec.XmitHashPolicy = netlink.StringToBondXmitHashPolicy(string(want.HashPolicy))
	}
	if want.LACPRate != "" {
		spec.LacpRate = netlink.StringToBondLacpRate(string(want.LACPRate))
	}
	return spec
}

// joinBond makes the bond for whichever member comes first, so one dead NIC does not hold it up.
func joinBond(member netlink.Link, name string, want api.Bond) (netlink.Link, error) {
	bond, err := ensureLink(bondLink(name, want))
	if err != nil || member.Attrs().MasterIndex == bond.Attrs().Index {
		return bond, err
	}
	// A NIC must be down to join, and the bond brings it up.
	if err := cmp.Or(netlink.LinkSetDown(member), netlink.LinkSetMaster(member, bond)); err != nil {
		return nil, fmt.Errorf("cannot join %s: %w", name, err)
	}
	return bond, nil
}

func (n *network) configure(link netlink.Link, s api.LinkSettings) error {
	name := link.Attrs().Name
	var errs []error
	try := func(what string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("cannot set %s on %s: %w", what, name, err))
		}
	}
	if s.MTU != 0 {
		try(fmt.Sprint("the MTU ", s.MTU), netlink.LinkSetMTU(link, s.MTU))
	}
	// As in the installed OS, a static IPv6 address turns autoconfiguration off.
	if !s.DHCP6 && slices.ContainsFunc(s.Addresses, func(a string) bool { return strings.Contains(a, ":") }) {
		try("accept_ra", os.WriteFile(n.sys.path("proc/sys/net/ipv6/conf", name, "accept_ra"), []byte("0"), 0))
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return fmt.Errorf("cannot bring %s up, which can mean that the ramdisk lacks its firmware: %w", name, err)
	}
	for _, text := range s.Addresses {
		address, err := netlink.ParseAddr(text)
		if err == nil {
			address.Flags = unix.IFA_F_NODAD // or an IPv6 address is of no use for its first seconds
			err = netlink.AddrReplace(link, address)
		}
		if try("the address "+text, err); err == nil {
			n.markAddressed()
		}
	}
	for _, r := range s.Routes {
		_, to, _ := net.ParseCIDR(r.To) // Resolve has checked it
		try("the route to "+r.To, addRoute(link.Attrs().Index, route{to: to, gateway: net.ParseIP(r.Via)}, nil, staticMetric+r.Metric))
	}
	if s.DHCP4 {
		n.startDHCP(name)
	}
	if s.DHCP6 {
		n.startDHCP6(name)
	}
	return errors.Join(errs...)
}
