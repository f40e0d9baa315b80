package manifest

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// cell is a value of a table, without the blanks and quotes around it.
type cell struct {
	text   string
	quoted bool
}

// table splits delimited text. encoding/csv will not do: it cannot say whether
// a value was quoted, and refuses pa"ss and a space after a closing quote.
type table struct {
	rest      string
	line      int // of rest
	separator rune
}

// next returns a row without the empty cells at its end. It is not ok if a quote is never closed.
func (t *table) next() (row []cell, ok bool) {
	padding := func(r rune) bool { return r != t.separator && r != '\n' && isBlank(r) }
	ends := func(r rune) bool { return r == t.separator || r == '\n' }
	for ok = true; ; {
		t.rest = strings.TrimLeftFunc(t.rest, padding)
		var c cell
		if strings.HasPrefix(t.rest, `"`) {
			text, rest, closed := cutQuoted(t.rest)
			rest = strings.TrimLeftFunc(rest, padding)
			if after, _ := utf8.DecodeRuneInString(rest); closed && (rest == "" || ends(after)) {
				c, t.rest = cell{text, true}, rest
				t.line += strings.Count(text, "\n")
			} else {
				ok = false
			}
		}
		end := strings.IndexFunc(t.rest, ends)
		if end < 0 {
			end = len(t.rest)
		}
		if !c.quoted {
			c.text = trim(t.rest[:end])
		}
		if len(row) <= maxColumns {
			row = append(row, c.unwrapped())
		}
		after, size := utf8.DecodeRuneInString(t.rest[end:])
		if t.rest = t.rest[end+size:]; after != t.separator {
			break
		}
	}
	t.line++
	for len(row) > 0 && trim(row[len(row)-1].text) == "" {
		row = row[:len(row)-1]
	}
	return row, ok
}

// cutQuoted takes "a ""b""" off the front of text.
func cutQuoted(text string) (value, rest string, closed bool) {
	for i := 1; ; i += 2 {
		quote := strings.IndexByte(text[i:], '"')
		if quote < 0 {
			return "", "", false
		}
		if i += quote; !strings.HasPrefix(text[i+1:], `"`) {
			return strings.ReplaceAll(text[1:i], `""`, `"`), text[i+1:], true
		}
	}
}

// unwrapped reads ="0123", by which people keep a spreadsheet from making a number of it.
func (c cell) unwrapped() cell {
	if strings.HasPrefix(c.text, `="`) {
		if text, rest, closed := cutQuoted(c.text[1:]); closed && rest == "" {
			return cell{text, true}
		}
	}
	return c
}

const (
	maxColumns    = 1000
	maxTitleLines = 50
)

// findHeader returns the first line that names hosts and something about them, and the table below it.
func findHeader(text string) (header []cell, below *table) {
	separators := []rune{',', ';', '\t', '|'}
	for line := 1; line <= maxTitleLines && text != ""; line++ {
		first, rest, _ := strings.Cut(text, "\n")
		if named, ok := strings.CutPrefix(strings.ToLower(strings.Trim(first, `"`)), "sep="); ok && named != "" {
			separator, _ := utf8.DecodeRuneInString(named)
			separators = append([]rune{separator}, separators...)
		}
		for _, separator := range separators {
			t := &table{text, line, separator}
			if row, ok := t.next(); ok && isHeader(row) {
				return row, t
			}
		}
		text = rest
	}
	return nil, nil
}

func isHeader(row []cell) bool {
	var known []field
	for _, c := range row {
		if f := columnOf(c.text).field; f != "" && !slices.Contains(known, f) {
			known = append(known, f)
		}
	}
	return len(known) > 1 && slices.Contains(known, fieldName)
}
