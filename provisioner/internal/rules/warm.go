package rules

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// KeepWarm warms some of the hosts that pools are short of, and lets go of some that none needs.
func (tx *Tx) KeepWarm() error {
	for _, change := range placement.PlanWarm(tx.State, tx.MaxDeploys, stepSize) {
		h, in := record.Edit(change.Host), statemachine.Input(statemachine.Cooled{})
		if change.Pool != nil {
			tx.addRequestEvent(Call{Actor: "pool " + change.Pool.Name}, h, "warm requested")
			in = statemachine.Request{Verb: api.VerbWarm}
		}
		if err := tx.advance(h, in); err != nil {
			return err
		}
	}
	return nil
}
