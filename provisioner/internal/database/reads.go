package database

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// Read returns a value that is stored for reading on demand, or the zero T if there is none.
func Read[T any](ctx context.Context, db *DB, key string) (value T, err error) {
	data, err := db.store.Read(ctx, key)
	if err == nil && data != nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// openedFirstBoot is large first-boot data, kept because the hosts of a batch all ask for the same.
type openedFirstBoot struct {
	id   string
	boot api.FirstBoot
}

// FirstBoot returns a deployment's first-boot data, as its request gave it. Its slices can be shared, and must not
// be changed. Opening data takes several times its size in memory, so the calls go one at a time.
func (db *DB) FirstBoot(ctx context.Context, deployment string) (boot api.FirstBoot, _ error) {
	var last openedFirstBoot
	select {
	case last = <-db.lastOpened:
		defer func() { db.lastOpened <- last }()
	case <-ctx.Done():
		return boot, ctx.Err()
	}
	where := db.State().FirstBoot(deployment)
	if boot = last.boot; last.id != where.Data {
		data, err := db.store.Read(ctx, record.FirstBootKey(where.Data))
		if err != nil || data == nil {
			return api.FirstBoot{}, cmp.Or[error](err, rules.ErrRedeployed)
		}
		if boot, err = record.Sealed[api.FirstBoot](data).Take(db.Site.Key, where.Data); err != nil {
			return boot, err
		}
		if len(data) > 64<<10 {
			last = openedFirstBoot{where.Data, boot}
		}
	}
	boot.Hostname = cmp.Or(where.Hostname, boot.Hostname)
	return boot, nil
}

// Events returns a page of a host's events after a sequence number.
func (db *DB) Events(ctx context.Context, uid string, after uint64, limit int) (api.List[api.Event], error) {
	return readPage(ctx, db, record.EventPrefix(uid), after, limit, func(e api.Event) uint64 { return e.Seq })
}

// Audit returns a page of the audit trail after a sequence number.
func (db *DB) Audit(ctx context.Context, after uint64, limit int) (api.List[api.AuditEntry], error) {
	return readPage(ctx, db, record.AuditPrefix, after, limit, func(e api.AuditEntry) uint64 { return e.Seq })
}

// readPage reads values that are stored under record.SeqKey.
func readPage[T any](ctx context.Context, db *DB, prefix string, after uint64, limit int, seq func(T) uint64) (api.List[T], error) {
	list := api.List[T]{Items: []T{}}
	limit, err := validate.PageSize(limit)
	if err != nil {
		return list, err
	}
	entries, err := db.store.Scan(ctx, prefix, record.SeqKey(prefix, after), limit+1)
	if err != nil {
		return list, err
	}
	size := 0
	for _, entry := range entries[:min(limit, len(entries))] {
		if size >= validate.PageBytes {
			break
		}
		size += len(entry.Value)
		var item T
		if err := json.Unmarshal(entry.Value, &item); err != nil {
			return list, fmt.Errorf("%s is damaged: %w", entry.Key, err)
		}
		list.Items = append(list.Items, item)
	}
	if n := len(list.Items); len(entries) > n {
		list.Next = strconv.FormatUint(seq(list.Items[n-1]), 10)
	}
	return list, nil
}
