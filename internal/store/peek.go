package store

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// PeekBolt checks a database file and reads one record, without writing. The
// value is nil if a daemon has the file, or if it has yet to be migrated.
func PeekBolt(path, key string) ([]byte, error) {
	value, err := peek(path, key)
	if err != nil && !errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("read the database %s: %w", path, err)
	}
	return value, nil
}

func peek(path, key string) ([]byte, error) {
	if format, err := current.examine(path); err != nil || format != current.format {
		return nil, err
	}
	s, err := openFile(path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return s.Read(context.Background(), key)
}
