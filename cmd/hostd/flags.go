package main

import (
	"cmp"
	"encoding"
	"errors"
	"log/slog"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/bytesize"
	"github.com/hostd-project/hostd/internal/store/etcd"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server"
)

type options struct {
	server     server.Config
	pluginDir  string
	imageProxy string
	fakeDriver bool
	logLevel   slog.Level
	logFormat  logFormat

	configFile  string
	showVersion bool
	// given has the keys that were set.
	given    map[string]setting
	warnings []string
}

// flagSet defines every setting. Each flag is a key of the config file too, and
// takes a list there if its help says "repeatable". Add a new one to hostd.yaml
// and docs/config.md.
func (o *options) flagSet() *pflag.FlagSet {
	p := &o.server.Provisioner
	flags := pflag.NewFlagSet("hostd", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&o.configFile, "config", "", "read settings from this YAML `file` (default "+defaultConfigFile+", if it exists)")
	flags.StringVar(&p.DataDir, "data-dir", "/var/lib/hostd", "`folder` of the database, its key, the image cache and the API socket")
	flags.StringVar(&o.server.API.Listen, "listen", "", "also serve the API on this `HOST:PORT`, with TLS and tokens")
	flags.StringVar(&o.server.API.Advertise, "advertise", "", "a `HOST` name of the API, for a self-made certificate and for other daemons")
	flags.StringVar(&o.server.TLSCert, "tls-cert", "", "the API's certificate chain, a PEM `file` (default: self-made)")
	flags.StringVar(&o.server.TLSKey, "tls-key", "", "its key, a PEM `file`")
	flags.Func("tenant-image-url", "let tenants name images below this `URL`; repeatable", func(text string) error {
		u, err := url.Parse(text)
		if err != nil || !slices.Contains([]string{"http", "https", "oci", "oci+http"}, u.Scheme) || u.Host == "" || u.User != nil || u.RawQuery != "" {
			return errors.New("want http(s)://HOST[:PORT][/FOLDER], or the same with oci://")
		}
		p.TenantImageURLs = append(p.TenantImageURLs, u)
		return nil
	})
	o.imageFlags(flags)
	flags.StringVar(&o.server.Boot.Listen, "boot-listen", "", "serve boot files to BMCs and firmware on this `HOST:PORT`")
	flags.StringVar(&o.server.Boot.Advertise, "boot-advertise", "", "the `HOST[:PORT]` at which they reach it, if that differs")
	flags.StringVar(&o.server.BootTLSCert, "boot-tls-cert", "", "the certificate chain for BMCs that fetch by HTTPS, a PEM `file` (default: self-made)")
	flags.StringVar(&o.server.BootTLSKey, "boot-tls-key", "", "its key, a PEM `file`")
	flags.StringVar(&o.server.Agent.Listen, "agent-listen", "", "take calls from agents on this `HOST:PORT`")
	flags.StringVar(&o.server.Agent.Advertise, "agent-advertise", "", "the `HOST[:PORT]` at which they reach it, if that differs; with etcd, every daemon's, with commas")
	flags.StringVar(&o.server.Ready.Listen, "ready-listen", "", "take the phone-homes of OSes on this `HOST:PORT`, and not on the boot listener")
	flags.StringVar(&o.server.Ready.Advertise, "ready-advertise", "", "the `HOST[:PORT]` at which they reach it, if that differs")
	dhcpFlags(flags, &o.server.DHCP)
	discoveryFlags(flags, &p.Discovery)
	ironicFlags(flags, &o.server.Ironic)
	flags.StringVar(&p.RamdiskDir, "ramdisk-dir", "", "`folder` that holds a folder for each ramdisk (default DATA-DIR/ramdisks)")
	flags.StringVar(&p.Images.UploadDir, "upload-dir", "", "`folder` of uploaded images (default DATA-DIR/uploads)")
	flags.IntVar(&p.MaxDeploys, "max-deploys", 50, "how many hosts are provisioned at once")
	flags.DurationVar(&p.PowerPoll, "power-poll", time.Minute, "time between looks at each host's power")
	flags.DurationVar(&p.AgentIdle, "agent-idle", 10*time.Minute, "how long an agent with no work stays up")
	retentionFlags(flags, &p.Retention)
	tenantFlags(flags, &p.TenantLimits)
	etcdFlags(flags, &o.server.Etcd)
	flags.StringVar(&o.pluginDir, "plugin-dir", "", "load the drivers named hostd-driver-SCHEME in this `folder`")
	flags.BoolVar(&o.fakeDriver, "enable-fake-driver", false, "accept fake://ID hosts, which do nothing")
	flags.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "the least `level` logged: debug, info, warn or error")
	flags.TextVar(&o.logFormat, "log-format", logText, "the `form` of the log: text or json")
	flags.StringVar(&o.server.MetricsListen, "metrics-listen", "", "also serve /metrics and /readyz on this `HOST:PORT`, to anyone")
	flags.BoolVar(&o.showVersion, "version", false, "print the version")
	return flags
}

func tenantFlags(flags *pflag.FlagSet, l *provisioner.TenantLimits) {
	flags.IntVar(&l.PendingClaims, "tenant-max-pending", 5000, "the most claims of one tenant that may wait for a host")
	flags.IntVar(&l.Objects, "tenant-max-objects", 1000, "the most namespaces, images, pools and rollouts of one tenant, each by themselves")
	flags.Func("tenant-max-metadata", "the largest `size` of one tenant's objects, labels and annotations (default 64MiB)", bytesize.Into(&l.MetadataBytes))
	flags.Func("tenant-max-first-boot", "the largest `size` of one tenant's stored first-boot data (default 1GiB)", bytesize.Into(&l.FirstBootBytes))
}

func (o *options) imageFlags(flags *pflag.FlagSet) {
	c := &o.server.Provisioner.Images
	flags.Func("image-cache-size", "evict images that are not in use above this `size` (default 100GiB)", bytesize.Into(&c.MaxBytes))
	flags.Func("image-max-size", "refuse an image that expands past this `size` (default 1TiB)", bytesize.Into(&c.MaxVirtualBytes))
	flags.Func("image-max-upload", "refuse an upload over this `size` (default 32GiB)", bytesize.Into(&c.MaxUploadBytes))
	flags.Func("tenant-max-uploads", "refuse a tenant's upload that takes its uploads together over this `size` (default 100GiB)",
		bytesize.Into(&o.server.Provisioner.TenantUploadBytes))
	// It is checked later, since a flag's error repeats its value and this one can hold a password.
	flags.StringVar(&o.imageProxy, "image-proxy", "", "fetch images through the proxy at this `URL`; the environment's is never used")
	flags.Func("image-no-proxy", "reach this `HOST`, domain or CIDR range without it; repeatable", func(text string) error {
		if text == "" || strings.ContainsAny(text, " \t@") || strings.Contains(text, "://") {
			return errors.New("want a host, a domain or a CIDR range")
		}
		c.NoProxy = append(c.NoProxy, text)
		return nil
	})
	flags.StringVar(&o.server.ImageCA, "image-ca", "", "also trust the authorities in this PEM `file` for images")
}

func dhcpFlags(flags *pflag.FlagSet, c *server.DHCP) {
	flags.StringVar((*string)(&c.Mode), "dhcp", string(server.DHCPOff), "the `mode` of DHCP and TFTP: off, tftp (no DHCP), proxy (beside another DHCPv4 server) or full")
	flags.StringVar(&c.Interface, "dhcp-interface", "", "the one `interface` on which they are served")
	flags.TextVar(&c.Range, "dhcp-range", server.DHCPRange{}, "give out the addresses `FIRST-LAST` in that interface's subnet; IPv6 ones mean DHCPv6")
	flags.TextVar(&c.Router, "dhcp-router", netip.Addr{}, "that subnet's router, an `IP` address")
	flags.BoolVar(&c.RouterAdvertisements, "dhcp-ra", false, "send IPv6 router advertisements, for a link with no router; they offer no route")
	flags.Func("dhcp-dns", "a DNS server's `IP` address; repeatable", appendText(&c.DNS))
	flags.DurationVar(&c.LeaseTime, "dhcp-lease-time", time.Hour, "how long a lease lasts")
	flags.Func("dhcp-subnet", "a `subnet` behind a relay, as CIDR,router=IP[,range=FIRST-LAST][,dns=IP]; repeatable", appendText(&c.Subnets))
	flags.Func("dhcp-reserve", "a fixed address, as `MAC=IP`; repeatable", appendText(&c.Reservations))
}

// appendText parses each use of a repeatable flag.
func appendText[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](list *[]T) func(string) error {
	return func(text string) error {
		var value T
		if err := P(&value).UnmarshalText([]byte(text)); err != nil {
			return err
		}
		*list = append(*list, value)
		return nil
	}
}

func discoveryFlags(flags *pflag.FlagSet, d *provisioner.Discovery) {
	flags.BoolVar(&d.Enabled, "discovery", false, "boot the agent on unknown machines, and list them as discovered hosts")
	flags.Func("discovery-namespace", "the `[TENANT/]NAMESPACE` of discovered hosts (default default/default)", setScope(&d.Scope))
	flags.IntVar(&d.MaxHosts, "discovery-max-hosts", 1000, "how many discovered hosts may wait to be registered")
	flags.IntVar(&d.MaxBoots, "discovery-max-boots", 100, "how many unknown machines may be booting the agent at once")
}

func ironicFlags(flags *pflag.FlagSet, i *server.Ironic) {
	flags.StringVar(&i.Listen, "ironic-listen", "", "serve Ironic's API on this `HOST:PORT`")
	flags.Func("ironic-namespace", "the `[TENANT/]NAMESPACE` whose hosts are its nodes (default default/default)", setScope(&i.Scope))
	flags.Func("ironic-auth", "its `login`: basic, with TLS and a token as the password, or none, on loopback only (default basic)", func(text string) error {
		if i.NoAuth = text == "none"; !i.NoAuth && text != "basic" {
			return errors.New("want basic or none")
		}
		return nil
	})
}

func setScope(scope *api.Scope) func(string) error {
	return func(text string) error {
		tenant, namespace, ok := strings.Cut(text, "/")
		if !ok {
			tenant, namespace = api.Default, text
		}
		*scope = api.Scope{Tenant: tenant, Namespace: namespace}
		return cmp.Or(api.ValidateName(tenant), api.ValidateName(namespace))
	}
}

func retentionFlags(flags *pflag.FlagSet, r *provisioner.Retention) {
	usual := provisioner.DefaultRetention()
	flags.DurationVar(&r.Tombstones, "keep-tombstones", usual.Tombstones, "how long a tombstone is kept")
	flags.DurationVar(&r.SkippedTombstones, "keep-skipped-tombstones", usual.SkippedTombstones, "the same, if it records skipped cleanup")
	flags.DurationVar(&r.Erasures, "keep-erasures", usual.Erasures, "how long an erasure record is kept")
	flags.DurationVar(&r.Audit, "keep-audit", usual.Audit, "how long an entry of the audit trail is kept")
	flags.DurationVar(&r.Operations, "keep-operations", usual.Operations, "how long an ended operation and its idempotency key are kept")
}

func etcdFlags(flags *pflag.FlagSet, c *etcd.Config) {
	// They are checked later, since a flag's error repeats its value and a URL can hold a password.
	flags.StringSliceVar(&c.Endpoints, "etcd-endpoints", nil, "keep the store in the etcd at these `URLS`, which other daemons may share; repeatable")
	flags.StringVar(&c.Prefix, "etcd-prefix", etcd.DefaultPrefix, "the `text` that starts every key in etcd")
	flags.StringVar(&c.CACert, "etcd-ca", "", "trust only the authorities in this PEM `file` for etcd (default: the system's)")
	flags.StringVar(&c.Cert, "etcd-cert", "", "the certificate to show etcd, a PEM `file`")
	flags.StringVar(&c.Key, "etcd-key", "", "its key, a PEM `file`")
	flags.StringVar(&c.Username, "etcd-username", "", "log in to etcd as this `user`")
	flags.StringVar(&c.PasswordFile, "etcd-password-file", "", "the `file` that holds that user's password")
}
