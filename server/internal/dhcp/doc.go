// Package dhcp answers DHCPv4 or DHCPv6 for machines that boot from the network. For IPv4 it can be a
// proxy beside another server, and for IPv6 it can send the router advertisements that a link with no
// router lacks.
//
// Only a known machine or a reserved MAC gets a new lease, and a lease is stored before it is
// acknowledged. Memory use is bounded by the configured ranges.
//
// It receives and sends on one interface. It asks a Booter what a machine boots, and keeps leases in a
// Store.
package dhcp
