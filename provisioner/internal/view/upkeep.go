package view

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/explain"
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// upkeepError is why a pool could not make an available host conform, for as long as a pool still wants that.
func (v View) upkeepError(h *record.Host) *api.Failure {
	if !v.UpkeepOf(h).In(record.UpkeepFailed) || h.Life.State != api.StateAvailable || h.Binding != nil || placement.ConformingPool(v.State, h) == nil {
		return nil
	}
	return h.Upkeep.Error
}

// upkeep is nil for a host that is claimed, or in no conforming pool.
func (v View) upkeep(h *record.Host) *explain.Upkeep {
	pool := placement.ConformingPool(v.State, h)
	if pool == nil || h.Binding != nil || h.Life.Deleting() {
		return nil
	}
	facts := &explain.Upkeep{Pool: pool.Name, Stopped: placement.Stopped(v.State, pool), HasProfile: v.ProfileOf(h) != nil}
	if v.UpkeepOf(h) != nil || h.Upkeep.In(record.UpkeepChanging, record.UpkeepWiping) {
		facts.Stage = h.Upkeep.Stage
	}
	return facts
}
