package provisioner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// callTimeout bounds one call of a driver. Real BMCs can take over a minute.
const callTimeout = 3 * time.Minute

// bmc makes driver calls for one host.
type bmc struct {
	p   *Provisioner
	r   *hostRun
	uid string
	// credential is the uid of one to log in with in place of the host's.
	credential string
}

// handle is an open drivers.Machine, and what it was opened with.
type handle struct {
	machine drivers.Machine
	opened  opening
}

type opening struct {
	address, endpoint, system string
	login                     api.Login
	trust                     drivers.Trust
	adopted                   bool
}

// use calls a capability of the host's driver: one call at a time per BMC, with
// a deadline, and never with a login that the BMC has rejected.
func use[Capability any](ctx context.Context, b bmc, call func(context.Context, Capability) error) error {
	h := b.p.live.Load().host(b.uid)
	if h == nil {
		return errHostGone
	}
	leave, err := b.p.gates.enter(ctx, h.Link.gate())
	if err != nil {
		return err
	}
	defer leave()
	if err := b.p.permitted(); err != nil {
		return err
	}

	open, err := b.open()
	if err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	began := time.Now()
	if h.Life.Registered && !h.Link.Verified { // its address has been changed
		if _, err = b.identify(callCtx, open.machine); err == nil {
			if open, err = b.open(); err != nil { // which may have picked another driver
				return err
			}
		}
	}
	if err == nil {
		capability, ok := open.machine.(Capability)
		if !ok {
			return api.Errorf(api.CodeUnsupported, "the %s driver has no %s", h.Link.Driver, reflect.TypeFor[Capability]().Name())
		}
		err = call(callCtx, capability)
	}
	if err == nil {
		b.p.metrics.called(h.Link.Driver, began, nil)
		return nil
	}
	if err := b.p.permitted(); err != nil { // the driver may have blamed the BMC
		return err
	}
	failure := api.AsError(err)
	if failure.Code == api.CodeInternal && errors.Is(callCtx.Err(), context.DeadlineExceeded) {
		failure = api.Errorf(api.CodeBMCUnreachable, "the BMC did not answer within %s", callTimeout)
	}
	if !errors.Is(ctx.Err(), context.Canceled) { // which says nothing about the BMC
		b.p.metrics.called(h.Link.Driver, began, failure)
	}
	failure.FromBMC, failure.Message = true, clip(failure.Message, 4*api.MaxTextLength)
	if failure.Code == api.CodeCredentialsRejected {
		b.p.rememberRejection(b.uid, open.opened, failure) // before the next call can pass the gate
	}
	return failure
}

var errHostGone = api.Errorf(api.CodeGone, "the host has been removed")

func (p *Provisioner) opening(s *state, h *hostRecord) (opening, error) {
	o := opening{address: h.address(), endpoint: h.Link.Endpoint, system: h.Link.System, trust: drivers.Trust{
		Fingerprint: cmp.Or(h.Spec.BMC.Fingerprint, h.Link.Pin), CACert: h.Spec.BMC.CACert,
	}}
	o.trust.FirstContact = !h.Link.Verified && o.trust == drivers.Trust{}
	o.adopted = h.Spec.Adopt
	if h.Link.Credential == "" {
		return o, nil
	}
	var err error
	o.login, err = p.login(s, h.Link.Credential)
	return o, err
}

// open returns a handle for the host as it is stored now.
func (b bmc) open() (*handle, error) {
	s := b.p.live.Load()
	h := s.host(b.uid)
	if h == nil {
		return nil, errHostGone
	}
	if b.credential != "" {
		h = edit(h)
		h.Link.Credential = b.credential
	}
	want, err := b.p.opening(s, h)
	if err != nil {
		return nil, err
	}
	if rejected := b.p.storedRejection(s, want); rejected != nil {
		return nil, edit(&rejected.Error)
	}

	b.r.mu.Lock()
	defer b.r.mu.Unlock()
	switch {
	case b.r.dropped:
		return nil, errHostGone
	case b.r.handle != nil && b.r.handle.opened == want:
		return b.r.handle, nil
	}
	driver, address, err := b.p.cfg.Drivers.Lookup(want.address)
	if err != nil {
		return nil, api.Errorf(api.CodeMissing, "the host's driver, %s, is not loaded in this hostd", h.Link.Driver)
	}
	machine, err := driver.Open(drivers.Target{
		Address: address, System: want.system, Login: want.login, Trust: want.trust, LastPower: h.Life.Power, Adopted: want.adopted,
		Permit: b.p.cfg.permit,
	})
	if err != nil {
		failure := api.AsError(err)
		failure.FromBMC = true
		return nil, failure
	}
	b.p.closeHandle(b.r.handle)
	b.r.handle = &handle{machine: machine, opened: want}
	return b.r.handle, nil
}

// closeHandle logs out in the background, when the BMC is free.
func (p *Provisioner) closeHandle(h *handle) {
	if h == nil {
		return
	}
	p.calls.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		defer context.AfterFunc(p.ctx, func() { time.AfterFunc(closeWait, cancel) })()
		if leave, err := p.gates.enter(ctx, h.opened.endpoint); err == nil {
			defer leave()
		}
		if err := h.machine.Close(ctx); err != nil {
			p.log.Debug("cannot log out of a BMC", "bmc", h.opened.endpoint, "error", err)
		}
	})
}

// identify asks who is at the host's address, and stores the answer. The
// certificate is pinned even if the login fails, so that a second try does not
// trust anew.
func (b bmc) identify(ctx context.Context, m drivers.Machine) (drivers.Identity, error) {
	asked := b.p.live.Load().host(b.uid)
	id, failure := m.Identify(ctx)
	if asked == nil || (failure != nil && id.Fingerprint == "") {
		return id, failure
	}
	if id.Power != "" {
		b.sawPower()
	}
	err := b.p.update(ctx, func(tx *txn) error {
		h := tx.host(b.uid)
		if h == nil || h.Spec.BMC.Address != asked.Spec.BMC.Address {
			return api.Errorf(api.CodeUnavailable, "the host was changed while its BMC was being asked")
		}
		h = edit(h)
		h.Link.Pin = cmp.Or(h.Link.Pin, id.Fingerprint)
		if failure == nil {
			if identified, err := tx.withIdentity(h, id); err == nil {
				h = identified
			} else {
				failure = err
			}
		}
		tx.putHost(h)
		return nil
	})
	return id, cmp.Or(err, failure)
}

// withIdentity returns h with the identity, unless that is another host's or another machine's.
func (tx *txn) withIdentity(h *hostRecord, id drivers.Identity) (*hostRecord, error) {
	was, is := h.Identity, clipSystem(id.Hardware)
	if h.Life.Registered && (conflict(was.UUID, is.UUID) || conflict(was.Serial, is.Serial)) {
		return nil, api.Errorf(api.CodeWrongMachine, "the BMC at the new address has %s, and this host is %s; check the address",
			describeSystem(is), describeSystem(was))
	}
	if err := tx.checkDiscovered(h, is, id.MACs); err != nil {
		return nil, err
	}
	h = edit(h)
	h.Identity, h.BMCMACs = is, cleanMACs(id.MACs)
	if id.Address != "" {
		if err := tx.linkAddress(h, id.Address); err != nil {
			return nil, err
		}
		h.Link.Address = id.Address
	}
	h.Link.System, h.Link.Verified = cmp.Or(id.System, h.Link.System), true
	switch {
	case h.Discoverer != "": // its agent has said more
	case h.Hardware == nil || !h.Life.Registered:
		h.Hardware = &api.Hardware{System: is, MACs: slices.Clone(h.BMCMACs)}
	case h.Hardware.System == api.System{} && len(h.Hardware.MACs) == 0: // it has been replaced
		h.Hardware = edit(h.Hardware)
		h.Hardware.System, h.Hardware.MACs = is, slices.Clone(h.BMCMACs)
	}
	return h, tx.checkMachineFree(h)
}

func conflict(a, b string) bool {
	return !agentapi.Placeholder(a) && !agentapi.Placeholder(b) && !strings.EqualFold(a, b)
}

func describeSystem(s api.System) string { return fmt.Sprintf("serial %q, UUID %q", s.Serial, s.UUID) }

func (b bmc) power(ctx context.Context) (power api.Power, err error) {
	err = use(ctx, b, func(ctx context.Context, m drivers.PowerReader) (err error) {
		power, err = m.Power(ctx)
		return err
	})
	if err != nil {
		return api.PowerUnknown, err
	}
	b.sawPower()
	return power, nil
}

func (b bmc) setPower(ctx context.Context, want api.Power) error {
	err := use(ctx, b, func(ctx context.Context, m drivers.PowerSwitch) error { return m.SetPower(ctx, want) })
	if err == nil {
		b.sawPower()
	}
	return err
}

func (b bmc) sawPower() {
	b.r.mu.Lock()
	defer b.r.mu.Unlock()
	b.r.seenAt = now()
}
