package provisioner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/boot"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/metrics"
	"github.com/hostd-project/hostd/provisioner/internal/osimage"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/catalog"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
	"github.com/hostd-project/hostd/provisioner/internal/runner"
	"github.com/hostd-project/hostd/provisioner/internal/view"
)

// Call says on whose behalf, and on what conditions, a change is made: its Actor and Role, whether
// it is Confined to what a tenant may do, and its api.Preconditions.
type Call rules.Call

// Provisioner is safe for concurrent use.
type Provisioner struct {
	cfg     Config
	store   store.Store
	db      *database.DB
	runner  *runner.Runner
	metrics *metrics.Metrics
	// observer adds to a view what is not stored.
	observer view.Observer
	stop     context.CancelFunc
}

// Open loads the store and resumes every operation.
func Open(cfg Config) (*Provisioner, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	db, err := openDataDir(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	var p *Provisioner
	key, err := loadKey(db, filepath.Join(cfg.DataDir, keyFile))
	if err == nil {
		p, err = start(cfg, db, key)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return p, nil
}

// start opens the parts on a store, which it leaves open if it fails.
func start(cfg Config, stored store.Store, key *store.Key) (_ *Provisioner, err error) {
	ctx, stop := context.WithCancel(context.Background())
	p, log := &Provisioner{cfg: cfg, store: stored, metrics: metrics.New(), stop: stop}, cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	if p.db, err = database.Open(ctx, stored, cfg.site(key), log, p.metrics); err != nil {
		return nil, err
	}
	cfg.Images.Dir, cfg.Images.Log = cmp.Or(cfg.Images.Dir, filepath.Join(cfg.DataDir, "images")), cmp.Or(cfg.Images.Log, log)
	cfg.Images.UploadDir = cmp.Or(cfg.Images.UploadDir, filepath.Join(cfg.DataDir, "uploads"))
	cache, err := images.OpenCache(cfg.Images)
	if err != nil {
		return nil, err
	}
	if cfg.DialOS == nil {
		cfg.DialOS = new(net.Dialer).DialContext
	}
	parts := runner.Config{
		DB: p.db, Log: log, Dial: cfg.DialOS, Images: osimage.New(ctx, p.db, cache, log),
		BMCs: bmc.NewPool(ctx, bmc.Config{DB: p.db, Drivers: cfg.Drivers, Metrics: p.metrics, Log: log, Permit: cfg.permit}),
		Boots: boot.New(boot.Config{
			DB: p.db, Log: log, BootURL: cfg.BootURL, AgentURL: cfg.AgentURL, ServesLoaders: cfg.ServesLoaders,
			RamdiskDir: cmp.Or(cfg.RamdiskDir, filepath.Join(cfg.DataDir, "ramdisks")), OpenRamdisk: images.OpenRamdisk,
		}),
		PowerPoll: cmp.Or(cfg.PowerPoll, time.Minute), Limits: kinds.Limits{Age: kinds.Retention(cfg.Retention)}.WithDefaults(), BeforeJob: func(runner.Job) {},
	}
	if cfg.adjust != nil {
		cfg.adjust(&parts)
	}
	isNew := p.db.State().Revision == 0
	p.runner = runner.Start(ctx, parts)
	p.observer = struct {
		*runner.Runner
		*osimage.Service
	}{p.runner, parts.Images}
	if isNew {
		err = p.db.Update(ctx, func(tx *rules.Tx) error {
			_, err := tx.CreateTenant(rules.Call{}, api.Scope{}, api.NewScope{NewMeta: api.NewMeta{Name: api.Default}})
			return err
		})
	}
	if err != nil {
		return nil, errors.Join(err, p.shutDown())
	}
	return p, nil
}

// Close stops all work where it stands, to be resumed by the next Open, and
// logs out of the BMCs.
func (p *Provisioner) Close() error { return errors.Join(p.shutDown(), p.store.Close()) }

func (p *Provisioner) shutDown() error {
	p.stop()
	p.runner.Close()
	return p.runner.Images.Close()
}

// Ready returns nil if a change could be stored now. It fails while an earlier commit hangs.
func (p *Provisioner) Ready(ctx context.Context) error { return p.db.Ready(ctx) }

// Metrics returns the provisioner's metrics, for a registry to take.
func (p *Provisioner) Metrics() []prometheus.Collector { return p.metrics.Collectors(p.db.State) }

// Drivers says what each driver can do.
func (p *Provisioner) Drivers() []api.Driver { return p.cfg.Drivers.Describe() }

// Ramdisks lists the folders that a host can name.
func (p *Provisioner) Ramdisks() ([]api.Ramdisk, error) { return p.runner.Boots.Ramdisks() }

// Authenticate says whose a token is.
func (p *Provisioner) Authenticate(secret api.Secret) (api.Caller, error) {
	return catalog.Authenticate(p.db.Snapshot(), secret)
}

// TenantSince returns when the tenant that now has a name was made. What is
// older under that name was another tenant's.
func (p *Provisioner) TenantSince(name string) time.Time {
	if t := p.db.State().Tenant(name); t != nil {
		return t.CreatedAt
	}
	return database.Now()
}

// Audit returns the audit trail after a sequence number, oldest first.
func (p *Provisioner) Audit(ctx context.Context, after uint64, limit int) (api.List[api.AuditEntry], error) {
	return p.db.Audit(ctx, after, limit)
}

// Operation returns an operation as soon as it has ended, or else after wait.
func (p *Provisioner) Operation(ctx context.Context, id string, wait time.Duration) (api.Operation, error) {
	v := view.View{Snapshot: p.runner.WaitOperation(ctx, id, wait), Observer: p.observer}
	op := v.Operation(id)
	if op == nil {
		return api.Operation{}, api.Errorf(api.CodeNotFound, "there is no operation %.60q; one that has ended is kept for at most %.0f hours",
			id, p.runner.Limits.Age.Operations.Hours())
	}
	return v.ShowOperation(op), nil
}

// view shows the records as they were last stored.
func (p *Provisioner) view() view.View {
	return view.View{Snapshot: p.db.Snapshot(), Observer: p.observer}
}

// transact runs a transaction, and once that is durable returns what show made of its result.
func transact[R, T any](ctx context.Context, p *Provisioner, show func(view.View, R) T, run func(*rules.Tx) (R, error)) (shown T, err error) {
	err = p.db.Update(ctx, func(tx *rules.Tx) error {
		result, err := run(tx)
		if err == nil {
			shown = show(view.View{Snapshot: tx.Snapshot, Observer: p.observer}, result)
		}
		return err
	})
	return shown, err
}

// limited makes a transaction fail if a tenant's call takes that tenant past one of its limits.
// Deletes and releases do not go through it.
func limited[R any](call Call, tenant string, run func(*rules.Tx) (R, error)) func(*rules.Tx) (R, error) {
	if !call.Confined {
		return run
	}
	return func(tx *rules.Tx) (R, error) {
		before := tx.Usage(tenant)
		result, err := run(tx)
		return result, cmp.Or(err, tx.TenantLimits.Check(tenant, before, tx.Usage(tenant)))
	}
}

// operate runs a transaction that starts an operation.
func (p *Provisioner) operate(ctx context.Context, run func(*rules.Tx) (*record.Operation, error)) (api.Operation, error) {
	return transact(ctx, p, view.View.ShowOperation, run)
}
