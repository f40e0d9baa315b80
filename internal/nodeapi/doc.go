// Package nodeapi has what the provisioner and the translator of Ironic's API pass each other.
//
// A node is a host. The provisioner keeps a Record with it, of which it understands only the keys.
// The translator reads a Node, works out a Change, and the provisioner makes all of that or none.
//
// The package has only types, and does no I/O.
package nodeapi
