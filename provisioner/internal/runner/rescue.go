package runner

import (
	"cmp"
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner/internal/osimage"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// filesOf returns where a rescue's files come from. Once they have been verified, that is by their digests.
func (w *worker) filesOf(h *record.Host, r *record.Rescue) ([]record.Origin, error) {
	from, err := r.Origin.Open(w.DB.Site.Key, r.ID)
	from.Arch = cmp.Or(from.Arch, h.Arch())
	files := from.Files()
	for i, digest := range r.Digests[:min(len(r.Digests), len(files))] {
		files[i].Checksum = digest
	}
	return files, err
}

// fetchRescue verifies the files of the next rescue, and fixes the bytes that it means from now on.
func (a *attempt) fetchRescue(ctx context.Context) error {
	files, err := a.filesOf(a.host, a.host.NextRescue)
	if err := cmp.Or(err, a.Boots.CheckRescue(a.host)); err != nil {
		return err
	}
	var digests []string
	for _, file := range files {
		lease, digest, err := a.fetchFile(ctx, file, func(lease osimage.Lease) error {
			return osimage.CheckFile(ctx, lease, file, images.Use{Arch: a.host.Arch(), AllowUnbootable: a.host.NextRescue.AllowUnbootable})
		})
		defer lease.Release()
		if err != nil {
			return file.File.Blame(err)
		}
		digests = append(digests, digest)
	}
	a.finding = rules.VerifiedRescue(digests)
	return nil
}

func (a *attempt) rescueISO() string {
	return a.Boots.RescueFolder(a.host) + "/" + string(record.FileISO)
}

// attachRescue has something to insert only for virtual media. The host's BMC address may have changed since the request.
func (a *attempt) attachRescue(ctx context.Context) error {
	if err := a.host.CheckRescueKind(a.host.Rescue.Kind); err != nil || a.host.Link.Capabilities.Boot != api.BootByVirtualMedia {
		return err
	}
	return a.insertLive(ctx, a.rescueISO())
}

// bootRescue sets the device for every boot, so that a machine that restarts by itself comes back into the rescue system.
func (a *attempt) bootRescue(ctx context.Context) error {
	boot := a.bootOf(a.rescueISO())
	boot.Persistent = true
	return a.boot(ctx, boot)
}

// bootOf is how the host boots an ISO, or else the network.
func (a *attempt) bootOf(isoURL string) drivers.Boot {
	boot := drivers.Boot{Device: drivers.DeviceNetwork, Mode: a.host.Spec.BootMode}
	switch a.host.Link.Capabilities.Boot {
	case api.BootByVirtualMedia:
		boot.Device = drivers.DeviceCD
	case api.BootByHTTP:
		boot.Device, boot.URL = drivers.DeviceHTTP, isoURL
	}
	return boot
}

// RescueFile opens a file of the rescue in a URL. The caller closes it.
func (r *Runner) RescueFile(ctx context.Context, name, secret, file string) (*images.Contents, error) {
	h, err := r.Boots.Rescued(name, secret)
	if err != nil {
		return nil, err
	}
	return r.openHeld(ctx, h.UID, heldFile{h.Rescue.ID, file})
}
