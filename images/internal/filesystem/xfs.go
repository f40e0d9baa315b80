package filesystem

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/hostd-project/hostd/images/internal/disk"
)

var be = binary.BigEndian

// The ways in which an XFS inode holds its data.
const xfsLocal, xfsExtents, xfsTree = 1, 2, 3

// xfsRecord is the size of an extent, and of a key and a pointer in a tree of them.
const xfsRecord = 16

type xfs struct {
	volume                     io.ReaderAt
	block, dirBlock, inodeSize int64
	groupBlocks                int64
	// An inode's number is its group, its block in groupBits, and its place there in inodeBits.
	groupBits, inodeBits uint8
}

// XFS opens an XFS filesystem of version 5.
func XFS(volume io.ReaderAt) (*FS, error) {
	super, err := disk.Read(volume, 0, 512)
	if err != nil {
		return nil, err
	}
	if be.Uint16(super[100:])&0xf != 5 {
		return nil, errors.New("it is an XFS older than version 5")
	}
	x := &xfs{
		volume: volume, block: int64(be.Uint32(super[4:])), inodeSize: int64(be.Uint16(super[104:])),
		groupBlocks: int64(be.Uint32(super[84:])), inodeBits: super[123], groupBits: super[124],
	}
	if x.dirBlock = x.block << min(super[192], 8); x.block < 512 || x.dirBlock > 64<<10 || x.inodeSize < 256 || x.inodeSize > 2048 {
		return nil, errDamaged
	}
	root, err := x.node(be.Uint64(super[56:]))
	return &FS{Root: root}, err
}

// place turns a block's number, which has gaps between the groups, into bytes.
func (x *xfs) place(block uint64) int64 {
	return (int64(block>>x.groupBits)*x.groupBlocks + int64(block&(1<<x.groupBits-1))) * x.block
}

func (x *xfs) node(number uint64) (*Node, error) {
	const core, wideCounts = 176, 1 << 4
	inode, err := disk.Read(x.volume, x.place(number>>x.inodeBits)+int64(number&(1<<x.inodeBits-1))*x.inodeSize, int(x.inodeSize))
	if err != nil {
		return nil, err
	}
	format, fork, count := inode[5], inode[core:], uint64(be.Uint32(inode[76:]))
	if string(inode[:2]) != "IN" || int(inode[82])*8 > len(fork) {
		return nil, errDamaged
	}
	if inode[82] != 0 { // the rest holds attributes
		fork = fork[:int(inode[82])*8]
	}
	if be.Uint64(inode[120:])&wideCounts != 0 {
		count = be.Uint64(inode[24:])
	}
	n := &Node{Type: typeOf(be.Uint16(inode[2:])), Size: int64(be.Uint64(inode[56:]))}
	n.Open = func() (_ io.ReaderAt, err error) {
		data := &Extents{Volume: x.volume}
		switch {
		case format == xfsLocal:
			return bytes.NewReader(fork), nil
		case n.Type == fs.ModeSymlink:
			err = errors.New("a link's target is too long to be in its inode")
		case format == xfsExtents:
			err = x.addRecords(data, fork, count, 0, 0)
		case format == xfsTree:
			err = x.addRecords(data, fork[4:], uint64(be.Uint16(fork[2:])), be.Uint16(fork), maxDepth)
		default:
			err = errDamaged
		}
		return data, err
	}
	n.List = func() ([]Entry, error) {
		data, err := n.read(maxDirBytes)
		switch {
		case err != nil:
			return nil, err
		case format == xfsLocal:
			return x.listShort(data)
		}
		return x.listBlocks(data)
	}
	return n, nil
}

// addRecords adds the extents of a leaf or, above level 0, those below a node's pointers.
func (x *xfs) addRecords(data *Extents, records []byte, count uint64, level, levelsLeft uint16) error {
	const blockHeader = 72
	room := uint64(len(records) / xfsRecord)
	if count > room || level > levelsLeft {
		return errDamaged
	}
	for i := range count {
		var err error
		if level > 0 {
			var child []byte
			if child, err = disk.Read(x.volume, x.place(be.Uint64(records[(room+i)*8:])), int(x.block)); err == nil {
				err = x.addRecords(data, child[blockHeader:], uint64(be.Uint16(child[6:])), be.Uint16(child[4:]), level-1)
			}
		} else if high, low := be.Uint64(records[i*xfsRecord:]), be.Uint64(records[i*xfsRecord+8:]); high>>63 == 0 {
			// After the bit for "unwritten" come 54 of offset, 52 of place and 21 of length.
			err = data.Add(int64(high>>9)*x.block, x.place(high&(1<<9-1)<<43|low>>21), int64(low&(1<<21-1))*x.block)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (x *xfs) entry(name, number []byte) Entry {
	inode := be.Uint64(append(make([]byte, 8-len(number)), number...))
	return Entry{Name: string(name), Load: func() (*Node, error) { return x.node(inode) }}
}

// listShort reads a folder that fits in its inode.
func (x *xfs) listShort(data []byte) (entries []Entry, _ error) {
	width := 4
	if len(data) > 1 && data[1] > 0 {
		width = 8
	}
	// An entry is the name's length, two bytes of offset, the name, a byte for the type, and the inode.
	for data = data[min(2+width, len(data)):]; len(data) > 0; {
		end := 3 + int(data[0])
		if end+1+width > len(data) {
			return nil, errDamaged
		}
		entries, data = append(entries, x.entry(data[3:end], data[end+1:][:width])), data[end+1+width:]
	}
	return entries, nil
}

func (x *xfs) listBlocks(data []byte) (entries []Entry, _ error) {
	const header, unused = 64, 0xffff
	if int64(len(data))%x.dirBlock != 0 {
		return nil, errDamaged
	}
	for block := range slices.Chunk(data, int(x.dirBlock)) {
		end := int64(len(block))
		if magic := string(block[:4]); magic == "XDB3" { // the only block, which ends with its index
			end -= 8 + 8*int64(be.Uint32(block[end-8:]))
		} else if magic != "XDD3" {
			continue
		}
		// An entry is the inode, the name's length, the name, a byte for the type and a tag, padded to 8 bytes.
		for rest := block[header:max(end, header)]; len(rest) >= 16; {
			length, free := (12+int(rest[8])+7)&^7, be.Uint16(rest) == unused
			if free {
				length = int(be.Uint16(rest[2:]))
			}
			if length == 0 || length > len(rest) {
				return nil, errDamaged
			}
			if !free {
				entries = append(entries, x.entry(rest[9:][:rest[8]], rest[:8]))
			}
			rest = rest[length:]
		}
	}
	return entries, nil
}
