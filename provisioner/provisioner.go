// Package provisioner runs the lifecycle of every host. It is the store's only
// writer and serves reads from memory. A change is durable before it is
// acknowledged, shown or acted on.
package provisioner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner/internal/queue"
)

// Config is how to run a Provisioner. Only DataDir and Drivers are required.
type Config struct {
	// DataDir holds the database, the sealing key and the image cache.
	DataDir string
	// RamdiskDir holds a folder per ramdisk. The default is DataDir/ramdisks.
	RamdiskDir string
	Drivers    *drivers.Registry
	// BootURL is where BMCs and firmware reach the boot listener.
	BootURL string
	// AgentURL is where agents reach the agent listener. Commas separate those of several daemons.
	AgentURL string
	// ServesLoaders says that network boots need the loaders in the ramdisk's folder.
	ServesLoaders bool
	// MaxDeploys limits the hosts that are provisioned at once. The default is 50.
	MaxDeploys int
	// PowerPoll is the time between looks at a host's power. The default is a minute.
	PowerPoll time.Duration
	// AgentIdle is how long an agent with no work stays up. The default is ten minutes.
	AgentIdle time.Duration
	// TenantImageURLs are the places below which tenants may name an image by URL.
	TenantImageURLs []*url.URL
	// TenantUploadBytes bounds a tenant's uploaded images together. An administrator
	// can go past it. The default is 100 GiB.
	TenantUploadBytes int64
	// Images configures the image cache. Its folders default to DataDir/images and DataDir/uploads.
	Images    images.CacheConfig
	Discovery Discovery
	Retention Retention
	Log       *slog.Logger

	seams *seams
	// permit is set where the store is shared, and fails once another daemon may lead.
	permit func() error
}

// Call says on whose behalf, and on what conditions, a change is made.
type Call struct {
	Actor string
	// Confined marks a tenant's call. It may not touch how a BMC is reached, share
	// with other tenants, or fetch from outside Config.TenantImageURLs.
	Confined bool
	api.Preconditions

	// through is the claim by way of which a host is asked.
	through *api.Meta
	// detail goes into the audit trail.
	detail string
}

// Provisioner is safe for concurrent use.
type Provisioner struct {
	cfg     Config
	log     *slog.Logger
	store   store.Store
	key     *store.Key
	cache   *images.Cache
	started time.Time

	live       atomic.Pointer[state]
	updates    chan *update
	history    *history
	signals    signals
	queue      *queue.Queue
	gates      gates
	visits     visits
	runs       sync.Map // host uid -> *hostRun
	metrics    *metrics
	prefetches prefetches
	uploading  sync.Map // by image uid
	// changes paces the janitor.
	changes atomic.Uint64
	// commitFailed is about the last commit, and belongs to the committer.
	commitFailed bool

	// ctx ends when Close begins.
	ctx       context.Context
	stop      context.CancelFunc
	calls     sync.WaitGroup
	committer sync.WaitGroup
}

// closeWait bounds each of Close's waits on BMCs.
const closeWait = 2 * time.Second

// Open loads the store and resumes every operation.
func Open(cfg Config) (*Provisioner, error) {
	if cfg.DataDir == "" || cfg.Drivers == nil {
		return nil, errors.New("a provisioner needs a data folder and drivers")
	}
	db, err := openDataDir(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	key, err := loadKey(db, filepath.Join(cfg.DataDir, keyFile))
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	p, err := start(cfg, db, key)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return p, nil
}

func start(cfg Config, db store.Store, key *store.Key) (*Provisioner, error) {
	cfg.RamdiskDir = cmp.Or(cfg.RamdiskDir, filepath.Join(cfg.DataDir, "ramdisks"))
	cfg.MaxDeploys = cmp.Or(cfg.MaxDeploys, 50)
	cfg.TenantUploadBytes = cmp.Or(cfg.TenantUploadBytes, 100<<30)
	cfg.Discovery = cfg.Discovery.withDefaults()
	cfg.Retention = cfg.Retention.withDefaults()
	cfg.PowerPoll = cmp.Or(cfg.PowerPoll, time.Minute)
	cfg.AgentIdle = cmp.Or(cfg.AgentIdle, 10*time.Minute)
	p := &Provisioner{
		cfg: cfg, log: cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)), store: db, key: key,
		started: now(), updates: make(chan *update, maxGroup), metrics: newMetrics(),
	}
	p.cfg.seams = cmp.Or(cfg.seams, p.realSeams())
	s, err := loadState(db)
	if err != nil {
		return nil, err
	}
	cache := cfg.Images
	cache.Dir, cache.Log = cmp.Or(cache.Dir, filepath.Join(cfg.DataDir, "images")), cmp.Or(cache.Log, p.log)
	cache.UploadDir = cmp.Or(cache.UploadDir, filepath.Join(cfg.DataDir, "uploads"))
	p.prefetches.slots = make(chan struct{}, maxPrefetches)
	if p.cache, err = images.OpenCache(cache); err != nil {
		return nil, err
	}
	p.live.Store(s)
	p.history = newHistory(s.revision)
	p.queue = queue.New(p.reconcile)
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.committer.Go(p.commitLoop)

	if s.revision == 0 {
		err := p.update(p.ctx, func(tx *txn) error {
			tx.addTenant(api.NewMeta{Name: api.Default})
			return nil
		})
		if err != nil {
			return nil, errors.Join(err, p.shutDown())
		}
	}
	p.holdAllLive(s)
	for _, r := range s.objects.Values() {
		p.react(s, change{after: r})
	}
	p.queue.Kick(janitorJob)
	return p, nil
}

// Drivers says what each driver can do.
func (p *Provisioner) Drivers() []api.Driver { return p.cfg.Drivers.Describe() }

// Close stops all work where it stands, to be resumed by the next Open, and
// logs out of the BMCs.
func (p *Provisioner) Close() error {
	return errors.Join(p.shutDown(), p.store.Close())
}

func (p *Provisioner) shutDown() error {
	p.stop()
	p.queue.Close()
	p.committer.Wait()
	p.prefetches.running.Wait()
	p.runs.Range(func(uid, _ any) bool {
		p.dropRun(uid.(string))
		return true
	})
	done := make(chan struct{})
	go func() {
		p.calls.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(2 * closeWait):
		p.log.Warn("stopping with driver calls that have not returned")
	}
	return p.cache.Close()
}

// now drops the monotonic reading and the zone, so that a time is the same
// after a trip through the store.
func now() time.Time { return time.Now().UTC().Round(0) }
