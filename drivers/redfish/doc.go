// Package redfish drives BMCs that speak Redfish.
//
// An address is SCHEME://HOST[:PORT][/redfish/v1/Systems/ID][?auth=basic][&tls=legacy][&console=ssh].
// Without a system, the BMC must have exactly one that can boot.
//
// It talks only to the BMC in the address, whatever its links say. A write counts
// once a read shows it, and the size of every reply is bounded. The serial console is
// reached by IPMI or SSH, on the same host.
package redfish
