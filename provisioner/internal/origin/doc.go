// Package origin works out where the image of a request comes from, and whether the caller may fetch from there.
//
// It only reads a snapshot: it does no I/O, and stores nothing.
package origin
