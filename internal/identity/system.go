package identity

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/hostd-project/hostd/api"
)

// Fact is something that tells one machine from another. Its value is its name in a message.
type Fact string

// The facts, strongest first.
const (
	FactUUID   Fact = "UUID"
	FactSerial Fact = "serial number"
)

// SameSystem says whether two descriptions are of one machine, and which fact
// decided that. The strongest fact that both know decides, since a BMC may
// report the chassis's serial number where the OS sees the board's. The fact
// is empty if they have none in common.
func SameSystem(a, b api.System) (same bool, by Fact) {
	switch {
	case !Placeholder(a.UUID) && !Placeholder(b.UUID):
		return SameUUID(a.UUID, b.UUID), FactUUID
	case !Placeholder(a.Serial) && !Placeholder(b.Serial):
		return strings.EqualFold(strings.TrimSpace(a.Serial), strings.TrimSpace(b.Serial)), FactSerial
	}
	return false, ""
}

// Contradict reports whether any fact that both descriptions know differs. It
// is for two answers from the same source, which have no reason to disagree.
func Contradict(a, b api.System) bool {
	same, by := SameSystem(a, b)
	sameSerial, bySerial := SameSystem(api.System{Serial: a.Serial}, b)
	return (by != "" && !same) || (bySerial != "" && !sameSerial)
}

// IsDell reports whether a machine is a Dell, whose label shows a service tag and not the
// board's serial number. The path of its Redfish system, which can be empty, tells a rebranded one.
func IsDell(manufacturer, systemPath string) bool {
	words := strings.FieldsFunc(strings.ToLower(manufacturer), func(r rune) bool { return !unicode.IsLetter(r) })
	return slices.Contains(words, "dell") || path.Base(systemPath) == "System.Embedded.1"
}
