// Package initramfs reads the archives that Linux unpacks as its first filesystem, and tells
// whether what is in them would put the root filesystem on a software mirror.
//
// It streams, and keeps only a few small files. A tenant may have made the archives, so their size is bounded.
package initramfs
