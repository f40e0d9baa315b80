// Package placement decides which hosts a claim can have, whose turn it is to be bound or deployed, and which hosts are kept warm.
//
// A host is offered only if it is wiped to its pool's level, and the claims of a batch get
// hosts all together or not at all. The package only computes: it does no I/O, and changes no record.
//
// No claim is compared with each host. A catalog numbers hosts and has a set of numbers for each
// label and size, a census has one for each availability, and a queue has the set that fits each
// waiting claim. All three follow from the records, and are brought up to date by record.Derive.
package placement
