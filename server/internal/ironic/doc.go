// Package ironic serves Ironic's REST API for one namespace, so that Metal3, Ansible and the baremetal CLI can drive hostd.
//
// It is a translator, with no lifecycle and no background work. A node is a host. state.go works out a
// node's provision state from its host's, and verbs.go turns a request for another into the host's own
// requests. draft.go stores each change in one transaction, so a reply never runs ahead of the store.
//
// # Invariants
//
//   - A disk is wiped only by a clean step that erases or changes volumes, by a provide when
//     automated_clean is true, and by an undeploy when it is not false.
//   - A node is not available while a wipe that it was to get has failed, or has not been done.
//   - Making a node calls no BMC, and deleting one leaves power and disks alone.
//   - What a client has stored reads back as it was sent, except for secrets. Metal3 patches for ever otherwise.
//   - A request that the state allows and hostd cannot carry out fails on the node, and not with an HTTP
//     error. Metal3 gives up only on failures that it reads there, so its deletes would not finish otherwise.
package ironic
