// Package bios makes sense of a Redfish BIOS's attributes: what its registry says of each,
// which are pending, and whether a new value can be set. It does no I/O.
package bios
