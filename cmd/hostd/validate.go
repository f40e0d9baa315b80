package main

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/internal/store/etcd"
	"github.com/hostd-project/hostd/server"
)

const largestImage = 2 << 40

// validate returns every fault that needs no look at the machine. It also completes
// the settings that are derived from others.
func (o *options) validate() (faults []error) {
	refuse := func(bad bool, why string) {
		if bad {
			faults = append(faults, errors.New(why))
		}
	}
	s, p := &o.server, &o.server.Provisioner
	refuse(p.DataDir == "", "--data-dir cannot be empty")
	refuse((s.TLSCert == "") != (s.TLSKey == "") || s.TLSCert != "" && s.API.Listen == "" && (s.Ironic.Listen == "" || s.Ironic.NoAuth),
		"--tls-cert and --tls-key go together, and need --listen, or --ironic-listen with a login")
	refuse(s.Ironic.Listen == "" && s.Ironic != server.Ironic{}, "--ironic-namespace and --ironic-auth need --ironic-listen")
	refuse((s.BootTLSCert == "") != (s.BootTLSKey == "") || s.BootTLSCert != "" && s.Boot.Listen == "",
		"--boot-tls-cert and --boot-tls-key go together, and need --boot-listen")
	refuse(s.Ready.Advertise != "" && s.Ready.Listen == "", "--ready-advertise needs --ready-listen")
	refuse(p.MaxDeploys < 1, "--max-deploys must be at least 1")
	refuse(p.TenantLimits.PendingClaims < 1 || p.TenantLimits.Objects < 1, "--tenant-max-pending and --tenant-max-objects must be at least 1")
	refuse(p.PowerPoll < 10*time.Millisecond, "--power-poll must be at least 10ms")
	refuse(p.AgentIdle < 10*time.Millisecond, "--agent-idle must be at least 10ms")
	refuse(p.Discovery.MaxHosts < 1 || p.Discovery.MaxBoots < 1, "--discovery-max-hosts and --discovery-max-boots must be at least 1")
	refuse(p.Discovery.Enabled && (s.Boot.Listen == "" || s.Agent.Listen == ""), "--discovery needs --boot-listen and --agent-listen")
	keep := p.Retention
	refuse(min(keep.Tombstones, keep.Audit, keep.Operations) < time.Hour, "--keep-tombstones, --keep-audit and --keep-operations must each be at least 1h")
	refuse(keep.Erasures < time.Hour, "--keep-erasures must be at least 1h")
	refuse(keep.SkippedTombstones < keep.Tombstones, "--keep-skipped-tombstones must be at least as long as --keep-tombstones")
	refuse(len(s.Etcd.Endpoints) > 0 && s.API.Listen == "", "--etcd-endpoints needs --listen, where the other daemons reach this one")
	if err := checkEtcd(s.Etcd); err != nil {
		faults = append(faults, err)
	}
	refuse(p.Images.MaxVirtualBytes > largestImage, "--image-max-size can be at most 2TiB")
	refuse(o.imageProxy == "" && len(p.Images.NoProxy) > 0, "--image-no-proxy needs --image-proxy")
	if o.imageProxy != "" {
		u, err := url.Parse(o.imageProxy)
		refuse(err != nil || !slices.Contains([]string{"http", "https", "socks5"}, u.Scheme) || u.Hostname() == "" || strings.Trim(u.Path, "/") != "",
			"--image-proxy must be SCHEME://[USER:PASSWORD@]HOST[:PORT], with http, https or socks5")
		p.Images.Proxy = u
	}
	var err error
	if p.DataDir, err = filepath.Abs(p.DataDir); err != nil {
		faults = append(faults, fmt.Errorf("--data-dir: %w", err))
	}
	return faults
}

func checkEtcd(c etcd.Config) error {
	switch {
	case len(c.Endpoints) == 0 && (c.Prefix != etcd.DefaultPrefix || c.CACert+c.Cert+c.Key+c.Username+c.PasswordFile != ""):
		return errors.New("the other etcd settings need --etcd-endpoints")
	case len(c.Endpoints) == 0:
		return nil
	case (c.Username == "") != (c.PasswordFile == ""):
		return errors.New("--etcd-username and --etcd-password-file go together")
	}
	if err := c.Check(); err != nil {
		return fmt.Errorf("--etcd-endpoints: %w", err)
	}
	return nil
}
