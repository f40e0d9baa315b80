package runner

import (
	"cmp"
	"context"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner/internal/boot"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// fetchLive verifies a live ISO, and fixes the bytes that the deployment means from now on.
func (a *attempt) fetchLive(ctx context.Context) error {
	if a.Boots.BootURL == "" {
		return api.Errorf(api.CodeNotConfigured, "a live ISO cannot be served: start hostd with --boot-listen")
	}
	pack, err := a.awaitImage(ctx)
	if err != nil {
		return err
	}
	source, err := a.Images.PendingSource(a.host)
	if err != nil {
		return err
	}
	if source, err = a.Images.Cache.Pin(source, pack); err != nil {
		return err
	}
	lease := a.Images.Cache.Acquire(source)
	defer lease.Release()
	iso, err := lease.OpenISO(ctx)
	if err != nil {
		return err
	}
	a.finding = rules.VerifiedISO(pack.Digest)
	return iso.Close()
}

// attachLive has nothing to insert for UEFI HTTP boot, where the URL goes with the boot device.
func (a *attempt) attachLive(ctx context.Context) error {
	if err := a.host.CheckRuns(cmp.Or(a.host.Pending, a.host.Running)); err != nil {
		return err
	}
	if a.host.Pending != nil {
		a.finding = rules.Deployed
	} else if d := a.host.Running; d.Served() && d.Checksum == "" {
		// The cache may have lost the file and its URL moved on. A BMC that is refused the ISO would not say why.
		iso, err := a.openHeld(ctx, a.host.UID, heldFile{owner: d.ID()})
		if err != nil {
			return err
		}
		iso.Close()
	}
	if a.host.Link.Capabilities.Boot != api.BootByVirtualMedia {
		return nil
	}
	return a.insertLive(ctx, a.Boots.LiveURL(a.host))
}

// insertLive leaves the drive alone in a power-on of a machine that is on. An insert
// begins with an eject, which would break a live system that reads its ISO as it runs.
func (a *attempt) insertLive(ctx context.Context, isoURL string) error {
	if a.host.Life.Task.Power.Action == api.TurnOn {
		if power, err := a.conn.Power(ctx); err != nil || power == api.PowerOn {
			return err
		}
	}
	return a.insert(ctx, isoURL)
}

// LiveISO opens the live ISO in a URL. The caller closes it.
func (r *Runner) LiveISO(ctx context.Context, name, secret string) (*images.Contents, error) {
	if err := r.Boots.Verify(boot.ForLive, name, secret); err != nil {
		return nil, err
	}
	uid, id, _ := strings.Cut(name, ".")
	h := r.DB.State().Host(uid)
	if h == nil || (id != h.Running.ID() && id != h.Pending.ID()) {
		return nil, api.Errorf(api.CodeGone, "this deployment is over")
	}
	return r.openHeld(ctx, uid, heldFile{owner: id})
}
