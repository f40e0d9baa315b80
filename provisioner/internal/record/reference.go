package record

import (
	"strings"

	"github.com/hostd-project/hostd/api"
)

// shared is a pool or an image, the only objects that can be used from another namespace.
type shared interface {
	Object
	OfferedTo(tenant string) bool
}

// Resolve finds what a reference means to someone in a scope: the object of that name in
// their own namespace, or else the only one of that name that their tenant is offered.
// The errors do not tell whether there is one that they may not use.
func Resolve[S shared](s *State, t Table[S], from api.Scope, reference string) (none S, _ error) {
	if own, ok := Get[Object](s, t.Key(from.Ref(reference))).(S); ok {
		return own, nil
	}
	var found []S
	for o := range t.All(s) {
		if m := o.Metadata(); o.OfferedTo(from.Tenant) && (reference == "" || reference == m.Name || reference == m.String()) {
			found = append(found, o)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		var refs []string
		for _, o := range found[:min(len(found), 20)] {
			refs = append(refs, o.Metadata().String())
		}
		return none, api.Errorf(api.CodeInvalid, "say which %s you mean: %s", t.Noun(), strings.Join(refs, ", "))
	case reference == "":
		return none, api.Errorf(api.CodeInvalid, "no %s is offered to tenant %q", t.Noun(), from.Tenant)
	}
	return none, api.Errorf(api.CodeInvalid, "there is no %s %.80q that tenant %q may use; `hostctl offer list` shows what there is",
		t.Noun(), reference, from.Tenant)
}
