// Package metal3test models Metal3's baremetal-operator, as far as Ironic's API can tell. The operator
// itself needs Kubernetes, so tests replay its requests with gophercloud, the library that it uses.
//
// The operator knows two kinds of failure. One that it reads from the node is counted, and a delete
// gives up after a few. An HTTP error is tried again for ever, unseen, so here it fails the test.
// So does any reply that would make the operator loop or hang.
//
// The model leaves out the longer pause after a failure, and the steps of a custom deploy, which never
// passes validation. Only tests import it.
package metal3test
