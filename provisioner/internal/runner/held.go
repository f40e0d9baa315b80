package runner

import (
	"cmp"
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner/internal/osimage"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// heldFile names a verified file that a host keeps in the cache, because a machine or its BMC may ask for it at any time.
type heldFile struct {
	// owner is the id of a deployment, a rescue or a conform, and name tells its files apart.
	owner, name string
}

// filesToHold returns where each of a host's live ISOs, rescue files and firmware files comes from.
func (w *worker) filesToHold(h *record.Host) (files map[heldFile]images.Source) {
	add := func(file heldFile, source images.Source) {
		if files == nil {
			files = map[heldFile]images.Source{}
		}
		files[file] = source
	}
	readable := func(err error) bool {
		if err != nil {
			w.Log.Error("cannot read where a file comes from", "host", h.String(), "error", err)
		}
		return err == nil
	}
	for _, d := range []*record.Deployment{h.Running, h.Pending} {
		if !d.Served() {
			continue
		}
		if source, err := w.Images.SourceOf(d); readable(err) {
			add(heldFile{owner: d.ID()}, source)
		}
	}
	for _, r := range []*record.Rescue{h.Rescue, h.NextRescue} {
		if r == nil || r.Digests == nil {
			continue
		}
		if origins, err := w.filesOf(h, r); readable(err) {
			for _, from := range origins {
				add(heldFile{r.ID, string(from.File)}, osimage.Source(w.DB.Site, from))
			}
		}
	}
	if c := h.Conform; c != nil && c.Digests != nil {
		if spec, err := c.Spec(w.DB.Site.Key); readable(err) {
			for _, file := range spec.Firmware {
				if c.Digests[file.Component] != "" {
					add(heldFile{c.ID, file.Component}, osimage.Source(w.DB.Site, c.Origin(file)))
				}
			}
		}
	}
	return files
}

// holdFiles keeps the host's files in the cache, and lets go of any other. The caller holds w.mu, or is the worker's only user.
func (w *worker) holdFiles(h *record.Host) {
	var wanted map[heldFile]images.Source
	if !w.dropped {
		wanted = w.filesToHold(h)
	}
	for file, source := range wanted {
		if w.held == nil {
			w.held = map[heldFile]osimage.Lease{}
		}
		if w.held[file] == nil {
			w.held[file] = w.Images.Acquire(source)
		}
	}
	for file, lease := range w.held {
		if _, ok := wanted[file]; !ok {
			lease.Release()
			delete(w.held, file)
		}
	}
}

// openHeld opens one of the files of the host with a uid. The caller closes it.
func (r *Runner) openHeld(ctx context.Context, uid string, file heldFile) (*images.Contents, error) {
	w, ok := r.findWorker(uid)
	if !ok {
		return nil, errStarting
	}
	w.mu.Lock()
	w.holdFiles(cmp.Or(r.DB.State().Host(uid), &record.Host{})) // the host's job may not have seen the latest change
	lease := w.held[file]
	w.mu.Unlock()
	if lease == nil {
		return nil, api.Errorf(api.CodeNotFound, "the host has no such file")
	}
	contents, err := lease.OpenContents(ctx)
	if err != nil && ctx.Err() == nil {
		// The next request checks the cache, and fetches the file again if need be.
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.held[file] == lease {
			lease.Release()
			delete(w.held, file)
		}
	}
	return contents, err
}

// fetchFile verifies a file, and fixes the bytes that its digest means from now on. check can be nil.
// The caller releases the lease, and not before it has fetched its other files, which could push this one out of the cache.
func (a *attempt) fetchFile(ctx context.Context, from record.Origin, check func(osimage.Lease) error) (_ osimage.Lease, digest string, _ error) {
	source := osimage.Source(a.DB.Site, from)
	lease := a.Images.Acquire(source)
	a.followDownload(ctx, &imageLease{Lease: lease}, func() bool { return false })
	pack, err := lease.Wait(ctx)
	if err == nil && check != nil {
		err = check(lease)
	}
	if err == nil {
		_, err = a.Images.Cache.Pin(source, pack)
	}
	return lease, pack.Digest, err
}
