package nvme

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"
)

const (
	opIdentify, opAttachment = 0x06, 0x15

	cnsNamespace, cnsController, cnsActive             = 0x00, 0x01, 0x02
	cnsAllocated, cnsAllocatedNamespace, cnsAttachedTo = 0x10, 0x11, 0x12

	pageSize = 4096
)

// Timeout suits every command that erases nothing.
const Timeout = time.Minute

var le = binary.LittleEndian

// Command is one command to a drive. Data is sent or filled, as the opcode says.
type Command struct {
	Opcode                     uint8
	Namespace                  uint32
	CDW10, CDW11, CDW12, CDW14 uint32
	Data                       []byte
	Timeout                    time.Duration
}

// Queue carries out a command.
type Queue func(Command) error

// Controller is what a controller says of itself.
type Controller []byte

// ID tells the controller from the drive's others.
func (c Controller) ID() uint16 { return le.Uint16(c[78:]) }

// ManagesNamespaces reports whether namespaces can be detached from the controller.
func (c Controller) ManagesNamespaces() bool { return c[256]&(1<<3) != 0 }

// MayNotList reports whether the controller states no version, as those that are too old to list their namespaces do.
func (c Controller) MayNotList() bool { return le.Uint32(c[80:]) == 0 }

// MaxTransfer is a number of bytes that both the controller and Linux take in one command.
func (c Controller) MaxTransfer() int {
	const most = 5 // 128 KiB
	if shift := c[77]; shift != 0 && shift < most {
		return pageSize << shift
	}
	return pageSize << most
}

// Namespace is a namespace's size and format.
type Namespace struct {
	Size      int64
	BlockSize int
	// MetadataSize is the number of further bytes that each block has. If Extended, they follow it in a transfer.
	MetadataSize int
	Extended     bool
	// Protected says that the metadata holds a checksum and the block's number.
	Protected bool
	// Layout is the part of a Format command's CDW10 that keeps the format as it is.
	Layout uint32
}

func (q Queue) identify(what, namespace uint32) ([]byte, error) {
	data := make([]byte, pageSize)
	return data, q(Command{Opcode: opIdentify, Namespace: namespace, CDW10: what, Data: data, Timeout: Timeout})
}

// Controller asks the controller about itself.
func (q Queue) Controller() (Controller, error) { return q.identify(cnsController, 0) }

// Namespace describes a namespace that is attached to this controller.
func (q Queue) Namespace(id uint32) (Namespace, error) { return q.describe(cnsNamespace, id) }

// DetachedNamespace describes a namespace that is not.
func (q Queue) DetachedNamespace(id uint32) (Namespace, error) {
	return q.describe(cnsAllocatedNamespace, id)
}

func (q Queue) describe(what, id uint32) (Namespace, error) {
	data, err := q.identify(what, id)
	if err != nil {
		return Namespace{}, err
	}
	flbas, dps := uint32(data[26]), uint32(data[29])
	format := data[128+4*(flbas&0xf|flbas>>5&3<<4):]
	blocks, shift := le.Uint64(data), format[2]
	if blocks == 0 || blocks >= 1<<46 || shift < 9 || shift > 16 {
		return Namespace{}, fmt.Errorf("the drive gives namespace %d a size of %d blocks of 2^%d bytes", id, blocks, shift)
	}
	return Namespace{
		Size: int64(blocks) << shift, BlockSize: 1 << shift,
		MetadataSize: int(le.Uint16(format)), Extended: flbas&(1<<4) != 0, Protected: dps&7 != 0,
		Layout: flbas&0x1f | dps&0xf<<5 | flbas>>5&3<<12,
	}, nil
}

// Active lists the namespaces that are attached to this controller.
func (q Queue) Active() ([]uint32, error) { return q.list(cnsActive) }

// Allocated lists all of the drive's namespaces, if the controller manages them.
func (q Queue) Allocated() ([]uint32, error) { return q.list(cnsAllocated) }

func (q Queue) list(what uint32) (ids []uint32, err error) {
	const mostPages = 16
	var last uint32
	for range mostPages {
		page, err := q.identify(what, last)
		if err != nil {
			return nil, err
		}
		for entry := range slices.Chunk(page, 4) {
			if last = le.Uint32(entry); last == 0 {
				return ids, nil
			}
			ids = append(ids, last)
		}
	}
	return nil, fmt.Errorf("the drive lists %d namespaces or more", len(ids))
}

// AttachedTo lists the controllers that a namespace is attached to.
func (q Queue) AttachedTo(id uint32) (controllers []uint16, err error) {
	data, err := q.identify(cnsAttachedTo, id)
	if err != nil {
		return nil, err
	}
	for i := range min(int(le.Uint16(data)), pageSize/2-1) {
		controllers = append(controllers, le.Uint16(data[2+2*i:]))
	}
	return controllers, nil
}

// Attach gives a controller a namespace. It changes no data.
func (q Queue) Attach(id uint32, controller uint16) error { return q.attachment(0, id, controller) }

// Detach undoes Attach.
func (q Queue) Detach(id uint32, controller uint16) error { return q.attachment(1, id, controller) }

func (q Queue) attachment(action, id uint32, controller uint16) error {
	list := make([]byte, pageSize)
	le.PutUint16(list, 1)
	le.PutUint16(list[2:], controller)
	return q(Command{Opcode: opAttachment, Namespace: id, CDW10: action, Data: list, Timeout: Timeout})
}
