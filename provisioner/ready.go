package provisioner

import (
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

// CheckKey says whether a data folder has both its database and a sound key, or
// neither. It does not open the database, so a daemon may be running.
func CheckKey(dataDir string) error {
	database, key := filepath.Join(dataDir, databaseFile), filepath.Join(dataDir, keyFile)
	switch hasDatabase, hasKey := exists(database), exists(key); {
	case !hasDatabase && !hasKey:
		return nil
	case !hasKey:
		return fmt.Errorf("the key %s is missing; put it back from a backup", key)
	}
	_, err := store.ReadKey(key)
	if !exists(database) {
		err = errors.Join(err, fmt.Errorf("the database %s is missing; bring it back with `hostd restore FILE`", database))
	}
	return err
}
