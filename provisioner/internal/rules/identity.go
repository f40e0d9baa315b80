package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Identified stores who a host's BMC says that the machine is. asked is the host as it was
// when the BMC was asked, and failure is the call's error. A certificate is pinned even if
// the login failed, so that a second try does not trust anew.
//
// The refusal is the call's error, or why the machine cannot be this host. The
// transaction is to be stored in spite of it.
func (tx *Tx) Identified(asked *record.Host, id drivers.Identity, failure error) (refusal error) {
	h := tx.Host(asked.UID)
	if h == nil || h.Spec.BMC.Address != asked.Spec.BMC.Address {
		return api.Errorf(api.CodeUnavailable, "the host was changed while its BMC was being asked")
	}
	h = record.Edit(h)
	h.Link.Pin = cmp.Or(h.Link.Pin, id.Fingerprint)
	if failure == nil {
		identified := record.Edit(h)
		if failure = tx.setIdentity(identified, id); failure == nil {
			h = identified
		}
	}
	tx.putHost(h)
	return failure
}

// setIdentity sets the identity in h, unless it is another host's or another machine's.
func (tx *Tx) setIdentity(h *record.Host, id drivers.Identity) error {
	was, is := h.Identity, clipSystem(id.Hardware)
	if id.BoardSerial != "" {
		// Earlier versions stored a Dell under its board's serial number.
		former := record.Edit(h)
		former.Identity, former.Link.System = api.System{UUID: is.UUID, Serial: id.BoardSerial}, cmp.Or(id.System, h.Link.System)
		if err := tx.checkMachineFree(former); err != nil {
			return err
		}
		if was.Serial == id.BoardSerial && h.Hardware != nil {
			h.Hardware = record.Edit(h.Hardware)
			was.Serial, h.Hardware.Serial = is.Serial, is.Serial
		}
	}
	if h.Life.Registered && identity.Contradict(was, is) {
		return api.Errorf(api.CodeWrongMachine, "the BMC at the new address has %s, and this host is %s; check the address",
			describeSystem(is), describeSystem(was))
	}
	if err := tx.checkDiscovered(h, is, id.MACs); err != nil {
		return err
	}
	h.Identity, h.BMCMACs = is, cleanMACs(id.MACs)
	if id.Address != "" {
		if err := tx.linkAddress(h, id.Address); err != nil {
			return err
		}
		h.Link.Address = id.Address
	}
	h.Link.System, h.Link.Verified = cmp.Or(id.System, h.Link.System), true
	switch {
	case h.Discoverer != "": // the agent that discovered it has reported more than the BMC can
	case h.Hardware == nil || !h.Life.Registered:
		h.Hardware = &api.Hardware{System: is, MACs: slices.Clone(h.BMCMACs)}
	case h.Hardware.System == api.System{} && len(h.Hardware.MACs) == 0: // replace-hardware has cleared them
		h.Hardware = record.Edit(h.Hardware)
		h.Hardware.System, h.Hardware.MACs = is, slices.Clone(h.BMCMACs)
	}
	return tx.checkMachineFree(h)
}

func describeSystem(s api.System) string { return fmt.Sprintf("serial %q, UUID %q", s.Serial, s.UUID) }

// SameAsDiscovered compares who a BMC says that its machine is with the machine that was discovered.
func SameAsDiscovered(h *record.Host, system api.System, macs []string) (same, known bool) {
	if same, by := identity.SameSystem(h.KnownHardware().System, system); by != "" {
		return same, true
	}
	same = slices.Contains(cleanMACs(macs), h.Spec.MAC) // a BMC may list only some NICs, so a missing one proves nothing
	return same, same
}

// checkDiscovered refuses a BMC whose machine is not the one that was discovered as h,
// or was discovered as another host.
func (tx *Tx) checkDiscovered(h *record.Host, system api.System, macs []string) error {
	if h.Discoverer != "" {
		if same, known := SameAsDiscovered(h, system, macs); known && !same {
			return api.Errorf(api.CodeWrongMachine, "the BMC's machine has %s, and the one that was discovered %s; check the BMC address",
				describeSystem(system), describeSystem(h.KnownHardware().System))
		}
		return nil
	}
	for _, other := range tx.HostsLike(system) {
		if other.Discoverer != "" && !h.Life.Registered {
			return api.Errorf(api.CodeDuplicateMachine,
				"the machine has been discovered as host %q%s; give that the BMC, or delete it and retry", other.Name, record.InScope(other.Scope))
		}
	}
	return nil
}

func (tx *Tx) checkAddressFree(h *record.Host) error {
	// An address with no system means the BMC's only one.
	other := tx.OtherHost(h, record.ByEndpoint(h.Link.Endpoint))
	if h.Link.System != "" {
		other = cmp.Or(tx.OtherHost(h, record.BySystem(h.Link.Endpoint, "")), tx.OtherHost(h, record.BySystem(h.Link.Endpoint, h.Link.System)))
	}
	if other != nil {
		return duplicate("the machine at this BMC address", other)
	}
	return nil
}

// checkMachineFree refuses a machine that is enrolled under another address.
func (tx *Tx) checkMachineFree(h *record.Host) error {
	if prefix := record.ByIdentity(h.Identity); prefix != "" {
		for other := range record.Hosts.Indexed(tx.State, prefix) {
			// The nodes behind one BMC can share their chassis's serial number.
			if other.UID != h.UID && other.Link.Endpoint != h.Link.Endpoint {
				return duplicate("the machine ("+describeSystem(h.Identity)+")", other)
			}
		}
	}
	// Some BMCs list a NIC whose MAC every board shares, so only a MAC that an operator gave counts.
	for _, mac := range h.BMCMACs {
		for other := range record.Hosts.Indexed(tx.State, record.ByMAC(mac)) {
			if other.UID != h.UID && other.Spec.MAC == mac && (len(other.BMCMACs) == 0 || slices.Contains(other.BMCMACs, mac)) {
				return duplicate("the machine's MAC address "+mac, other)
			}
		}
	}
	return tx.checkAddressFree(h)
}

func duplicate(what string, other *record.Host) error {
	note := ""
	if other.Life.Deleting() {
		note = ", which is still being deleted"
	}
	return api.Errorf(api.CodeDuplicateMachine, "%s already belongs to host %q%s%s", what, other.Name, record.InScope(other.Scope), note)
}
