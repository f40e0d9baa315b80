// Package sbat reads the revocation data of UEFI loaders, as shim's SBAT.md describes it.
//
// A loader lists its components, each with a generation. A machine's level lists the oldest
// generations that shim still starts. Both are kept here as words such as "shim,4 grub,5".
//
// It only reads, and trusts no size or offset that it finds.
package sbat
