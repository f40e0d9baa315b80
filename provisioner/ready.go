package provisioner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/store"
)

// Ready returns nil if a change could be stored now. It queues like any other,
// so it fails behind a commit that hangs. It writes only when the last commit
// failed, to learn whether the store has recovered.
func (p *Provisioner) Ready(ctx context.Context) error {
	probe := &update{done: make(chan error, 1), run: func(tx *txn) error {
		if p.commitFailed {
			tx.putData("probe", nil)
		}
		return nil
	}}
	for queue := p.updates; ; {
		select {
		case queue <- probe:
			queue = nil
		case err := <-probe.done:
			return err
		case <-p.ctx.Done():
			return errStopping
		case <-ctx.Done():
			return api.Errorf(api.CodeUnavailable, "the database has not finished an earlier change")
		}
	}
}

// CheckKey says whether a data folder has both a sound database and its key, or
// neither. It writes nothing, and leaves the database of a running daemon unread.
func CheckKey(dataDir string) error {
	database, key := filepath.Join(dataDir, databaseFile), filepath.Join(dataDir, keyFile)
	switch hasDatabase, hasKey := exists(database), exists(key); {
	case !hasDatabase && !hasKey:
		return nil
	case !hasKey:
		return fmt.Errorf("the key %s is missing; put it back from a backup", key)
	}
	present, err := store.ReadKey(key)
	if !exists(database) {
		err = errors.Join(err, fmt.Errorf("the database %s is missing; bring it back with `hostd restore FILE`", database))
	}
	if err != nil {
		return err
	}
	check, err := store.PeekBolt(database, keyCheck)
	if check != nil && !bytes.Equal(check, present.Derive(keyCheck)) {
		return wrongKey(key)
	}
	return err
}
