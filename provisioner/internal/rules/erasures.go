package rules

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/erasure"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// asker describes a call for the records of any wipe that it leads to.
func (s Snapshot) asker(call Call, verb api.Verb, target *api.Meta) *record.Asker {
	if call.asker != nil {
		return call.asker
	}
	return &record.Asker{Actor: call.Actor, Confined: call.Confined, Verb: verb, Of: target.Kind, Target: target.Ref, At: s.Now}
}

// WipedByDriver is the finding that a driver's backend has finished a wipe.
func WipedByDriver(tx *Tx, h *record.Host) error {
	tx.wiped, h.Destroyed = &erasure.Report{}, nil
	return nil
}

// recordErasures stores the records of the wipe that ends when a host's lifecycle becomes next, if one does.
func (tx *Tx) recordErasures(old *record.Host, next statemachine.Host) {
	records := erasure.Records(tx.State, old, next, tx.wiped, tx.Now)
	if tx.wiped = nil; len(records) == 0 {
		return
	}
	chain := record.Edit(tx.ErasureChain())
	erasure.Sign(tx.Key, &chain.Chain, records)
	tx.put(chain)
	for _, e := range records {
		keys := erasure.Keys(e)
		tx.putData(keys[0], record.JSON(e))
		for _, index := range keys[1:] {
			tx.putData(index, record.JSON(e.Number))
		}
	}
}

// ExpireErasures removes the oldest erasure records, and returns how many.
func (tx *Tx) ExpireErasures(oldest []api.Erasure) int {
	chain := record.Edit(tx.ErasureChain())
	for _, e := range oldest {
		for _, key := range erasure.Keys(e) {
			tx.putData(key, nil)
		}
		chain.Expired = e.Number
	}
	if len(oldest) > 0 {
		tx.put(chain)
	}
	return len(oldest)
}
