package plugin

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

const (
	prefix        = "hostd-driver-"
	describeLimit = 10 * time.Second
)

// A scheme has no dot here, so that an editor's or a package manager's copy is not run.
var fileName = regexp.MustCompile(`^` + prefix + `[a-z][a-z0-9+-]{0,31}$`)

// Load returns the plugins in a folder. One that cannot be used, or whose scheme
// is a built-in driver's, is logged and left out. Only an unreadable folder is an error.
func Load(ctx context.Context, dir string, builtIn []drivers.Driver, log *slog.Logger) ([]drivers.Driver, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the plugin folder: %w", err)
	}
	loaded := make([]drivers.Driver, len(entries))
	var loading sync.WaitGroup
	for i, entry := range entries {
		scheme, ok := strings.CutPrefix(entry.Name(), prefix)
		if !ok {
			continue
		}
		loading.Go(func() {
			path := filepath.Join(dir, entry.Name())
			var err error
			if slices.ContainsFunc(builtIn, func(d drivers.Driver) bool { return slices.Contains(d.Schemes(), scheme) }) {
				err = fmt.Errorf("a built-in driver serves %s://", scheme)
			} else {
				loaded[i], err = New(ctx, path)
			}
			if err != nil {
				log.Error("leaving out a driver plugin", "path", path, "error", err)
			} else {
				log.Info("loaded a driver plugin", "path", path)
			}
		})
	}
	loading.Wait()
	return slices.DeleteFunc(loaded, func(d drivers.Driver) bool { return d == nil }), nil
}

// New asks the plugin at path what it can do, and returns it as a driver.
func New(ctx context.Context, path string) (drivers.Driver, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	name := filepath.Base(path)
	if !fileName.MatchString(name) {
		return nil, api.Errorf(api.CodeInvalid,
			"%q is not %sSCHEME, with a SCHEME of up to 32 lower-case letters, digits, + and -", name, prefix)
	}
	d := &driver{program: program(path), scheme: strings.TrimPrefix(name, prefix)}
	ctx, cancel := context.WithTimeout(ctx, describeLimit)
	defer cancel()
	if d.about, err = call[description](ctx, d.program, request{Call: callDescribe}); err != nil {
		return nil, err
	}
	switch {
	case d.about.Protocol > protocol:
		return nil, api.Errorf(api.CodeUnsupported, "%s speaks protocol %d and this hostd only %d; upgrade hostd", name, d.about.Protocol, protocol)
	case d.about.Protocol < 1:
		return nil, api.Errorf(api.CodeInvalid, `%s must answer describe with "protocol": %d`, name, protocol)
	case !d.can(canPower):
		return nil, api.Errorf(api.CodeInvalid, "%s must list %q among its capabilities", name, canPower)
	}
	return d, nil
}

type driver struct {
	program program
	scheme  string
	about   description
}

func (d *driver) Name() string          { return d.scheme }
func (d *driver) Schemes() []string     { return []string{d.scheme} }
func (d *driver) can(c capability) bool { return slices.Contains(d.about.Capabilities, c) }

func (d *driver) Example(scheme string) string {
	example := scheme + "://HOST"
	if d.about.Path != "" {
		example += "/" + redact.Text(strings.TrimPrefix(d.about.Path, "/"))
	}
	return example
}

func (d *driver) Locate(address *url.URL) (drivers.Location, error) {
	if address.Hostname() == "" || (d.about.Path != "" && system(address) == "") {
		return drivers.Location{}, api.Errorf(api.CodeInvalid, "the address must have the form %s", d.Example(d.scheme))
	}
	can := api.Capabilities{
		Power: true, BootDevice: d.can(canBootDevice), Inventory: d.can(canInventory), Boot: api.BootByNetwork,
		BIOS: d.can(canBIOS), SecureBoot: d.can(canSecureBoot), RAID: d.can(canRAID), Firmware: d.can(canFirmware),
		EventLog: d.can(canEventLog), Locator: d.can(canLocator),
	}
	if d.can(canVirtualMedia) {
		can.Boot = api.BootByVirtualMedia
	}
	endpoint := address.Host
	if address.Port() == "" {
		endpoint = address.Hostname()
	}
	return drivers.Location{
		Endpoint: strings.ToLower(endpoint), System: system(address), NeedsLogin: d.about.NeedsLogin, Capabilities: can,
	}, nil
}

func system(address *url.URL) string { return strings.Trim(address.Path, "/") }

func (d *driver) Open(target drivers.Target) (drivers.Machine, error) {
	if _, err := d.Locate(target.Address); err != nil {
		return nil, err
	}
	return &machine{driver: d, target: target}, nil
}
