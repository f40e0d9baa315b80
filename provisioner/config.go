package provisioner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"time"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/origin"
	"github.com/hostd-project/hostd/provisioner/internal/osimage"
	"github.com/hostd-project/hostd/provisioner/internal/quota"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
	"github.com/hostd-project/hostd/provisioner/internal/runner"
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
	// ReadyURL is where an OS phones home. The default is BootURL.
	ReadyURL string
	// LeasesAddresses says that hostd's DHCP gives out addresses, at which an OS can then be dialled.
	LeasesAddresses bool
	// DialOS connects to the port that an OS is to open. The default is a net.Dialer's.
	DialOS func(ctx context.Context, network, address string) (net.Conn, error)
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
	// TenantLimits bound the rest of what a tenant's tokens can store. An administrator can go past them.
	TenantLimits TenantLimits
	// Images configures the image cache. Its folders default to DataDir/images and DataDir/uploads.
	Images    images.CacheConfig
	Discovery Discovery
	Retention Retention
	Log       *slog.Logger

	// permit is set where the store is shared, and fails once another daemon may lead.
	permit func() error
	// adjust lets a test replace the ramdisks, the downloads, the uids and the order of jobs, before any work starts.
	adjust func(*runner.Config)
}

type (
	// Discovery says whether unknown machines are given the agent and become hosts, where, and how many.
	Discovery rules.Discovery
	// Retention says how long tombstones, erasure records, the audit trail and operations are kept. A zero age is DefaultRetention's.
	Retention kinds.Retention
	// TenantLimits bound each tenant's PendingClaims, Objects of one kind, MetadataBytes and FirstBootBytes. Zero is the default.
	TenantLimits quota.Limits
)

// DefaultRetention returns the ages that hold unless others are set.
func DefaultRetention() Retention { return Retention(kinds.Limits{}.WithDefaults().Age) }

func (cfg Config) check() error {
	if cfg.DataDir == "" || cfg.Drivers == nil {
		return errors.New("a provisioner needs a data folder and drivers")
	}
	return nil
}

// site is what transactions know of the configuration, with its defaults.
func (cfg Config) site(key record.Key) *rules.Site {
	site := &rules.Site{
		Key: key, Started: database.Now(), MaxDeploys: cmp.Or(cfg.MaxDeploys, 50), AgentIdle: cmp.Or(cfg.AgentIdle, 10*time.Minute),
		Origins: origin.Policy{TenantURLs: cfg.TenantImageURLs}, TenantUploadBytes: cmp.Or(cfg.TenantUploadBytes, 100<<30),
		Readiness:    readiness.Site{PhoneHomeURL: cmp.Or(cfg.ReadyURL, cfg.BootURL), Leases: cfg.LeasesAddresses},
		TenantLimits: quota.Limits(cfg.TenantLimits),
		Discovery: rules.Discovery{
			Enabled: cfg.Discovery.Enabled, Scope: cmp.Or(cfg.Discovery.Scope, api.Scope{Tenant: api.Default, Namespace: api.Default}),
			MaxHosts: cmp.Or(cfg.Discovery.MaxHosts, 1000), MaxBoots: cmp.Or(cfg.Discovery.MaxBoots, 100),
		},
		Locate: func(text string) (string, drivers.Location, error) {
			driver, address, err := cfg.Drivers.Lookup(text)
			if err != nil {
				return "", drivers.Location{}, err
			}
			at, err := driver.Locate(address)
			return driver.Name(), at, err
		},
		NewUID: uuid.NewString,
		// Ids that sort by time keep the writes of one commit on few pages.
		NewOperationID: func() string { return uuid.Must(uuid.NewV7()).String() },
	}
	site.Origins.CheckSource = func(o record.Origin) error { return osimage.Source(site, o).Validate() }
	return site
}
