// Package burnin loads a machine's CPUs, memory and disks, and checks what they return.
//
// It cannot change a disk: all that it is given of one is a reader, which Hardware opens read-only.
package burnin
