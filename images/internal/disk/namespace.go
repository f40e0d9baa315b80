package disk

import (
	"io"

	"github.com/hostd-project/hostd/internal/base/nvme"
)

const (
	opFlush, opWrite, opRead = 0x00, 0x01, 0x02
	// makeProtection has the drive work out each block's protection information.
	makeProtection = 1 << 29
)

// namespace is an NVMe namespace to which Linux gives a size of zero, because it
// cannot use its format: mostly one with metadata after each block. It is read
// and written with the drive's own commands. Reads leave the metadata out, and
// writes replace it with zeros. It is for wiping, from one goroutine at a time.
type namespace struct {
	*Disk
	send   nvme.Queue
	id     uint32
	format nvme.Namespace
	buffer []byte
}

func newNamespace(d *Disk, send nvme.Queue, id uint32, format nvme.Namespace, maxTransfer int) *namespace {
	d.size, d.sector = format.Size, format.BlockSize
	n := &namespace{Disk: d, send: send, id: id, format: format}
	n.buffer = Buffer(max(maxTransfer, n.stride()))
	return n
}

// stride is how much of a transfer each block takes.
func (n *namespace) stride() int { return n.sector + n.format.MetadataSize }

func (n *namespace) Uncached() io.ReaderAt { return n }

func (n *namespace) Sync() error {
	return n.send(nvme.Command{Opcode: opFlush, Namespace: n.id, Timeout: nvme.Timeout})
}

func (n *namespace) ReadAt(p []byte, off int64) (int, error) {
	if err := n.each(opRead, off, int64(len(p)), func(part []byte, at int64) { copy(p[at:], part) }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (n *namespace) WriteAt(p []byte, off int64) (int, error) {
	if err := n.each(opWrite, off, int64(len(p)), func(part []byte, at int64) { copy(part, p[at:]) }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (n *namespace) Zero(off, length int64) error { return n.Overwrite(off, length) }

func (n *namespace) Overwrite(off, length int64) error {
	return n.each(opWrite, off, length, func(part []byte, _ int64) { clear(part) })
}

// each reads or writes a range. It calls visit with the part of each block that is in the range, and its place there.
func (n *namespace) each(opcode uint8, off, length int64, visit func(part []byte, at int64)) error {
	if err := n.check(off, length); err != nil {
		return err
	}
	sector, stride, end := int64(n.sector), int64(n.stride()), off+length
	for at := off; at < end; {
		first := at / sector
		count := min((end+sector-1)/sector-first, int64(len(n.buffer))/stride)
		data := n.buffer[:count*stride]
		if opcode == opRead || at%sector != 0 || end < (first+count)*sector {
			if err := n.transfer(opRead, first, data); err != nil {
				return err
			}
		}
		for i := range count {
			block, start := data[i*stride:][:stride], (first+i)*sector
			next := min(end, start+sector)
			visit(block[at-start:next-start], at-off)
			clear(block[sector:])
			at = next
		}
		if opcode == opWrite {
			if err := n.transfer(opWrite, first, data); err != nil {
				return err
			}
		}
	}
	return nil
}

//nolint:gosec // the command takes a block's number in two halves
func (n *namespace) transfer(opcode uint8, first int64, data []byte) error {
	c := nvme.Command{
		Opcode: opcode, Namespace: n.id, Data: data, Timeout: nvme.Timeout,
		CDW10: uint32(first), CDW11: uint32(first >> 32), CDW12: uint32(len(data)/n.stride() - 1),
	}
	if opcode == opWrite && n.format.Protected { // or the next reader's checks would fail
		c.CDW12, c.CDW14 = c.CDW12|makeProtection, uint32(first)
	}
	return n.send(c)
}
