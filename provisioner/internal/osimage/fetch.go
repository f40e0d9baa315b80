package osimage

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/catalog"
)

const (
	// fetchRetryLimit is how long a fetch is tried again while it gets no further.
	fetchRetryLimit = time.Hour
	fetchDeadline   = 6 * time.Hour
)

// fetch is the background download of a named image.
type fetch struct {
	// round is the image's Round that it is for.
	round  int
	cancel context.CancelFunc
	// unbootable is why the fetched image would not boot. Only the fetch's own goroutine uses it.
	unbootable error

	mu    sync.Mutex
	lease Lease
	err   *api.Error
}

func (s *Service) fetchOf(uid string) *fetch {
	found, _ := s.fetches.Load(uid)
	f, _ := found.(*fetch)
	return f
}

// ObserveFetch returns the progress of an image's current fetch, and the error of its last try.
func (s *Service) ObserveFetch(i *record.Image) (progress *api.Progress, _ *api.Error) {
	f := s.fetchOf(i.UID)
	if f == nil || f.round != i.Round {
		return nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lease != nil {
		progress = new(f.lease.Progress())
	}
	return progress, f.err
}

// Reconcile starts or stops the fetch of the image with a uid to match its record, and
// removes the uploaded file of one that is gone. Calls for one image must not overlap.
func (s *Service) Reconcile(uid string) error {
	state := s.db.State()
	i, f := state.Image(uid), s.fetchOf(uid)
	wanted := i != nil && i.Fetching()
	if f != nil && (!wanted || f.round != i.Round) {
		f.cancel()
		s.fetches.Delete(uid)
		f = nil
	}
	if wanted && f == nil {
		ctx, cancel := context.WithCancel(s.ctx)
		f = &fetch{round: i.Round, cancel: cancel}
		s.fetches.Store(uid, f)
		s.running.Go(func() { s.fetch(ctx, f, i) })
	}
	upload := state.Upload(uid)
	if i != nil || upload == nil {
		return nil
	}
	if err := s.Cache.RemoveUpload(uid); err != nil {
		return err
	}
	return s.db.Store(s.ctx, func(tx *rules.Tx) { tx.UploadRemoved(upload) })
}

func (s *Service) fetch(ctx context.Context, f *fetch, i *record.Image) {
	pack, err := s.fetchFiles(ctx, f, i)
	status := api.ImageStatus{State: api.ImageFailed, Error: api.AsError(err)}
	if err == nil {
		status = api.ImageStatus{
			State: api.ImageReady, Format: pack.Format, Compression: pack.Compression, VirtualSize: pack.VirtualSize, Digest: pack.Digest,
		}
	}
	if strings.HasPrefix(pack.Digest, "md5:") {
		status.Warnings = []string{"MD5 does not protect against a forged image; prefer SHA-256"}
	}
	if api.HasCode(f.unbootable, api.CodeImageInvalid) {
		status.Warnings = append(status.Warnings, f.unbootable.Error())
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("cannot fetch an image", "image", i.String(), "error", err)
	}
	s.db.StoreEventually(ctx, func(tx *rules.Tx) error {
		catalog.ImageFetched(tx, i, status)
		return nil
	})
}

// fetchFiles fetches each of an image's files, and returns the pack of the last.
func (s *Service) fetchFiles(ctx context.Context, f *fetch, i *record.Image) (pack images.Pack, _ error) {
	from, err := i.Origin.Open(s.db.Site.Key, i.UID)
	if err != nil {
		return pack, err
	}
	for _, file := range from.Files() {
		if pack, err = s.fetchWithRetries(ctx, f, file); err != nil {
			return pack, file.File.Blame(err)
		}
	}
	return pack, nil
}

func (s *Service) fetchWithRetries(ctx context.Context, f *fetch, from record.Origin) (images.Pack, error) {
	furthest, movedAt, pauses := int64(0), time.Now(), backoff.Pauses{First: time.Second, Longest: 5 * time.Minute}
	for {
		pack, reached, err := s.fetchOnce(ctx, f, from)
		if reached > furthest {
			furthest, movedAt = reached, time.Now()
			pauses.Reset()
		}
		if err == nil || api.AsError(err).Code.Class() != api.ClassTransient || time.Since(movedAt) > fetchRetryLimit || backoff.Sleep(ctx, pauses.Next()) != nil {
			return pack, err
		}
	}
}

func (s *Service) fetchOnce(ctx context.Context, f *fetch, from record.Origin) (_ images.Pack, reached int64, _ error) {
	release, err := s.slots.take(ctx, from.Tenant)
	defer release()
	if err != nil {
		return images.Pack{}, 0, err
	}
	lease := s.Acquire(Source(s.db.Site, from))
	defer lease.Release()
	f.mu.Lock()
	f.lease = lease
	f.mu.Unlock()
	limited, cancel := context.WithTimeout(ctx, fetchDeadline)
	defer cancel()
	pack, err := lease.Wait(limited)
	if err != nil && limited.Err() != nil {
		err = api.Errorf(api.CodeTimeout, "the download took over %v; a retry goes on from where it stopped", fetchDeadline)
	}
	if err == nil {
		f.unbootable = CheckFile(ctx, lease, from, images.Use{Arch: from.Arch})
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = api.AsError(err)
	return pack, lease.Progress().Done, err
}
