package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

// hostile clears the screen, sets the title and the clipboard, and overwrites the line.
const hostile = "x\x1b[2J\x1b]0;title\a\u009b31m\x7f\rMARK"

// stub stands in for the daemon where a test needs replies that a real one
// cannot be made to give on demand. The scripts in testdata use a real one.
type stub struct {
	mu      sync.Mutex
	changes []string // every request but a GET
}

func newStub(t *testing.T, answer func(*http.Request) any) *stub {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("HOSTCTL_SERVER", "unix://stub.sock")
	t.Setenv(envTenant, "")
	t.Setenv(envNamespace, "")
	listener, err := net.Listen("unix", "stub.sock")
	if err != nil {
		t.Fatal(err)
	}
	s := &stub{}
	server := &httptest.Server{Listener: listener, Config: &http.Server{
		ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				body, _ := io.ReadAll(r.Body)
				s.mu.Lock()
				s.changes = append(s.changes, join(" ", r.Method, strings.TrimPrefix(r.RequestURI, "/v1/tenants/default/namespaces/default"), string(body)))
				s.mu.Unlock()
			}
			body := answer(r)
			if e, failed := body.(*api.Error); failed {
				w.WriteHeader(e.Code.HTTPStatus())
				body = e.Problem()
			}
			_ = json.NewEncoder(w).Encode(body)
		}),
	}}
	server.Start()
	t.Cleanup(server.Close)
	return s
}

func (s *stub) take() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.changes
	s.changes = nil
	slices.Sort(changes)
	return changes
}

type result struct {
	code           int
	stdout, stderr string
}

func hostctl(t *testing.T, a app, line string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	a.stdout, a.stderr = &stdout, &stderr
	if a.stdin == nil {
		a.stdin = strings.NewReader("")
	}
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.Trim(args[i], "'")
	}
	return result{a.run(t.Context(), args), stdout.String(), stderr.String()}
}

func (r result) want(t *testing.T, code int, stderr string) {
	t.Helper()
	if r.code != code || !strings.Contains(r.stderr, stderr) {
		t.Errorf("got exit %d and stderr\n%s\nwant exit %d and %q", r.code, r.stderr, code, stderr)
	}
}

func stubHost(name string) api.Host {
	return api.Host{Meta: api.Meta{Ref: defaultScope.Ref(name), UID: "uid-" + name}, Status: api.HostStatus{Operation: "op"}}
}

func TestBadUsage(t *testing.T) {
	newStub(t, func(r *http.Request) any { t.Errorf("sent %s", r.URL); return nil })
	for line, want := range map[string]string{
		"":                                "needs a command",
		"host":                            "needs a command: abort, add",
		"hots list":                       "did you mean host?",
		"host provison a --image x":       "did you mean provision?",
		"help host nothing":               "unknown command",
		"completion nothing":              "unknown command",
		"version 1":                       "takes no arguments",
		"host list --nothing":             "unknown flag",
		"host list -o xml":                "want one of table, wide, name, csv, json, yaml",
		"host list -A -n x":               "-n or -A",
		"host list -n ''":                 "--namespace",
		"host list --server ''":           "--server is empty",
		"host list --server localhost":    "want unix://",
		"host list -l a=(":                "selector term",
		"host get":                        "which host?",
		"host get a/b":                    "use letters",
		"host delete -l '' --yes":         "selector is empty",
		"host delete a -l x=y":            "not both",
		"host delete a -A":                "needs one namespace",
		"host delete a --deadline 5":      "want a duration",
		"host delete a --deadline -1s":    "want a duration",
		"host delete a --deadline 9999h":  "limit is 720h",
		"host delete a --wipe false":      "equals sign",
		"host power a":                    "on, off or reboot",
		"host power on":                   "which host?",
		"host clean a --mode none":        "want one of metadata, full",
		"host wait a --for ready":         "want one of discovered",
		"host wait a --wait-timeout 0":    "more than zero",
		"host add a":                      "needs --bmc",
		"host add a b --bmc x":            "takes one name",
		"host add a --bmc x --mac 1":      "six bytes",
		"host add a --bmc x --label k-":   "want KEY=VALUE",
		"host add a --bmc x --label =v":   "a key has",
		"host add a --bmc x --username u": "needs --password-file",
		"host set a":                      "nothing to set",
		"host provision a":                "needs --image",
		"host rebuild a --image ''":       "--image is empty",
		"image create a --url x":          "needs --checksum",
		"credentials add a --username u":  "needs --password-file",

		"host list --tenant ''":                       "--tenant is empty",
		"host list --token-file t":                    "socket takes no token",
		"host move a":                                 "needs --to",
		"host move a --to /b":                         "use letters",
		"host move a --to a/b/c":                      "use letters",
		"namespace delete a -A":                       "needs one tenant",
		"offer list -A":                               "one tenant",
		"image set a --share x --unshare x":           "both added and removed",
		"pool create a --selector ''":                 "selector is empty",
		"pool create a --allow x=":                    "quota of 0 or more",
		"pool create a --allow x=-1":                  "quota of 0 or more",
		"pool create a --level dirty":                 "want one of erased, cleared",
		"pool set a --all-hosts=false":                "nothing to set",
		"pool delete a --wipe":                        "unknown flag",
		"claim create a":                              "needs --image",
		"claim create --image i":                      "takes one name",
		"claim create a --image i --count 0":          "from 1 to 1000",
		"claim create a --image i --host ''":          "cannot be empty",
		"claim create a --image i --min-memory lots":  "a number of GiB",
		"claim create a --adopt":                      "needs --host",
		"claim create a --adopt --host h --image i":   "takes no --image",
		"claim release a --keep-running":              "unknown flag",
		"claim release --batch -l a=b":                "none of the others",
		"token create a":                              "needs --role",
		"token create a --role user":                  "needs --tenant",
		"token create a --role admin --tenant x":      "belongs to no tenant",
		"token create a --role viewer -n x":           "cannot be limited to a namespace",
		"token create a --role viewer --expires 0d":   "next ten years",
		"token create a --role viewer --expires soon": "next ten years",

		"host delete a --deadline 1m --force":                       "none of the others",
		"host delete a --wipe --keep-running":                       "none of the others",
		"host add a --bmc x --adopt --allow-reboot":                 "not both",
		"host add a --bmc x --password-file -":                      "needs --username",
		"host add a --bmc x --credential c --username u":            "not both",
		"host add a --bmc x --bmc-ca -":                             "no PEM",
		"host set a b --label k=v --if-version 3":                   "one named host",
		"host set a --label k=v --if-version 0":                     "1 or more",
		"host provision a --image i --root-disk ''":                 "want K=V",
		"host provision a --image i --user-data nothing":            "no such file",
		"host rebuild a --finished-drive /dev/null":                 "it is empty",
		"host provision a --image i --user-data /dev/zero":          "limit of 16 MiB",
		"host provision a --image i --user-data - --network-data -": "cannot both read stdin",
	} {
		t.Run(line, func(t *testing.T) {
			r := hostctl(t, app{}, line)
			if r.want(t, exitUsage, want); r.stdout != "" {
				t.Errorf("stdout has %q", r.stdout)
			}
		})
	}
}

func TestEveryHelpHasAnExampleThatParses(t *testing.T) {
	walk(new(app).rootCommand(), func(cmd *cobra.Command) {
		r := hostctl(t, app{}, strings.TrimPrefix(cmd.CommandPath(), "hostctl")+" --help")
		if r.code != exitDone || !strings.Contains(r.stdout, "Examples:\n  "+cmd.CommandPath()) {
			t.Errorf("%s has no example: %+v", cmd.CommandPath(), r)
		}
		for line := range strings.Lines(strings.ReplaceAll(cmd.Example, "\\\n", "")) {
			if words := strings.Fields(line); len(words) > 0 && words[0] == "hostctl" && !strings.Contains(line, "$(") {
				found, args, err := new(app).rootCommand().Find(words[1:])
				if err == nil {
					err = found.ParseFlags(args)
				}
				if err != nil || found.HasSubCommands() {
					t.Errorf("the example %q is wrong: %v", line, err)
				}
			}
		}
	})
}

// The stub has no answer for /actions, like a daemon from before that route.
func TestConfirmation(t *testing.T) {
	s := newStub(t, func(r *http.Request) any {
		switch {
		case r.Method != http.MethodGet:
			return api.Operation{ID: "op", State: api.OperationRunning}
		case strings.HasSuffix(r.URL.Path, "/actions"):
			return api.Errorf(api.CodeNotFound, "no such route")
		case strings.HasSuffix(r.URL.Path, "/hosts"):
			return listOf([]api.Host{stubHost("web1"), stubHost("web2")})
		default:
			return stubHost("web1")
		}
	})
	terminal := func(typed string) app { return app{canAsk: true, stdin: strings.NewReader(typed)} }
	for _, verb := range []string{"provision --image i", "rebuild", "deprovision", "clean", "delete"} {
		check := func(a app, rest string, code int, stderr string, sent ...string) {
			t.Helper()
			r := hostctl(t, a, "host "+verb+" "+rest)
			r.want(t, code, stderr)
			pinned := func(change, uid string) bool {
				return strings.Contains(change, "uid="+uid) == (uid != "")
			}
			if got := s.take(); !slices.EqualFunc(got, sent, pinned) {
				t.Errorf("%s %s sent %q, want the uids %q", verb, rest, got, sent)
			}
		}
		check(terminal("y\n"), "web1", exitDone, "\nweb1 ", "uid-web1")
		check(terminal("YES\n"), "-l a=b", exitDone, "\nweb2 ", "uid-web1", "uid-web2")
		check(terminal("\n"), "web1", exitFailed, "nothing was changed")
		check(terminal(""), "web1", exitFailed, "nothing was changed")
		check(terminal("n\n"), "web1 --yes", exitDone, "", "")
		check(app{}, "web1 web1", exitDone, "", "")
		check(app{stdin: strings.NewReader("y\n")}, "-l a=b", exitUsage, "needs --yes")
		check(app{}, "-l a=b --yes", exitDone, "", "uid-web1", "uid-web2")
	}
}

func TestAnAnswerThatChangesDuringTheQuestionSendsNothing(t *testing.T) {
	var calls atomic.Int32
	s := newStub(t, func(r *http.Request) any {
		if strings.HasSuffix(r.URL.Path, "/actions") {
			return listOf([]api.Action{{Verb: api.VerbDelete, Summary: fmt.Sprint("answer ", calls.Add(1))}})
		}
		return stubHost("a")
	})
	hostctl(t, app{canAsk: true, stdin: strings.NewReader("y\n")}, "host delete a").want(t, exitFailed, "changed while you were asked")
	if got := s.take(); len(got) != 0 {
		t.Errorf("sent %q", got)
	}
}

func TestRetryAsksOnlyIfItWipes(t *testing.T) {
	s := newStub(t, func(r *http.Request) any {
		host := stubHost("a")
		host.Status.State = api.State(r.FormValue("selector"))
		if host.Status.State == "" {
			return host
		}
		return listOf([]api.Host{host})
	})
	hostctl(t, app{}, "host retry -l quarantined").want(t, exitUsage, "needs --yes")
	hostctl(t, app{}, "host retry -l registering").want(t, exitDone, "")
	if got := s.take(); len(got) != 1 {
		t.Errorf("sent %q", got)
	}
}

func TestWhatIsSent(t *testing.T) {
	s := newStub(t, func(*http.Request) any { return stubHost("a") })
	for _, test := range [][3]string{
		{"host delete a --deadline 0", "", "DELETE /hosts/a?force=true"},
		{"claim release a --batch --yes --deadline 1h", "", "DELETE /claim-batches/a?deadline=1h0m0s"},
		{"pool set a --allow x=0,y --disallow z --all-hosts", "",
			`PATCH /pools/a {"spec":{"selector":null,"tenants":{"x":{"quota":0},"y":{"quota":null},"z":null}}}`},
		{"claim create a --image i --min-cpus 2 --min-memory 1 --min-disk 1TiB --selector k=v --hostname h --user-data -", "x",
			`POST /claims {"name":"a","spec":{"selector":"k=v","minCPUs":2,"minMemoryBytes":1073741824,"minDiskBytes":1099511627776,"image":"i"},` +
				`"firstBoot":{"hostname":"h","userData":"eA=="}}`},
		{"host clean a", "", `POST /hosts/a/clean {"mode":"full"}`},
		{"host power a off --hard", "", `POST /hosts/a/power {"action":"off","hard":true}`},
		{"host provision a --image i --user-data -", "\xff\r\n", `POST /hosts/a/provision {"image":"i","userData":"/w0K"}`},
		{"host rebuild a --meta-data -", "a: 1", `POST /hosts/a/rebuild {"metaData":"eyJhIjoxfQ=="}`},
		{"host rebuild a --ssh-key -", publicKey + "\n" + publicKey, `POST /hosts/a/rebuild {"sshKeys":["` + publicKey + `"]}`},
		{"host set a --protected=false --maintenance '' --bmc-ca '' --label k-,l=v- --if-version 3", "",
			`PATCH /hosts/a {"labels":{"k":null,"l":"v-"},"spec":{"bmc":{"caCert":null},"maintenance":null,"protected":false},"version":3}`},
		{"host create a --bmc b --username u --password-file - --annotation k=a,b", "0123\r\n",
			`POST /hosts {"name":"a","annotations":{"k":"a,b"},"spec":{"bmc":{"address":"b"}},"login":{"username":"u","password":"0123"}}`},
	} {
		hostctl(t, app{stdin: strings.NewReader(test[1])}, test[0]).want(t, exitDone, "")
		if got := s.take(); !slices.Equal(got, test[2:]) {
			t.Errorf("%s sent\n%s, want\n%s", test[0], got, test[2:])
		}
	}
}

func TestPlainProgress(t *testing.T) {
	busy := api.Errorf(api.CodeBMCBusy, "busy")
	readings := []api.Operation{
		{Step: "boot", Waiting: "a free slot"}, {Step: "boot"}, {Step: "boot", Error: busy}, {Step: "boot", Error: busy},
		{Step: "boot", Error: api.Errorf(api.CodeCancelled, "aborted")}, {Step: "boot", Error: api.Errorf(api.CodeBMCRefused, "no")},
		{Step: "write", Progress: &api.Progress{Done: 1, Total: 100}},
		{Step: "write", Progress: &api.Progress{Done: 9, Total: 100}},
		{Step: "write", Progress: &api.Progress{Done: 55, Total: 100}},
	}
	var calls atomic.Int32
	newStub(t, func(r *http.Request) any {
		switch {
		case r.Method == http.MethodPost:
			return api.Operation{ID: "op"}
		case r.URL.Path != "/v1/operations/op":
			return stubHost("a")
		}
		if n := int(calls.Add(1)); n <= len(readings) {
			readings[n-1].State = api.OperationRunning
			return readings[n-1]
		}
		return api.Operation{Verb: api.VerbRebuild, State: api.OperationFailed, Step: "write", Error: api.Errorf(api.CodeDiskFailed, "bad sector")}
	})
	r := hostctl(t, app{}, "host rebuild a --wait -o json")
	want := `host a: boot, waiting for a free slot
host a: boot
host a: retrying: busy (BMCBusy)
host a: no (BMCRefused)
host a: write, 1% of 100 B
host a: write, 55% of 100 B
hostctl: host a: rebuild failed at write: bad sector (DiskFailed)
`
	var host api.Host
	if err := json.Unmarshal([]byte(r.stdout), &host); err != nil || host.Name != "a" || r.code != exitFailed || r.stderr != want {
		t.Errorf("got %+v, %v", r, err)
	}
}

// screen passes on what is drawn.
type screen chan string

func (s screen) Write(p []byte) (int, error) { s <- string(p); return len(p), nil }

func TestProgressBar(t *testing.T) {
	frames := make(screen, 1000)
	display := (&app{stderr: frames, canDraw: true}).newDisplay()
	line := display.add("host a")
	await := func(parts ...string) {
		t.Helper()
		for deadline := time.After(30 * time.Second); ; {
			select {
			case frame := <-frames:
				if strings.Contains(frame, "\x1b[2J") {
					t.Fatalf("an escape got through: %q", frame)
				}
				if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(frame, part) }) {
					return
				}
			case <-deadline:
				t.Fatalf("%q was never drawn", parts)
			}
		}
	}
	line.update(api.Operation{Step: "fetch", Progress: &api.Progress{Done: 4 << 30, Total: 4 << 30}})
	await("host a: fetch", "===]", "100% of 4 GiB")
	line.update(api.Operation{Step: "write", Progress: &api.Progress{Done: 2 << 30, Total: 8 << 30}})
	await("host a: write", "=>--", "25% of 8 GiB")
	line.update(api.Operation{Step: "boot", Waiting: hostile, Error: api.Errorf(api.CodeBMCBusy, "%s", hostile)})
	await("retrying:", "MARK (BMCBusy)")
	line.close()
	display.close()
}

func TestEscapesNeverReachTheScreen(t *testing.T) {
	bad := api.Errorf(api.CodeBMCRefused, "%s", hostile)
	host := stubHost("a")
	host.Labels = map[string]string{"k": hostile}
	host.Status.Error = &api.Failure{Error: *bad}
	host.Status.Hardware = &api.Hardware{System: api.System{Model: hostile}}
	step := api.CleanupStep{Step: hostile, Outcome: api.OutcomeSkipped, Error: bad}
	newStub(t, func(r *http.Request) any {
		return map[string]any{
			"hosts": listOf([]api.Host{host}), "a": host, "refused": bad,
			"inventory":  api.Inventory{Disks: []api.Disk{{Serial: hostile}}},
			"events":     listOf([]api.Event{{Message: hostile}}),
			"logs":       listOf([]api.LogLine{{Text: hostile}}),
			"tombstones": listOf([]api.Tombstone{{Meta: host.Meta, Status: api.TombstoneStatus{Cleanup: []api.CleanupStep{step}}}}),
			"op":         api.Operation{State: api.OperationFailed, Error: bad, Skipped: []api.Skipped{{CleanupStep: step}}},
		}[r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]]
	})
	for _, line := range []string{
		"host list", "host get a", "host get refused", "host inventory a", "host events a", "host logs a", "host wait a",
		"host wait a --for available", "host clean -l k", "tombstone list", "tombstone get a", "operation get op", "operation wait op",
	} {
		for _, format := range []format{formatTable, formatJSON, formatYAML} {
			r := hostctl(t, app{}, fmt.Sprintf("%s -o %s", line, format))
			shown := r.stdout + r.stderr
			if !strings.Contains(shown, "title") || strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
				t.Errorf("%s -o %s shows %q", line, format, shown)
			}
		}
	}
}
