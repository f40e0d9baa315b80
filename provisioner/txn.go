package provisioner

import (
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/store"
)

const (
	// maxGroup is how many transactions can share one commit.
	maxGroup      = 512
	commitTimeout = 30 * time.Second
)

// txn is a transaction: all of it is stored, or none. Transactions run one at
// a time, and do no I/O.
type txn struct {
	*state
	p       *Provisioner
	now     time.Time
	writes  []store.Write
	changes []change
	// caughtUp is set while no claim that waits can be bound, so that a new one need not try them all again.
	caughtUp bool
}

// change is a record before and after a transaction. Either can be nil.
type change struct {
	before, after record
	version       uint64
}

type update struct {
	run  func(*txn) error
	done chan error
}

var errStopping = api.Errorf(api.CodeUnavailable, "hostd is shutting down")

// update runs fn as a transaction, and returns once that is durable.
func (p *Provisioner) update(ctx context.Context, fn func(*txn) error) error {
	if err := ctx.Err(); err != nil {
		return err // or the select would toss a coin
	}
	u := &update{run: fn, done: make(chan error, 1)}
	select {
	case p.updates <- u:
	case <-p.ctx.Done():
		return errStopping
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-u.done:
		return err
	case <-p.ctx.Done():
		// The commit in hand may still be this one, and then its answer counts.
		p.committer.Wait()
	}
	select {
	case err := <-u.done:
		return err
	default:
		return errStopping
	}
}

// commitLoop lets the transactions that queued up during one fsync share the next.
func (p *Provisioner) commitLoop() {
	for p.ctx.Err() == nil {
		select {
		case u := <-p.updates:
			group := []*update{u}
			for len(group) < maxGroup && len(p.updates) > 0 {
				group = append(group, <-p.updates)
			}
			p.commit(group)
		case <-p.ctx.Done():
		}
	}
}

func (p *Provisioner) commit(group []*update) {
	all := txn{state: p.live.Load()}
	results := make([]error, len(group))
	for i, u := range group {
		tx := &txn{state: all.copy(), p: p, now: now()}
		if results[i] = u.run(tx); results[i] == nil {
			all.state = tx.state
			all.writes = append(all.writes, tx.writes...)
			all.changes = append(all.changes, tx.changes...)
		}
	}
	if len(all.writes) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		defer cancel()
		began := time.Now()
		err := p.store.Commit(ctx, all.revision, all.writes)
		p.metrics.committed(began, err)
		if err != nil && !p.commitFailed {
			p.log.Error("cannot store changes", "error", err)
		}
		if p.commitFailed = err != nil; p.commitFailed {
			// Even a refusal may rest on something in the group that was not stored.
			for _, u := range group {
				u.done <- api.Errorf(api.CodeUnavailable, "the change could not be stored: %v", err)
			}
			return
		}
		p.live.Store(all.state)
		p.history.add(all.changes)
		for _, c := range all.changes {
			p.logChange(c)
			p.metrics.changed(c)
			p.react(all.state, c)
		}
	}
	for i, u := range group {
		u.done <- results[i]
	}
}

// put stores a record, which the caller must have made or copied with edit.
func (tx *txn) put(r record) {
	if o, ok := r.(object); ok {
		tx.revision++
		o.meta().Version = tx.revision
	}
	key := r.key()
	tx.changes = append(tx.changes, change{before: tx.replace(key, r), after: r, version: tx.revision})
	tx.writes = append(tx.writes, store.Write{Table: store.Objects, Key: key, Value: mustJSON(r)})
}

func (tx *txn) remove(r record) {
	key := r.key()
	old := tx.replace(key, nil)
	if old == nil {
		return
	}
	if _, ok := r.(object); ok {
		tx.revision++
	}
	tx.changes = append(tx.changes, change{before: old, version: tx.revision})
	tx.writes = append(tx.writes, store.Write{Table: store.Objects, Key: key})
}

// putData stores something that is read on demand. Nil deletes it.
func (tx *txn) putData(key string, value []byte) {
	tx.writes = append(tx.writes, store.Write{Table: store.Records, Key: key, Value: value})
}

func (tx *txn) removeData(prefix string) {
	tx.writes = append(tx.writes, store.Write{Table: store.Records, Key: prefix, Prefix: true})
}
