package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/redfish"
	"github.com/hostd-project/hostd/internal/cli/uiproxy"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/server"
)

const (
	// The disks are small, since a full erase writes all of one.
	diskBytes    = 128 << 20
	imageBytes   = 16 << 20
	stockTimeout = 3 * time.Minute
)

// run serves until ctx ends. Once all is ready it writes the directions to out, and closes it.
func run(ctx context.Context, dir string, out io.WriteCloser) error {
	rack, err := sim.Start(sim.Config{Dir: filepath.Join(dir, "rack"), Hosts: rackSize, Disks: []int64{diskBytes}})
	if err != nil {
		return err
	}
	defer rack.Close()
	daemon, err := startDaemon(dir)
	if err != nil {
		return err
	}
	defer daemon.Close()
	c, err := client.New(client.Config{Server: daemon.URL()})
	if err != nil {
		return err
	}
	defer c.Close()
	limited, cancel := context.WithTimeout(ctx, stockTimeout)
	defer cancel()
	if err := stock(limited, c, rack); err != nil {
		return err
	}
	proxy, err := uiproxy.Listen(c)
	if err != nil {
		return err
	}
	defer proxy.Close()
	go func() { _ = proxy.Serve() }() // it ends with Close

	token, err := c.Tokens().Create(limited, api.NewToken{
		NewMeta: api.NewMeta{Name: "acme-user"}, Spec: api.TokenSpec{Role: api.RoleUser, Tenant: "acme"},
	}, api.Preconditions{})
	if err != nil {
		return err
	}
	tokenFile := filepath.Join(dir, "acme-token")
	if err := os.WriteFile(tokenFile, []byte(token.Status.Secret.Reveal()+"\n"), 0o600); err != nil {
		return err
	}
	fmt.Fprintf(out, `
The playground is running, on loopback only. A few of its hosts are sick.

  The web page   %s
  As a tenant    %s (self-made certificate), with the token in %s
  hostctl        export HOSTCTL_SERVER='%s'
                 bin/hostctl host list -A
                 bin/hostctl host explain b-03
  More faults    %s/hosts (see docs/simulator.md)
  Stop it        make playground-stop
`, proxy.URL(), daemon.TCPURL(), tokenFile, daemon.URL(), rack.URL)
	if err := out.Close(); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func startDaemon(dir string) (_ *server.Server, err error) {
	loopback := server.Endpoint{Listen: "127.0.0.1:0"}
	cfg := server.Config{Boot: loopback, Agent: loopback, API: loopback}
	cfg.Provisioner.DataDir, cfg.Provisioner.RamdiskDir = dir, filepath.Join(dir, "ramdisks")
	cfg.Provisioner.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	if cfg.Provisioner.Drivers, err = drivers.NewRegistry(redfish.New()); err != nil {
		return nil, err
	}
	if err := sim.BuildRamdisk(filepath.Join(cfg.Provisioner.RamdiskDir, api.Default)); err != nil {
		return nil, err
	}
	return server.Start(cfg)
}
