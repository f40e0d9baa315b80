package provisioner

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

const (
	// maxPrefetches is how many named images are fetched at once. A host's download does not queue.
	maxPrefetches = 4
	// prefetchPatience is how long a fetch is tried while it gets no further.
	prefetchPatience = time.Hour
	prefetchDeadline = 6 * time.Hour
	maxPrefetchPause = 5 * time.Minute
)

// prefetches are the background fetches of named images.
type prefetches struct {
	byImage sync.Map // image uid -> *prefetch
	slots   chan struct{}
	running sync.WaitGroup
}

// prefetch is one round of an image's fetching. Only its result is stored.
type prefetch struct {
	round  int
	cancel context.CancelFunc

	mu    sync.Mutex
	lease download
	err   *api.Error
}

func (f *prefetches) of(uid string) *prefetch {
	found, _ := f.byImage.Load(uid)
	typed, _ := found.(*prefetch)
	return typed
}

func (p *Provisioner) imageStatus(i *imageRecord) api.ImageStatus {
	status := i.Status
	if !i.fetching() {
		return status
	}
	status.State = api.ImageFetching
	if f := p.prefetches.of(i.UID); f != nil && f.round == i.Round {
		f.mu.Lock()
		defer f.mu.Unlock()
		if status.Error = f.err; f.lease != nil {
			status.Progress = new(f.lease.Progress())
		}
	}
	return status
}

// reconcileImage starts or stops an image's fetch, and removes the upload of one that is gone.
func (p *Provisioner) reconcileImage(uid string) error {
	s := p.live.Load()
	i, f := find[*imageRecord](s, byUID(uid)), p.prefetches.of(uid)
	wanted := i != nil && i.fetching()
	if f != nil && (!wanted || f.round != i.Round) {
		f.cancel()
		p.prefetches.byImage.Delete(uid)
		f = nil
	}
	if wanted && f == nil {
		ctx, cancel := context.WithCancel(p.ctx)
		f = &prefetch{round: i.Round, cancel: cancel}
		p.prefetches.byImage.Store(uid, f)
		p.prefetches.running.Go(func() { p.prefetch(ctx, f, i) })
	}
	if upload := get[*uploadRecord](s, uploadKey(uid)); i == nil && upload != nil {
		return p.removeUpload(upload)
	}
	return nil
}

func (p *Provisioner) prefetch(ctx context.Context, f *prefetch, i *imageRecord) {
	pack, err := p.fetchPatiently(ctx, f, i)
	status := api.ImageStatus{State: api.ImageFailed, Error: api.AsError(err)}
	if err == nil {
		status = api.ImageStatus{
			State: api.ImageReady, Format: pack.Format, Compression: pack.Compression, VirtualSize: pack.VirtualSize, Digest: pack.Digest,
		}
	}
	if strings.HasPrefix(pack.Digest, "md5:") {
		status.Warnings = []string{"MD5 does not protect against a forged image; prefer SHA-256"}
	}
	if err != nil && ctx.Err() == nil {
		p.log.Warn("cannot fetch an image", "image", i.String(), "error", err)
	}
	save := func(tx *txn) error {
		if stored := find[*imageRecord](tx.state, byUID(i.UID)); stored != nil && stored.Round == f.round {
			stored = edit(stored)
			stored.Status = status
			tx.put(stored)
		}
		return nil
	}
	for p.update(ctx, save) != nil && pauseFor(ctx, storeRetry) {
		p.log.Debug("cannot store an image's status, and will try again", "image", i.String())
	}
}

func (p *Provisioner) fetchPatiently(ctx context.Context, f *prefetch, i *imageRecord) (images.Pack, error) {
	from, err := i.Origin.open(p.key, i.UID)
	if err != nil {
		return images.Pack{}, err
	}
	furthest, movedAt := int64(0), now()
	for pause := time.Second; ; pause = min(2*pause, maxPrefetchPause) {
		pack, reached, err := p.fetchOnce(ctx, f, p.sourceOf(from))
		if reached > furthest {
			furthest, movedAt, pause = reached, now(), time.Second
		}
		if err == nil || api.AsError(err).Code.Class() != api.ClassTransient || now().Sub(movedAt) > prefetchPatience || !pauseFor(ctx, pause) {
			return pack, err
		}
	}
}

func (p *Provisioner) fetchOnce(ctx context.Context, f *prefetch, source images.Source) (_ images.Pack, reached int64, _ error) {
	select {
	case p.prefetches.slots <- struct{}{}:
		defer func() { <-p.prefetches.slots }()
	case <-ctx.Done():
		return images.Pack{}, 0, ctx.Err()
	}
	lease := p.cfg.seams.acquireImage(source)
	defer lease.Release()
	f.mu.Lock()
	f.lease = lease
	f.mu.Unlock()
	limited, cancel := context.WithTimeout(ctx, prefetchDeadline)
	defer cancel()
	pack, err := lease.Wait(limited)
	if err != nil && limited.Err() != nil {
		err = api.Errorf(api.CodeTimeout, "the download took over %v; a retry goes on from where it stopped", prefetchDeadline)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = api.AsError(err)
	return pack, lease.Progress().Done, err
}

// pauseFor reports whether d passed before ctx ended.
func pauseFor(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// RetryImage fetches an image again, or checks that a ready one is cached and current.
func (p *Provisioner) RetryImage(ctx context.Context, call Call, ref api.Ref) (image api.Image, err error) {
	err = p.update(ctx, func(tx *txn) error {
		i, err := lookup[*imageRecord](tx.state, imageNames, ref, call.UID)
		if err != nil {
			return err
		}
		if i.Status.State == api.ImageAwaitingUpload {
			return errNotUploaded(i)
		}
		i = edit(i)
		i.refetch()
		tx.put(i)
		tx.audit(call, api.AuditEntry{Verb: api.VerbRetry}, &i.Meta)
		image = p.viewImage(i)
		return nil
	})
	return image, err
}
