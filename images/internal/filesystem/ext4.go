package filesystem

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"

	"github.com/hostd-project/hostd/images/internal/disk"
)

var le = binary.LittleEndian

// maxDepth is that of the deepest tree of extents.
const maxDepth = 5

type ext4 struct {
	volume                         io.ReaderAt
	block, inodeSize, descSize     int64
	firstBlock                     int64
	blocksPerGroup, inodesPerGroup int64
	// firstMeta is the first block of group descriptors that lies with its own groups.
	firstMeta int64
}

// Ext4 opens an ext2, ext3 or ext4 filesystem.
func Ext4(volume io.ReaderAt) (*FS, error) {
	const metaGroups, wide, rootInode = 0x10, 0x80, 2
	super, err := disk.Read(volume, 1024, 1024)
	if err != nil {
		return nil, err
	}
	field := func(at int) int64 { return int64(le.Uint32(super[at:])) }
	e := &ext4{
		volume: volume, block: 1024 << min(field(24), 6), inodeSize: max(128, int64(le.Uint16(super[88:]))), descSize: 32,
		firstBlock: field(20), blocksPerGroup: field(32), inodesPerGroup: field(40), firstMeta: 1 << 32,
	}
	if field(96)&wide != 0 {
		e.descSize = max(64, int64(le.Uint16(super[254:])))
	}
	if field(96)&metaGroups != 0 {
		e.firstMeta = max(1, field(260))
	}
	if e.inodesPerGroup == 0 || e.descSize > e.block {
		return nil, errDamaged
	}
	root, err := e.node(rootInode)
	return &FS{Root: root}, err
}

func (e *ext4) inode(number int64) ([]byte, error) {
	group, index := (number-1)/e.inodesPerGroup, (number-1)%e.inodesPerGroup
	perBlock := e.block / e.descSize
	block := 1024/e.block + 1 + group/perBlock
	if group/perBlock >= e.firstMeta {
		block = e.firstBlock + group/perBlock*perBlock*e.blocksPerGroup
	}
	desc, err := disk.Read(e.volume, block*e.block+group%perBlock*e.descSize, int(e.descSize))
	if err != nil {
		return nil, err
	}
	table := int64(le.Uint32(desc[8:]))
	if e.descSize >= 64 {
		table |= int64(le.Uint32(desc[40:])) << 32
	}
	return disk.Read(e.volume, table*e.block+index*e.inodeSize, 128)
}

func (e *ext4) node(number int64) (*Node, error) {
	const hasExtents, hasInlineData = 0x80000, 0x10000000
	inode, err := e.inode(number)
	if err != nil {
		return nil, err
	}
	n := &Node{Type: typeOf(le.Uint16(inode)), Size: int64(le.Uint32(inode[4:])) | int64(le.Uint32(inode[108:]))<<32}
	flags, blocks := le.Uint32(inode[32:]), inode[40:100]
	n.Open = func() (io.ReaderAt, error) {
		x := &Extents{Volume: e.volume}
		switch {
		case n.Type == fs.ModeSymlink && n.Size < int64(len(blocks)):
			return bytes.NewReader(blocks), nil
		case flags&hasInlineData != 0:
			return nil, errors.New("its data is inline, which GRUB cannot read")
		case flags&hasExtents != 0:
			return x, e.addExtents(x, blocks, maxDepth)
		}
		// Twelve blocks are followed by trees of one, two and three levels.
		offset, err := e.addBlocks(x, blocks[:48], 0, 0)
		for depth := 1; depth <= 3 && err == nil; depth++ {
			offset, err = e.addBlocks(x, blocks[44+4*depth:][:4], depth, offset)
		}
		return x, err
	}
	n.List = func() ([]Entry, error) { return e.list(n) }
	return n, nil
}

func (e *ext4) addExtents(x *Extents, node []byte, levelsLeft int) error {
	const magic, entrySize, unwritten = 0xf30a, 12, 1 << 15
	count, isLeaf := int(le.Uint16(node[2:])), le.Uint16(node[6:]) == 0
	if le.Uint16(node) != magic || (count+1)*entrySize > len(node) || levelsLeft < 0 {
		return errDamaged
	}
	for i := range count {
		entry := node[(i+1)*entrySize:]
		var err error
		if !isLeaf {
			var child []byte
			if child, err = e.readBlock(int64(le.Uint32(entry[4:])) | int64(le.Uint16(entry[8:]))<<32); err == nil {
				err = e.addExtents(x, child, levelsLeft-1)
			}
		} else if length := int64(le.Uint16(entry[4:])); length <= unwritten {
			place := int64(le.Uint32(entry[8:])) | int64(le.Uint16(entry[6:]))<<32
			err = x.Add(int64(le.Uint32(entry))*e.block, place*e.block, length*e.block)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addBlocks adds what a list of block numbers leads to through depth further lists. It returns the offset after that.
func (e *ext4) addBlocks(x *Extents, numbers []byte, depth int, offset int64) (_ int64, err error) {
	length := e.block
	for range depth {
		length *= e.block / 4
	}
	for ; len(numbers) > 0 && err == nil; numbers, offset = numbers[4:], offset+length {
		switch block := int64(le.Uint32(numbers)); {
		case block == 0:
		case depth == 0:
			err = x.Add(offset, block*e.block, e.block)
		default:
			var list []byte
			if list, err = e.readBlock(block); err == nil {
				_, err = e.addBlocks(x, list, depth-1, offset)
			}
		}
	}
	return offset, err
}

func (e *ext4) readBlock(number int64) ([]byte, error) {
	return disk.Read(e.volume, number*e.block, int(e.block))
}

// list reads a folder from end to end. An index looks like unused entries.
func (e *ext4) list(folder *Node) (entries []Entry, _ error) {
	const header = 8
	data, err := folder.read(maxDirBytes)
	for len(data) >= header {
		inode, length, nameLength := int64(le.Uint32(data)), int(le.Uint16(data[4:])), int(data[6])
		if length < header+nameLength || length > len(data) {
			return nil, errDamaged
		}
		if inode != 0 {
			entries = append(entries, Entry{Name: string(data[header:][:nameLength]), Load: func() (*Node, error) { return e.node(inode) }})
		}
		data = data[length:]
	}
	return entries, err
}
