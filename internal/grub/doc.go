// Package grub finds the kernel that a disk's GRUB would start if nobody pressed a key.
//
// It runs the disk's own grub.cfg, with its variables, conditions, menus and Boot Loader
// Specification entries. Whatever it does not understand is an error and is never skipped,
// since a boot through firmware is better than the wrong kernel or command line.
//
// A tenant supplies the disk. So this package reads only the volumes that it is given,
// changes nothing, and bounds the size of every file and the work that a script can cause.
package grub
