package provisioner

import (
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func init() {
	simGoals = append(simGoals, "inspection in service", "wipe while unhealthy", "delete while unhealthy")
}

// health is critical in one hour of twelve. It follows from the time, so that it takes nothing from the operator's dice.
func (m *simMachine) health() string {
	if m.s.chance(m.name+" health", time.Now().Unix()/3600).IntN(12) == 0 {
		return api.HealthCritical
	}
	return api.HealthOK
}

func (h *simHandle) PowerAndHealth(ctx context.Context) (power api.Power, health string, err error) {
	err = h.call(ctx, "read power", func() { power, health = h.m.power, h.m.health() })
	return power, health, err
}

// watchHealth fails if a claim gets a host that was known to be unhealthy, and still is.
func (s *simulation) watchHealth(o *simObject, h *record.Host) {
	critical := h.Hardware.Critical() != "" && h.AcceptedFault == ""
	if o.unhealthyAndUnclaimed && critical && h.Binding != nil && !h.Life.Adopted {
		s.failf("%s was given to a claim while its health was critical", o.machine.name)
	}
	o.unhealthyAndUnclaimed = critical && h.Binding == nil && h.Life.State == api.StateAvailable
	for goal, met := range map[string]bool{
		"inspection in service":  h.Repair.Refreshes(),
		"wipe while unhealthy":   critical && h.Life.Task.Wipe != "" && h.Life.Task.Touched,
		"delete while unhealthy": critical && h.Life.Deleting(),
	} {
		if met {
			s.reached[goal] = true
		}
	}
}
