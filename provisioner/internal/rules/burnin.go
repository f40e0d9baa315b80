package rules

import (
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// BurnIn tests an unclaimed host's hardware under load.
func (tx *Tx) BurnIn(r Request[api.BurnIn], h *record.Host) (*record.Operation, error) {
	if seconds := r.Body.Seconds; seconds < 1 || seconds > int(api.MaxBurnIn.Seconds()) {
		return nil, api.Errorf(api.CodeInvalid, "a burn-in runs for 1 second to %.0f hours, not for %d seconds", api.MaxBurnIn.Hours(), seconds)
	}
	return tx.request(r.Call, h, statemachine.Request{Verb: api.VerbBurnIn, BurnIn: time.Duration(r.Body.Seconds) * time.Second})
}

// BurnedIn is the finding of a burn-in's report, whole or begun.
func BurnedIn(report *record.BurnIn) Finding {
	return func(tx *Tx, h *record.Host) error {
		tx.putData(record.BurnInKey(h.UID), record.JSON(report))
		return nil
	}
}
