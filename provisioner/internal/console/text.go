package console

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxLineBytes is where a line is wrapped.
const maxLineBytes = 512

const (
	escape = 0x1b
	bell   = 0x07
)

// sequence is the part of an escape sequence that a terminal is in.
type sequence int

const (
	inText    sequence = iota
	inEscape           // after ESC
	inControl          // after ESC [
	inString           // after ESC ] and its like, which set titles and the clipboard
)

// terminal turns what a machine prints into lines of plain text.
type terminal struct {
	line []byte
	in   sequence
	// returned is set after a carriage return, when further text replaces the line, as a progress bar's does.
	returned bool
	// row is where the cursor was last put. argument is the first number of the
	// sequence that is being read, and argued is set once that is complete.
	row, argument int
	argued        bool
}

// write passes each line that data completes to emit.
func (t *terminal) write(data []byte, emit func(string)) {
	for _, b := range data {
		switch {
		case b == '\n': // it ends any sequence too, so that noise on the line cannot hide what follows
			t.in = inText
			t.endLine(emit)
		case b == escape:
			t.in, t.argument, t.argued = inEscape, 0, false
		case t.in != inText:
			t.skip(b, emit)
		case b == '\r':
			t.returned = true
		case b == '\b':
			_, size := utf8.DecodeLastRune(t.line)
			t.line = t.line[:len(t.line)-size]
		case b == '\t':
			t.add(' ', emit)
		case b >= ' ':
			t.add(b, emit)
		}
	}
}

func (t *terminal) add(b byte, emit func(string)) {
	if t.returned {
		t.line, t.returned = t.line[:0], false
	}
	if room := maxLineBytes - len(t.line); room == 0 || (room < utf8.UTFMax && b >= utf8.RuneSelf && utf8.RuneStart(b)) {
		t.endLine(emit)
	}
	t.line = append(t.line, b)
}

// skip reads one byte of an escape sequence.
func (t *terminal) skip(b byte, emit func(string)) {
	switch {
	case t.in == inString:
		if b == bell {
			t.in = inText
		}
	case t.in == inEscape && b == '[':
		t.in = inControl
	case t.in == inEscape && strings.IndexByte("]PX^_", b) >= 0:
		t.in = inString
	case t.in == inEscape:
		if b >= '0' {
			t.in = inText
		}
	case b >= '0' && b <= '9' && !t.argued:
		t.argument = t.argument*10 + int(b-'0')
	case b < '@':
		t.argued = true
	default:
		t.in = inText
		t.move(b, emit)
	}
}

// move keeps apart the words of firmware, which places the cursor and prints no newlines.
func (t *terminal) move(command byte, emit func(string)) {
	places := command == 'H' || command == 'f'
	switch {
	case places && (t.argument != t.row || t.returned), command == 'J', command == 'B', command == 'E':
		t.endLine(emit)
	case (places || command == 'C') && len(t.line) > 0 && !t.returned:
		t.add(' ', emit)
	}
	if places {
		t.row = t.argument
	}
}

func (t *terminal) endLine(emit func(string)) {
	if text := t.text(); text != "" {
		emit(text)
	}
	t.line, t.returned = t.line[:0], false
}

// text is the line so far. It leaves out what is not UTF-8, and the characters that
// a terminal obeys or that change the direction of writing.
func (t *terminal) text() string {
	return string(bytes.TrimRight(bytes.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsGraphic(r) {
			return -1
		}
		return r
	}, t.line), " "))
}
