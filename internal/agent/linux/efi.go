//go:build linux

package linux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/google/uuid"
	"github.com/u-root/u-root/pkg/efivarfs"

	"github.com/hostd-project/hostd/internal/agent"
)

const (
	efivarsDir = "sys/firmware/efi/efivars"
	// sbatLevelVar is the copy of the SBAT level that shim leaves for the OS.
	sbatLevelVar = "SbatLevelRT-605dab50-e046-4300-abb6-3dd810dd8b23"

	efiAttributes = efivarfs.AttributeNonVolatile | efivarfs.AttributeBootserviceAccess | efivarfs.AttributeRuntimeAccess

	optionActive   = 0x1
	optionCategory = 0x1f00 // not zero for a tool such as the vendor's diagnostics

	nodeMedia, mediaHardDrive, mediaFile = 4, 1, 4
	nodeEnd, endOfPath                   = 0x7f, 0xff
)

var efiGlobal = uuid.MustParse("8be4df61-93ca-11d2-aa0d-00e098032b8c")

func efiVar(name string) efivarfs.VariableDescriptor {
	return efivarfs.VariableDescriptor{Name: name, GUID: efiGlobal}
}

// setBootEntry makes entry the first boot option, and the only one that names a
// disk partition. It deletes before it adds, since some firmware refuses a
// delete that follows an add.
func setBootEntry(vars efivarfs.EFIVar, entry agent.BootEntry) error {
	kept, err := deleteDiskOptions(vars)
	if err != nil {
		return err
	}
	if err := vars.Remove(efiVar("BootNext")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("delete BootNext: %w", err)
	}
	_, oldOrder, err := vars.Get(efiVar("BootOrder"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read BootOrder: %w", err)
	}
	var number uint16
	for kept[number] {
		number++
	}
	name := fmt.Sprintf("Boot%04X", number)
	if err := vars.Set(efiVar(name), efiAttributes, loadOption(entry)); err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	order := binary.LittleEndian.AppendUint16(nil, number)
	for old := range slices.Chunk(oldOrder, 2) {
		if len(old) == 2 && kept[binary.LittleEndian.Uint16(old)] {
			order = append(order, old...)
		}
	}
	if err := vars.Set(efiVar("BootOrder"), efiAttributes, order); err != nil {
		return fmt.Errorf("write BootOrder: %w", err)
	}
	return nil
}

// putCurrentBack returns the option that was booted to the head of the order,
// if setBootEntry has displaced it from there.
func putCurrentBack(vars efivarfs.EFIVar) error {
	_, current, err := vars.Get(efiVar("BootCurrent"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read BootCurrent: %w", err)
	}
	_, order, err := vars.Get(efiVar("BootOrder"))
	if err != nil || len(order) < 4 || !slices.Equal(order[2:4], current) {
		return err
	}
	return vars.Set(efiVar("BootOrder"), efiAttributes, slices.Concat(current, order[:2], order[4:]))
}

// deleteDiskOptions returns the numbers of the options that remain.
func deleteDiskOptions(vars efivarfs.EFIVar) (map[uint16]bool, error) {
	all, err := vars.List()
	if err != nil {
		return nil, err
	}
	kept := map[uint16]bool{}
	for _, v := range all {
		digits, ok := strings.CutPrefix(v.Name, "Boot")
		number, err := strconv.ParseUint(digits, 16, 16)
		if !ok || err != nil || len(digits) != 4 || v.GUID != efiGlobal {
			continue
		}
		if _, option, err := vars.Get(v); err != nil || !bootsPartition(option) {
			kept[uint16(number)] = true
		} else if err := vars.Remove(v); err != nil {
			return nil, fmt.Errorf("delete %s: %w", v.Name, err)
		}
	}
	return kept, nil
}

// loadOption encodes an EFI_LOAD_OPTION. Its path starts at the partition,
// which firmware looks for on every disk.
func loadOption(e agent.BootEntry) []byte {
	le := binary.LittleEndian
	drive := le.AppendUint64(le.AppendUint64(le.AppendUint32(nil, uint32(e.Partition)), e.FirstLBA), e.Sectors)
	signature, table := e.PartitionGUID, byte(2) // GPT
	if signature == [16]byte{} {
		le.PutUint32(signature[:], e.MBRSignature)
		table = 1
	}
	drive = append(append(drive, signature[:]...), table, table)
	node := func(kind, subtype byte, data []byte) []byte {
		return append(le.AppendUint16([]byte{kind, subtype}, uint16(4+len(data))), data...)
	}
	path := slices.Concat(node(nodeMedia, mediaHardDrive, drive), node(nodeMedia, mediaFile, ucs2(e.Path)), node(nodeEnd, endOfPath, nil))
	return slices.Concat(le.AppendUint16(le.AppendUint32(nil, optionActive), uint16(len(path))), ucs2(e.Label), path)
}

func ucs2(s string) []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(printable(s)+"\x00"))) // numbers always encode
	return b
}

// bootsPartition reports whether an EFI_LOAD_OPTION boots an OS from a partition.
func bootsPartition(option []byte) bool {
	le := binary.LittleEndian
	if len(option) < 6 || le.Uint32(option)&optionCategory != 0 {
		return false
	}
	path := option[6:]
	for inLabel := true; inLabel && len(path) >= 2; path = path[2:] {
		inLabel = le.Uint16(path) != 0
	}
	for len(path) >= 4 && path[0] != nodeEnd {
		size := int(le.Uint16(path[2:]))
		if size < 4 || size > len(path) {
			return false
		}
		if path[0] == nodeMedia && path[1] == mediaHardDrive {
			return true
		}
		path = path[size:]
	}
	return false
}
