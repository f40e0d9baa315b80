package etcd

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/hostd-project/hostd/internal/store"
)

// How many keys one call fetches.
const (
	pageOfValues = 500
	pageOfChunks = 16
)

// view reads the store as it was at its first call.
type view struct {
	s        *termStore
	revision int64
}

func (v *view) fetch(ctx context.Context, span op, limit int, options ...clientv3.OpOption) ([]*mvccpb.KeyValue, error) {
	if v.revision == 0 {
		v.s.applying.RLock()
		defer v.s.applying.RUnlock()
	}
	options = append(options, clientv3.WithRange(v.s.prefix+span.End), clientv3.WithLimit(int64(limit)), clientv3.WithRev(v.revision))
	reply, err := v.s.term.get(ctx, span.Key, options...)
	if err != nil {
		return nil, err
	}
	if v.revision == 0 {
		v.revision = reply.Header.Revision
	}
	return reply.Kvs, nil
}

// get returns nil for a key that is missing.
func (v *view) get(ctx context.Context, key string) (*mvccpb.KeyValue, error) {
	found, err := v.fetch(ctx, only(key), 1)
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// each visits the keys that span would delete.
func (v *view) each(ctx context.Context, span op, page int, visit func(key string, value []byte) error, options ...clientv3.OpOption) error {
	for span.Key < span.End {
		found, err := v.fetch(ctx, span, page, options...)
		for _, kv := range found {
			key := string(kv.Key[len(v.s.prefix):])
			if err := visit(key, kv.Value); err != nil {
				return err
			}
			span.Key = key + "\x00"
		}
		if len(found) < page {
			return err
		}
	}
	return nil
}

// value decodes what is stored at a key in dataDir.
func (v *view) value(ctx context.Context, key string, stored []byte) (value []byte, err error) {
	if len(stored) > 0 && stored[0] == tagValue {
		return stored[1:], nil
	}
	err = v.each(ctx, below(chunksOf(key[len(dataDir):])), pageOfChunks, func(_ string, chunk []byte) error {
		value = append(value, chunk...)
		return nil
	})
	if err == nil && string(stored) != string(binary.BigEndian.AppendUint64([]byte{tagSize}, uint64(len(value)))) {
		err = fmt.Errorf("%.200q in etcd is damaged", v.s.prefix+key)
	}
	return value, err
}

func (s *termStore) visitAll(ctx context.Context, visit func(store.Write) error, tables ...store.Table) (uint64, error) {
	v := view{s: s}
	head, err := v.get(ctx, revisionKey)
	if err != nil {
		return 0, err
	}
	revision, err := strconv.ParseUint(string(head.GetValue()), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the revision is damaged: %w", err)
	}
	for _, table := range tables {
		dir := dataDir + tableDirs[table]
		err := v.each(ctx, below(dir), pageOfValues, func(key string, stored []byte) error {
			value, err := v.value(ctx, key, stored)
			if err != nil {
				return err
			}
			return visit(store.Write{Table: table, Key: key[len(dir):], Value: value})
		})
		if err != nil {
			return 0, err
		}
	}
	return revision, nil
}

func (s *termStore) Load(ctx context.Context, visit func(string, []byte) error) (uint64, error) {
	return s.visitAll(ctx, func(e store.Write) error { return visit(e.Key, e.Value) }, store.Objects)
}

func (s *termStore) Snapshot(ctx context.Context, visit func(store.Write) error) (uint64, error) {
	return s.visitAll(ctx, visit, store.Objects, store.Records)
}

func (s *termStore) Read(ctx context.Context, key string) ([]byte, error) {
	v, key := view{s: s}, dataDir+tableDirs[store.Records]+key
	kv, err := v.get(ctx, key)
	if kv == nil {
		return nil, err
	}
	return v.value(ctx, key, kv.Value)
}

var errEnough = errors.New("enough")

func (s *termStore) Scan(ctx context.Context, prefix, after string, limit int) (entries []store.Entry, err error) {
	if limit <= 0 {
		return nil, nil
	}
	v, dir := view{s: s}, dataDir+tableDirs[store.Records]
	span := below(dir + prefix)
	span.Key = dir + max(prefix, after+"\x00")
	err = v.each(ctx, span, min(limit, pageOfValues), func(key string, stored []byte) error {
		value, err := v.value(ctx, key, stored)
		if entries = append(entries, store.Entry{Key: strings.TrimPrefix(key, dir), Value: value}); err == nil && len(entries) == limit {
			return errEnough
		}
		return err
	})
	if err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	return entries, nil
}
