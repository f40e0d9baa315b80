package provisioner

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

type tombstoneRecord struct{ api.Tombstone }

func (t *tombstoneRecord) meta() *api.Meta { return &t.Meta }

func (t *tombstoneRecord) indexKeys() []string {
	index := wholeTombstones
	if slices.ContainsFunc(t.Status.Cleanup, func(s api.CleanupStep) bool { return s.Outcome == api.OutcomeSkipped }) {
		index = skippedTombstones
	}
	return []string{index + sortable(t.Status.RemovedAt) + t.UID}
}

// key ends in the time, so that the tombstones of one name list oldest first.
func (t *tombstoneRecord) key() string {
	return tombstones.key(t.Ref) + "/" + sortable(t.Status.RemovedAt) + t.UID
}

func tombstoneMeta(of api.Meta) api.Meta {
	of.Kind, of.Annotations = api.KindTombstone, nil
	return of
}

// Tombstones returns what is left of deleted objects. A name can have several,
// so they are listed and never got.
func (p *Provisioner) Tombstones() Reader[api.Tombstone] {
	return Reader[api.Tombstone]{p, tombstones, func(_ *state, o object) api.Tombstone {
		t := o.(*tombstoneRecord).Tombstone
		t.Meta = viewMeta(t.Meta)
		return t
	}}
}
