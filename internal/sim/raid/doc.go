// Package raid is a simulated RAID controller, which a BMC configures and a light machine has its disks from.
//
// Every drive is a file, and so is every volume. A volume's bytes are laid on its drives when it is
// deleted, and whenever someone looks at them. A new volume starts with what its drives hold.
package raid
