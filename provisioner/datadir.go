package provisioner

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hostd-project/hostd/internal/store"
)

// The files in the data folder.
const (
	databaseFile = "hostd.db"
	keyFile      = "seal.key"
)

func lockDataDir(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", store.ExplainFull(err))
	}
	return store.LockFolder(dir)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// lockedStore holds its data folder until it is closed.
type lockedStore struct {
	store.Store
	lock io.Closer
}

func (s lockedStore) Close() error { return errors.Join(s.Store.Close(), s.lock.Close()) }

func openDataDir(dir string) (store.Store, error) {
	lock, err := lockDataDir(dir)
	if err != nil {
		return nil, err
	}
	// The key is made after the database, so one that is alone has lost it.
	path := filepath.Join(dir, databaseFile)
	if !exists(path) && exists(filepath.Join(dir, keyFile)) {
		return nil, errors.Join(fmt.Errorf("the database %s is missing, though its key is there; "+
			"bring it back with `hostd restore FILE`, or move %s away to start with nothing", path, keyFile), lock.Close())
	}
	db, err := store.OpenBolt(path)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lockedStore{db, lock}, nil
}
