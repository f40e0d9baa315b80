// Package nodes has the transaction by which Ironic's API changes a host. It is made of the
// ordinary ones: a create or an edit, and then requests.
//
// It keeps two invariants. A host that has a node's record is held, so no pool gives it
// to a claim. And no two nodes of a namespace share a key.
//
// The package does no I/O, reads no clock and starts no goroutine.
package nodes
