// Package rules holds the provisioner's transactions. Each takes a snapshot of
// the records, a request and the time, and gives the changes to store.
//
// Transactions run one at a time, and all of one is stored or none. Only this
// package can put or remove a record, other than those that [Put] takes, so these
// invariants are kept here:
//
//   - A host's lifecycle is changed only by storing what statemachine.Next returns.
//   - A host is bound to at most one claim, and only if package placement says that it is free.
//   - A host is removed in the transaction that writes its tombstone.
//   - A delete's deadline can only be shortened.
//   - What cleanup needs, such as a credential, outlives the hosts that use it.
//
// A method that takes a record and puts it must be given a copy from record.Edit.
//
// The package does no I/O, reads no clock and starts no goroutine. So a transaction
// can also be run on a copy and thrown away, which is how requests are previewed.
package rules
