package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// patience bounds every wait for something that takes well under a second.
const patience = 90 * time.Second

var (
	binDir string
	home   = api.Scope{Tenant: api.Default, Namespace: api.Default}
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "hostd-bin")
	if err != nil {
		panic(err)
	}
	binDir = dir
	// The settings of a hostd that is installed here could turn DHCP on.
	_ = os.Setenv("HOSTD_CONFIG", os.DevNull)
	build := exec.Command("go", "build", "-trimpath", "-tags=grpcnotrace", "-o", dir+"/", "../../cmd/hostd", "../../cmd/hostctl")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	code := 1
	if out, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build the programs: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

var nextPort atomic.Int32

// freePort returns a loopback address that stays free across a restart: it is
// below the range that the kernel hands out by itself.
func freePort(t testing.TB) string {
	t.Helper()
	nextPort.CompareAndSwap(0, int32(10000+rand.IntN(20000)))
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", nextPort.Add(1))
		if l, err := net.Listen("tcp", address); err == nil {
			_ = l.Close()
			return address
		}
	}
	t.Fatal("no free port")
	return ""
}

// daemon is a real hostd process.
type daemon struct {
	t   testing.TB
	dir string
	// boot and agent are its listeners' addresses.
	boot, agent string
	// bin is the folder of its hostd and hostctl.
	bin string
	// flags are added at each start.
	flags  []string
	client *client.Client
	cmd    *exec.Cmd
	exited chan struct{}
}

// newDaemon prepares a daemon, which start starts and the test's end stops.
func newDaemon(t testing.TB, flags ...string) *daemon {
	t.Helper()
	dir, err := os.MkdirTemp("", "hostd") // short enough for a socket
	check(t, err)
	d := &daemon{t: t, dir: dir, bin: binDir, boot: freePort(t), agent: freePort(t), flags: flags}
	if d.client, err = client.New(client.Config{Server: d.server()}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		d.client.Close()
		d.stop()
		if t.Failed() {
			t.Logf("hostd's log:\n%s", d.log())
		}
		_ = os.RemoveAll(dir)
	})
	return d
}

func (d *daemon) server() string { return "unix://" + filepath.Join(d.dir, "hostd.sock") }

func (d *daemon) log() string {
	text, _ := os.ReadFile(filepath.Join(d.dir, "hostd.log"))
	return string(text)
}

func (d *daemon) start() {
	d.t.Helper()
	log, err := os.OpenFile(filepath.Join(d.dir, "hostd.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	check(d.t, err)
	defer log.Close()
	args := append([]string{"--data-dir", d.dir, "--boot-listen", d.boot, "--agent-listen", d.agent}, d.flags...)
	cmd, exited := exec.Command(filepath.Join(d.bin, "hostd"), args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(d.t, cmd.Start())
	d.cmd, d.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	eventually(d.t, "hostd answers", func() bool {
		select {
		case <-exited:
			d.t.Fatalf("hostd has exited: %v", cmd.ProcessState)
		default:
		}
		conn, err := net.Dial("unix", strings.TrimPrefix(d.server(), "unix://"))
		return err == nil && conn.Close() == nil
	})
}

// kill is kill -9.
func (d *daemon) kill() {
	_ = d.cmd.Process.Kill()
	<-d.exited
	d.cmd = nil
}

// stop is SIGTERM, which must end the daemon cleanly.
func (d *daemon) stop() {
	if d.cmd == nil {
		return
	}
	_ = d.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-d.exited:
		if !d.cmd.ProcessState.Success() {
			d.t.Errorf("hostd ended with %v", d.cmd.ProcessState)
		}
		d.cmd = nil
	case <-time.After(patience):
		d.t.Error("hostd did not stop on SIGTERM")
		d.kill()
	}
}

// ran is a finished hostctl.
type ran struct {
	stdout, stderr string
	code           int
}

// try runs hostctl.
func (d *daemon) try(args ...string) ran {
	d.t.Helper()
	// Long enough for a QEMU machine to boot under emulation.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(d.bin, "hostctl"), args...)
	cmd.Env = append(os.Environ(), "HOSTCTL_SERVER="+d.server())
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		d.t.Fatal(err)
	}
	return ran{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ctl runs hostctl, which must succeed, and returns its output.
func (d *daemon) ctl(args ...string) string {
	d.t.Helper()
	return d.expect(0, "", args...).stdout
}

// expect runs hostctl, which must exit with the code and say the text.
func (d *daemon) expect(code int, text string, args ...string) ran {
	d.t.Helper()
	r := d.try(args...)
	if r.code != code || !strings.Contains(r.stdout+r.stderr, text) {
		d.t.Fatalf("hostctl %s: want exit code %d and %q, got %d:\n%s%s", strings.Join(args, " "), code, text, r.code, r.stdout, r.stderr)
	}
	return r
}

func (d *daemon) host(name string) api.Host {
	d.t.Helper()
	return must(d.client.Hosts(home).Get(d.t.Context(), name))(d.t)
}

func (d *daemon) events(name string) (events []api.Event) {
	d.t.Helper()
	for e, err := range d.client.Hosts(home).Events(d.t.Context(), name, client.HistoryOptions{}) {
		events = append(events, must(e, err)(d.t))
	}
	return events
}

// must unwraps a result: must(f())(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

var check, eventually = expect.NoError, expect.Eventually
