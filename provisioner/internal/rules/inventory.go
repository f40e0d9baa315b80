package rules

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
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
	err := Refreshed(bmc, stored)(tx, h)
	if err == nil {
		tx.putHost(h)
	}
	return tx.EndRepair(uid, repair, api.AsError(err))
}

// Refreshed is the finding of the BMC's part of an inventory. What only an agent can see stays as it is stored.
func Refreshed(bmc *api.Inventory, stored api.Inventory) Finding {
	return func(tx *Tx, h *record.Host) error {
		inv, err := hardware.Refresh(h, bmc, stored, tx.Now)
		if err == nil {
			tx.putData(record.InventoryKey(h.UID), record.JSON(inv))
			h.Verdict = drift.Reinspected(h.Verdict, tx.ProfileOf(h), inv)
		}
		return err
	}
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

// acceptFault takes a retry that has nothing else to mend as the word that pools may hand out a host whose health is
// critical. A BMC can keep that rating for a fault that does no harm, such as a spare power supply that was pulled.
func (tx *Tx) acceptFault(h *record.Host) {
	if life := h.Life; h.Unhealthy() && life.State == api.StateAvailable && life.Failure() == nil && !life.Busy() && h.Binding == nil {
		h.AcceptedFault = h.Hardware.Critical()
		tx.addStepEvent(h, "pools may hand the host out, although "+h.AcceptedFault)
	}
}
