//go:build peers

package ipmi

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// openIPMI is OpenIPMI's ipmi_sim, whose machine is a folder with a file for each setting.
type openIPMI struct {
	dir, address string
	login        api.Login
}

// startOpenIPMI adds the settings to those of the LAN channel.
func startOpenIPMI(t *testing.T, settings string) openIPMI {
	t.Helper()
	program := testtool.Need(t, "ipmi_sim")
	free := listen(t)
	port := free.LocalAddr().(*net.UDPAddr).Port
	o := openIPMI{t.TempDir(), "ipmi://" + free.LocalAddr().String(), api.Login{Username: "admin", Password: "0123456789"}}
	expect.NoError(t, os.CopyFS(o.dir, os.DirFS("testdata/openipmi")))
	config, err := os.ReadFile(filepath.Join(o.dir, "lan.conf"))
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(filepath.Join(o.dir, "lan.conf"), []byte(strings.Replace(string(config), "PORT", fmt.Sprint(port, "\n", settings), 1)), 0o600))
	expect.NoError(t, free.Close())

	cmd := exec.CommandContext(t.Context(), program, "-n", "-c", "lan.conf", "-f", "bmc.emu", "-s", ".")
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = o.dir, t.Output(), t.Output(), time.Second
	expect.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	expect.Eventually(t, "ipmi_sim answers", func() bool {
		return !api.HasCode(open(t, quick, o.address, o.login).CheckLogin(t.Context()), api.CodeBMCUnreachable)
	})
	return o
}

func (o openIPMI) setting(name string) string {
	value, _ := os.ReadFile(filepath.Join(o.dir, name))
	return strings.TrimSpace(string(value))
}

func TestPeerOpenIPMI(t *testing.T) {
	o := startOpenIPMI(t, "")
	m, ctx := open(t, quick, o.address, o.login), t.Context()
	id, err := m.Identify(ctx)
	expect.NoError(t, err)
	expect.Equal(t, "identity", id.Hardware, api.System{Manufacturer: "Acme", Model: "R100", Serial: "SN42", UUID: "00112233-4455-4677-8899-aabbccddeeff"})
	expect.Equal(t, "cipher suite", m.suite.Load(), 3)

	for device, want := range map[drivers.Device]string{drivers.DeviceNetwork: "pxe", drivers.DeviceDisk: "default", drivers.DeviceCD: "cdrom", drivers.DeviceSetup: "bios"} {
		expect.NoError(t, m.SetBoot(ctx, drivers.Boot{Device: device}))
		expect.Equal(t, "boot", o.setting("boot"), want)
	}
	expect.NoError(t, m.SetPower(ctx, api.PowerOn))
	expect.Equal(t, "power", o.setting("power"), "1")
	expect.NoError(t, m.Shutdown(ctx))
	expect.Equal(t, "shutdown", o.setting("shutdown"), "1")
	expect.NoError(t, m.SetPower(ctx, api.PowerOff))
	expect.Equal(t, "power", o.setting("power"), "0")

	expect.NoError(t, m.ChangePassword(ctx, "sixteen-bytes-ok")) // ipmi_sim cuts a longer one short
	expect.Code(t, m.CheckLogin(ctx), api.CodeCredentialsRejected, "rejected")
	m = open(t, quick, o.address, api.Login{Username: "admin", Password: "sixteen-bytes-ok"})
	for range 200 { // more than it has sessions
		expect.NoError(t, m.CheckLogin(ctx))
	}
}

func TestPeerOpenIPMIEventLogAndLocator(t *testing.T) {
	o := startOpenIPMI(t, "")
	m := open(t, quick, o.address, o.login)
	log, err := m.EventLog(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "entries", len(log), 2)
	expect.Text(t, fmt.Sprint(log), "Critical Memory sensor 0x07: Uncorrectable ECC", "type 0xe1: 01 02 03")
	for on, interval := range map[bool]string{true: "255 1", false: "0 0"} {
		expect.NoError(t, m.SetLocator(t.Context(), on))
		expect.Equal(t, "identify", o.setting("identify"), interval)
	}
}

func TestPeerOpenIPMIWithABMCKey(t *testing.T) {
	const key = "a-key-for-the-bmc"
	o := startOpenIPMI(t, `bmc_key "`+key+`"`)
	expect.Code(t, open(t, quick, o.address, o.login).CheckLogin(t.Context()), api.CodeBMCRefused, "Kg")
	expect.NoError(t, openWithKey(t, o.address, o.login, key).SetPower(t.Context(), api.PowerOn))
	expect.Equal(t, "power", o.setting("power"), "1")
}

func TestPeerIpmitool(t *testing.T) {
	program := testtool.Need(t, "ipmitool")
	h := host(t)
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(h.IPMI, "ipmi://"))
	command := func(ctx context.Context, password api.Secret, words string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, program, strings.Fields("-I lanplus -E -U admin -H 127.0.0.1 -p "+port+" "+words)...)
		cmd.Env = append(os.Environ(), "IPMI_PASSWORD="+password.Reveal())
		return cmd
	}
	says := func(words, want string) {
		t.Helper()
		out, err := command(t.Context(), h.Login().Password, words).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("ipmitool %s: want %q, got %v\n%s", words, want, err, out)
		}
	}
	says("-C 3 power status", "is off")
	says("-C 17 fru print 0", h.Hardware().System.Serial)
	says("mc guid smbios", h.Hardware().System.UUID)
	expect.NoError(t, h.AddEvent(bmc.Event{Message: "bad memory"}))
	says("sel list", "Uncorrectable ECC")
	says("chassis identify force", "indefinite")
	expect.Equal(t, "the light", h.Locator(), true)
	says("chassis bootdev cdrom options=persistent,efiboot", "cdrom")
	says("raw 0 8 5 0xe0 0x14 0 0 0", "")
	expect.Equal(t, "override", h.Override(), bmc.Override{Device: drivers.DeviceCD, Mode: api.BootUEFI, Span: bmc.Continuous})
	says("chassis bootparam get 5", "EFI boot")
	says("power on", "Up/On")
	expect.Equal(t, "power", h.Power(), api.PowerOn)
	says("user set password 2 changed", "successful")
	expect.Equal(t, "password", h.Login().Password.Reveal(), "changed")
	says("power off", "Down/Off")

	if command(t.Context(), "wrong", "power on").Run() == nil {
		t.Error("a wrong password works")
	}
	expect.Eventually(t, "the failure is counted", func() bool { return h.Counters().FailedLogins == 1 })

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	sol := command(ctx, h.Login().Password, "sol activate")
	keys, err := sol.StdinPipe()
	expect.NoError(t, err)
	_, err = io.WriteString(keys, "hello")
	expect.NoError(t, err)
	expect.NoError(t, sol.Start())
	expect.Eventually(t, "the keys arrive", func() bool {
		console, _ := os.ReadFile(h.Console)
		return strings.Contains(string(console), "hello")
	})
	cancel()
	_ = sol.Wait()
}
