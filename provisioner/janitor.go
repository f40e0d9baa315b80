package provisioner

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

const (
	sweepEvery = 10 * time.Minute
	// sweepAfter is how many changes bring a sweep forward, so that a burst cannot run far past a count.
	sweepAfter = 1 << 14
	sweepBatch = 1000
)

// Prefixes of the index keys that sort history oldest first.
const (
	endedOperations   = "ended/"
	wholeTombstones   = "removed/"
	skippedTombstones = "removed-skipping/"
)

// sweep removes one batch of each kind of history that is past its retention.
func (p *Provisioner) sweep() (time.Time, error) {
	keep := p.cfg.Retention
	trail, err := p.expiredAudit()
	if err != nil {
		return time.Time{}, err
	}
	again := now().Add(sweepEvery)
	err = p.update(p.ctx, func(tx *txn) error {
		ended := func(op *operationRecord) time.Time { return op.EndedAt }
		removed := func(t *tombstoneRecord) time.Time { return t.Status.RemovedAt }
		largest := max(
			expire(tx, endedOperations, ended, keep.Operations, keep.most.operations),
			expire(tx, wholeTombstones, removed, keep.Tombstones, keep.most.tombstones),
			expire(tx, skippedTombstones, removed, keep.SkippedTombstones, keep.most.skippedTombstones),
			tx.expireLeases(), tx.dropAudit(trail))
		if largest == sweepBatch {
			again = tx.now
		}
		return nil
	})
	return again, err
}

// expire removes the oldest records of an index while they are too old or too many, and counts them.
func expire[R record](tx *txn, index string, since func(R) time.Time, age time.Duration, most int) int {
	extra := tx.countIndex(index) - most
	var expired []R
	for r := range scanIndex[R](tx.state, index) {
		if len(expired) == sweepBatch || (len(expired) >= extra && tx.now.Sub(since(r)) < age) {
			break
		}
		expired = append(expired, r)
	}
	for _, r := range expired {
		tx.remove(r)
	}
	return len(expired)
}

func (tx *txn) expireLeases() (n int) {
	for _, l := range slices.Collect(scan[*DHCPLease](tx.state, string(dhcpLeases))) {
		if n < sweepBatch && tx.now.Sub(l.Expires) >= leaseLifetime {
			tx.remove(l)
			n++
		}
	}
	return n
}

// expiredAudit returns the keys of the oldest entries that are too old or too many.
// Only the janitor removes entries, so they are still there for its transaction.
func (p *Provisioner) expiredAudit() (keys []string, err error) {
	ctx, cancel := context.WithTimeout(p.ctx, commitTimeout)
	defer cancel()
	keep := p.cfg.Retention
	extra := p.live.Load().auditLength() - keep.most.audit
	after := ""
	for _, limit := range []int{1, sweepBatch - 1} { // most sweeps need to see only the first
		entries, err := p.store.Scan(ctx, auditPrefix, after, limit)
		if err != nil {
			return nil, err
		}
		for _, stored := range entries {
			var entry api.AuditEntry
			if err := json.Unmarshal(stored.Value, &entry); err != nil {
				return nil, fmt.Errorf("%s is damaged: %w", stored.Key, err)
			}
			if len(keys) >= extra && now().Sub(entry.At) < keep.Audit {
				return keys, nil
			}
			keys, after = append(keys, stored.Key), stored.Key
		}
		if len(entries) < limit {
			break
		}
	}
	return keys, nil
}

func (tx *txn) dropAudit(keys []string) int {
	for _, key := range keys {
		tx.putData(key, nil)
	}
	if len(keys) > 0 {
		tx.put(&auditCount{Entries: max(0, tx.auditLength()-len(keys))})
	}
	return len(keys)
}
