// Command hostd is the bare-metal provisioning daemon.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/auto"
	"github.com/hostd-project/hostd/drivers/fake"
	"github.com/hostd-project/hostd/drivers/ipmi"
	"github.com/hostd-project/hostd/drivers/ironic"
	"github.com/hostd-project/hostd/drivers/manual"
	"github.com/hostd-project/hostd/drivers/plugin"
	"github.com/hostd-project/hostd/drivers/redfish"
	"github.com/hostd-project/hostd/server"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "restore" {
		os.Exit(restoreMain(os.Args[2:]))
	}
	opts, err := parseFlags(os.Args[1:])
	if errors.Is(err, errDone) {
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "hostd: %v\nRun 'hostd --help' for usage.\n", err)
		os.Exit(2)
	}
	if err := run(opts); err != nil {
		fmt.Fprintln(os.Stderr, "hostd:", err)
		os.Exit(1)
	}
}

func run(opts options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	cfg := opts.server
	cfg.Provisioner.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: opts.logLevel}))
	web, lan := redfish.New(), ipmi.New()
	all := []drivers.Driver{web, lan, auto.New(web, lan), manual.New(), ironic.New()}
	if opts.fakeDriver {
		all = append(all, fake.New())
	}
	if opts.pluginDir != "" {
		plugins, err := plugin.Load(ctx, opts.pluginDir, all, cfg.Provisioner.Log)
		if err != nil {
			return err
		}
		all = append(all, plugins...)
	}
	if cfg.Provisioner.Drivers, err = drivers.NewRegistry(all...); err != nil {
		return err
	}
	s, err := server.Start(cfg)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case err = <-s.Failed():
	}
	return errors.Join(err, s.Close())
}
