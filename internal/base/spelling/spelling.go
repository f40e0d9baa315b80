// Package spelling finds the name that a person meant to type.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

var separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

// Nearest returns the name that a word is probably a misspelling of, or "". Case and separators do not count.
func Nearest(word string, names []string) (best string) {
	word = bare(word)
	least := len(word)/4 + 2
	for _, name := range names {
		if d := levenshtein.ComputeDistance(word, bare(name)); d < least {
			best, least = name, d
		}
	}
	return best
}

// bare also cuts a name short, since the work grows with the square of its length.
func bare(name string) string {
	return separators.Replace(strings.ToLower(name[:min(len(name), 100)]))
}
