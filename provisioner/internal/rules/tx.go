package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/erasure"
	"github.com/hostd-project/hostd/provisioner/internal/origin"
	"github.com/hostd-project/hostd/provisioner/internal/quota"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rollout"
	"github.com/hostd-project/hostd/provisioner/internal/stall"
)

// Tx is a transaction. Its snapshot shows its own changes.
type Tx struct {
	Snapshot
	Writes  []Write
	Changes []Change
	// Renumbering is set by a caller that edits several hosts and checks their addresses at the end, so that hosts can swap them.
	Renumbering bool
	// wiped is the report that a finding has for the erasure records, until its host is put or removed.
	wiped *erasure.Report
}

// Write is one change to the store. With neither a Value nor a Record it deletes the key.
type Write struct {
	Key   string
	Value []byte
	// Record is encoded only when it is committed, as a later write often replaces it.
	Record record.Record
	// OnDemand marks data that is read when it is asked for, and is not a record in memory.
	OnDemand bool
	// Prefix makes a delete take every key that starts with Key.
	Prefix bool
}

// Change is a record before and after it was put or removed. Either can be nil.
type Change struct {
	Before, After record.Record
	Version       uint64
}

// Begin starts a transaction, which leaves the snapshot as it is.
func (s Snapshot) Begin() *Tx {
	s.State = s.Copy()
	return &Tx{Snapshot: s}
}

// put stores a record, which the caller must have made or copied with record.Edit.
func (tx *Tx) put(r record.Record) {
	if o, ok := r.(record.Object); ok {
		tx.Revision++
		o.Metadata().Version = tx.Revision
	}
	key := r.Key()
	tx.Changes = append(tx.Changes, Change{Before: tx.Replace(key, r), After: r, Version: tx.Revision})
	tx.Writes = append(tx.Writes, Write{Key: key, Record: r})
	putAll(tx, rollout.Follow(tx.State, tx.Changes[len(tx.Changes)-1].Before, r))
}

func (tx *Tx) remove(r record.Record) {
	key := r.Key()
	old := tx.Replace(key, nil)
	if old == nil {
		return
	}
	if _, ok := r.(record.Object); ok {
		tx.Revision++
	}
	tx.Changes = append(tx.Changes, Change{Before: old, Version: tx.Revision})
	tx.Writes = append(tx.Writes, Write{Key: key})
	putAll(tx, rollout.Removed(tx.State, r))
}

// Put stores a record of a kind that no invariant of this package depends on.
func Put[R interface {
	record.Record
	*record.Image | *record.Upload | *record.Profile | *record.Token
}](tx *Tx, r R) {
	tx.put(r)
}

// UploadRemoved stores that the file of a deleted image is gone.
func (tx *Tx) UploadRemoved(u *record.Upload) { tx.remove(u) }

// putData stores something that is read on demand. Nil deletes it.
func (tx *Tx) putData(key string, value []byte) {
	tx.Writes = append(tx.Writes, Write{Key: key, Value: value, OnDemand: true})
}

// Probe makes a write that changes nothing, to learn whether the store takes writes.
func (tx *Tx) Probe() { tx.putData("probe", nil) }

// Savepoint returns a function that takes back all that the transaction does from now on.
func (tx *Tx) Savepoint() (undo func()) {
	revision, writes, changes := tx.Revision, len(tx.Writes), len(tx.Changes)
	return func() {
		for _, c := range slices.Backward(tx.Changes[changes:]) {
			tx.Replace(cmp.Or(c.After, c.Before).Key(), c.Before)
		}
		tx.Revision, tx.Writes, tx.Changes = revision, tx.Writes[:writes], tx.Changes[:changes]
	}
}

// Admit checks that a new object may be made, and returns its metadata.
func (tx *Tx) Admit(kind api.Kind, scope api.Scope, m api.NewMeta) (api.Meta, error) {
	if m.Kind != "" && m.Kind != kind {
		return api.Meta{}, api.Errorf(api.CodeInvalid, "kind is %.40q, and this route makes a %s", m.Kind, kind)
	}
	if err := cmp.Or(m.Validate(), tx.CheckActive(scope)); err != nil {
		return api.Meta{}, err
	}
	if table := record.TableOf(kind); table.Get(tx.State, scope.Ref(m.Name)) != nil {
		article := "a"
		if strings.ContainsAny(table.Noun()[:1], "aeiou") {
			article = "an"
		}
		return api.Meta{}, api.Errorf(api.CodeAlreadyExists, "there is already %s %s %q%s", article, table.Noun(), m.Name, record.InScope(scope))
	}
	return tx.newMeta(kind, scope, m), nil
}

func (tx *Tx) newMeta(kind api.Kind, scope api.Scope, m api.NewMeta) api.Meta {
	return api.Meta{
		Kind: kind, Ref: scope.Ref(m.Name), UID: tx.NewUID(), CreatedAt: tx.Now,
		Labels: maps.Clone(m.Labels), Annotations: maps.Clone(m.Annotations),
	}
}

// Site is what transactions depend on besides the records. It is fixed while the
// daemon runs, and none of its functions does I/O.
type Site struct {
	Key record.Key
	// Started is when the daemon started. Downtime does not count against a step.
	Started time.Time
	// These are the settings of the same names in provisioner.Config.
	MaxDeploys        int
	AgentIdle         time.Duration
	TenantUploadBytes int64
	TenantLimits      quota.Limits
	Discovery         Discovery

	// Locate returns the name of the driver that serves a BMC address, and what the address leads to.
	Locate func(address string) (string, drivers.Location, error)
	// Origins is where images may come from.
	Origins origin.Policy
	// Readiness is what an OS can be reached by.
	Readiness readiness.Site
	// NewUID names an object. NewOperationID names an operation or a deployment. Its results
	// sort by time, so what one commit stores under them shares few pages of the store.
	NewUID, NewOperationID func() string
}

// Snapshot is the records at one revision, as seen at one time.
type Snapshot struct {
	*record.State
	*Site
	Now time.Time
	// Stalls count as downtime, as the time before Started does.
	Stalls stall.History
}

// Call says on whose behalf, and on what conditions, a change is made.
type Call struct {
	Actor string
	Role  api.Role
	// Confined marks a tenant's call. It may not touch how a BMC is reached, share
	// with other tenants, or fetch from outside Config.TenantImageURLs.
	Confined bool
	api.Preconditions

	// claim is set if a host is asked through the claim that holds it.
	claim *api.Meta
	// asker is set if the call carries out a delete that was asked of something else, such as a namespace.
	asker *record.Asker
	// image is set if a rollout makes the call.
	image *record.Origin
}

// describe names an object in a message.
func describe(m api.Meta) string {
	if m.Kind == api.KindClaimBatch {
		return "batch " + m.Name
	}
	return strings.ToLower(string(m.Kind)) + " " + m.Name
}

// HostNames lists the first of the hosts, for a message.
func HostNames(hosts []*record.Host) string {
	var list []string
	for _, h := range hosts {
		list = append(list, h.Name)
	}
	slices.Sort(list)
	return record.SomeOf(list, 20)
}
