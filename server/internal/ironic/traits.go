package ironic

import (
	"net/http"
	"regexp"
	"slices"
)

// Traits are only read back.

const maxTraits = 50

var traitPattern = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)

type traitList struct {
	Traits []string `json:"traits"`
}

func (r *request) getTraits() (traitList, error) {
	n, err := r.node()
	if err != nil {
		return traitList{}, err
	}
	s, err := r.open(n)
	return traitList{append([]string{}, s.Traits...)}, err
}

func (r *request) changeTraits(change func(old []string) ([]string, error)) error {
	return r.changeNode("traits", func(d *draft) error {
		traits, err := change(d.Traits)
		d.Traits = slices.Compact(slices.Sorted(slices.Values(traits)))
		if len(d.Traits) > maxTraits || slices.ContainsFunc(d.Traits, func(t string) bool { return len(t) > maxName || !traitPattern.MatchString(t) }) {
			return badRequest("a node has up to %d traits, each of capital letters, digits and underscores", maxTraits)
		}
		return err
	})
}

func (r *request) setTraits() error {
	var body traitList
	if err := readBody(r, maxBody, &body); err != nil {
		return err
	}
	if body.Traits == nil {
		return badRequest("the request lacks the list traits")
	}
	return r.changeTraits(func([]string) ([]string, error) { return body.Traits, nil })
}

func (r *request) addTrait() error {
	if r.ContentLength > 0 {
		return badRequest("give one trait in the path or all in the body, and not both")
	}
	return r.changeTraits(func(old []string) ([]string, error) { return append(old, r.PathValue("trait")), nil })
}

// removeTraits removes the trait in the path, or all.
func (r *request) removeTraits() error {
	trait := r.PathValue("trait")
	return r.changeTraits(func(old []string) ([]string, error) {
		if trait != "" && !slices.Contains(old, trait) {
			return nil, faultf(http.StatusNotFound, "the node has no trait %.255q", trait)
		}
		return slices.DeleteFunc(old, func(t string) bool { return trait == "" || t == trait }), nil
	})
}
