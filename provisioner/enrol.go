package provisioner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

func (tx *txn) createHost(call Call, scope api.Scope, request api.NewHost) (object, error) {
	digest := requestDigest(tx.p, api.VerbRegister, hosts.prefix(scope), request)
	op, err := tx.once(call, scope, digest, func(tx *txn) (*operationRecord, error) {
		meta, err := tx.admit(hosts, api.KindHost, scope, request.NewMeta)
		if err != nil {
			return nil, err
		}
		if request.Login != nil && request.Spec.BMC.Credential != "" {
			return nil, api.Errorf(api.CodeInvalid, "give either a username and password or the name of a credential, not both")
		}
		h := &hostRecord{Meta: meta}
		if err := tx.setSpec(h, request.Spec, request.Login); err != nil {
			return nil, err
		}
		return tx.begin(call, h, api.VerbRegister, nil)
	})
	if err != nil {
		return nil, err
	}
	h := tx.host(op.TargetUID)
	if h == nil {
		return nil, api.Errorf(api.CodeIdempotencyKeyReused, "the host that this idempotency key made has been deleted; use a new key")
	}
	return h, nil
}

func (tx *txn) patchHost(call Call, old *hostRecord, patch mergePatch) error {
	h := edit(old)
	spec, changed, err := applyPatch(patch, &h.Meta, h.Spec)
	if err != nil {
		return err
	}
	// Naming the right address is refused too, or a tenant could test a guess.
	var named struct{ BMC api.BMC }
	_ = json.Unmarshal(patch.Spec, &named) // applyPatch has checked it
	if call.Confined && (patch.Login != nil || named.BMC != api.BMC{} || spec.BMC != old.Spec.BMC || spec.MAC != old.Spec.MAC) {
		return api.Errorf(api.CodeForbidden, "only an administrator can change a host's BMC, login or MAC address")
	}
	if call.Confined && (spec.Ramdisk != old.Spec.Ramdisk || spec.Arch != old.Spec.Arch) {
		return api.Errorf(api.CodeForbidden, "only an administrator can change a host's ramdisk or architecture")
	}
	if call.Confined && !sameNetworks(spec, old.Spec) {
		return api.Errorf(api.CodeForbidden, "only an administrator can change a host's network settings")
	}
	if spec.Protected && !old.Spec.Protected && tx.doomed(old) {
		return api.Errorf(api.CodeWrongState, "it is too late to protect host %q: a delete that covers it has been accepted", old.Name)
	}
	if err := tx.setSpec(h, spec, patch.Login); err != nil {
		return err
	}
	if !changed && patch.Login == nil && h.Link == old.Link {
		return nil
	}
	if err := checkEdit(old, h, cmp.Or(patch.Login, patch.restated)); err != nil {
		return err
	}
	if h.Spec.Maintenance != old.Spec.Maintenance {
		message := "maintenance ended"
		if h.Spec.Maintenance != "" {
			message = "maintenance began: " + h.Spec.Maintenance
		}
		tx.addEvents(h, tx.requestEvent(call, h, message))
	}
	switch {
	case old.Life.State == api.StateDiscovered && h.Spec.BMC.Address != "":
		_, err = tx.begin(call, h, api.VerbRegister, nil)
	case patch.Login != nil || h.Spec.BMC != old.Spec.BMC || h.Link != old.Link:
		tx.forgetRejections(h.Link.Endpoint)
		err = tx.mend(call, h)
	case h.Spec.Adopt != old.Spec.Adopt || h.Spec.AllowReboot != old.Spec.AllowReboot || h.Spec.MAC != old.Spec.MAC:
		if h.Life.State == api.StateRegistering {
			return tx.mend(call, h)
		}
		fallthrough
	default:
		err = tx.advance(h, nil)
	}
	return err
}

// doomed reports whether a delete that passed its checks has yet to reach the host.
func (s *state) doomed(h *hostRecord) bool {
	return len(s.terminating(h.Scope)) > 0 || (h.Hold != nil && len(s.terminating(h.Hold.Claim.Scope)) > 0)
}

// checkEdit refuses the changes to a spec that would mislead or endanger.
func checkEdit(old, h *hostRecord, login *api.Login) error {
	life := old.Life
	working := life.Busy() && life.Registered && !life.Task.Halted
	switch {
	case old.Spec.BMC.Address != "" && h.Spec.BMC.Address == "":
		return api.Errorf(api.CodeInvalid, "a host's BMC address can be changed, but not removed")
	case h.Link.Endpoint != old.Link.Endpoint && old.Link.Credential != "" && login == nil:
		// Otherwise an edit could send a stored password to any address.
		return api.Errorf(api.CodeInvalid, "changing the BMC address needs the username and password again")
	case h.Link.Capabilities != old.Link.Capabilities && life.Registered && life.Busy() &&
		(working || h.Link.Capabilities.Deploy != old.Link.Capabilities.Deploy):
		return api.Errorf(api.CodeWrongState, "the host is %s; change its driver when that has ended or been aborted", life.State)
	case h.Spec.Adopt && !old.Spec.Adopt && life.Registered:
		return api.Errorf(api.CodeWrongState, "only a host that is still registering can be adopted, and this one is %s", life.State)
	case h.Spec.Protected && !old.Spec.Protected && (life.Deleting() || (life.Busy() && life.Registered)):
		return api.Errorf(api.CodeWrongState, "it is too late to protect a host in the middle of a %s; abort that or wait", life.Task.Verb)
	}
	return nil
}

// setSpec checks a spec against the drivers and the other hosts, and puts it in h.
func (tx *txn) setSpec(h *hostRecord, spec api.HostSpec, login *api.Login) error {
	if err := cleanSpec(&spec); err != nil {
		return err
	}
	old := h.Spec
	h.Spec = spec
	if spec.MAC != "" && spec.MAC != old.MAC {
		if other := tx.otherHost(h, byMAC(spec.MAC)); other != nil {
			return duplicate("the MAC address "+spec.MAC, other)
		}
	}
	if err := tx.linkCredential(h, old.BMC.Credential, login); err != nil {
		return err
	}
	if spec.BMC.CACert != old.BMC.CACert || spec.BMC.Fingerprint != "" {
		h.Link.Pin = "" // the operator has said what to trust
	}
	if spec.BMC.Address != old.BMC.Address && spec.BMC.Address != "" {
		if err := tx.linkAddress(h, spec.BMC.Address); err != nil {
			return err
		}
	}
	return h.adoptKeepList(old.KeepDisks)
}

func (tx *txn) linkAddress(h *hostRecord, text string) error {
	driver, address, err := tx.p.cfg.Drivers.Lookup(text)
	if err != nil {
		return err
	}
	at, err := driver.Locate(address)
	if err != nil {
		return err
	}
	if at.NeedsLogin && h.Link.Credential == "" {
		return api.Errorf(api.CodeInvalid, "a %s BMC needs a username and password, or the name of a credential", driver.Name())
	}
	next := link{
		Driver: driver.Name(), Capabilities: at.Capabilities, Endpoint: at.Endpoint, System: at.System, Credential: h.Link.Credential,
	}
	if at.Endpoint == h.Link.Endpoint {
		next.Pin = h.Link.Pin
	}
	h.Link = next
	return tx.checkAddressFree(h)
}

func (tx *txn) checkAddressFree(h *hostRecord) error {
	// An address with no system means the BMC's only one.
	prefixes := []string{byEndpoint(h.Link.Endpoint)}
	if h.Link.System != "" {
		prefixes = []string{bySystem(h.Link.Endpoint, ""), bySystem(h.Link.Endpoint, h.Link.System)}
	}
	for _, prefix := range prefixes {
		if other := tx.otherHost(h, prefix); other != nil {
			return duplicate("the machine at this BMC address", other)
		}
	}
	return nil
}

// checkMachineFree refuses a machine that is enrolled under another address.
func (tx *txn) checkMachineFree(h *hostRecord) error {
	if prefix := byIdentity(h.Identity); prefix != "" {
		for other := range scanIndex[*hostRecord](tx.state, prefix) {
			// The nodes of one chassis can share its serial number.
			if other.UID != h.UID && other.Link.Endpoint != h.Link.Endpoint {
				return duplicate(fmt.Sprintf("the machine (serial %q, UUID %q)", h.Identity.Serial, h.Identity.UUID), other)
			}
		}
	}
	// Some BMCs list a NIC whose MAC every board shares, so only a MAC that an operator gave counts.
	for _, mac := range h.BMCMACs {
		for other := range scanIndex[*hostRecord](tx.state, byMAC(mac)) {
			if other.UID != h.UID && other.Spec.MAC == mac && (len(other.BMCMACs) == 0 || slices.Contains(other.BMCMACs, mac)) {
				return duplicate("the machine's MAC address "+mac, other)
			}
		}
	}
	return tx.checkAddressFree(h)
}

func (s *state) otherHost(h *hostRecord, indexPrefix string) *hostRecord {
	for other := range scanIndex[*hostRecord](s, indexPrefix) {
		if other.UID != h.UID {
			return other
		}
	}
	return nil
}

func duplicate(what string, other *hostRecord) error {
	note := ""
	if other.Life.Deleting() {
		note = ", which is still being deleted"
	}
	return api.Errorf(api.CodeDuplicateMachine, "%s already belongs to host %q%s%s", what, other.Name, inScope(other.Scope), note)
}

// mend lets a host go on that had stopped for want of what has now changed.
func (tx *txn) mend(call Call, h *hostRecord) error {
	stopped := h.Life.Task.Halted && !h.Life.Deleting()
	if err := tx.advance(h, statemachine.Mended{}); err != nil {
		return err
	}
	if h = tx.host(h.UID); h == nil || !stopped || h.Life.Task.Halted {
		return nil
	}
	_, err := tx.begin(call, edit(h), api.VerbRetry, nil)
	return err
}
