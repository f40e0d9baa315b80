package runner

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// storedInventory has the health that the power poll last found, which is kept in the host's record.
func (a *attempt) storedInventory(ctx context.Context) (api.Inventory, error) {
	inv, err := database.Read[api.Inventory](ctx, a.DB, record.InventoryKey(a.uid))
	if h := a.DB.State().Host(a.uid); h != nil {
		inv.Health = h.KnownHardware().Health
	}
	return inv, err
}

// askBMC returns nil if the BMC has no inventory to give. The agent's is worth having without it.
func (a *attempt) askBMC(ctx context.Context) *api.Inventory {
	if !a.host.Link.Capabilities.Inventory {
		return nil
	}
	inv, err := a.bmcInventory(ctx)
	if err != nil {
		a.Log.Warn("cannot add the BMC's health and firmware versions to an inspection", "host", a.host.String(), "error", err)
		return nil
	}
	return inv
}

// hearsNeighbours reports whether the agent listens for LLDP, and warns if it is too old to.
func (a *attempt) hearsNeighbours() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.agent.version < agentapi.NeighboursVersion {
		a.Log.Warn("the agent is too old to report LLDP neighbours and disk health; rebuild the ramdisk", "host", a.host.String())
		return false
	}
	return true
}

// refresh makes one try at an inspection in service. If it works, it has ended the repair.
func (w *worker) refresh(ctx context.Context, repair *record.Repair) error {
	a := &attempt{worker: w, host: w.DB.State().Host(w.uid)}
	if a.host == nil {
		return rules.ErrHostGone
	}
	inv, err := a.bmcInventory(ctx)
	if err != nil || inv == nil {
		return err
	}
	stored, err := a.storedInventory(ctx)
	if err != nil {
		return err
	}
	return w.DB.Update(ctx, func(tx *rules.Tx) error { return tx.Refresh(w.uid, repair, inv, stored) })
}

// noteHealth stores a rating that has changed. If that fails, the next poll finds the change again.
func (w *worker) noteHealth(ctx context.Context, h *record.Host, health string) {
	if hardware.IsNewRating(h, health) {
		_ = w.DB.Store(ctx, func(tx *rules.Tx) { tx.Rated(w.uid, health) })
	}
}
