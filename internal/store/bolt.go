package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

var (
	metaBucket  = []byte("meta")
	formatKey   = []byte("format")
	revisionKey = []byte("revision")
	buckets     = [...][]byte{Objects: []byte("objects"), Records: []byte("records")}
)

// lockWait covers a daemon that has been killed and is not quite gone.
const lockWait = time.Second

type boltStore struct{ db *bbolt.DB }

// OpenBolt opens the database file, or makes it.
func OpenBolt(path string) (Store, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait, FreelistType: bbolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use: another hostd is running on this data folder", path)
	}
	if err != nil {
		return nil, fmt.Errorf("open the database %s: %w", path, err)
	}
	if err := db.Update(checkFormat); err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("open the database %s: %w", path, err)
	}
	return &boltStore{db}, nil
}

func checkFormat(tx *bbolt.Tx) error {
	if meta := tx.Bucket(metaBucket); meta != nil {
		if found := string(meta.Get(formatKey)); found != strconv.Itoa(Format) {
			return fmt.Errorf("it has format %q and this hostd reads format %d; run the version that wrote it, or a later one",
				found, Format)
		}
		return nil
	}
	for _, name := range buckets {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	return errors.Join(meta.Put(formatKey, []byte(strconv.Itoa(Format))), meta.Put(revisionKey, []byte("0")))
}

func (s *boltStore) Load(_ context.Context, visit func(string, []byte) error) (revision uint64, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		if revision, err = strconv.ParseUint(string(tx.Bucket(metaBucket).Get(revisionKey)), 10, 64); err != nil {
			return fmt.Errorf("the revision is damaged: %w", err)
		}
		return tx.Bucket(buckets[Objects]).ForEach(func(k, v []byte) error { return visit(string(k), v) })
	})
	return revision, err
}

func (s *boltStore) Commit(_ context.Context, revision uint64, writes []Write) error {
	return s.db.Update(func(tx *bbolt.Tx) error {
		tables := [...]*bbolt.Bucket{Objects: tx.Bucket(buckets[Objects]), Records: tx.Bucket(buckets[Records])}
		for _, w := range writes {
			if err := write(tables[w.Table], w); err != nil {
				return fmt.Errorf("write %s: %w", w.Key, err)
			}
		}
		return tx.Bucket(metaBucket).Put(revisionKey, strconv.AppendUint(nil, revision, 10))
	})
}

func write(b *bbolt.Bucket, w Write) error {
	key := []byte(w.Key)
	switch {
	case w.Value != nil:
		return b.Put(key, w.Value)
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
		value = bytes.Clone(tx.Bucket(buckets[Records]).Get([]byte(key)))
		return nil
	})
	return value, err
}

func (s *boltStore) Scan(_ context.Context, prefix, after string, limit int) (entries []Entry, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		c := tx.Bucket(buckets[Records]).Cursor()
		k, v := c.Seek([]byte(max(prefix, after+"\x00")))
		for ; k != nil && bytes.HasPrefix(k, []byte(prefix)) && len(entries) < limit; k, v = c.Next() {
			entries = append(entries, Entry{Key: string(k), Value: bytes.Clone(v)})
		}
		return nil
	})
	return entries, err
}

func (s *boltStore) Close() error { return s.db.Close() }
