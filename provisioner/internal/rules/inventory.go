package rules

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Refresh stores what a host's BMC has reported for an inspection in service, unless that has been ended meanwhile.
func (tx *Tx) Refresh(uid string, repair *record.Repair, bmc *api.Inventory, stored api.Inventory) error {
	h := tx.Host(uid)
	if h == nil || h.Repair != repair {
		return nil
	}
	h = record.Edit(h)
	inv, err := hardware.Refresh(h, bmc, stored, tx.Now)
	if err == nil {
		tx.putData(record.InventoryKey(uid), record.JSON(inv))
		tx.putHost(h)
	}
	return tx.EndRepair(uid, repair, api.AsError(err))
}

// Rated stores the BMC's new rating of a machine's health.
func (tx *Tx) Rated(uid, health string) {
	if h := tx.Host(uid); h != nil && hardware.IsNewRating(h, health) {
		h = record.Edit(h)
		h.Hardware = record.Edit(h.KnownHardware())
		h.Hardware.Health = health
		tx.addStepEvent(h, "the BMC now rates the machine's health as "+health)
		tx.putHost(h)
	}
}
