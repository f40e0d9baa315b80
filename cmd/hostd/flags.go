package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/hostd-project/hostd/internal/version"
	"github.com/hostd-project/hostd/server"
)

type options struct {
	server     server.Config
	pluginDir  string
	fakeDriver bool
	logLevel   slog.Level
}

// errDone says that a flag such as --help has done all that there is to do.
var errDone = errors.New("done")

func parseFlags(args []string) (o options, err error) {
	p := &o.server.Provisioner
	flags := pflag.NewFlagSet("hostd", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&p.DataDir, "data-dir", "/var/lib/hostd", "`folder` of the database, its key, the image cache and the API socket")
	flags.StringVar(&o.server.API.Listen, "listen", "", "also serve the API on this `HOST:PORT`, with TLS and tokens")
	flags.StringVar(&o.server.API.Advertise, "advertise", "", "a `HOST` name of the API, to put in a self-made certificate")
	flags.StringVar(&o.server.TLSCert, "tls-cert", "", "the API's certificate chain, a PEM `file` (default: self-made)")
	flags.StringVar(&o.server.TLSKey, "tls-key", "", "its key, a PEM `file`")
	flags.Func("tenant-image-url", "let tenants name images below this `URL`; repeatable", func(text string) error {
		u, err := url.Parse(text)
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || u.RawQuery != "" {
			return errors.New("want http(s)://HOST[:PORT][/FOLDER]")
		}
		p.TenantImageURLs = append(p.TenantImageURLs, u)
		return nil
	})
	flags.StringVar(&o.server.Boot.Listen, "boot-listen", "", "serve boot files to BMCs and firmware on this `HOST:PORT`")
	flags.StringVar(&o.server.Boot.Advertise, "boot-advertise", "", "the `HOST[:PORT]` at which they reach it, if that differs")
	flags.StringVar(&o.server.Agent.Listen, "agent-listen", "", "take calls from agents on this `HOST:PORT`")
	flags.StringVar(&o.server.Agent.Advertise, "agent-advertise", "", "the `HOST[:PORT]` at which they reach it, if that differs")
	dhcpFlags(flags, &o.server.DHCP)
	discoveryFlags(flags, &p.Discovery)
	flags.StringVar(&p.RamdiskDir, "ramdisk-dir", "", "`folder` that holds a folder for each ramdisk (default DATA-DIR/ramdisks)")
	flags.IntVar(&p.MaxDeploys, "max-deploys", 50, "how many hosts are provisioned at once")
	flags.DurationVar(&p.PowerPoll, "power-poll", time.Minute, "time between looks at each host's power")
	flags.DurationVar(&p.AgentIdle, "agent-idle", 10*time.Minute, "how long an agent with no work stays up")
	flags.StringVar(&o.pluginDir, "plugin-dir", "", "load the drivers named hostd-driver-SCHEME in this `folder`")
	flags.BoolVar(&o.fakeDriver, "enable-fake-driver", false, "accept fake://ID hosts, which do nothing")
	flags.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "the least `level` logged: debug, info, warn or error")
	showVersion := flags.Bool("version", false, "print the version")
	flags.Usage = func() {
		fmt.Printf("hostd provisions bare-metal servers. Use it with hostctl.\n\nUsage: hostd [flags]\n\n%s", flags.FlagUsages())
	}

	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		return o, errDone
	case err != nil:
		return o, err
	case *showVersion:
		fmt.Println("hostd", version.String())
		return o, errDone
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case p.DataDir == "":
		return o, errors.New("--data-dir cannot be empty")
	case (o.server.TLSCert == "") != (o.server.TLSKey == ""), o.server.TLSCert != "" && o.server.API.Listen == "":
		return o, errors.New("--tls-cert and --tls-key go together, and need --listen")
	case p.MaxDeploys < 1:
		return o, errors.New("--max-deploys must be at least 1")
	case p.PowerPoll < 10*time.Millisecond || p.AgentIdle < 10*time.Millisecond:
		return o, errors.New("--power-poll and --agent-idle must be at least 10ms")
	}
	if err := checkDiscovery(&o); err != nil {
		return o, err
	}
	p.DataDir, err = filepath.Abs(p.DataDir)
	return o, err
}
