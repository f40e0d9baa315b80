package plugin

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/fake"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

const password = "s3cret&pass-word"

func folder(t *testing.T) string {
	dir := t.TempDir()
	expect.NoError(t, os.Chmod(dir, 0o700))
	return dir
}

func install(t *testing.T, dir, scheme, script string) string {
	t.Helper()
	path := filepath.Join(dir, prefix+scheme)
	expect.NoError(t, os.WriteFile(path, []byte(script), 0o700))
	return path
}

// scripted returns a machine whose plugin answers every call with the shell commands.
func scripted(t *testing.T, commands string) (*machine, string) {
	t.Helper()
	dir := folder(t)
	d, err := New(t.Context(), install(t, dir, "x", "#!/bin/sh\nread -r request\ncd '"+dir+"'\n"+
		`case $request in *'"describe"'*) echo '{"protocol":1,"capabilities":["power","identify","virtual-media","later"]}'; exit; esac`+"\n"+commands))
	expect.NoError(t, err)
	m, err := d.Open(drivers.Target{Address: &url.URL{Scheme: "x", Host: "h"}, Login: api.Login{Username: "u", Password: password}})
	expect.NoError(t, err)
	return m.(*machine), dir
}

func TestLoadLeavesOutWhatCannotBeUsed(t *testing.T) {
	dir := folder(t)
	says := func(reply string) string { return "#!/bin/sh\necho '" + reply + "'" }
	good := says(`{"protocol":1,"capabilities":["power"]}`)
	install(t, dir, "good", good)
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "README"), nil, 0o600))
	expect.NoError(t, os.Chmod(install(t, dir, "open", good), 0o757))
	expect.NoError(t, os.Chmod(install(t, dir, "plain", good), 0o600))
	shared := folder(t)
	expect.NoError(t, os.Symlink(install(t, shared, "linked", good), filepath.Join(dir, prefix+"linked")))
	expect.NoError(t, os.Chmod(shared, 0o777))
	install(t, dir, "fake", good)
	install(t, dir, "good.bak", good)
	install(t, dir, "new", says(`{"protocol":2,"capabilities":["power"]}`))
	install(t, dir, "vague", says(`{}`))
	install(t, dir, "idle", says(`{"protocol":1}`))
	install(t, dir, "crash", "#!/bin/sh\necho no such module >&2; exit 3")
	install(t, dir, "junk", "junk")
	reasons := map[string]string{
		"open": "writable by others", "linked": "writable by others", "plain": "not an executable", "fake": "built-in",
		"good.bak": "lower-case letters", "new": "upgrade hostd", "vague": "must answer describe", "idle": "must list",
		"crash": "exit status 3; stderr: no such module", "junk": "cannot be started",
	}

	var log bytes.Buffer
	loaded, err := Load(t.Context(), dir, []drivers.Driver{fake.New()}, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError})))
	if err != nil || len(loaded) != 1 || loaded[0].Name() != "good" {
		t.Fatalf("loaded %v, %v\n%s", loaded, err, &log)
	}
	for scheme, reason := range reasons {
		_, line, _ := strings.Cut(log.String(), prefix+scheme+" error=")
		if line, _, _ = strings.Cut(line, "\n"); !strings.Contains(line, reason) {
			t.Errorf("%s is left out for %q, want %q", scheme, line, reason)
		}
	}
	if _, err := Load(t.Context(), dir+"/none", nil, slog.Default()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing folder: %v", err)
	}
}

func TestFailuresAreTypedAndHoldNoSecret(t *testing.T) {
	for _, c := range []struct {
		commands string
		code     api.Code
		text     string
	}{
		{`echo '{"error":{"code":"BMCBusy","message":"wait, ` + password + `"}}'`, api.CodeBMCBusy, "wait, [hidden]"},
		{`echo '{"error":{"code":"Gone"}}'; exit 1`, api.CodeGone, "Gone"},
		{`echo '{"error":{"code":"AgentLost","message":"m"}}'`, api.CodeBMCRefused, "do not have: AgentLost"},
		{`echo '{"error":"oops"}'`, api.CodeBMCRefused, "oops"},
		{`echo '{"power":"on"}'; echo "$request" >&2; exit 2`, api.CodeBMCRefused, `"password":"[hidden]"`},
		{`echo Basic dTpzM2NyZXQmcGFzcy13b3Jk >&2; exit 2`, api.CodeBMCRefused, "Basic [hidden]"},
		{`printf '\033[2J%s' "$request"`, api.CodeBMCRefused, "not one JSON object"},
		{`echo '{"power":"on"} {}'`, api.CodeBMCRefused, "not one JSON object"},
		{`echo null`, api.CodeBMCRefused, "not one JSON object"},
		{`true`, api.CodeBMCRefused, "not one JSON object"},
		{`echo '{"power":1}'`, api.CodeBMCRefused, "does not follow the protocol"},
		{`echo '{"power":"ON"}'`, api.CodeBMCRefused, "on, off or unknown"},
		{`yes`, api.CodeBMCRefused, "more than 1 MiB"},
		{`yes >&2`, api.CodeBMCRefused, "more than 1 MiB"},
	} {
		m, _ := scripted(t, c.commands)
		_, err := m.Power(t.Context())
		if !api.HasCode(err, c.code) || !strings.Contains(err.Error(), c.text) || strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), "\033") {
			t.Errorf("%s: got %#v, want %s with %q", c.commands, err, c.code, c.text)
		}
	}
}

func TestSecretsTravelOnStdinOnly(t *testing.T) {
	t.Setenv("HOSTD_TOKEN", "of-the-daemon")
	m, dir := scripted(t, `{ echo "$# arguments"; env; } >seen; echo "$request" >stdin
		case $request in *insert-media*) echo "$request" >&2; exit 1; esac
		echo '{"power":"on","system":{"model":"a `+password+`"}}'`)
	id, err := m.Identify(t.Context())
	if err != nil || id.Hardware.Model != "a [hidden]" {
		t.Errorf("identity %+v, %v", id, err)
	}
	if err := m.InsertMedia(t.Context(), "http://h/boot/0123456789abcdef/boot.iso"); err == nil || strings.Contains(err.Error(), "0123456789") {
		t.Errorf("a failed insert: %v", err)
	}
	seen, _ := os.ReadFile(filepath.Join(dir, "seen"))
	stdin, _ := os.ReadFile(filepath.Join(dir, "stdin"))
	if !bytes.HasPrefix(seen, []byte("0 arguments")) || bytes.Contains(seen, []byte(password)) ||
		bytes.Contains(seen, []byte("of-the-daemon")) || !bytes.Contains(stdin, []byte(password)) {
		t.Errorf("the plugin saw:\n%s\nand read:\n%s", seen, stdin)
	}
}

// The child holds a named pipe open, so the end of that pipe is its death.
func TestNoChildOutlivesACall(t *testing.T) {
	for name, c := range map[string]struct {
		then string
		want api.Code
	}{
		"the plugin answers": {then: `echo '{"power":"on"}'`},
		"it is cancelled":    {then: "wait", want: api.CodeUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			m, dir := scripted(t, "trap '' TERM; exec 3>alive; sleep 600 & echo >&3; "+c.then)
			expect.NoError(t, exec.Command("mkfifo", filepath.Join(dir, "alive")).Run())
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			result := make(chan error, 1)
			go func() {
				_, err := m.Power(ctx)
				result <- err
			}()
			alive, err := os.Open(filepath.Join(dir, "alive"))
			expect.NoError(t, err)
			defer alive.Close()
			_ = alive.SetReadDeadline(time.Now().Add(time.Minute))
			_, err = alive.Read(make([]byte, 1))
			expect.NoError(t, err)
			if c.want != "" {
				cancel()
			}
			if _, err := io.ReadAll(alive); err != nil {
				t.Fatalf("the child lives on: %v", err)
			}
			if err := <-result; (err != nil || c.want != "") && !api.HasCode(err, c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestAChildThatLeavesTheGroupDoesNotHoldACallUp(t *testing.T) {
	testtool.Need(t, "setsid")
	m, dir := scripted(t, `mkfifo left; setsid sh -c 'echo $$ >left; exec sleep 600' & cat left >pid; echo '{"power":"on"}'`)
	power, err := m.Power(t.Context())
	if power != api.PowerOn || err != nil {
		t.Errorf("got %s, %v", power, err)
	}
	pid, _ := os.ReadFile(filepath.Join(dir, "pid"))
	expect.NoError(t, exec.Command("sh", "-c", "kill "+string(pid)).Run())
}

func TestDeadlines(t *testing.T) {
	m, _ := scripted(t, "sleep 600")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := m.Power(ctx); err == nil || api.AsError(err).Code.Class() != api.ClassTransient {
		t.Errorf("a plugin that hangs: %v", err)
	}

	m, _ = scripted(t, `echo '{"power":"off"}'`)
	ctx, cancel = context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := m.SetPower(ctx, api.PowerOn); err == nil || api.AsError(err).Code.Class() != api.ClassTransient {
		t.Errorf("a switch that has no effect: %v", err)
	}
}

func TestAPluginIsCheckedAtEachCall(t *testing.T) {
	m, _ := scripted(t, `echo '{"power":"on"}'`)
	expect.Code(t, m.Shutdown(t.Context()), api.CodeUnsupported)
	path := string(m.driver.program)
	expect.NoError(t, os.Chmod(path, 0o777))
	_, err := m.Power(t.Context())
	expect.Code(t, err, api.CodeInvalid, "writable by others")
	expect.NoError(t, os.Remove(path))
	_, err = m.Power(t.Context())
	expect.Code(t, err, api.CodeMissing)
}

func TestOnlyAPluginThatOffersSetupIsAskedForIt(t *testing.T) {
	m, dir := scripted(t, `echo "$request" >asked; echo '{}'`)
	m.driver.about.Capabilities = append(m.driver.about.Capabilities, canBootDevice)
	expect.NoError(t, m.SetBoot(t.Context(), drivers.Boot{Device: drivers.DeviceCD}))
	expect.Code(t, m.SetBoot(t.Context(), drivers.Boot{Device: drivers.DeviceSetup}), api.CodeUnsupported, "boot-setup")
	m.driver.about.Capabilities = append(m.driver.about.Capabilities, canBootSetup)
	expect.NoError(t, m.SetBoot(t.Context(), drivers.Boot{Device: drivers.DeviceSetup}))
	asked, err := os.ReadFile(filepath.Join(dir, "asked"))
	expect.NoError(t, err)
	expect.Equal(t, "the request names the device", bytes.Contains(asked, []byte(`"device":"setup"`)), true)
}
