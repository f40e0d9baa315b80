package store

import (
	"slices"
	"strings"
)

// inKeyOrder returns writes that have the same effect, sorted where they can be.
// bbolt splits a page only on commit, so many keys in random order take
// quadratic time. Nothing moves past the delete of a prefix.
func inKeyOrder(writes []Write) []Write {
	writes = slices.Clone(writes)
	start := 0
	for i := 0; i <= len(writes); i++ {
		if i == len(writes) || writes[i].Prefix {
			slices.SortStableFunc(writes[start:i], func(a, b Write) int { return strings.Compare(a.Key, b.Key) })
			start = i + 1
		}
	}
	return writes
}
