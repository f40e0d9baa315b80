// Package catalog holds the transactions of the kinds that have no lifecycle: images, profiles
// and tokens. It can change no other record.
//
// It does no I/O, reads no clock and starts no goroutine.
package catalog
