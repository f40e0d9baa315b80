package runner

import (
	"cmp"
	"context"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner/internal/osimage"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// rescueFile names one file of the rescue with an id.
type rescueFile struct {
	rescue string
	name   record.File
}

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
		source := osimage.Source(a.DB.Site, file)
		lease := a.Images.Acquire(source)
		defer lease.Release() // not sooner, or the second file could push the first out of the cache
		a.followDownload(ctx, &imageLease{Lease: lease}, func() bool { return false })
		pack, err := lease.Wait(ctx)
		if err == nil {
			err = osimage.CheckFile(ctx, lease, file, images.Use{Arch: a.host.Arch(), AllowUnbootable: a.host.NextRescue.AllowUnbootable})
		}
		if err == nil {
			_, err = a.Images.Cache.Pin(source, pack)
		}
		if err != nil {
			return file.File.Blame(err)
		}
		digests = append(digests, pack.Digest)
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

// holdRescues keeps in the cache the verified files of the host's rescues, and lets go of any other.
// The caller holds w.mu, or is the worker's only user.
func (w *worker) holdRescues(h *record.Host) {
	var wanted []rescueFile
	for _, r := range []*record.Rescue{h.Rescue, h.NextRescue} {
		if r == nil || r.Digests == nil || w.dropped {
			continue
		}
		files, err := w.filesOf(h, r)
		if err != nil {
			w.Log.Error("cannot read where a rescue image comes from", "error", err)
			continue
		}
		if w.rescues == nil {
			w.rescues = map[rescueFile]osimage.Lease{}
		}
		for _, file := range files {
			key := rescueFile{r.ID, file.File}
			if wanted = append(wanted, key); w.rescues[key] == nil {
				w.rescues[key] = w.Images.Acquire(osimage.Source(w.DB.Site, file))
			}
		}
	}
	for key, lease := range w.rescues {
		if !slices.Contains(wanted, key) {
			lease.Release()
			delete(w.rescues, key)
		}
	}
}

// RescueFile opens a file of the rescue in a URL. The caller closes it.
func (r *Runner) RescueFile(ctx context.Context, name, secret, file string) (*images.Contents, error) {
	h, err := r.Boots.Rescued(name, secret)
	if err != nil {
		return nil, err
	}
	w, ok := r.findWorker(h.UID)
	if !ok {
		return nil, errStarting
	}
	key := rescueFile{h.Rescue.ID, record.File(file)}
	w.mu.Lock()
	w.holdRescues(cmp.Or(r.DB.State().Host(h.UID), &record.Host{})) // h may be out of date by now
	lease := w.rescues[key]
	w.mu.Unlock()
	if lease == nil {
		return nil, api.Errorf(api.CodeNotFound, "the rescue has no such file")
	}
	contents, err := lease.OpenContents(ctx)
	if err != nil && ctx.Err() == nil {
		// The next request checks the cache, and fetches the file again if need be.
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.rescues[key] == lease {
			lease.Release()
			delete(w.rescues, key)
		}
	}
	return contents, err
}
