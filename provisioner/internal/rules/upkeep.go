package rules

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/conform"
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// KeepConforming begins some of the checks and changes that conforming pools need, or aborts a change that no longer has its pool's consent.
func (tx *Tx) KeepConforming() error {
	for _, change := range placement.PlanUpkeep(tx.State) {
		h := record.Edit(change.Host)
		if change.Pool == nil {
			h.Upkeep = nil
			_, err := tx.begin(Call{Actor: "its pool, which no longer conforms it"}, h, api.VerbAbort, statemachine.Request{Verb: api.VerbAbort})
			return err
		}
		h.Upkeep = conform.NewUpkeep(tx.State, h, change.Pool, change.Stage)
		askForPool(tx, change.Pool, h, api.VerbConform, api.Conform{AllowDataLoss: change.Stage == record.UpkeepChanging}, (*Tx).Conform)
	}
	return nil
}

// wipeNewVolumes asks for the wipe that follows a pool's change of volumes, if the pool still has the consent.
func (tx *Tx) wipeNewVolumes(h *record.Host) {
	h = record.Edit(h)
	if pool := tx.Pool(h.Upkeep.Pool); pool.Keeps(h) && tx.CheckActive(h.Scope) == nil {
		h.Upkeep = record.Edit(h.Upkeep)
		h.Upkeep.Stage = record.UpkeepWiping
		askForPool(tx, pool, h, api.VerbClean, api.Clean{Mode: h.Upkeep.Wiped.Mode}, (*Tx).Clean)
		return
	}
	h.Upkeep = nil
	tx.putHost(h)
}

// askForPool makes an ordinary request in a pool's name. A refusal fails the host, so that it is not asked again.
func askForPool[Body any](tx *Tx, pool *record.Pool, h *record.Host, verb api.Verb, body Body, do Action[Body]) {
	r, undo := Request[Body]{Call: Call{Actor: "pool " + pool.Name}, Verb: verb, Target: h.Ref, Body: body}, tx.Savepoint()
	if op, err := ask(tx, r, h, do); err != nil {
		undo()
		h.Upkeep = conform.FailUpkeep(h, err, tx.Now)
		tx.putHost(h)
	} else if !h.Upkeep.In(record.UpkeepChecking) {
		tx.Audit(r.Call, api.AuditEntry{Verb: verb, Operation: op.ID}, &h.Meta)
	}
}

// Upkept is the finding of what a plan means for the pool that asked for the conform.
func Upkept(u *record.Upkeep) Finding {
	return func(_ *Tx, h *record.Host) error {
		if h.Upkeep.In(record.UpkeepChecking, record.UpkeepChanging) {
			h.Upkeep = u
		}
		return nil
	}
}
