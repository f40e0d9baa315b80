package provisioner

import (
	"context"
	"crypto/subtle"
	"fmt"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
)

const liveSecret = "live-url"

func (d *deployment) live() bool { return d != nil && d.Kind == api.ImageLiveISO }

// served reports whether the deployment is a live ISO that has been verified.
func (d *deployment) served() bool { return d.live() && d.Digest != "" }

// checkLive refuses what a live ISO would silently ignore.
func checkLive(request api.Provision) error {
	switch {
	case firstBootBytes(request.FirstBoot) > 0 || request.Hostname != "" || addsDrive(request.ConfigDrive):
		return api.Errorf(api.CodeInvalid, "a live ISO has no config drive, so it takes no host name, SSH keys, user data, network data or metadata")
	case request.RootDisk != api.DiskHints{}:
		return api.Errorf(api.CodeInvalid, "a live ISO is not written, so it takes no root disk")
	}
	return nil
}

// checkRuns says why the host's driver cannot boot a deployment.
func (h *hostRecord) checkRuns(d *deployment) error {
	if boot := h.Link.Capabilities.Boot; d.live() && boot != api.BootByVirtualMedia && boot != api.BootByHTTP {
		return api.Errorf(api.CodeUnsupported,
			"a live ISO boots by virtual media or UEFI HTTP boot, and this host's BMC address has neither; see `hostctl driver list`")
	}
	return nil
}

func (p *Provisioner) liveURL(h *hostRecord) string {
	name := h.UID + "." + h.liveDeployment().id()
	return fmt.Sprintf("%s/live/%s/%s/live.iso", p.cfg.BootURL, name, p.digest(liveSecret, name))
}

// liveDeployment is the one to attach and boot.
func (h *hostRecord) liveDeployment() *deployment {
	if h.Pending != nil {
		return h.Pending
	}
	return h.Running
}

// fetchLive verifies the ISO, and fixes the bytes that the deployment means from now on.
func (a *attempt) fetchLive(ctx context.Context) error {
	if a.p.cfg.BootURL == "" {
		return api.Errorf(api.CodeNotConfigured, "a live ISO cannot be served: start hostd with --boot-listen")
	}
	pack, err := a.image(ctx)
	if err != nil {
		return err
	}
	source, err := a.p.pendingSource(a.h)
	if err != nil {
		return err
	}
	if source, err = a.p.cache.Pin(source, pack); err != nil {
		return err
	}
	lease := a.p.cache.Acquire(source)
	defer lease.Release()
	iso, err := lease.OpenISO(ctx)
	if err != nil {
		return err
	}
	a.save = func(_ *txn, h *hostRecord) error {
		h.Pending = edit(h.Pending)
		h.Pending.Digest = pack.Digest
		return nil
	}
	return iso.Close()
}

func (a *attempt) attachLive(ctx context.Context) error {
	if err := a.h.checkRuns(a.h.liveDeployment()); err != nil {
		return err
	}
	if a.h.Pending != nil {
		a.save = saveWritten
	}
	if a.h.Link.Capabilities.Boot != api.BootByVirtualMedia {
		return nil
	}
	return use(ctx, a.bmc, func(ctx context.Context, m drivers.VirtualMedia) error {
		return m.InsertMedia(ctx, a.p.liveURL(a.h))
	})
}

// osBoot lasts, so that a machine that restarts by itself comes back into its OS.
func (a *attempt) osBoot() drivers.Boot {
	boot := drivers.Boot{Device: drivers.DeviceDisk, Mode: a.h.Spec.BootMode, Persistent: true}
	switch {
	case !a.h.Life.Live:
	case a.h.Link.Capabilities.Boot == api.BootByHTTP:
		boot.Device, boot.URL = drivers.DeviceHTTP, a.p.liveURL(a.h)
	default:
		boot.Device = drivers.DeviceCD
	}
	return boot
}

// holdLive keeps a lease on each ISO that the host serves, and on no other. The caller holds r.mu.
func (p *Provisioner) holdLive(r *hostRun, deployments ...*deployment) {
	var held map[string]*images.Lease
	for _, d := range deployments {
		if !d.served() || r.dropped || held[d.ID] != nil {
			continue
		}
		lease := r.live[d.ID]
		if lease == nil {
			source, err := p.source(d)
			if err != nil {
				p.log.Error("cannot read where a live ISO comes from", "error", err)
				continue
			}
			lease = p.cache.Acquire(source)
		}
		if held == nil {
			held = map[string]*images.Lease{}
		}
		held[d.ID] = lease
	}
	for id, lease := range r.live {
		if held[id] == nil {
			lease.Release()
		}
	}
	r.live = held
}

// holdAllLive runs before any download can evict an ISO that a host is running.
func (p *Provisioner) holdAllLive(s *state) {
	for h := range scan[*hostRecord](s, string(hosts)) {
		if h.Running.served() || h.Pending.served() {
			r := p.run(h.UID)
			r.mu.Lock()
			p.holdLive(r, h.Running, h.Pending)
			r.mu.Unlock()
		}
	}
}

// LiveISO opens the live ISO in a URL. The caller closes it.
func (b Boots) LiveISO(ctx context.Context, name, secret string) (*images.Contents, error) {
	if subtle.ConstantTimeCompare([]byte(secret), []byte(b.p.digest(liveSecret, name))) != 1 {
		return nil, api.Errorf(api.CodeUnauthenticated, "this is not one of this daemon's live ISOs")
	}
	uid, id, _ := strings.Cut(name, ".")
	h := b.p.live.Load().host(uid)
	if h == nil || (id != h.Running.id() && id != h.Pending.id()) {
		return nil, api.Errorf(api.CodeGone, "this deployment is over")
	}
	r, ok := b.p.running(uid)
	if !ok {
		return nil, api.Errorf(api.CodeUnavailable, "hostd is starting")
	}
	r.mu.Lock()
	b.p.holdLive(r, h.Running, h.Pending)
	lease := r.live[id]
	r.mu.Unlock()
	if lease == nil {
		return nil, api.Errorf(api.CodeUnavailable, "the live ISO is not ready")
	}
	iso, err := lease.OpenISO(ctx)
	if err != nil && ctx.Err() == nil {
		// The next request checks the cache, and fetches the ISO again if need be.
		r.mu.Lock()
		defer r.mu.Unlock()
		if lease.Release(); r.live[id] == lease {
			delete(r.live, id)
		}
	}
	return iso, err
}
