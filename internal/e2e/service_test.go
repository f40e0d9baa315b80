package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hostd-project/hostd/internal/sim"
)

// configure writes the daemon's config file, and returns its path.
func (d *daemon) configure(format string, args ...any) string {
	path := filepath.Join(d.dir, "hostd.yaml")
	check(d.t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

// fakeSystemd returns a function that waits for a notification, passing over others.
func fakeSystemd(t *testing.T, dir string) func(prefix string) {
	path := filepath.Join(dir, "notify")
	conn := must(net.ListenPacket("unixgram", path))(t)
	t.Cleanup(func() { _ = conn.Close() })
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "2000000")
	return func(prefix string) {
		t.Helper()
		check(t, conn.SetDeadline(time.Now().Add(patience)))
		for buffer := make([]byte, 256); ; {
			n, _, err := conn.ReadFrom(buffer)
			if err != nil {
				t.Fatalf("waiting for %s: %v", prefix, err)
			}
			if strings.HasPrefix(string(buffer[:n]), prefix) {
				return
			}
		}
	}
}

func TestServiceReloadsAndNotifies(t *testing.T) {
	d, listen := newDaemon(t), freePort(t)
	const base = "log-format: json\nlisten: %s\n"
	d.flags = []string{"--config", d.configure(base+"log-level: error\n", listen)}
	await := fakeSystemd(t, d.dir)
	d.start()
	await("READY=1")
	await("WATCHDOG=1")
	served := func() string {
		conn := must(tls.Dial("tcp", listen, &tls.Config{InsecureSkipVerify: true}))(t) //nolint:gosec // only compared
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.String()
	}
	reload := func(more string) {
		d.configure(base+"%s", listen, more)
		check(t, d.cmd.Process.Signal(syscall.SIGHUP))
		await("RELOADING=1\nMONOTONIC_USEC=")
		await("READY=1")
	}
	first := served()

	// A bad certificate holds the level back, and a bad level the certificate.
	cert := filepath.Join(d.dir, "api-cert.pem")
	check(t, os.WriteFile(cert, []byte("half a file"), 0o600))
	reload("log-level: info\n")
	check(t, os.Remove(cert))
	reload("log-level: loud\n")
	if log := d.log(); served() != first || strings.Count(log, "old settings stay") != 2 || strings.Contains(log, "INFO") || !strings.Contains(log, "hostd.yaml:3") {
		t.Fatal("a reload that failed has changed something, or does not say why")
	}
	reload("log-level: info\nmax-deploys: 3\n")
	if log := d.log(); served() == first || !strings.Contains(log, `"msg":"reloaded"`) || !strings.Contains(log, `"keys":["max-deploys"]`) {
		t.Error("want a new certificate, the new level, and a word about the key that needs a restart")
	}
	check(t, d.cmd.Process.Signal(syscall.SIGTERM))
	await("STOPPING=1")
	<-d.exited
	for line := range strings.Lines(d.log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestServiceStopsPastWhatHangs(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "none")...)
	s.fault(h, hangBMC("all"))
	s.ctl(s.provision(h, "--yes")...)
	eventually(t, "a call hangs", func() bool { return h.Counters().HungCalls > 0 })
	for address, network := range map[string]string{s.boot: "tcp", s.agent: "tcp", filepath.Join(s.dir, "hostd.sock"): "unix"} {
		conn := must(net.Dial(network, address))(t)
		defer conn.Close()
		if address != s.agent { // which is left in its handshake
			must(io.WriteString(conn, "POST /v1/tenants HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{"))(t)
		}
	}
	began := time.Now()
	s.stop()
	took := time.Since(began)
	if t.Logf("stopped in %v", took); took > 5*time.Second {
		t.Error("that is over 5 s")
	}
	s.fault(h, sim.Faults{})
	s.start()
	s.ctl("host", "wait", h.Name, "--for", "provisioned", "--wait-timeout", patience.String())
	if !s.holdsImage(h.Disks[0]) {
		t.Error("the disk does not hold the image")
	}
}

func TestServiceStopsPastAReloadThatHangs(t *testing.T) {
	t.Parallel()
	d := newDaemon(t)
	config := d.configure("")
	d.flags = []string{"--config", config}
	d.start()
	check(t, os.Remove(config))
	check(t, syscall.Mkfifo(config, 0o600))
	check(t, d.cmd.Process.Signal(syscall.SIGHUP))
	var silent *os.File
	eventually(t, "hostd reads the file", func() bool {
		silent, _ = os.OpenFile(config, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return silent != nil
	})
	defer silent.Close()
	if d.stop(); !strings.Contains(d.log(), "work that has not ended") {
		t.Error("hostd did not say that it gave up waiting")
	}
}

func TestServiceMetrics(t *testing.T) {
	t.Parallel()
	address := freePort(t)
	s := startSite(t, sim.Config{Hosts: 2}, "--metrics-listen", address, "--listen", freePort(t))
	get := func(path string, status int) string {
		response := must(http.Get("http://" + address + path))(t) //nolint:bodyclose // on the next line
		defer response.Body.Close()
		if response.StatusCode != status {
			t.Errorf("%s: %s", path, response.Status)
		}
		return string(must(io.ReadAll(response.Body))(t))
	}
	good, locked := s.rack.Hosts[0], s.rack.Hosts[1]
	s.ctl(s.add(good)...)
	s.ctl(s.provision(good, "--yes", "--wait")...)
	s.expect(1, "CredentialsRejected", s.add(locked, "--username", "nobody")...)
	s.expect(3, "", "host", "delete", good.Name, "--force", "--yes", "--wait")

	get("/readyz", http.StatusOK)
	get("/v1/tenants", http.StatusNotFound)
	page := get("/metrics", http.StatusOK)
	for _, want := range []string{
		`hosts{state="registering"} 1`, `hosts{state="provisioned"} 0`, `hosts{state="quarantined"} 0`, `hosts_halted 1`,
		`step_duration_seconds_count{step="write-image"} 1`, `bmc_call_duration_seconds_count{driver="redfish"} [1-9]\d+`,
		`bmc_errors_total{code="CredentialsRejected",driver="redfish"} 1`, `cleanup_steps_skipped_total{kind="Host"} [1-9]`,
		`cleanup_steps_skipped_total{kind="Claim"} 0`, `store_commit_duration_seconds_count [1-9]\d+`, `store_commit_errors_total 0`,
	} {
		if !regexp.MustCompile("\nhostd_" + want + "\n").MatchString(page) {
			t.Errorf("no hostd_%s", want)
		}
	}
	if strings.Contains(page, good.Name) || strings.Contains(page, locked.Name) {
		t.Error("a metric names a host")
	}
	for _, file := range []string{"../../examples/prometheus/alerts.yml", "../../docs/monitoring.md"} {
		names := regexp.MustCompile(`hostd_\w+`).FindAllString(string(must(os.ReadFile(file))(t)), -1)
		for _, name := range names {
			if !regexp.MustCompile("\n(# TYPE )?" + name + "[ {]").MatchString(page) {
				t.Errorf("%s names %s, which does not exist", file, name)
			}
		}
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
	}
	if t.Failed() {
		t.Log(regexp.MustCompile(`(?m)^(#|go_|process_|.*_bucket).*\n`).ReplaceAllString(page, ""))
	}
}

func TestServiceCheck(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Config{})
	files := func() (all string) {
		check(t, filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, _ error) error {
			info := must(os.Lstat(path))(t)
			all += fmt.Sprintln(path, info.Mode(), info.Size(), info.ModTime())
			return nil
		}))
		return all
	}
	expect := func(more string, code int, patterns ...string) {
		t.Helper()
		config := s.configure("data-dir: %s\nboot-listen: %s\nagent-listen: %s\n%s", s.dir, s.boot, s.agent, more)
		before := files()
		cmd := exec.Command(filepath.Join(binDir, "hostd"), "check", "--config", config)
		out, _ := cmd.CombinedOutput()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).Match(out) || cmd.ProcessState.ExitCode() != code {
				t.Errorf("want exit code %d and %s, got %v:\n%s", code, pattern, cmd.ProcessState, out)
			}
		}
		if files() != before {
			t.Error("the check has changed the data folder")
		}
	}
	expect("", 0, "ok +daemon +not running", "ok +boot-listen .* is free", "ok +ramdisk")
	expect("listen: "+s.boot, 1, "FIX +boot-listen .*hostd.yaml:2: .*in use")
	s.start()
	expect("", 0, "ok +daemon +running and ready", "ok +boot-listen .* served by the running hostd")
	s.stop()

	taken := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer taken.Close()
	key := filepath.Join(s.dir, "seal.key")
	check(t, os.Chmod(key, 0o644))
	expect("listen: "+taken.Addr().String()+"\ndhcp: proxy\ndhcp-interface: absent0\nramdisk-dir: /absent\nplugin-dir: /absent\nlog-levl: x\ntls-cert: /absent\ntls-key: /absent", 1,
		"FIX +listen .*hostd.yaml:4: .*in use; pick another port", "FIX +dhcp .*hostd.yaml:6: .*absent0", "FIX +ramdisk .*ramdisk build",
		"FIX +plugins", "FIX +settings .*hostd.yaml:9: .*log-level", "FIX +data folder .*chmod 600", "FIX +certificate", "7 to fix")
	check(t, os.Remove(key))
	expect("", 1, "FIX +key .*seal.key is missing")
}

func TestHostctlCarriesNoDaemon(t *testing.T) {
	t.Parallel()
	deps := string(must(exec.Command("go", "list", "-deps", "../../cmd/hostctl").Output())(t))
	for _, heavy := range []string{"prometheus", "protobuf", "md2man"} {
		if strings.Contains(deps, heavy) {
			t.Errorf("hostctl imports %s, and would start more slowly", heavy)
		}
	}
}
