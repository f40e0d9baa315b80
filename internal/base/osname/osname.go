// Package osname says which names an OS can be given.
package osname

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

const maxLabel = 63

var labelPattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?$`)

// Valid reports whether a name is a host name: labels of letters, digits and inner dashes, joined by dots.
func Valid(name string) bool {
	bad := func(label string) bool { return len(label) > maxLabel || !labelPattern.MatchString(label) }
	return len(name) <= api.MaxNameLength && !slices.ContainsFunc(strings.Split(name, "."), bad)
}
