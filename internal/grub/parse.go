package grub

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// piece is a part of a word: some text, or the name of a variable.
type piece struct {
	text             string
	variable, quoted bool
}

type word []piece

// is reports whether the word is one of these, with no quotes, as a keyword has to be.
func (w word) is(keywords ...string) bool {
	return len(w) == 1 && !w[0].quoted && !w[0].variable && slices.Contains(keywords, w[0].text)
}

// statement is a command, or an if.
type statement struct {
	words []word
	// body is what is in braces after a function, a menuentry or a submenu.
	body []statement
	// branches is set for an if. An else has no condition.
	branches []branch
}

type branch struct{ condition, body []statement }

// endOfCommand is the word for a semicolon or a line break.
const endOfCommand = ";"

var variablePattern = regexp.MustCompile(`^\$(?:\{([A-Za-z_]\w*|\d+|\?)\}|([A-Za-z_]\w*|\d+|\?))`)

// split cuts a script into words.
func split(text string) (words []word, err error) {
	var current word
	quoted := false
	endWord := func() {
		if current != nil {
			words, current = append(words, current), nil
		}
	}
	for text != "" {
		taken := 1
		switch c := text[0]; {
		case c == '\\' && len(text) > 1:
			switch taken = 2; {
			case text[1] == '\n':
			case quoted && !strings.ContainsAny(text[1:2], `$"\`), text[1] == 'x': // Fedora's GRUB keeps \x, and others do not
				current = append(current, piece{text: text[:2], quoted: true})
			default:
				current = append(current, piece{text: text[1:2], quoted: true})
			}
		case c == '"':
			quoted, current = !quoted, append(current, piece{quoted: true})
		case !quoted && strings.HasPrefix(text, `$"`): // the mark of a text to translate
		case c == '$':
			match := variablePattern.FindStringSubmatch(text)
			if match == nil {
				return nil, fmt.Errorf("%.16q is not a variable", text)
			}
			taken, current = len(match[0]), append(current, piece{text: match[1] + match[2], variable: true, quoted: quoted})
		case quoted:
			taken += spanUntil(text[1:], `\"$`)
			current = append(current, piece{text: text[:taken], quoted: true})
		case c == '\'':
			inside, _, closed := strings.Cut(text[1:], "'")
			if !closed {
				return nil, errOpenQuote
			}
			taken, current = len(inside)+2, append(current, piece{text: inside, quoted: true})
		case c == '#' && current == nil:
			taken = spanUntil(text, "\n")
		case c == ' ', c == '\t', c == '\r':
			endWord()
		case c == '\n', c == ';', c == '{', c == '}':
			endWord()
			words = append(words, word{{text: strings.ReplaceAll(text[:1], "\n", endOfCommand)}})
		default:
			taken += spanUntil(text[1:], "\\\"$' \t\r\n;{}")
			current = append(current, piece{text: text[:taken]})
		}
		text = text[taken:]
	}
	if endWord(); quoted {
		return nil, errOpenQuote
	}
	return words, nil
}

var errOpenQuote = errors.New("a quote is not closed")

// spanUntil is the length of text before the first of some characters.
func spanUntil(text, stops string) int {
	if i := strings.IndexAny(text, stops); i >= 0 {
		return i
	}
	return len(text)
}

type parser struct {
	words []word
	depth int
}

func parse(text string) ([]statement, error) {
	words, err := split(text)
	if err != nil {
		return nil, err
	}
	script, _, err := (&parser{words: words}).block()
	return script, err
}

// take drops the next word if it is a keyword, and reports whether it did.
func (p *parser) take(keyword string) bool {
	found := len(p.words) > 0 && p.words[0].is(keyword)
	if found {
		p.words = p.words[1:]
	}
	return found
}

// block reads statements up to one of some keywords, which it returns too, or with none to the end.
func (p *parser) block(ends ...string) (block []statement, end string, err error) {
	if p.depth++; p.depth > maxDepth {
		return nil, "", errTooDeep
	}
	defer func() { p.depth-- }()
	for len(p.words) > 0 {
		var next statement
		switch first := p.words[0]; {
		case p.take(endOfCommand):
			continue
		case first.is(ends...):
			p.words = p.words[1:]
			return block, first[0].text, nil
		case first.is("{", "}", "then", "elif", "else", "fi"):
			return nil, "", fmt.Errorf("%q is out of place", first[0].text)
		case p.take("if"):
			next.branches, err = p.branches()
		default:
			next, err = p.command()
		}
		if err != nil {
			return nil, "", err
		}
		block = append(block, next)
	}
	if len(ends) > 0 {
		return nil, "", fmt.Errorf("%q is missing", ends[len(ends)-1])
	}
	return block, "", nil
}

// command also reads the head of a loop, which then fails as an unknown command if it is ever reached.
func (p *parser) command() (s statement, err error) {
	for len(p.words) > 0 && !p.words[0].is(endOfCommand, "{", "}") {
		s.words, p.words = append(s.words, p.words[0]), p.words[1:]
	}
	for s.words[0].is("function") && p.take(endOfCommand) {
		continue
	}
	if p.take("{") {
		s.body, _, err = p.block("}")
	}
	return s, err
}

func (p *parser) branches() (all []branch, err error) {
	for end := "elif"; end != "fi"; {
		var b branch
		ends := []string{"fi"}
		if end == "elif" {
			if b.condition, _, err = p.block("then"); err != nil {
				return nil, err
			}
			ends = []string{"elif", "else", "fi"}
		}
		if b.body, end, err = p.block(ends...); err != nil {
			return nil, err
		}
		all = append(all, b)
	}
	return all, nil
}
