package osimage

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"os"
	"sync"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/catalog"
)

// Lease is a hold on an image in the cache, as an *images.Lease is.
type Lease interface {
	Wait(ctx context.Context) (images.Pack, error)
	Check(ctx context.Context, use images.Use) error
	Verify(ctx context.Context) error
	Progress() api.Progress
	Open() (*os.File, error)
	Draft() *images.Draft
	OpenDraft(ctx context.Context, id string) (io.Reader, error)
	OpenContents(ctx context.Context) (*images.Contents, error)
	Release()
}

// Service is safe for concurrent use.
type Service struct {
	Cache *images.Cache
	// Acquire starts or joins a download. A simulation replaces it.
	Acquire func(images.Source) Lease

	db  *database.DB
	log *slog.Logger
	// ctx ends when the daemon begins to stop.
	ctx     context.Context
	fetches sync.Map // image uid -> *fetch
	slots   slots
	running sync.WaitGroup
	// uploading has the uids of the images whose files are arriving.
	uploading sync.Map
}

// New returns a service whose background work lasts until ctx ends.
func New(ctx context.Context, db *database.DB, cache *images.Cache, log *slog.Logger) *Service {
	return &Service{
		Cache: cache, Acquire: func(source images.Source) Lease { return cache.Acquire(source) },
		db: db, log: log, ctx: ctx,
	}
}

// Close waits for the fetches, after the context of New has ended, and closes the cache.
func (s *Service) Close() error {
	s.running.Wait()
	return s.Cache.Close()
}

// Source is an origin as the cache takes it.
func Source(site *rules.Site, o record.Origin) images.Source {
	source := images.Source{URL: o.URL, Upload: o.Upload, Checksum: o.Checksum, Unverified: o.Unverified, Login: o.Login, Arch: o.Arch, Scope: o.Tenant}
	source.Verbatim = o.File == record.FileKernel || o.File == record.FileInitrd || o.File == record.FileFirmware
	if o.Confined {
		// It must not join an administrator's download, which is free to follow any redirect.
		source.Scope, source.Allow = o.Tenant+"/confined", site.Origins.AllowTenantURL
	}
	return source
}

// CheckFile says why one of the Files of an origin would not boot. use has what is known of the machine.
func CheckFile(ctx context.Context, lease Lease, file record.Origin, use images.Use) error {
	if file.File == record.FileInitrd { // it can be in any of many formats
		return nil
	}
	use.Live, use.Kernel = file.Live, file.File == record.FileKernel
	return lease.Check(ctx, use)
}

// SourceOf is the source of a deployment's image.
func (s *Service) SourceOf(d *record.Deployment) (images.Source, error) {
	from, err := d.Origin.Open(s.db.Site.Key, d.ID())
	from.Checksum = cmp.Or(d.Digest, from.Checksum)
	return Source(s.db.Site, from), err
}

// PendingSource is the source of the host's next image, for the host's architecture.
func (s *Service) PendingSource(h *record.Host) (images.Source, error) {
	source, err := s.SourceOf(h.Pending)
	source.Arch = cmp.Or(source.Arch, h.Arch())
	return source, err
}

// Upload stores the file of an image that awaits one. length is negative if it is not known.
func (s *Service) Upload(ctx context.Context, call rules.Call, ref api.Ref, file io.Reader, length int64) (uploaded *record.Image, _ error) {
	i, err := record.Images.Lookup(s.db.State(), ref, call.UID)
	if err != nil {
		return nil, err
	}
	if _, busy := s.uploading.LoadOrStore(i.UID, true); busy {
		return nil, api.Errorf(api.CodeConflict, "another upload of image %q is under way", ref.Name)
	}
	defer s.uploading.Delete(i.UID)
	if i, err = catalog.AwaitingUpload(s.db.Snapshot(), ref, i.UID); err != nil {
		return nil, err
	}
	metered := &meteredUpload{db: s.db, image: i, from: file, room: math.MaxInt64}
	if call.Confined {
		err := s.db.Update(ctx, func(tx *rules.Tx) (err error) {
			metered.room, err = catalog.ReserveUpload(tx, i, length)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	// What follows is stored even if the client has gone, since the next upload must not start before it is settled.
	digest, err := s.Cache.Upload(ctx, i.UID, metered, length, i.Spec.Checksum)
	if err != nil {
		// If this fails too, the room comes back with the next try, or when the image is deleted.
		_ = s.db.Store(s.ctx, func(tx *rules.Tx) { catalog.ChargeUpload(tx, i, 0) })
		return nil, cmp.Or(metered.refusal, err)
	}
	err = s.db.Update(s.ctx, func(tx *rules.Tx) (err error) {
		uploaded, err = catalog.Uploaded(tx, call, i, digest, metered.read)
		return err
	})
	if err != nil && s.db.State().Image(i.UID) == nil {
		err = errors.Join(err, s.Cache.RemoveUpload(i.UID))
	}
	return uploaded, err
}

// meteredUpload ends an upload that outgrows its room, or whose image has been deleted.
type meteredUpload struct {
	db         *database.DB
	image      *record.Image
	from       io.Reader
	read, room int64
	refusal    error
}

func (m *meteredUpload) Read(data []byte) (int, error) {
	n, err := m.from.Read(data)
	switch m.read += int64(n); {
	case m.read > m.room:
		m.refusal = catalog.NoUploadRoom(m.db.Site, m.image, m.room)
	case m.db.State().Image(m.image.UID) == nil:
		m.refusal = api.Errorf(api.CodeNotFound, "image %q was deleted during its upload", m.image.Name)
	default:
		return n, err
	}
	return 0, m.refusal
}
