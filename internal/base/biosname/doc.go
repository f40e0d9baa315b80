// Package biosname tells by its name whether a BIOS attribute holds a secret.
//
// It does no I/O.
package biosname
