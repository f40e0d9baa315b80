package provisioner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner/internal/osimage"
	"github.com/hostd-project/hostd/provisioner/internal/runner"
)

// simStore is what survives a restart.
type simStore struct {
	revision uint64
	tables   map[store.Table]map[string][]byte
	// Until brokenUntil, one commit in failOneIn fails.
	brokenUntil time.Time
	failOneIn   int
	key         *store.Key
}

func newSimStore() *simStore {
	return &simStore{key: store.NewKey(), tables: map[store.Table]map[string][]byte{store.Objects: {}, store.Records: {}}}
}

// simDaemon is one run of the daemon, and its store.Store. Once it has crashed
// it reaches neither the store nor a machine.
type simDaemon struct {
	s       *simulation
	p       *Provisioner
	crashed bool
	// canReset differs between runs, as a driver's capabilities do between versions.
	canReset bool
}

func (s *simulation) startDaemon() {
	d := &simDaemon{s: s, canReset: !s.oneIn(4)}
	registry, err := drivers.NewRegistry(simDriver{d})
	if err != nil {
		panic(err)
	}
	cfg := Config{
		DataDir: s.dir, Drivers: registry, BootURL: "sim://boot", AgentURL: "sim://agent", LeasesAddresses: true, DialOS: d.dialOS,
		MaxDeploys: anyOf(s.dice, 1, 2, 50), PowerPoll: s.powerPoll, AgentIdle: 2 * time.Minute,
		TenantImageURLs: []*url.URL{{Scheme: "http", Host: "localhost"}},
		adjust: func(parts *runner.Config) {
			parts.NoHeartbeat = true
			parts.Images.Acquire, parts.DB.Site.NewUID, parts.BeforeJob, parts.Boots.OpenRamdisk = s.download, s.newUID, d.beforeJob, anyRamdisk
			parts.SweepEvery = 20 * s.powerPoll
		},
	}
	var p *Provisioner
	s.unlocked(func() { p, err = start(cfg, d, s.db.key) })
	if err != nil {
		panic(fmt.Sprintf("seed %d: %v", s.seed, err))
	}
	d.p, s.daemon = p, d
	close(s.up)
}

func (s *simulation) stopDaemon() {
	p := s.daemon.p
	s.up = make(chan struct{})
	var err error
	s.unlocked(func() { err = p.Close() })
	if err != nil {
		s.failf("stopping: %v", err)
	}
	s.daemon.crashed = true // calls that ignored the stop end with the process
	s.checkStored(p.db.State())
	s.watchMachines()
}

func (s *simulation) goDown(how string, downtime time.Duration) {
	s.logf("%s, and down for %s", how, downtime)
	s.reached[how] = true
	// The gap is known from its start, since agents go on meanwhile. Stopping can take a few seconds.
	s.gaps = append(s.gaps, simGap{from: time.Now(), to: time.Now().Add(downtime), down: true})
	s.daemon.crashed = how == "crash"
	s.stopDaemon()
	s.gaps[len(s.gaps)-1].to = time.Now().Add(downtime)
	s.unlocked(func() { time.Sleep(downtime) })
}

func (s *simulation) restart(how string, downtime time.Duration) {
	s.goDown(how, downtime)
	s.startDaemon()
}

func (s *simulation) restartSomehow() {
	s.restart(anyOf(s.dice, "restart", "crash"), upTo(s.dice, anyOf(s.dice, time.Second, time.Minute, time.Hour, 50*time.Hour)))
}

func (s *simulation) breakStore() {
	d := upTo(s.dice, anyOf(s.dice, 2*time.Second, 20*time.Second))
	s.db.brokenUntil, s.db.failOneIn = time.Now().Add(d), anyOf(s.dice, 1, 2, 4)
	s.gaps = append(s.gaps, simGap{from: time.Now(), to: s.db.brokenUntil})
	s.logf("one commit in %d fails for %s", s.db.failOneIn, d)
}

func (s *simulation) newUID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	return fmt.Sprintf("%04x-%d", s.chance("uid", int64(s.serial)).IntN(1<<16), s.serial)
}

func (d *simDaemon) beforeJob(job runner.Job) {
	time.Sleep(upTo(d.s.chanceNow(string(job.Kind)+job.UID), 5*time.Millisecond))
	d.s.mu.Lock()
	defer d.s.mu.Unlock()
	if d.s.busyness++; job.Kind == runner.HostJob && d.p != nil && !d.crashed {
		d.s.watchHost(d.p.db.State().Host(job.UID))
	}
}

func (d *simDaemon) Load(_ context.Context, visit func(string, []byte) error) (revision uint64, err error) {
	d.s.mu.Lock()
	defer d.s.mu.Unlock()
	for key, value := range d.s.db.tables[store.Objects] {
		err = errors.Join(err, visit(key, value))
	}
	return d.s.db.revision, err
}

func (d *simDaemon) Commit(_ context.Context, revision uint64, writes []store.Write) error {
	s, r := d.s, d.s.chanceNow("commit")
	time.Sleep(upTo(r, time.Millisecond)) // the fsync, during which others queue up
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.crashed || (time.Now().Before(s.db.brokenUntil) && r.IntN(s.db.failOneIn) == 0) {
		s.reached["commit failed"] = true
		return errors.New("the simulated store failed")
	}
	s.db.revision = revision
	for _, w := range writes {
		switch table := s.db.tables[w.Table]; {
		case w.Prefix:
			maps.DeleteFunc(table, func(key string, _ []byte) bool { return strings.HasPrefix(key, w.Key) })
		case w.Value == nil:
			delete(table, w.Key)
		default:
			table[w.Key] = w.Value
		}
	}
	s.watchCommit(writes)
	return nil
}

func (d *simDaemon) Read(_ context.Context, key string) ([]byte, error) {
	d.s.mu.Lock()
	defer d.s.mu.Unlock()
	return slices.Clone(d.s.db.tables[store.Records][key]), nil
}

func (*simDaemon) Snapshot(context.Context, func(store.Write) error) (uint64, error) {
	panic("the simulation copies its store itself")
}

func (d *simDaemon) Scan(_ context.Context, prefix, after string, limit int) (entries []store.Entry, _ error) {
	d.s.mu.Lock()
	defer d.s.mu.Unlock()
	records := d.s.db.tables[store.Records]
	for key, value := range records {
		if strings.HasPrefix(key, prefix) && key > after {
			entries = append(entries, store.Entry{Key: key, Value: value})
		}
	}
	slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Key, b.Key) })
	entries = entries[:min(limit, len(entries))]
	return entries, nil
}

func (d *simDaemon) Close() error { return nil }

var simDigest = "sha256:" + strings.Repeat("ab", 32)

// simFirmwareURL is followed by the version that the file installs.
const simFirmwareURL = "http://localhost/firmware/"

// simDownload stands in for the image cache. It fetches nothing.
type simDownload struct {
	s   *simulation
	url string
	// It has a draft from draftAt until readyAt.
	draftAt, readyAt time.Time
	err              error
	damaged          bool
}

func (s *simulation) download(source images.Source) osimage.Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.downloads++
	r := s.chanceNow("download")
	d := &simDownload{s: s, url: source.URL, readyAt: time.Now().Add(upTo(r, 6*time.Second))}
	if r.IntN(10) == 0 {
		d.err = api.Errorf(anyOf(r, api.CodeImageUnreachable, api.CodeChecksumMismatch, api.CodeNamespaceTerminating), "simulated")
	}
	if d.damaged, d.draftAt = r.IntN(10) == 0, d.readyAt; r.IntN(2) == 0 { // a large image
		d.readyAt = d.readyAt.Add(upTo(r, 30*time.Second))
	}
	return d
}

func (d *simDownload) Wait(ctx context.Context) (images.Pack, error) {
	if !simSleep(ctx, time.Until(d.readyAt)) {
		return images.Pack{}, ctx.Err()
	}
	if version, ok := strings.CutPrefix(d.url, simFirmwareURL); ok { // steps tell files apart by their digests
		return images.Pack{Digest: "sha256:" + strings.Repeat(version, 64)}, d.err
	}
	return images.Pack{Digest: simDigest}, d.err
}

func (*simDownload) Check(context.Context, images.Use) error { return nil }

// Verify finds damage now and then, which costs a retry.
func (d *simDownload) Verify(context.Context) error {
	if d.damaged {
		return api.Errorf(api.CodeUnavailable, "simulated damage to the cache")
	}
	return nil
}

func (d *simDownload) Progress() api.Progress  { return api.Progress{} }
func (d *simDownload) Open() (*os.File, error) { return nil, errors.ErrUnsupported }

func (d *simDownload) Draft() *images.Draft {
	if now := time.Now(); now.Before(d.draftAt) || !now.Before(d.readyAt) {
		return nil
	}
	return &images.Draft{}
}

func (*simDownload) OpenDraft(context.Context, string) (io.Reader, error) {
	return nil, errors.ErrUnsupported
}

func (d *simDownload) OpenContents(context.Context) (*images.Contents, error) {
	if version, ok := strings.CutPrefix(d.url, simFirmwareURL); ok {
		return &images.Contents{SectionReader: io.NewSectionReader(strings.NewReader(version), 0, int64(len(version)))}, nil
	}
	return nil, errors.ErrUnsupported
}

func (d *simDownload) Release() {
	d.s.mu.Lock()
	defer d.s.mu.Unlock()
	d.s.downloads--
}

// simSleep reports whether d passed before ctx ended.
func simSleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
