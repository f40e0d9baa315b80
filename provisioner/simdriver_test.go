package provisioner

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

type simFault string

const (
	simTransient simFault = "transient"
	simLostReply simFault = "lost reply"
	simPermanent simFault = "permanent"
	// simRefused is a refusal that may or may not pass.
	simRefused     simFault = "refused"
	simRejected    simFault = "rejected"
	simTerminating simFault = "terminating"
	simHang        simFault = "hang"
	// simDeafHang ignores its context, and does its work late.
	simDeafHang simFault = "deaf hang"
)

var simFaults = []simFault{simTransient, simLostReply, simPermanent, simRefused, simRejected, simTerminating, simHang, simDeafHang}

const simLongestHang = 10 * time.Minute

type simDriver struct{ d *simDaemon }

func (simDriver) Name() string      { return "sim" }
func (simDriver) Schemes() []string { return []string{"sim"} }

func (v simDriver) machine(address *url.URL) *simMachine { return v.d.s.machines[address.Host[1]-'0'] }

func (v simDriver) Locate(address *url.URL) (drivers.Location, error) {
	can := api.Capabilities{Power: true, Inventory: true, BootDevice: true, Boot: api.BootByVirtualMedia}
	if v.machine(address).backend {
		can = api.Capabilities{Power: true, Inventory: true, Deploy: true}
	}
	can.Reset, can.Password, can.Console = v.d.canReset, true, true
	if v.d.s.conforms {
		can.BIOS, can.SecureBoot, can.RAID, can.Firmware = true, true, true, true
	}
	return drivers.Location{Endpoint: address.Host, NeedsLogin: true, Capabilities: can}, nil
}

func (v simDriver) Open(target drivers.Target) (drivers.Machine, error) {
	v.d.s.mu.Lock()
	defer v.d.s.mu.Unlock()
	v.d.s.handles++
	m := v.machine(target.Address)
	return &simHandle{v.d, m, m.host}, nil
}

type simHandle struct {
	d *simDaemon
	m *simMachine
	// host is the one that it was opened for.
	host *simObject
}

func (h *simHandle) Close(context.Context) error {
	h.d.s.mu.Lock()
	defer h.d.s.mu.Unlock()
	h.d.s.handles--
	return nil
}

// call does work after a while, unless the seed has a fault for this machine's nth call.
func (h *simHandle) call(ctx context.Context, name string, work func()) error {
	s, m := h.d.s, h.m
	s.mu.Lock()
	defer s.mu.Unlock()
	if h.d.crashed || ctx.Err() != nil {
		return context.Canceled
	}
	m.calls++
	r, host := s.chance(m.name, m.calls), m.host
	var fault simFault
	switch {
	case time.Now().Before(m.faultUntil):
		fault = m.fault
	case r.IntN(m.faultOneIn) == 0:
		fault = anyOf(r, simFaults...)
	case slices.Contains(simChangeCalls, name) && r.IntN(10) == 0:
		fault = anyOf(r, simLostReply, simLostReply, simDeafHang)
	}
	if fault != "" {
		s.reached["fault "+string(fault)], m.faultAt = true, time.Now()
		s.logf("  %s: %s meets a fault: %s", m.name, name, fault)
	}
	takes, waiting := upTo(r, 300*time.Millisecond), ctx
	switch fault {
	case simHang:
		takes = time.Hour
	case simDeafHang:
		takes, waiting = upTo(r, simLongestHang), context.Background()
	default:
	}
	arrived := false
	s.unlocked(func() { arrived = simSleep(waiting, takes) })
	if s.holds && ctx.Err() == nil && !h.d.crashed && m.host == h.host {
		s.checkCall(h.host, name)
	}
	switch {
	case !arrived || h.d.crashed || m.host != host:
		return context.Canceled
	case m.bmcRestarting():
		s.reached["BMC silent in its update"] = true
		return api.Errorf(api.CodeBMCUnreachable, "simulated")
	case fault == simTransient:
		return api.Errorf(api.CodeBMCUnreachable, "simulated")
	case fault == simRefused:
		return api.Errorf(api.CodeBMCRefused, "simulated")
	case fault == simPermanent:
		return api.Errorf(api.CodeInvalid, "simulated")
	case fault == simRejected:
		return api.Errorf(api.CodeCredentialsRejected, "simulated")
	case fault == simTerminating:
		return api.Errorf(anyOf(r, api.CodeNamespaceTerminating, api.CodeTenantTerminating), "simulated")
	}
	m.askedAt = time.Now().Add(-takes)
	work()
	if fault == simLostReply {
		return api.Errorf(api.CodeBMCBusy, "simulated")
	}
	return nil
}

func (h *simHandle) Identify(ctx context.Context) (id drivers.Identity, err error) {
	err = h.call(ctx, "identify", func() {
		id = drivers.Identity{Hardware: h.m.inventory().System, MACs: []string{h.m.mac}, Power: h.m.power}
	})
	return id, err
}

func (h *simHandle) Inventory(ctx context.Context) (inv *api.Inventory, err error) {
	err = h.call(ctx, "inventory", func() {
		inv = h.m.inventory()
		inv.Health = h.m.health()
	})
	return inv, err
}

func (h *simHandle) Power(ctx context.Context) (power api.Power, err error) {
	err = h.call(ctx, "read power", func() { power = h.m.power })
	return power, err
}

func (h *simHandle) SetPower(ctx context.Context, want api.Power) error {
	return h.call(ctx, "power "+string(want), func() {
		h.m.checkPowerCut(want)
		h.m.switchPower(want)
	})
}

func (h *simHandle) ResetBMC(ctx context.Context) error {
	return h.call(ctx, "reset", func() {
		h.m.checkUndisturbed("reset the BMC of")
		if h.d.s.reached["BMC reset"] = true; h.m.host.protected && h.m.askedAt.After(h.m.host.protectedAt) {
			h.d.s.failf("the BMC of %s was reset while the host was protected", h.m.name)
		}
	})
}

func (h *simHandle) ChangePassword(ctx context.Context, _ api.Secret) error {
	return h.call(ctx, "change password", func() {})
}

func (h *simHandle) Shutdown(ctx context.Context) error {
	return h.call(ctx, "shut down", func() { h.m.switchPower(api.PowerOff) })
}

func (h *simHandle) SetBoot(ctx context.Context, boot drivers.Boot) error {
	var pending error
	err := h.call(ctx, "set boot", func() {
		if h.m.settingsPending() {
			pending = api.Errorf(api.CodeSettingsPending, "simulated")
		} else {
			h.m.setBoot(boot, ctx.Err() != nil)
		}
	})
	return cmp.Or(err, pending)
}

func (h *simHandle) InsertMedia(ctx context.Context, isoURL string) error {
	return h.call(ctx, "insert", func() { h.m.media, h.m.insertedAt = isoURL, h.m.askedAt })
}

func (h *simHandle) EjectMedia(ctx context.Context) error {
	return h.call(ctx, "eject", func() { h.m.media = "" })
}

// job starts a backend's job unless it has been started, and says whether it has ended.
func (h *simHandle) job(ctx context.Context, id drivers.Job, work simWork, vendorData ...byte) (done bool, err error) {
	m := h.m
	err = h.call(ctx, "backend job", func() {
		if m.job.id != string(id) {
			m.bootBackend()
			m.begin(simJob{id: string(id), simWork: work, vendorData: vendorData, targets: m.disks, askedAt: m.askedAt})
		}
		if done = !time.Now().Before(m.job.endsAt); done {
			m.finish()
		}
	})
	if done && err == nil && ctx.Err() == nil {
		m.s.mu.Lock()
		defer m.s.mu.Unlock()
		m.report()
	}
	return done, err
}

func (h *simHandle) Inspect(ctx context.Context, id drivers.Job) (bool, error) {
	return h.job(ctx, id, simWork{})
}

func (h *simHandle) Deploy(ctx context.Context, id drivers.Job, d drivers.Deployment) (bool, error) {
	return h.job(ctx, id, simWork{write: d.FirstBoot.Hostname}, d.FirstBoot.VendorData...)
}

func (h *simHandle) Undeploy(ctx context.Context, id drivers.Job) (bool, error) {
	return h.job(ctx, id, simWork{})
}

func (h *simHandle) Clean(ctx context.Context, id drivers.Job, mode api.CleaningMode) (bool, error) {
	return h.job(ctx, id, simWork{wipe: mode})
}

func (h *simHandle) Leave(ctx context.Context) error { return h.call(ctx, "leave", func() {}) }
