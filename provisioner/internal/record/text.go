package record

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/hostd-project/hostd/api"
)

// A host's record is held in memory, so the lists and texts that a machine reports are cut to these sizes.
const (
	MaxSummaryItems = 256
	MaxSummaryText  = 128
)

// Clip cuts text that a machine or a client supplied down to so many characters.
func Clip(text string, characters int) string { return fmt.Sprintf("%.*s", characters, text) }

// SomeOf names things in a message, up to so many.
func SomeOf(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Counted spells a number of things, such as "1 host" or "2 hosts".
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// InScope names a scope in a message. It leaves out default/default, which a one-team site never hears of.
func InScope(scope api.Scope) string {
	switch {
	case scope.Tenant == "" || scope == api.Scope{Tenant: api.Default, Namespace: api.Default}:
		return ""
	case scope.Namespace == "":
		return fmt.Sprintf(" in tenant %q", scope.Tenant)
	default:
		return fmt.Sprintf(" in namespace %s/%s", scope.Tenant, scope.Namespace)
	}
}

var hintPattern = regexp.MustCompile("(`hostctl host [a-z-]+) NAME\\b")

// FillName completes the commands that the layers below suggest. They do not know the host's name, and write NAME.
func (h *Host) FillName(text string) string {
	return hintPattern.ReplaceAllString(text, "${1} "+h.Name)
}
