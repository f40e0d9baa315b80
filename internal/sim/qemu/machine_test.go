//go:build linux

package qemu

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/machine"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// standIn replaces QEMU here; internal/e2e runs the real one. It obeys the power
// button, and outlives its standard input as QEMU does.
const standIn = `#!/bin/sh
echo "pid $$ args $*" >&2
while read -r line; do
	case $line in *system_powerdown*) exit ;; esac
done
exec sleep 600
`

func testConfig(t *testing.T) Config {
	t.Helper()
	tools := t.TempDir()
	c := Config{Dir: t.TempDir(), FirmwareDir: tools, Hardware: testHardware()}
	code, vars := c.withDefaults().firmware()
	expect.NoError(t, os.WriteFile(code, nil, 0o600))
	expect.NoError(t, os.WriteFile(vars, []byte("factory"), 0o600))
	expect.NoError(t, os.WriteFile(filepath.Join(tools, boards["amd64"].program), []byte(standIn), 0o700))
	t.Setenv("PATH", tools+":"+os.Getenv("PATH"))
	return c
}

func start(t *testing.T, c Config, boot machine.Boot) *Machine {
	t.Helper()
	m, err := New(c)
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, m.PowerOff()) })
	expect.NoError(t, m.PowerOn(boot))
	return m
}

func contents(path string) string {
	b, _ := os.ReadFile(path)
	return string(b)
}

// startedPID waits for the stand-in's nth start.
func startedPID(t *testing.T, c Config, n int) string {
	t.Helper()
	var found [][]string
	expect.Eventually(t, "QEMU has started", func() bool {
		found = regexp.MustCompile(`pid (\d+) args`).FindAllStringSubmatch(contents(c.files().ConsolePath()), -1)
		return len(found) >= n
	})
	return found[n-1][1]
}

func alive(pid string) bool {
	stat := contents("/proc/" + pid + "/stat")
	return stat != "" && !strings.Contains(stat, ") Z ")
}

func TestPower(t *testing.T) {
	c := testConfig(t)
	m := start(t, c, machine.Boot{})
	first := startedPID(t, c, 1)
	expect.NoError(t, m.PowerOn(machine.Boot{}))
	expect.NoError(t, m.PowerOff())
	if alive(first) || m.Power() != api.PowerOff {
		t.Fatalf("after PowerOff the process is alive: %v, and the power is %s", alive(first), m.Power())
	}

	expect.NoError(t, m.PowerOn(machine.Boot{}))
	if !alive(startedPID(t, c, 2)) || m.Power() != api.PowerOn {
		t.Fatal("the machine did not start again")
	}
	expect.NoError(t, m.PressPowerButton())
	expect.Eventually(t, "the guest has shut down", func() bool { return m.Power() == api.PowerOff })
	if console := contents(m.ConsolePath()); strings.Count(console, "pid ") != 2 || strings.Contains(console, "failed") {
		t.Errorf("want two starts and no failure on the console:\n%s", console)
	}
}

func TestQEMUDiesWithItsParent(t *testing.T) {
	if dir := os.Getenv("QEMU_TEST_DIR"); dir != "" {
		start(t, Config{Dir: dir, FirmwareDir: os.Getenv("QEMU_TEST_FIRMWARE")}, machine.Boot{})
		<-time.After(time.Minute)
		return
	}
	c := testConfig(t)
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "QEMU_TEST_DIR="+c.Dir, "QEMU_TEST_FIRMWARE="+c.FirmwareDir)
	expect.NoError(t, parent.Start())
	t.Cleanup(func() { _, _ = parent.Process.Kill(), parent.Wait() })
	pid := startedPID(t, c, 1)
	if !alive(pid) {
		t.Fatal("QEMU ended by itself")
	}
	expect.NoError(t, parent.Process.Kill())
	expect.Eventually(t, "QEMU has gone", func() bool { return !alive(pid) })
}

func TestVirtualCD(t *testing.T) {
	stalled := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/good":
			fmt.Fprint(w, "an ISO")
		case "/stalls":
			close(stalled)
			<-r.Context().Done()
		case "/hangs-up":
			panic(http.ErrAbortHandler)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	fromCD := func(path string) machine.Boot {
		return machine.Boot{Device: drivers.DeviceCD, MediaURL: server.URL + path}
	}

	t.Run("is fetched", func(t *testing.T) {
		c := testConfig(t)
		start(t, c, fromCD("/good"))
		startedPID(t, c, 1)
		if got := contents(c.mediaPath()); got != "an ISO" || !strings.Contains(contents(c.files().ConsolePath()), c.mediaPath()) {
			t.Errorf("the drive holds %q, and the console says %s", got, contents(c.files().ConsolePath()))
		}
	})
	for _, path := range []string{"/missing", "/hangs-up"} {
		t.Run("is passed over: "+path[1:], func(t *testing.T) {
			c := testConfig(t)
			start(t, c, fromCD(path))
			startedPID(t, c, 1)
			console := contents(c.files().ConsolePath())
			if !strings.Contains(console, "cannot boot from the virtual CD") || strings.Contains(console, "bootindex") || strings.Contains(console, path) {
				t.Errorf("want a boot from disk, and the reason without the URL:\n%s", console)
			}
		})
	}
	t.Run("does not hold up a power cut", func(t *testing.T) {
		c := testConfig(t)
		m := start(t, c, fromCD("/stalls"))
		<-stalled
		expect.NoError(t, m.PowerOff())
		if console := contents(c.files().ConsolePath()); console != "" {
			t.Errorf("the machine went on: %s", console)
		}
	})
}

func TestDisksAndVariablesLast(t *testing.T) {
	c := testConfig(t)
	m, err := New(c)
	expect.NoError(t, err)
	if got := contents(c.varsPath()); got != "factory" {
		t.Fatalf("the variables start as %q", got)
	}
	expect.NoError(t, os.WriteFile(c.varsPath(), []byte("changed"), 0o600))
	disk, err := os.OpenFile(m.DiskPaths()[1], os.O_RDWR, 0)
	expect.NoError(t, err)
	defer disk.Close()
	_, err = disk.WriteAt([]byte{7}, 5)
	expect.NoError(t, err)

	_, err = New(c)
	expect.NoError(t, err)
	b := []byte{0}
	_, err = disk.ReadAt(b, 5)
	expect.NoError(t, err)
	info, err := os.Stat(m.DiskPaths()[1])
	expect.NoError(t, err)
	if b[0] != 7 || info.Size() != 2<<30 || contents(c.varsPath()) != "changed" {
		t.Errorf("byte %d, size %d, variables %q", b[0], info.Size(), contents(c.varsPath()))
	}
}

func TestNewRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*testing.T, *Config){
		"qemu-system-x86 package":  func(t *testing.T, _ *Config) { t.Setenv("PATH", t.TempDir()) },
		"ovmf package":             func(_ *testing.T, c *Config) { c.SecureBoot = true },
		"qemu-efi-aarch64 package": func(_ *testing.T, c *Config) { c.Hardware.CPU.Arch = "arm64" },
		"amd64 or arm64":           func(_ *testing.T, c *Config) { c.Hardware.CPU.Arch = "riscv64" },
		"no tap device":            func(_ *testing.T, c *Config) { c.Tap = "absent0" },
		"in legacy mode":           func(_ *testing.T, c *Config) { c.SecureBoot, c.Hardware.BootMode = true, api.BootLegacy },
		"not a UUID":               func(_ *testing.T, c *Config) { c.Hardware.System.UUID = "1" },
		"not an Ethernet address":  func(_ *testing.T, c *Config) { c.Hardware.NICs[0].MAC = "1" },
		"whole sectors":            func(_ *testing.T, c *Config) { c.Hardware.Disks[1].SizeBytes += 512 },
		"use 512 or 4096":          func(_ *testing.T, c *Config) { c.Hardware.Disks[0].SectorSize = 520 },
		"at most 24":               func(_ *testing.T, c *Config) { c.Hardware.Disks = make([]api.Disk, 24) },
		"has 1 bytes": func(t *testing.T, c *Config) {
			expect.NoError(t, os.WriteFile(c.files().DiskPaths()[0], []byte{1}, 0o600))
		},
		"not a regular file": func(t *testing.T, c *Config) {
			expect.NoError(t, os.Symlink(filepath.Join(c.Dir, "elsewhere"), c.files().DiskPaths()[0]))
		},
	} {
		t.Run(want, func(t *testing.T) {
			c := testConfig(t)
			spoil(t, &c)
			if _, err := New(c); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
