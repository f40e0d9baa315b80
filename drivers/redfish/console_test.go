package redfish

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// attached is a console that has been asked for.
type attached struct {
	t      *testing.T
	keys   io.Writer
	detach func()
	ended  chan error

	mu     sync.Mutex
	open   bool
	screen strings.Builder
}

func (a *attached) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open = true
	return a.screen.Write(p)
}

// shows waits for the console to be open with a text on its screen, and returns all of that.
func (a *attached) shows(text string) (screen string) {
	a.t.Helper()
	expect.Eventually(a.t, "the console shows "+text, func() bool {
		if len(a.ended) > 0 {
			a.t.Fatalf("the console ended with %v after %q", <-a.ended, screen)
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		screen = a.screen.String()
		return a.open && strings.Contains(screen, text)
	})
	return screen
}

func (a *attached) press(keys string) {
	_, err := io.WriteString(a.keys, keys)
	expect.NoError(a.t, err)
}

func (r *rig) attach() *attached {
	ctx, detach := context.WithCancel(r.Context())
	keys, typed := io.Pipe()
	r.Cleanup(func() { _ = typed.Close() })
	h, a := r.open(), &attached{t: r.T, keys: typed, detach: detach, ended: make(chan error, 1)}
	go func() { a.ended <- h.Console(ctx, keys, a) }()
	return a
}

func TestConsoleBySSH(t *testing.T) {
	for profile, leave := range map[bmc.Profile]string{
		"": "\r~.", "openbmc": "\r~.", "dell": "\x1c", "hpe": "\x1b(", "lenovo": "\x1b(", "supermicro": "\r\x1bT", "cisco": "\x18",
	} {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			r := newVendorRig(t, profile)
			ways, err := r.open().ConsoleWays(t.Context())
			r.must(err)
			expect.Equal(t, "a command line is behind it", ways[0].Shell, profile != "" && profile != "openbmc")

			a := r.attach()
			expect.Equal(t, "what is shown of the BMC's own words", strings.TrimSpace(a.shows("")), "")
			a.press("root\r")
			a.shows("root\r")
			if ways[0].Shell {
				r.fails(<-r.attach().ended, api.CodeBMCRefused, "did not start the console", "The serial port is in use.")
			}
			a.press(leave)
			r.must(<-a.ended)
			typed, err := os.ReadFile(r.console)
			r.must(err)
			expect.Equal(t, "what reached the machine", string(typed), "root\r"+leave)
		})
	}
}

func TestConsolePasswordIsSentOnceAndOnlyToATrustedKey(t *testing.T) {
	for _, profile := range []bmc.Profile{"dell", "hpe", "lenovo"} { // a question, a password, and both
		r := newVendorRig(t, profile)
		r.bmc.SetFaults(bmc.Faults{SSHDenied: true})
		r.fails(<-r.attach().ended, api.CodeCredentialsRejected, "may use SSH")
		expect.Equal(t, "failed logins", r.bmc.Counters().FailedLogins, 1)

		r.target.TrustSSHKey = func(_ context.Context, key string) error { return api.Errorf(api.CodeCertificateChanged, "%s", key) }
		r.fails(<-r.attach().ended, api.CodeCertificateChanged, r.bmc.SSHHostKey())
		r.target.TrustSSHKey = nil
		r.fails(<-r.attach().ended, api.CodeCertificateInvalid)
		expect.Equal(t, "failed logins", r.bmc.Counters().FailedLogins, 1)
	}
}

func TestConsoleSaysWhatToSwitchOn(t *testing.T) {
	for _, profile := range append(bmc.Profiles(), "") {
		r := newVendorRig(t, profile)
		r.bmc.SetFaults(bmc.Faults{NoSSH: true})
		_, err := r.open().ConsoleWays(t.Context())
		r.fails(err, api.CodeNotConfigured, "turn on IPMI over LAN")
		expect.Equal(t, string(profile)+" is told of SSH", strings.HasSuffix(err.Error(), "or SSH"), profile != "ami")
	}
}

func TestConsoleWaysNeedAPermit(t *testing.T) {
	r := newRig(t, edit("/Systems/1", func(d doc) { d["SerialConsole"].(doc)["IPMI"] = doc{"ServiceEnabled": true} }),
		edit("/NetworkProtocol", func(d doc) { d["IPMI"].(doc)["ProtocolEnabled"] = true }))
	var deposed atomic.Bool
	r.target.Permit = func() error {
		if deposed.Load() {
			return api.Errorf(api.CodeUnavailable, "this daemon no longer leads")
		}
		return nil
	}
	ways, err := r.open().ConsoleWays(t.Context())
	r.must(err)
	expect.Equal(t, "ways", len(ways), 2)
	deposed.Store(true)
	for _, way := range ways {
		expect.Text(t, fmt.Sprint(way.Console.Console(t.Context(), http.NoBody, io.Discard)), "no longer leads")
	}
}

// choice spells the routes that a rig's BMC leads to, or the error. It dials none of them.
func (r *rig) choice(adjust func(*address)) string {
	h := r.open()
	defer h.wire.hangUp()
	sys, err := h.system(r.Context())
	r.must(err)
	facts, err := h.readConsoleFacts(r.Context(), sys)
	r.must(err)
	a := h.wire.address
	adjust(&a)
	routes, err := facts.routes(a)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(routes)
}

func onStandardPort(a *address) { a.port = "443" }

func TestConsoleChoice(t *testing.T) {
	const both = `{"IPMI":{"ProtocolEnabled":true},"SSH":{"ProtocolEnabled":"true","Port":2222},"HostName":"other.invalid"}`
	for name, c := range map[string]struct {
		profile                      bmc.Profile
		network, serial, query, want string
	}{
		"both are on":                {"lenovo", both, "", "", "[{IPMI 623 } {SSH 2222 console 1}]"},
		"the address picks":          {"lenovo", both, "", "console=ssh", "[{SSH 2222 console 1}]"},
		"and knows better":           {"ami", `{"IPMI":{"ProtocolEnabled":false}}`, "", "console=IPMI:6230", "[{IPMI 6230 }]"},
		"a port that is none":        {"hpe", `{"IPMI":{"Port":70000},"SSH":{"Port":-1}}`, "", "", "[{IPMI 623 } {SSH 22 vsp}]"},
		"a shell with no command":    {"ami", both, "", "", "[{IPMI 623 }]"},
		"the shell's port":           {"ami", both, `{"SSH":{"ServiceEnabled":true,"Port":2222}}`, "", "[{IPMI 623 }]"},
		"what may be the shell's":    {"dell", `{}`, `{"SSH":{"ServiceEnabled":true,"Port":2222}}`, "console=ssh", "[{SSH 2222 console com2}]"},
		"a command that is empty":    {"ami", both, `{"SSH":{"Port":2200,"ConsoleEntryCommand":" ; "}}`, "", "[{IPMI 623 }]"},
		"an OpenBMC that names none": {"openbmc", both, `{"SSH":{"ServiceEnabled":true}}`, "console=ssh", "[{SSH 2200 }]"},
		"the system's switch is off": {"lenovo", both, `{"IPMI":{"ServiceEnabled":false}}`, "", "[{SSH 2222 console 1}]"},
	} {
		r := newVendorRig(t, c.profile, on(http.MethodGet, "/NetworkProtocol", answer(http.StatusOK, c.network)), edit("", func(d doc) {
			if _, isSystem := d["BiosVersion"]; isSystem && c.serial != "" {
				var serial doc
				_ = decode([]byte(c.serial), &serial)
				d["SerialConsole"] = serial
			}
		}))
		r.target.Address.RawQuery = c.query
		expect.Equal(t, name, r.choice(onStandardPort), c.want)
	}
}

func TestConsoleBehindAForwardedPortNeedsItsOwn(t *testing.T) {
	r := newVendorRig(t, "lenovo")
	forwarded := func(a *address) { a.port = "1" }
	expect.Text(t, r.choice(forwarded), "not the BMC's own", "?console=ssh:PORT")
	r.target.Address.RawQuery = "console=ssh:2"
	expect.Equal(t, "routes", r.choice(forwarded), "[{SSH 2 console 1}]")
}
