// Package drift compares a profile with what was read of a machine.
//
// It does no I/O, reads no clock and starts no goroutine.
package drift
