// Package bmc makes the provisioner's calls to drivers.
//
// Calls to one BMC go one at a time, and each has a deadline. None is made with a
// login that the BMC has rejected, or once another daemon may have become the
// leader. A host whose address has changed is identified again before anything
// else is asked of it. A console's login, and a read that a person asks for, give way to other calls.
//
// The package calls drivers, and stores only what a BMC says of itself: who it is,
// its SSH host key, and that it rejected a login.
package bmc
