package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/bbolt"
)

var (
	metaBucket  = []byte("meta")
	formatKey   = []byte("format")
	revisionKey = []byte("revision")
	buckets     = [...][]byte{Objects: []byte("objects"), Records: []byte("records")}
)

type boltStore struct{ db *bbolt.DB }

// bbolt has no checksums of its own for data, so each value ends in one of itself and its key.
var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

func withChecksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, checksum(key, value))
}

func checked(key, stored []byte) ([]byte, error) {
	n := len(stored) - crc32.Size
	if n < 0 || binary.BigEndian.Uint32(stored[n:]) != checksum(key, stored[:n]) {
		return nil, fmt.Errorf("the stored %.80q has a bad checksum", key[:min(len(key), 80)])
	}
	return slices.Clip(stored[:n]), nil // what follows is the file itself, and is not to be appended to
}

func visitAll(tx *bbolt.Tx, visit func(Write) error, tables ...Table) (uint64, error) {
	revision, err := strconv.ParseUint(string(tx.Bucket(metaBucket).Get(revisionKey)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the revision is damaged: %w", err)
	}
	for _, table := range tables {
		err := tx.Bucket(buckets[table]).ForEach(func(k, v []byte) error {
			value, err := checked(k, v)
			if err != nil {
				return err
			}
			return visit(Write{Table: table, Key: string(k), Value: value})
		})
		if err != nil {
			return 0, err
		}
	}
	return revision, nil
}

func (s *boltStore) Load(_ context.Context, visit func(string, []byte) error) (revision uint64, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		revision, err = visitAll(tx, func(e Write) error { return visit(e.Key, e.Value) }, Objects)
		return err
	})
	return revision, err
}

func (s *boltStore) Snapshot(ctx context.Context, visit func(Write) error) (revision uint64, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		revision, err = visitAll(tx, func(e Write) error { return cmp.Or(ctx.Err(), visit(e)) }, Objects, Records)
		return err
	})
	return revision, err
}

func (s *boltStore) Commit(_ context.Context, revision uint64, writes []Write) error {
	return ExplainFull(s.db.Update(func(tx *bbolt.Tx) error {
		tables := [...]*bbolt.Bucket{Objects: tx.Bucket(buckets[Objects]), Records: tx.Bucket(buckets[Records])}
		for _, w := range inKeyOrder(writes) {
			if err := write(tables[w.Table], w); err != nil {
				return fmt.Errorf("write %s: %w", w.Key, err)
			}
		}
		return tx.Bucket(metaBucket).Put(revisionKey, strconv.AppendUint(nil, revision, 10))
	}))
}

func write(b *bbolt.Bucket, w Write) error {
	key := []byte(w.Key)
	switch {
	case w.Value != nil:
		return b.Put(key, withChecksum(key, w.Value))
	case !w.Prefix:
		return b.Delete(key)
	}
	// A cursor that deletes as it goes skips keys.
	var keys [][]byte
	c := b.Cursor()
	for k, _ := c.Seek(key); k != nil && bytes.HasPrefix(k, key); k, _ = c.Next() {
		keys = append(keys, bytes.Clone(k))
	}
	for _, k := range keys {
		if err := b.Delete(k); err != nil {
			return err
		}
	}
	return nil
}

func (s *boltStore) Read(_ context.Context, key string) (value []byte, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		if stored := tx.Bucket(buckets[Records]).Get([]byte(key)); stored != nil {
			value, err = checked([]byte(key), bytes.Clone(stored))
		}
		return err
	})
	return value, err
}

func (s *boltStore) Scan(_ context.Context, prefix, after string, limit int) (entries []Entry, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		c := tx.Bucket(buckets[Records]).Cursor()
		k, v := c.Seek([]byte(max(prefix, after+"\x00")))
		for ; k != nil && bytes.HasPrefix(k, []byte(prefix)) && len(entries) < limit; k, v = c.Next() {
			value, err := checked(k, v)
			if err != nil {
				return err
			}
			entries = append(entries, Entry{Key: string(k), Value: bytes.Clone(value)})
		}
		return nil
	})
	return entries, err
}

func (s *boltStore) Close() error { return s.db.Close() }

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
