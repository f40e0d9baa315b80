package ipmi

import (
	"cmp"
	"context"
	"strings"
	"unicode"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
)

const (
	// fruChunk is small enough for every BMC.
	fruChunk = 16
	// fruUnit is the unit of offsets and lengths, which are one byte each.
	fruUnit     = 8
	endOfFields = 0xc1
	// byWords is the flag of a device whose offsets and counts are in units of two bytes.
	byWords = 0x01
)

// fruDevice is the memory that holds the label.
type fruDevice struct {
	*session
	width int // how many bytes one address holds
}

// fru reads the machine's label. One that is missing or damaged says nothing.
func (s *session) fru(ctx context.Context) (api.System, error) {
	info, err := s.call(ctx, types.CommandGetFRUInventoryAreaInfo, 0, 0)
	if optional(err) != nil {
		return api.System{}, err
	}
	device := fruDevice{s, 1}
	if len(info) >= 3 && info[2]&byWords != 0 {
		device.width = 2
	}
	header, err := device.read(ctx, 0, fruUnit)
	if !intact(header) {
		return api.System{}, err
	}
	// Manufacturer, name, part, version and serial number. A board's serial number is not the system's.
	product, err := device.fields(ctx, header[4], 3)
	system := api.System{Manufacturer: product[0], Model: cmp.Or(product[1], product[2]), Serial: product[4]}
	if err != nil || system.Manufacturer != "" && system.Model != "" {
		return system, err
	}
	board, err := device.fields(ctx, header[3], 6)
	system.Manufacturer, system.Model = cmp.Or(system.Manufacturer, board[0]), cmp.Or(system.Model, board[1])
	return system, err
}

// intact checks the format version and the checksum.
func intact(area []byte) bool {
	var sum byte
	for _, b := range area {
		sum += b
	}
	return len(area) >= fruUnit && area[0] == 1 && sum == 0
}

// fields reads the first fields of an area, which start after skip bytes.
func (d fruDevice) fields(ctx context.Context, at byte, skip int) ([5]string, error) {
	if at == 0 {
		return [5]string{}, nil
	}
	area, err := d.read(ctx, int(at)*fruUnit, 2)
	if area != nil {
		area, err = d.read(ctx, int(at)*fruUnit, int(area[1])*fruUnit)
	}
	if !intact(area) {
		return [5]string{}, err
	}
	return parseFields(area[skip:]), nil
}

func parseFields(data []byte) (fields [5]string) {
	for i := 0; i < len(fields) && len(data) > 0 && data[0] != endOfFields; i++ {
		kind := types.TypeLength(data[0])
		end := 1 + int(kind.Length())
		if end > len(data) {
			break
		}
		if text, err := kind.Chars(data[1:end]); err == nil {
			fields[i] = printable(text)
		}
		data = data[end:]
	}
	return fields
}

// printable returns Latin-1 text without its padding, and nothing for binary data.
func printable(latin1 []byte) string {
	runes := make([]rune, len(latin1))
	for i, b := range latin1 {
		runes[i] = rune(b)
	}
	text := strings.Trim(string(runes), " \x00\u00ff")
	if strings.ContainsFunc(text, unicode.IsControl) {
		return ""
	}
	return text
}

// read returns size bytes, or nil if the BMC does not have them.
func (d fruDevice) read(ctx context.Context, offset, size int) ([]byte, error) {
	var data []byte
	for len(data) < size {
		// Some BMCs take the count as bytes even by words. They return less, and need a count of two to return a word.
		at, count := (offset+len(data))/d.width, max(min(size-len(data), fruChunk)/d.width, d.width)
		answer, err := d.call(ctx, types.CommandReadFRUData, 0, 0, byte(at), byte(at>>8), byte(count))
		if len(answer) <= d.width {
			return nil, optional(err)
		}
		got := min(len(answer)-1, size-len(data))
		data = append(data, answer[1:1+got-got%d.width]...)
	}
	return data, nil
}
