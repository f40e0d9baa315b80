package sbat

import (
	"encoding/binary"
	"io"
	"strconv"
	"strings"

	"github.com/hostd-project/hostd/images/internal/disk"
)

// Real programs have about ten sections, and SBAT data of under 1 KiB.
const maxSections, maxSectionBytes = 96, 8 << 10

var le = binary.LittleEndian

// Generations returns the components of an EFI program, or "" if it names none.
func Generations(program io.ReaderAt) string { return words(section(program, ".sbat")) }

// Level returns the level that a shim raises a machine to when it boots with Secure Boot on, or "".
func Level(shim io.ReaderAt) string {
	// A version comes first, and then the offset of the automatic level, counted from the version's end.
	data := section(shim, ".sbatlevel")
	if len(data) < 8 {
		return ""
	}
	return words(data[min(4+int64(le.Uint32(data[4:])), int64(len(data))):])
}

// words keeps the first two columns of each line.
func words(csv []byte) string {
	var all []string
	text, _, _ := strings.Cut(string(csv), "\x00")
	for line := range strings.Lines(text) {
		if columns := strings.Split(strings.TrimSpace(line), ","); len(columns) >= 2 {
			all = append(all, columns[0]+","+columns[1])
		}
	}
	return strings.Join(all, " ")
}

// Component is one part of a loader, or of a level.
type Component struct {
	Name       string
	Generation int
}

func (c Component) String() string { return c.Name + "," + strconv.Itoa(c.Generation) }

func parse(words string) (all []Component) {
	for word := range strings.FieldsSeq(words) {
		name, rest, _ := strings.Cut(word, ",")
		number, _, _ := strings.Cut(rest, ",")
		generation, _ := strconv.Atoi(number) // shim too takes anything else for 0
		all = append(all, Component{name, generation})
	}
	return all
}

// IsShim reports whether the generations are those of a shim.
func IsShim(generations string) bool { return strings.Contains(" "+generations, " shim,") }

// Revoked returns a component that the level refuses, and what the level asks of it.
// A level may name a component twice, and then both count.
func Revoked(generations, level string) (has, needs Component, revoked bool) {
	required := map[string]int{}
	for _, c := range parse(level) {
		required[c.Name] = max(required[c.Name], c.Generation)
	}
	for _, c := range parse(generations) {
		if least, named := required[c.Name]; named && c.Generation < least {
			return c, Component{c.Name, least}, true
		}
	}
	return has, needs, false
}

// section returns the start of a section of a PE file, or nil. Package debug/pe is not used, since it
// reads whole symbol tables and is not meant for files from strangers.
func section(program io.ReaderAt, name string) []byte {
	const fileHeaderBytes, sectionHeaderBytes, symbolBytes = 24, 40, 18
	dos, err := disk.Read(program, 0, 64)
	if err != nil || string(dos[:2]) != "MZ" {
		return nil
	}
	at := int64(le.Uint32(dos[60:]))
	header, err := disk.Read(program, at, fileHeaderBytes)
	if err != nil || string(header[:4]) != "PE\x00\x00" {
		return nil
	}
	count := min(int(le.Uint16(header[6:])), maxSections)
	table, err := disk.Read(program, at+fileHeaderBytes+int64(le.Uint16(header[20:])), count*sectionHeaderBytes)
	longNames := int64(le.Uint32(header[12:])) + symbolBytes*int64(le.Uint32(header[16:]))
	for ; err == nil && len(table) > 0; table = table[sectionHeaderBytes:] {
		found := strings.TrimRight(string(table[:8]), "\x00")
		// A name of over eight bytes is given as a slash and its offset in the string table.
		if digits, isLong := strings.CutPrefix(found, "/"); isLong && len(name) > 8 {
			offset, _ := strconv.ParseInt(digits, 10, 64)
			long, _ := disk.Read(program, longNames+offset, len(name)+1)
			found = strings.TrimSuffix(string(long), "\x00")
		}
		if found == name {
			data, _ := disk.Read(program, int64(le.Uint32(table[20:])), int(min(le.Uint32(table[16:]), maxSectionBytes)))
			return data
		}
	}
	return nil
}
