package daemontest

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/fake"
	"github.com/hostd-project/hostd/drivers/redfish"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
	"github.com/hostd-project/hostd/server"
)

// Options change the daemon from one with the fake and Redfish drivers and
// boot and agent listeners on loopback.
type Options struct {
	// Drivers are registered too.
	Drivers   []drivers.Driver
	Configure func(*server.Config)
}

// Daemon runs until its test ends.
type Daemon struct {
	// Server is the API's socket, as unix://PATH.
	Server string
	// TCP is https://HOST:PORT, if the API listens there too.
	TCP string
	// Ironic is the URL of Ironic's API, if that is served.
	Ironic     string
	DataDir    string
	RamdiskDir string
}

// Start starts a daemon that logs to the test.
func Start(t testing.TB, o Options) *Daemon {
	t.Helper()
	// t.TempDir holds the test's name, which can be too long for a socket.
	dir, err := os.MkdirTemp("", "hostd")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	cfg := server.Config{Boot: server.Endpoint{Listen: "127.0.0.1:0"}, Agent: server.Endpoint{Listen: "127.0.0.1:0"}}
	cfg.Provisioner.DataDir, cfg.Provisioner.RamdiskDir = dir, filepath.Join(dir, "ramdisks")
	cfg.Provisioner.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	cfg.Provisioner.Images.Dial, cfg.Provisioner.DialOS = testtool.DialTestServer, testtool.DialTestServer
	cfg.Provisioner.Drivers, err = drivers.NewRegistry(append(o.Drivers, fake.New(), redfish.New())...)
	expect.NoError(t, err)
	if o.Configure != nil {
		o.Configure(&cfg)
	}
	s, err := server.Start(cfg)
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, s.Close()) })
	return &Daemon{Server: s.URL(), TCP: s.TCPURL(), Ironic: s.IronicURL(), DataDir: dir, RamdiskDir: cfg.Provisioner.RamdiskDir}
}
