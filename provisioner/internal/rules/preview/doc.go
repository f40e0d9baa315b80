// Package preview says what each request would do to a host or a claim, by running
// its real transaction and throwing that away.
//
// It does no I/O, reads no clock and starts no goroutine.
package preview
