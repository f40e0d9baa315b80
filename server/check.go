package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hostd-project/hostd/internal/store"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/dhcp"
	"github.com/hostd-project/hostd/server/internal/monitor"
)

// Verdict is how a Finding turned out.
type Verdict string

// The verdicts. A daemon can run with what is Doubtful.
const (
	Sound    Verdict = "ok"
	Doubtful Verdict = "warn"
	Broken   Verdict = "FIX"
)

// Finding is one thing that Check looked at.
type Finding struct {
	Subject string
	Verdict Verdict
	// Text says what was seen, and what to do about it.
	Text string
}

// Check says whether this machine suits a Config. It writes nothing, and holds a port only
// for a moment. A port that a daemon on the same data folder already serves is not a fault.
func Check(ctx context.Context, cfg Config) []Finding {
	c := &checker{cfg: cfg}
	c.dataDir()
	c.daemon(ctx)
	c.ports()
	c.certificate()
	c.ramdisks()
	return c.findings
}

type checker struct {
	cfg      Config
	findings []Finding
	// metrics is the page of the running daemon, if there is one.
	metrics string
	// owner is the user who owns the data folder. It is set only when root checks on that user's behalf.
	owner *account
}

func (c *checker) add(subject string, v Verdict, format string, args ...any) {
	c.findings = append(c.findings, Finding{subject, v, fmt.Sprintf(format, args...)})
}

// addResult adds err as a fault or, if err is nil, adds okText as a passed check.
func (c *checker) addResult(subject, okText string, err error) {
	if err != nil {
		c.add(subject, Broken, "%v", err)
	} else {
		c.add(subject, Sound, "%s", okText)
	}
}

func (c *checker) dataDir() {
	dir := c.cfg.Provisioner.DataDir
	if len(socketPath(dir)) > maxSocketPath {
		c.add("data folder", Broken, "the path of the socket in it has over %d bytes; use a shorter --data-dir", maxSocketPath)
	}
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		c.addResult("data folder", dir+" will be made", writable(dir))
	case err != nil:
		c.add("data folder", Broken, "--data-dir: %v", err)
	case !info.IsDir():
		c.add("data folder", Broken, "--data-dir %s is not a folder", dir)
	default:
		if err := writable(dir); err != nil {
			c.addResult("data folder", "", err)
			return
		}
		c.owner = otherOwner(info)
		c.addResult("data folder", dir, checkModes(dir, info))
		c.freeSpace(dir)
		c.key(dir)
	}
}

func (c *checker) key(dir string) {
	if len(c.cfg.Etcd.Endpoints) == 0 {
		c.addResult("key", "nothing is missing or damaged", provisioner.CheckKey(dir))
	} else if _, err := store.ReadKey(filepath.Join(dir, "seal.key")); errors.Is(err, fs.ErrNotExist) {
		c.add("key", Doubtful, "there is no seal.key; unless etcd is empty, copy another daemon's")
	} else {
		c.addResult("key", "seal.key can be read", err)
	}
}

func (c *checker) freeSpace(dir string) {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < 1<<30 {
		c.add("data folder", Doubtful, "only %d MiB are free, and OS images are cached there", free>>20)
	}
}

func (c *checker) daemon(ctx context.Context) {
	socket := socketPath(c.cfg.Provisioner.DataDir)
	client := http.Client{Timeout: 2 * monitor.ReadyTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	get := func(path string) (string, error) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://hostd"+path, nil)
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return "", fmt.Errorf("%s answers %s", path, response.Status)
		}
		page, err := io.ReadAll(io.LimitReader(response.Body, 4<<20))
		return string(page), err
	}
	var err error
	if c.metrics, err = get(monitor.MetricsPath); err == nil {
		_, err = get(monitor.ReadyPath)
	}
	switch dial, _ := errors.AsType[*net.OpError](err); {
	case err == nil:
		c.add("daemon", Sound, "running and ready")
	case errors.Is(err, fs.ErrPermission):
		c.add("daemon", Doubtful, "this user cannot open %s, so ports that hostd has will show as taken", socket)
	case dial != nil && dial.Op == "dial":
		c.add("daemon", Sound, "not running")
	default:
		c.add("daemon", Broken, "running, but not ready (%v); see its log", err)
	}
}

func (c *checker) ports() {
	dhcpFault := c.cfg.ValidateDHCP()
	if dhcpFault != nil || c.cfg.DHCP.Enabled() {
		c.addResult("dhcp", fmt.Sprintf("%s on %s", c.cfg.DHCP.Mode, c.cfg.DHCP.Interface), dhcpFault)
	}
	if err := c.cfg.Ironic.checkAddress(); err != nil {
		c.addResult("ironic-auth", "", err)
		c.cfg.Ironic.Listen = ""
	}
	for _, p := range c.cfg.ports() {
		if p.udp != 0 && dhcpFault != nil {
			continue
		}
		if strings.Contains(c.metrics, fmt.Sprintf("%s{address=%q,", listenerMetric, p)) {
			c.add(p.setting, Sound, "%s is served by the running hostd", p)
			continue
		}
		// Each port stays open until all are checked, so that two settings with the same port are reported.
		held, err := c.open(p)
		if err == nil {
			defer held.Close()
		}
		c.addResult(p.setting, p.String()+" is free", err)
	}
	for i, e := range []Endpoint{c.cfg.Boot, c.cfg.Agent, c.cfg.Ready} {
		name := []string{"boot", "agent", "ready"}[i] + "-advertise"
		if bound, err := net.ResolveTCPAddr("tcp", e.Listen); e.Listen != "" && err == nil {
			bound.Port = cmp.Or(bound.Port, 1) // the kernel will pick one
			if _, err := advertisedURLs([]string{"http://", "https://", "http://"}[i], e.Advertise, bound); err != nil {
				c.add(name, Broken, "--%s: %v", name, err)
			}
		}
	}
	if c.cfg.Boot.Listen == "" || c.cfg.Agent.Listen == "" {
		c.add("agent", Doubtful, "no machine can boot the agent until both --boot-listen and --agent-listen are set")
	}
}

// open binds a port. Its error says how to fix the fault.
func (c *checker) open(p port) (io.Closer, error) {
	if p.udp != 0 {
		conn, err := dhcp.Listen(c.cfg.DHCP, p.udp)
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w; the systemd unit grants what is needed, so for that, check as root", err)
		}
		return conn, err
	}
	l, err := net.Listen("tcp", p.address)
	var remedy string
	switch {
	case err == nil:
		return l, nil
	case errors.Is(err, syscall.EADDRINUSE):
		remedy = "pick another port, or stop what `ss -tlnp` shows on it"
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		remedy = "use an address that `ip address` shows"
	case errors.Is(err, fs.ErrPermission):
		remedy = "this port needs CAP_NET_BIND_SERVICE, which the systemd unit grants; for that, check as root"
	default:
		remedy = "want HOST:PORT"
	}
	return nil, fmt.Errorf("--%s: %w; %s", p.setting, err, remedy)
}

func (c *checker) certificate() {
	if c.cfg.ImageCA != "" {
		_, err := imageRoots(c.cfg.ImageCA)
		c.addResult("image authorities", c.cfg.ImageCA, errors.Join(err, c.owner.reads(c.cfg.ImageCA)))
	}
	c.keyPair("certificate", "--tls", c.cfg.TLSCert, c.cfg.TLSKey, "reload")
	c.keyPair("boot certificate", "--boot-tls", c.cfg.BootTLSCert, c.cfg.BootTLSKey, "restart")
}

// keyPair checks the files of the flags PREFIX-cert and PREFIX-key. then is what puts new ones into use.
func (c *checker) keyPair(name, prefix, certFile, keyFile, then string) {
	if certFile == "" || keyFile == "" {
		return
	}
	cert, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		c.add(name, Broken, "%s-cert and %[1]s-key: %v", prefix, err)
		return
	}
	ends := cert.Leaf.NotAfter.Format(time.DateOnly)
	switch left := time.Until(cert.Leaf.NotAfter); {
	case left <= 0:
		c.add(name, Broken, "%s-cert ended on %s; renew it and %s", prefix, ends, then)
	case left < 14*24*time.Hour:
		c.add(name, Doubtful, "it ends on %s; renew it and %s", ends, then)
	default:
		c.addResult(name, "valid until "+ends, errors.Join(c.owner.reads(certFile), c.owner.reads(keyFile)))
	}
}
