// Package filesystem reads files from the filesystems of an image, without mounting them.
//
// It knows ext2, ext3, ext4 and XFS, and takes others as a tree of Nodes. Like GRUB, it replays no journal
// and checks no checksum. A tenant may have made the image, so it trusts no size that it finds, and
// bounds what it keeps in memory. The caller bounds the number of reads.
package filesystem
