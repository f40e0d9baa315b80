package images

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images/internal/bootable"
	"github.com/hostd-project/hostd/images/internal/fetch"
	"github.com/hostd-project/hostd/images/internal/pack"
)

const (
	packSuffix    = ".pack"
	partialSuffix = ".partial"
	// An unfinished download and its note outlive a restart, unlike a partial file.
	downloadSuffix = ".download"
	noteSuffix     = ".resume"
)

// CacheConfig configures a Cache. Only Dir is required.
type CacheConfig struct {
	// Dir belongs to one cache at a time.
	Dir string
	// UploadDir holds uploaded files, which are never evicted.
	UploadDir string
	Log       *slog.Logger
	// MaxBytes is the size above which images that are not in use are evicted. The default is 100 GiB.
	MaxBytes int64
	// MaxUploadBytes bounds one upload. The default is 32 GiB.
	MaxUploadBytes int64
	// MaxDownloadBytes bounds an image as fetched. The default is 256 GiB.
	MaxDownloadBytes int64
	// MaxVirtualBytes bounds the disk that an image describes. The default is
	// 1 TiB, and the most is 2 TiB.
	MaxVirtualBytes int64
	// IdleTimeout is how long a server may send nothing. The default is a minute.
	IdleTimeout time.Duration
	// Proxy carries every download but those from loopback and from NoProxy, a
	// list of hosts, domains and CIDR ranges. The environment's is never used.
	Proxy   *url.URL
	NoProxy []string
	// Roots are the certificate authorities to trust. The default is the system's.
	Roots *x509.CertPool
	// Dial, if it is set, makes every connection.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Cache fetches each OS image once, verifies it and keeps it packed.
type Cache struct {
	config   CacheConfig
	client   *fetch.Client
	ctx      context.Context
	stop     context.CancelFunc
	filling  sync.WaitGroup
	evicting sync.Mutex
	// mirrorTurn is held by the one check for a mirror that may run at a time, as it can take much memory.
	mirrorTurn chan struct{}

	mu sync.Mutex
	// entries has the sources that are leased and have not failed.
	entries map[string]*cacheEntry
	// running has each key's latest fill until it ends, even if it was cancelled.
	running map[string]*cacheEntry
	// suspect has the keys whose files were found damaged, and so are not to be trusted.
	suspect map[string]bool
}

type cacheEntry struct {
	key    string
	cancel context.CancelFunc
	leases int // guarded by Cache.mu

	fetched, length atomic.Int64
	// draft is set while the pack is being made.
	draft atomic.Pointer[cacheDraft]

	// filled ends when pack or err is set.
	filled context.Context
	pack   Pack
	err    error

	// quotable says that an error may show the start of the image.
	quotable bool
	// checking guards examined, which the first Check sets.
	checking sync.Mutex
	examined *bootable.Image
	// mirrors has, for each firmware, why the image cannot run on a mirror, or nil. Cache.mu guards it.
	mirrors map[firmware]error

	// verifying guards verifiedAt, which is when a Verify last succeeded.
	verifying  sync.Mutex
	verifiedAt time.Time
	damaged    atomic.Bool
}

// OpenCache opens or makes a cache, and clears what a crash left half made.
func OpenCache(config CacheConfig) (*Cache, error) {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.MaxDownloadBytes = cmp.Or(config.MaxDownloadBytes, 256<<30)
	config.MaxVirtualBytes = cmp.Or(config.MaxVirtualBytes, 1<<40)
	config.IdleTimeout = cmp.Or(config.IdleTimeout, time.Minute)
	config.MaxBytes = cmp.Or(config.MaxBytes, 100<<30)
	config.MaxUploadBytes = cmp.Or(config.MaxUploadBytes, 32<<30)
	least := min(config.MaxDownloadBytes, config.MaxVirtualBytes, config.MaxBytes, config.MaxUploadBytes)
	if least < 0 || config.IdleTimeout < 0 || config.MaxVirtualBytes > pack.MaxVirtualSize {
		return nil, api.Errorf(api.CodeInvalid, "the image cache's limits must be positive, and the virtual size at most 2 TiB")
	}
	if err := prepareCacheDir(config.Dir); err != nil {
		return nil, fmt.Errorf("opening the image cache: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	client := fetch.NewClient(fetch.Config{Idle: config.IdleTimeout, Proxy: config.Proxy, NoProxy: config.NoProxy, Roots: config.Roots, Dial: config.Dial})
	return &Cache{
		config: config, client: client, ctx: ctx, stop: stop, mirrorTurn: make(chan struct{}, 1),
		entries: map[string]*cacheEntry{}, running: map[string]*cacheEntry{}, suspect: map[string]bool{},
	}, nil
}

func prepareCacheDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if strings.HasSuffix(file.Name(), partialSuffix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
		}
	}
	return err
}

// Close cancels every download and waits for it to stop.
func (c *Cache) Close() error {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.filling.Wait()
	return nil
}

// Acquire joins or starts the one download of a source. It does not block, and
// a failure is reported by Wait. A later Acquire tries a failed source again.
func (c *Cache) Acquire(source Source) *Lease {
	from, err := source.parse()
	if err == nil {
		err = cmp.Or(from.policy.Check(from.image), from.policy.Check(from.checksumFile))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && c.ctx.Err() != nil {
		err = errDownloadStopped()
	}
	if err != nil {
		filled, end := context.WithCancel(c.ctx)
		end()
		return &Lease{cache: c, entry: &cacheEntry{cancel: end, leases: 1, filled: filled, err: err}}
	}
	entry := c.entries[from.key]
	if entry == nil {
		entry = c.start(from)
		c.entries[from.key] = entry
	}
	entry.leases++
	return &Lease{cache: c, entry: entry}
}

func (c *Cache) start(from origin) *cacheEntry {
	ctx, cancel := context.WithCancel(c.ctx)
	filled, end := context.WithCancel(context.Background())
	entry := &cacheEntry{key: from.key, cancel: cancel, filled: filled, quotable: from.quotable()}
	from.trustCache = from.trustCache && !c.suspect[from.key]
	earlier := c.running[from.key]
	c.running[from.key] = entry
	c.filling.Go(func() {
		defer end()
		if earlier != nil {
			<-earlier.filled.Done() // it was cancelled, and may still be writing the download
		}
		if entry.pack, entry.err = c.fill(ctx, from, entry); entry.err == nil {
			c.touch(from.key)
		} else if ctx.Err() != nil {
			entry.err = errDownloadStopped()
		} else if _, known := errors.AsType[*api.Error](entry.err); !known {
			entry.err = api.Errorf(api.CodeInternal, "caching %s: %v", from.name, entry.err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.running[from.key] == entry {
			delete(c.running, from.key)
		}
		if entry.err != nil {
			c.forget(entry)
		} else if !from.trustCache {
			delete(c.suspect, from.key)
		}
	})
	return entry
}

func errDownloadStopped() error {
	return api.Errorf(api.CodeUnavailable, "the image's download was stopped")
}

// forget makes the next Acquire start afresh. The caller holds mu.
func (c *Cache) forget(entry *cacheEntry) {
	if c.entries[entry.key] == entry {
		delete(c.entries, entry.key)
	}
}

func (c *Cache) path(key string) string { return filepath.Join(c.config.Dir, key+packSuffix) }

// Lease is one user's hold on an image. While it is held, the image does not change.
type Lease struct {
	cache   *Cache
	entry   *cacheEntry
	release sync.Once
}

// Wait returns the image once it is verified and packed. Of its errors,
// api.CodeImageUnreachable is worth another Acquire. None holds a URL's query.
func (l *Lease) Wait(ctx context.Context) (Pack, error) {
	select {
	case <-l.entry.filled.Done():
	case <-ctx.Done():
	}
	if l.entry.filled.Err() == nil {
		return Pack{}, ctx.Err()
	}
	return l.entry.pack, l.entry.err
}

// Progress returns how far the download has got. It is zero for an image that was cached.
func (l *Lease) Progress() api.Progress {
	return api.Progress{Done: l.entry.fetched.Load(), Total: l.entry.length.Load()}
}

// Open opens the packed file, once Wait has succeeded. The caller closes it.
func (l *Lease) Open() (*os.File, error) {
	if l.entry.filled.Err() == nil {
		return nil, api.Errorf(api.CodeUnavailable, "the image is not ready yet")
	}
	if l.entry.err != nil {
		return nil, l.entry.err
	}
	file, err := os.Open(l.cache.path(l.entry.key))
	if err != nil {
		l.cache.mu.Lock()
		defer l.cache.mu.Unlock()
		l.cache.forget(l.entry)
		return nil, api.Errorf(api.CodeInternal, "opening the cached image: %v", err)
	}
	l.cache.touch(l.entry.key)
	return file, nil
}

// Release gives up the lease. It never blocks, and may be repeated. The last
// release of an unfinished download stops it, to be resumed.
func (l *Lease) Release() {
	l.release.Do(func() {
		l.cache.mu.Lock()
		defer l.cache.mu.Unlock()
		if l.entry.leases--; l.entry.leases == 0 {
			l.entry.cancel()
			l.cache.forget(l.entry)
		}
	})
}
