package runner

import (
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// repairRetryLimit is how long a repair keeps trying a BMC that is busy or out of reach.
const repairRetryLimit = 30 * time.Second

// syncRepair runs the repair that is stored, which can be nil, and cancels any other. The caller holds w.mu.
func (w *worker) syncRepair(repair *record.Repair) {
	if repair == w.repair {
		return
	}
	w.repairCall.stop()
	if w.repair = repair; repair == nil {
		return
	}
	ctx, cancel := context.WithCancel(w.ctx)
	w.repairCall = &call{cancel: cancel}
	w.calls.Go(func() {
		defer cancel()
		failure := api.AsError(w.runRepair(ctx, repair))
		w.DB.StoreEventually(ctx, func(tx *rules.Tx) error { return tx.EndRepair(w.uid, repair, failure) })
	})
}

func (w *worker) runRepair(ctx context.Context, repair *record.Repair) (err error) {
	if repair.Waiting() { // the end of maintenance stores the repair anew, and that cancels ctx
		if err := backoff.Sleep(ctx, time.Until(repair.WaitUntil)); err != nil {
			return err
		}
		return api.Errorf(api.CodeLapsed, "the %s could not start within a day, so it was dropped; ask again if it is still wanted", repair.Verb)
	}
	w.BeforeJob(Job{repairJob, w.uid})
	began := time.Now()
	for range backoff.Tries(ctx, firstPause, longestPause) {
		if repair.Refreshes() {
			err = w.refresh(ctx, repair)
		} else {
			err = w.conn.Repair(ctx, repair)
		}
		if err == nil || api.AsError(err).Code.Class() != api.ClassTransient || time.Since(began) > repairRetryLimit {
			break
		}
	}
	return err
}
