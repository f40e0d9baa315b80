// Package fakeefi makes EFI programs that have nothing but SBAT data.
package fakeefi

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"strings"
)

// Loader returns a program of about size bytes with the generations, such as "sbat,1 grub,4", near its end.
// If level is not empty, the program sets that level, as a shim does.
func Loader(size uint32, generations, level string) []byte {
	const headerAt, sectionBytes = 64, 512
	// Each line of real data has more columns than these two.
	csv := func(words string) string { return strings.ReplaceAll(words+" ", " ", ",more\n") }
	sections := []pe.SectionHeader32{{Name: [8]byte{'.', 's', 'b', 'a', 't'}, PointerToRawData: size, SizeOfRawData: sectionBytes}}
	if level != "" {
		sections = append(sections, pe.SectionHeader32{Name: [8]byte{'/', '4'}, PointerToRawData: size + sectionBytes, SizeOfRawData: sectionBytes})
	}
	var headers bytes.Buffer
	_ = binary.Write(&headers, binary.LittleEndian, pe.FileHeader{ // a buffer takes everything
		Machine: pe.IMAGE_FILE_MACHINE_AMD64, NumberOfSections: uint16(len(sections)), PointerToSymbolTable: size + 2*sectionBytes,
	})
	_ = binary.Write(&headers, binary.LittleEndian, sections)

	program := make([]byte, size+2*sectionBytes)
	copy(program, "MZ")
	program[60] = headerAt
	copy(program[headerAt:], "PE\x00\x00"+headers.String())
	copy(program[size:], csv(generations))
	copy(program[size+sectionBytes:], "\x00\x00\x00\x00\x08\x00\x00\x00\x00\x00\x00\x00"+csv(level))
	return append(program, "\x0f\x00\x00\x00.sbatlevel\x00"...)
}
