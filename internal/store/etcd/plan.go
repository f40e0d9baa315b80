package etcd

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/bbolt"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/hostd-project/hostd/internal/store"
)

const (
	// By default etcd takes 128 operations and 1.5 MiB in a transaction.
	maxOps   = 120
	maxBytes = 1 << 20
	// chunkSize also bounds the size of a page of values.
	chunkSize = 128 << 10
)

// The first byte of what is stored under dataDir says what follows.
const (
	tagValue = 'v'
	tagSize  = 's'
)

var tableDirs = [...]string{store.Objects: "objects/", store.Records: "records/"}

// op puts Value at Key or, if End is set, deletes from Key up to End. Keys lack the cluster's prefix.
type op struct {
	Key, End string
	Value    []byte
}

// only and below make deletes, which also serve as ranges to read.
func only(key string) op     { return op{Key: key, End: key + "\x00"} }
func below(prefix string) op { return op{Key: prefix, End: clientv3.GetPrefixRangeEnd(prefix)} }

// chunksBelow starts the chunks of every name that starts with name. In hex, no name can imitate the slash of chunksOf.
func chunksBelow(name string) string { return chunkDir + hex.EncodeToString([]byte(name)) }
func chunksOf(name string) string    { return chunksBelow(name) + "/" }

// change is the net effect of some writes. A name is a table's folder and a key.
type change struct {
	// prefixes are deleted first.
	prefixes []string
	// values has nil for a delete.
	values map[string][]byte
}

func fold(writes []store.Write) (change, error) {
	c := change{values: map[string][]byte{}}
	gone := map[string]bool{}
	var lengths []int
	// From the last write back, the first to touch a name decides it.
	for _, w := range slices.Backward(writes) {
		if w.Value != nil && (w.Key == "" || len(w.Key) > bbolt.MaxKeySize) { // so that any store can be migrated
			return c, fmt.Errorf("write %.80q: a key has 1 to %d bytes", w.Key, bbolt.MaxKeySize)
		}
		name := tableDirs[w.Table] + w.Key
		_, decided := c.values[name]
		switch {
		case slices.ContainsFunc(lengths, func(n int) bool { return n <= len(name) && gone[name[:n]] }):
		case w.Value == nil && w.Prefix:
			c.prefixes, gone[name] = append(c.prefixes, name), true
			if !slices.Contains(lengths, len(name)) {
				lengths = append(lengths, len(name))
			}
		case !decided:
			c.values[name] = w.Value
		}
	}
	return c, nil
}

// ops returns operations that etcd takes together and in any order. chunked has the names that may have chunks now.
func (c change) ops(chunked map[string]bool) []op {
	var puts, deletes []op
	for _, prefix := range c.prefixes {
		deletes = append(deletes, below(dataDir+prefix), below(chunksBelow(prefix)))
	}
	for name, value := range c.values {
		if chunked[name] {
			deletes = append(deletes, below(chunksOf(name)))
		}
		switch {
		case value == nil:
			deletes = append(deletes, only(dataDir+name))
		case len(value) <= chunkSize:
			puts = append(puts, op{Key: dataDir + name, Value: append([]byte{tagValue}, value...)})
		default:
			puts = append(puts, op{Key: dataDir + name, Value: binary.BigEndian.AppendUint64([]byte{tagSize}, uint64(len(value)))})
			for at := 0; at < len(value); at += chunkSize {
				puts = append(puts, op{Key: fmt.Sprintf("%s%08d", chunksOf(name), at/chunkSize), Value: value[at:min(at+chunkSize, len(value))]})
			}
		}
	}
	slices.SortFunc(puts, func(a, b op) int { return strings.Compare(a.Key, b.Key) })
	return append(around(deletes, puts), puts...)
}

// around cuts the sorted puts out of deletes, since etcd refuses a put inside a deleted range.
func around(deletes, puts []op) (cut []op) {
	for _, d := range deletes {
		i, _ := slices.BinarySearchFunc(puts, d.Key, func(p op, key string) int { return strings.Compare(p.Key, key) })
		for ; i < len(puts) && puts[i].Key < d.End; i++ {
			if d.Key < puts[i].Key {
				cut = append(cut, op{Key: d.Key, End: puts[i].Key})
			}
			d.Key = puts[i].Key + "\x00"
		}
		if d.Key < d.End {
			cut = append(cut, d)
		}
	}
	return cut
}

// update brings the set of names that have chunks up to date with c.
func (c change) update(chunked map[string]bool) {
	for _, prefix := range c.prefixes {
		maps.DeleteFunc(chunked, func(name string, _ bool) bool { return strings.HasPrefix(name, prefix) })
	}
	for name, value := range c.values {
		if delete(chunked, name); len(value) > chunkSize {
			chunked[name] = true
		}
	}
}

// split divides ops into transactions that etcd takes.
func split(ops []op) (batches [][]op) {
	start, size := 0, 0
	for i, o := range ops {
		n := len(o.Key) + len(o.End) + len(o.Value)
		if i > start && (i-start == maxOps || size+n > maxBytes) {
			batches, start, size = append(batches, ops[start:i]), i, 0
		}
		size += n
	}
	return append(batches, ops[start:])
}
