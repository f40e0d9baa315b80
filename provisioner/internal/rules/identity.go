package rules

import (
	"cmp"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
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
	// Another machine's disks were not wiped, and an error alone would keep claims away only until the next request.
	// A new address is not Accepted yet, so a mistyped one costs no wipe.
	if api.HasCode(failure, api.CodeWrongMachine) && h.Accepted() && h.Life.WipedTo(api.CleanMetadata) {
		return cmp.Or(tx.advance(h, statemachine.Swapped{}), failure)
	}
	tx.putHost(h)
	return failure
}

// PinSSHKey stores the SSH host key that a BMC has shown on first contact.
func (tx *Tx) PinSSHKey(uid, endpoint, key string) {
	if h := tx.Host(uid); h != nil && h.Link.Endpoint == endpoint && h.Spec.BMC.SSHHostKey == "" {
		h = record.Edit(h)
		h.Spec.BMC.SSHHostKey = key
		tx.put(h)
	}
}

// setIdentity sets the identity in h, unless it is another host's or another machine's.
func (tx *Tx) setIdentity(h *record.Host, id drivers.Identity) error {
	was, is := h.Identity, hardware.ClipSystem(id.Hardware)
	if id.BoardSerial != "" {
		// Earlier versions stored a Dell under its board's serial number.
		former := record.Edit(h)
		former.BMCMACs = hardware.CleanMACs(id.MACs)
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
			hardware.Describe(is), hardware.Describe(was))
	}
	if same, known := hardware.SameAsDiscovered(h, is, id.MACs); h.Discoverer != "" && known && !same {
		return api.Errorf(api.CodeWrongMachine, "the BMC's machine has %s and MACs %v, and the one that was discovered %s and MAC %s; check the BMC address",
			hardware.Describe(is), hardware.CleanMACs(id.MACs), hardware.Describe(h.KnownHardware().System), h.Spec.MAC)
	}
	if err := hardware.CheckSameNICs(h, hardware.CleanMACs(id.MACs)); err != nil {
		return err
	}
	h.Identity, h.BMCMACs = is, hardware.CleanMACs(id.MACs)
	if err := hardware.CheckSerial(h, api.CodeWrongMachine, is.Serial); err != nil && !h.Accepted() {
		return err
	}
	if id.Address != "" {
		if err := tx.linkAddress(h, id.Address); err != nil {
			return err
		}
		h.Link.Address = id.Address
	}
	h.Link.System = cmp.Or(id.System, h.Link.System)
	switch {
	case h.Discoverer != "": // the agent that discovered it has reported more than the BMC can
	case h.Hardware == nil || !h.Life.Registered:
		h.Hardware = &api.Hardware{System: is, MACs: slices.Clone(h.BMCMACs), Arch: record.KnownArch(id.Arch)}
	case h.Hardware.System == api.System{} && len(h.Hardware.MACs) == 0: // replace-hardware has cleared them
		h.Hardware = record.Edit(h.Hardware)
		h.Hardware.System, h.Hardware.MACs = is, slices.Clone(h.BMCMACs)
		h.Hardware.Arch = cmp.Or(record.KnownArch(id.Arch), h.Hardware.Arch)
	}
	if err := tx.checkMachineFree(h); err != nil {
		return err
	}
	twins, _ := hardware.Twins(tx.State, h) // the check has seen to the error
	tx.markTwins(h, twins)
	h.Link.Verified = true
	return nil
}

// markTwins notes that h's machine and those of other hosts share an identity. The caller puts h.
func (tx *Tx) markTwins(h *record.Host, twins []*record.Host) {
	for _, other := range twins {
		if h.Twin = true; !other.Twin {
			other = record.Edit(other)
			other.Twin = true
			tx.put(other)
		}
	}
}

func (tx *Tx) checkAddressFree(h *record.Host) error {
	// An address with no system means the BMC's only one.
	other := tx.OtherHost(h, record.ByEndpoint(h.Link.Endpoint))
	if h.Link.System != "" {
		other = cmp.Or(tx.OtherHost(h, record.BySystem(h.Link.Endpoint, "")), tx.OtherHost(h, record.BySystem(h.Link.Endpoint, h.Link.System)))
	}
	if other != nil {
		return hardware.Duplicate("the machine at this BMC address", other)
	}
	return nil
}

// checkMachineFree refuses a machine that is enrolled under another address.
func (tx *Tx) checkMachineFree(h *record.Host) error {
	if _, err := hardware.Twins(tx.State, h); err != nil && !h.Accepted() {
		return err
	}
	// Some BMCs list a NIC whose MAC every board shares, so only a MAC that an operator gave counts.
	for _, mac := range h.BMCMACs {
		for other := range record.Hosts.Indexed(tx.State, record.ByMAC(mac)) {
			if other.UID != h.UID && other.Spec.MAC == mac && (len(other.BMCMACs) == 0 || slices.Contains(other.BMCMACs, mac)) {
				return hardware.Duplicate("the machine's MAC address "+mac, other)
			}
		}
	}
	return tx.checkAddressFree(h)
}
