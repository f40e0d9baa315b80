// Package hardware holds a host against its machine and against the other hosts: which machine
// it is, whether that has the NICs and the serial number of its spec, and whose its addresses are.
//
// It also combines the agent's inventory with the BMC's, and groups hosts by their parts.
//
// A UUID or serial number that two machines report proves nothing, and neither does a MAC address
// that two hosts have. A BMC may list only some NICs, so only the agent's list shows that one is lacking.
//
// The package only computes: it does no I/O, and stores nothing.
package hardware
