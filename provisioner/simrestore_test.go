package provisioner

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// simBackup is a copy of the store, and of what its clients had been told by then.
type simBackup struct {
	takenAt          time.Time
	revision         uint64
	objects, records map[string][]byte
	ledger           simLedger
	values           map[*simObject]simObject
	hosts            []*simObject
}

func (s *simulation) takeBackup() {
	s.logf("take a backup")
	b := &simBackup{
		takenAt: time.Now(), revision: s.db.revision, objects: maps.Clone(s.db.tables[store.Objects]), records: maps.Clone(s.db.tables[store.Records]),
		ledger: simLedger{objects: maps.Clone(s.objects), all: slices.Clone(s.all), operations: slices.Clone(s.operations)},
		values: map[*simObject]simObject{},
	}
	for _, m := range s.machines {
		s.pinBoard(m)
		b.hosts = append(b.hosts, m.host)
	}
	for _, o := range s.all {
		s.live(o)
		value := *o
		for _, i := range o.intents { // a host that was to be wiped comes back in quarantine, where a retry is a new clean
			if i.endedAt.IsZero() || (i.lapsed && time.Now().Before(s.settled(i.endedAt))) {
				value.failed = strongest(value.failed, i.wipe)
			}
		}
		b.values[o] = value
	}
	s.backup = b
}

// restore goes back to the last backup. The machines stay as they are.
func (s *simulation) restore() {
	b := s.backup
	if b == nil {
		s.takeBackup()
		s.next(anyOf(s.dice, (*simulation).createClaims, onHost((*simulation).useHost)), idle, (*simulation).restore)
		return
	}
	s.goDown(anyOf(s.dice, "restart", "crash"), upTo(s.dice, anyOf(s.dice, time.Second, time.Hour)))
	s.logf("restore the backup")
	s.reached["restore"] = true
	for _, host := range s.every(api.KindHost) {
		for _, i := range s.live(host) {
			i.endedAt, i.endedBy, s.reached["intent ended by a restore"] = time.Now(), "a restore", true
		}
	}
	for _, r := range s.rollouts {
		if r.stoppedBy = "restore"; len(r.started) < len(r.listed) {
			s.reached["rollout ended by a restore"] = true
		}
	}
	for _, o := range s.all {
		o.goneAt = time.Now()
	}
	s.objects, s.all, s.operations = maps.Clone(b.ledger.objects), slices.Clone(b.ledger.all), slices.Clone(b.ledger.operations)
	for o, was := range b.values {
		for _, i := range s.live(o) { // those of a host that has been removed since
			i.endedAt, i.endedBy = time.Now(), "a restore"
		}
		intents := o.intents
		if *o = was; o.goneAt.IsZero() {
			o.due, o.ownDue, o.released, o.simDeletes, o.intents, o.touched = time.Time{}, time.Time{}, false, simDeletes{}, intents, true
		}
	}
	for i, m := range s.machines {
		m.host, m.forgottenAt, m.reported, m.job.restored = b.hosts[i], time.Now(), nil, true
		m.distrust()
		m.excuseLaterChanges()
		for _, d := range m.disksAndDrives() {
			d.host = nil
		}
	}

	s.db.revision, s.db.brokenUntil = b.revision, time.Time{}
	s.db.tables[store.Objects], s.db.tables[store.Records] = maps.Clone(b.objects), maps.Clone(b.records)
	var err error
	s.unlocked(func() {
		err = cancelAllWork(context.Background(), &simDaemon{s: s}, s.db.key, RestoreConfig{}, &Restored{TakenAt: b.takenAt}, func(*rules.Tx) {})
	})
	if err != nil {
		s.failf("restoring: %v", err)
	}
	s.next(anyOf(s.dice, onHost((*simulation).moveHost), (*simulation).useClaim, (*simulation).createClaims, onHost((*simulation).useHost)))
	s.startDaemon()
}

// sleepLong lets days go by, with the daemon up or down.
func (s *simulation) sleepLong() {
	left := anyOf(s.dice, 23*time.Hour, 25*time.Hour, 31*time.Hour, 3*simDay, 9*simDay, 90*simDay, 90*simDay) + upTo(s.dice, time.Hour)
	if left > 90*simDay {
		s.reached["90 days"] = true
	}
	if s.oneIn(2) {
		s.logf("sleep for %s", left)
		// A daemon that is kept busy, say by a BMC that stays broken, is stopped for the rest, or one seed would cost as much as thousands.
		began, budget := time.Now(), s.busyness+150
		for nap := time.Minute; left > 0 && s.busyness < budget; nap *= 3 {
			nap = min(nap, left)
			s.pass(nap)
			left -= nap
		}
		if time.Since(began) > simDay {
			s.reached["days with the daemon up"] = true
		}
		if time.Since(began) > 90*simDay {
			s.reached["90 days with the daemon up"] = true
		}
	}
	if left > 0 {
		s.reached["days with the daemon down"] = true
		s.restart(anyOf(s.dice, "restart", "crash"), left)
	}
}
