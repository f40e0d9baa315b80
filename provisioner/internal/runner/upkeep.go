package runner

import (
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// keepConforming makes some of the requests that conforming pools need. Storing those brings it back for the rest.
func (r *Runner) keepConforming() error {
	if len(placement.PlanUpkeep(r.DB.State())) == 0 {
		return nil
	}
	return r.DB.Update(r.ctx, (*rules.Tx).KeepConforming)
}
