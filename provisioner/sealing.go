package provisioner

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/hostd-project/hostd/internal/store"
)

// keyCheck is the record that ties a database to its key.
const keyCheck = "key-check"

// loadKey reads the database's key, or makes one for a database that has none.
func loadKey(db store.Store, path string) (*store.Key, error) {
	ctx := context.Background()
	check, err := db.Read(ctx, keyCheck)
	if err != nil {
		return nil, err
	}
	key, err := store.ReadKey(path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && check != nil:
		return nil, fmt.Errorf("the key %s is missing, and the database's secrets are sealed with it; put it back from a backup", path)
	case missing:
		key = store.NewKey()
		err = key.Save(path)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("the sealing key: %w", err)
	case check == nil:
		return key, db.Commit(ctx, 0, []store.Write{{Table: store.Records, Key: keyCheck, Value: key.Derive(keyCheck)}})
	case !bytes.Equal(check, key.Derive(keyCheck)):
		return nil, wrongKey(path)
	}
	return key, nil
}

func wrongKey(path string) error {
	return fmt.Errorf("the key %s is not the one that this database's secrets are sealed with; put that one back from a backup", path)
}

// sealed is a T that is stored encrypted. It opens only for the owner that it
// was sealed for, so it cannot be moved to another record.
type sealed[T any] []byte

func seal[T any](key *store.Key, owner string, value T) sealed[T] {
	return key.Seal(owner, mustJSON(value))
}

func (s sealed[T]) open(key *store.Key, owner string) (value T, err error) {
	plain, err := key.Open(owner, s)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(plain, &value)
	return value, err
}

// digest is a short keyed hash, safe to store for parts that are secret.
func (p *Provisioner) digest(parts ...string) string {
	return hex.EncodeToString(p.key.Derive(parts...)[:16])
}

// mustJSON encodes one of our own types, all of which can be encoded.
func mustJSON[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
