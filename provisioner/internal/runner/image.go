package runner

import (
	"cmp"
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/osimage"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// progressEvery is how often a download's progress is read.
const progressEvery = 200 * time.Millisecond

// imageLease is a host's hold on the image of one deployment.
type imageLease struct {
	osimage.Lease
	deployment string
}

// holdImage starts or joins the download of the pending deployment's image. The caller holds w.mu.
func (w *worker) holdImage(h *record.Host) {
	if w.dropped || (w.pending != nil && w.pending.deployment == h.Pending.ID()) {
		return
	}
	w.releaseImage()
	source, err := w.Images.PendingSource(h)
	if err != nil {
		w.Log.Error("cannot read where an image comes from", "error", err)
		return
	}
	source.TrustCache = !h.Pending.Live() // the agent verifies each chunk, and a rebuild calls verifyImage first
	w.pending = &imageLease{w.Images.Acquire(source), h.Pending.ID()}
}

// releaseImage needs w.mu held.
func (w *worker) releaseImage() {
	if w.pending != nil {
		w.pending.Release()
		w.pending = nil
	}
}

func (w *worker) pendingImage() *imageLease {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pending
}

func (a *attempt) fetchImage(ctx context.Context) (err error) {
	lease := a.pendingImage()
	if lease != nil && !a.host.Pending.Live() && !a.host.Pending.Mirrored() && a.host.Life.MayWriteAhead() {
		a.followDownload(ctx, lease, func() bool { return lease.Draft() != nil })
		draft, err := a.draft(ctx)
		if a.result.Arriving = draft != nil; draft != nil || err != nil {
			return err
		}
	}
	if a.host.Pending.Live() {
		err = a.fetchLive(ctx)
	} else if _, err = a.awaitImage(ctx); err == nil && lease != nil && a.host.Life.Task.Verb == api.VerbRebuild {
		if err = a.verifyImage(ctx); err == nil {
			err = a.checkRebuild(ctx, lease)
		}
		a.result.Refused = err != nil && api.AsError(err).Code.Class() != api.ClassTransient
	}
	// Another try at a download can end differently, but not another try with the wrong kind of file.
	a.result.Refused = a.result.Refused || api.HasCode(err, api.CodeImageInvalid) || api.HasCode(err, api.CodeImageTooLarge)
	return err
}

// imageUse is what the host is to do with its pending image.
func (a *attempt) imageUse() images.Use {
	d := a.host.Pending
	return images.Use{Arch: a.host.Arch(), Live: d.Live(), AllowUnbootable: d.AllowUnbootable, Mirror: d.Mirrored(), BootMode: a.host.Spec.BootMode}
}

// awaitImage waits until the pending deployment's image is verified and known to be bootable, and shows
// the download's progress meanwhile. Every step that needs the whole image goes through here, since after a
// restart the same URL can give another file.
func (a *attempt) awaitImage(ctx context.Context) (images.Pack, error) {
	lease := a.pendingImage()
	if lease == nil {
		return images.Pack{}, api.Errorf(api.CodeMissing, "the stored source of the image cannot be read; provision the host again")
	}
	a.followDownload(ctx, lease, func() bool { return false })
	pack, err := lease.Wait(ctx)
	if err == nil {
		err = lease.Check(ctx, a.imageUse())
	}
	return pack, a.releaseAfter(ctx, lease, err)
}

// followDownload shows a download's progress until it is over, or enough says so.
func (a *attempt) followDownload(ctx context.Context, lease *imageLease, enough func() bool) {
	pauses := backoff.Pauses{First: progressEvery / 8, Longest: progressEvery}
	for waiting := true; waiting && !enough(); {
		slice, cancel := context.WithTimeout(ctx, pauses.Next())
		_, err := lease.Wait(slice)
		waiting = err != nil && slice.Err() != nil
		cancel()
		a.mu.Lock()
		if waiting = waiting && ctx.Err() == nil; waiting {
			a.progress = new(lease.Progress())
		}
		a.mu.Unlock()
	}
}

// releaseAfter returns err, and gives up a lease that has failed so that the next try downloads afresh.
func (a *attempt) releaseAfter(ctx context.Context, lease *imageLease, err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil && ctx.Err() == nil && a.pending == lease {
		a.releaseImage()
	}
	return err
}

// verifyImage reads all of the cached image. After damage, the step's next try downloads it again.
func (a *attempt) verifyImage(ctx context.Context) error {
	lease := a.pendingImage()
	if lease == nil {
		return nil
	}
	return a.releaseAfter(ctx, lease, lease.Verify(ctx))
}

// blameCache looks for damage to the cached image after a job that failed as such damage would make it.
// An agent gets a wrong chunk, or no further chunk if the daemon cannot read the file.
func (a *attempt) blameCache(ctx context.Context, failure error) error {
	switch {
	case api.HasCode(failure, api.CodeChecksumMismatch):
		return cmp.Or(a.verifyImage(ctx), failure)
	case api.HasCode(failure, api.CodeAgentLost):
		_ = a.verifyImage(ctx) // the agent has to be booted again either way
	}
	return failure
}

// badImage returns the error of an image that is of no use, without waiting for its download.
func (a *attempt) badImage(ctx context.Context) error {
	lease := a.pendingImage()
	if lease == nil || lease.deployment != a.host.Pending.ID() { // a step that was cancelled can see its successor's
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	_, err := lease.Wait(brief)
	if err == nil {
		err = lease.Check(ctx, a.imageUse())
	}
	if err != nil && api.AsError(err).Code.Class() != api.ClassTransient {
		return err
	}
	return nil
}
