// Package disks judges what an agent reports of a machine's disks against what is known of them.
//
// A wipe counts only if it covers every disk that the machine has or is known to have had.
// Behind a RAID controller it must also reach every part of a drive that has been written.
// The package only computes: it does no I/O, and changes no record but the copy that Look is given.
package disks
