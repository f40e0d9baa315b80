// Package fake is the driver of fake://ID hosts, for trying hostd out and for
// benchmarks. They need no credential and no ramdisk, start powered off, accept
// any image without fetching it, and finish each step at once.
//
// Each has a few BIOS settings, a RAID controller with four drives, and firmware
// whose version is the first line of the file that was last flashed. Changes to
// those last until hostd stops.
//
// An address can ask for trouble: ?fail=CALL:CODE makes a call fail with that
// error code, and ?hang=CALL makes it wait until it is cancelled. With
// ?no-agent the host boots from virtual media as a real one does, and its agent
// never calls in.
//
// It does no I/O.
package fake
