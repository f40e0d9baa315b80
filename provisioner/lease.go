package provisioner

import (
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

// progressEvery is how often a download's progress is read.
const progressEvery = 200 * time.Millisecond

// imageLease is a host's hold on the image of one deployment.
type imageLease struct {
	download
	deployment string
}

// holdLease starts or joins the image's download. The caller holds r.mu.
func (p *Provisioner) holdLease(r *hostRun, h *hostRecord) {
	d := h.Pending
	if r.dropped || (r.lease != nil && r.lease.deployment == d.ID) {
		return
	}
	r.dropLease()
	source, err := p.pendingSource(h)
	if err != nil {
		p.log.Error("cannot read where an image comes from", "error", err)
		return
	}
	r.lease = &imageLease{p.cfg.seams.acquireImage(source), d.ID}
}

// dropLease needs r.mu held.
func (r *hostRun) dropLease() {
	if r.lease != nil {
		r.lease.Release()
		r.lease = nil
	}
}

func (r *hostRun) currentLease() *imageLease {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lease
}

// image waits until the deployment's image is verified, showing the download's progress.
func (a *attempt) image(ctx context.Context) (images.Pack, error) {
	lease := a.r.currentLease()
	if lease == nil {
		return images.Pack{}, api.Errorf(api.CodeMissing, "the stored source of the image cannot be read; provision the host again")
	}
	for {
		slice, cancel := context.WithTimeout(ctx, progressEvery)
		pack, err := lease.Wait(slice)
		waiting := err != nil && slice.Err() != nil
		cancel()

		a.r.mu.Lock()
		switch {
		case ctx.Err() != nil:
			waiting = false
		case waiting:
			a.r.progress = new(lease.Progress())
		case err != nil && a.r.lease == lease:
			a.r.dropLease() // so that the next try downloads afresh
		}
		a.r.mu.Unlock()
		if !waiting {
			return pack, err
		}
	}
}

// badImage returns the error of a download that has failed for good, without waiting for one.
func (a *attempt) badImage(ctx context.Context) error {
	lease := a.r.currentLease()
	if lease == nil {
		return nil
	}
	glance, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	if _, err := lease.Wait(glance); err != nil && api.AsError(err).Code.Class() != api.ClassTransient {
		return err
	}
	return nil
}
