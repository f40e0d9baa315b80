package statemachine

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

var (
	epoch       = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	driverKinds = map[string]api.Capabilities{
		"virtual-media": {Power: true, BootDevice: true, Inventory: true, Boot: api.BootByVirtualMedia},
		"network":       {Power: true, BootDevice: true, Boot: api.BootByNetwork},
		"http":          {Power: true, BootDevice: true, Inventory: true, Boot: api.BootByHTTP},
		"manual":        {Boot: api.BootByNetwork},
		"backend":       {Power: true, Inventory: true, Deploy: true},
	}
)

// TestScenarios runs testdata/*.txt. testdata/README.md has the commands.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no scenarios")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
				return
			}
			gotLines := strings.Split(got, "\n")
			for i, line := range strings.Split(string(want), "\n") {
				if i >= len(gotLines) || gotLines[i] != line {
					t.Fatalf("%s:%d: want %q, and from there got:\n%s", file, i+1, line, strings.Join(gotLines[min(i, len(gotLines)):], "\n"))
				}
			}
		})
	}
}

// play returns the script with the indented lines replaced by what happened.
func play(t *testing.T, script string) string {
	var out strings.Builder
	w := &world{t: t}
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			for _, reply := range w.do(words[0], words[1:]) {
				out.WriteString("  " + reply + "\n")
			}
		}
	}
	return out.String()
}

// world is one host, with a clock and the last decision.
type world struct {
	t   *testing.T
	env Env
	now time.Time
	Decision
	// found is the power that registration reads.
	found api.Power
	// changes are those of a conform's round that are still to be handed out.
	changes []api.Area
	// ticket is that of the last agent to take the job of a kexec.
	ticket string
}

func newWorld(t *testing.T, settings ...string) *world {
	w := &world{t: t}
	w.do("host", settings)
	return w
}

func (w *world) feed(in Input) error {
	d, err := Next(w.Host, w.env, in, w.now)
	if err == nil {
		w.Decision, w.ticket = d, cmp.Or(d.Host.Task.Ticket, w.ticket)
	}
	if d.Unbind {
		w.env.Claim = ""
	}
	return err
}

func (w *world) do(command string, args []string) []string {
	var lines []string
	switch command {
	case "host":
		*w = world{t: w.t, now: epoch, found: api.PowerOff, env: Env{
			Spec:   api.HostSpec{BMC: api.BMC{Address: "bmc"}, Inspect: api.InspectAgent, Cleaning: api.CleanMetadata},
			Driver: driverKinds["virtual-media"], SlotFree: true, Started: epoch, AgentIdle: 10 * time.Minute,
		}}
		fallthrough
	case "set":
		w.set(args)
		_ = w.feed(nil)
	case "given":
		w.reach(api.State(args[0]))
	case "mend":
		w.set(args)
		_ = w.feed(Mended{})
	case "run":
		lines = append(lines, "ran: "+strings.Join(w.run(strings.Join(args[min(1, len(args)):], "")), ", "))
	case "fail":
		_ = w.feed(Result{Run: w.Host.Run, Err: testError(args[0])})
	case "refuse":
		_ = w.feed(Result{Run: w.Host.Run, Err: testError(args[0]), Refused: true})
	case "arriving":
		_ = w.feed(Result{Run: w.Host.Run, Arriving: true})
	case "plan":
		w.plan(args)
	case "late-success":
		_ = w.feed(Result{Run: w.Host.Run - 1})
	case "poll":
		poll := Poll{Run: w.Host.Run, Power: api.Power(args[0])}
		if args[0] != "on" && args[0] != "off" {
			poll.Err = testError(args[0])
		}
		_ = w.feed(poll)
	case "wait":
		w.wait(w.duration(args[0]), args[1:])
	case "down":
		w.now = w.now.Add(w.duration(args[0]))
		w.env.Started = w.now
		_ = w.feed(nil)
	case "restore":
		if len(args) > 0 && args[0] != "claimed" { // the backup is this old
			w.now = w.now.Add(w.duration(args[0]))
			w.env.Started = w.now
		}
		_ = w.feed(Restored{Claimed: slices.Contains(args, "claimed")})
	case "see":
		_ = w.feed(w.sight(args))
	case "disks":
		for _, seen := range w.Host.seenDisks() {
			lines = append(lines, seen.Disk.Serial+": "+string(seen.State))
		}
		return lines
	case "edit":
		w.set(args)
		keep := strings.HasPrefix(args[0], "keep")
		if err := w.feed(Edited{KeepList: keep, LessCleaning: !keep}); err != nil {
			return refusal(err)
		}
	case "cooled":
		_ = w.feed(Cooled{Outdated: slices.Contains(args, "outdated")})
	case "silent":
		_ = w.feed(Silent{})
	case "loaded", "not-loaded":
		lines = append(lines, w.askToKexec(command))
	case "fallback":
		return []string{cmp.Or(w.Host.OS.Fallback, "none")}
	case "sign":
		_ = w.feed(Up{Address: strings.Join(args, "")})
	case "replaced":
		_ = w.feed(Replaced{})
	case "verified":
		_ = w.feed(Mended{Incidental: true})
	case "phase":
		return []string{string(w.Host.Phase())}
	case "message":
		return []string{w.Host.Error.Message}
	default:
		if err := w.feed(w.request(command, args)); err != nil {
			return refusal(err)
		}
	}
	return append(lines, w.describe()...)
}

// askToKexec is the call of the agent that has the ticket, and returns the answer.
func (w *world) askToKexec(command string) string {
	in := Loaded{Ticket: w.ticket}
	if command == "not-loaded" {
		in.Err = api.Errorf(api.CodeUnsupported, "no kernel was found")
	}
	_ = w.feed(in)
	switch err := w.Host.MayKexec(w.env.Spec, w.ticket); {
	case err == nil:
		return "answer: yes"
	case api.HasCode(err, api.CodeUnavailable):
		return "answer: ask again"
	}
	return "answer: no"
}

func refusal(err error) []string {
	return []string{fmt.Sprintf("refused (%s): %s", api.AsError(err).Code, err)}
}

// sight is the result of a step in which the agent saw the disks with these serial numbers.
func (w *world) sight(args []string) Result {
	result := Result{Run: w.Host.Run, Disks: &DiskReport{}}
	for _, arg := range args {
		serial, how, _ := strings.Cut(arg, "=")
		if arg == "spared" {
			return Result{Run: w.Host.Run, Spared: true}
		}
		if arg == "arriving" {
			result.Arriving = true
			continue
		}
		if serial == "fail" {
			result.Err = testError(how)
			continue
		}
		disk := api.Disk{Name: "/dev/sd" + serial, Serial: "disk-" + serial}
		if result.Disks.Seen = append(result.Disks.Seen, disk); how == "spared" {
			result.Disks.Spared = append(result.Disks.Spared, disk)
		}
	}
	return result
}

func testError(code string) *api.Error {
	fromBMC := strings.HasPrefix(code, "BMC") || strings.HasPrefix(code, "C") && code != string(api.CodeChecksumMismatch)
	return &api.Error{Code: api.Code(code), Message: "a test's " + code, FromBMC: fromBMC}
}

func (w *world) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		w.t.Fatal(err)
	}
	return d
}

func (w *world) set(settings []string) {
	spec := &w.env.Spec
	for _, setting := range settings {
		switch key, value, _ := strings.Cut(setting, "="); key {
		case "driver":
			w.env.Driver = driverKinds[value]
		case "bmc":
			spec.BMC.Address = value
		case "inspect":
			spec.Inspect = api.InspectMode(value)
		case "cleaning":
			spec.Cleaning = api.CleaningMode(value)
		case "adopt":
			spec.Adopt = true
		case "allow-reboot":
			spec.AllowReboot = true
		case "protected":
			spec.Protected = value != "no"
		case "held":
			spec.Held = value != "no"
		case "maintenance":
			spec.Maintenance = value
		case "image":
			w.env.Live = value == string(api.ImageLiveISO)
		case "ready":
			w.env.Startup.Ready = api.Ready(value)
		case "claim":
			w.env.Claim = api.CleaningMode(value)
		case "keep":
			if spec.KeepDisks = nil; value != "" {
				spec.KeepDisks = []api.DiskHints{{Serial: "disk-" + value}}
			}
		case "kexec":
			w.env.Startup = api.Startup{Handover: api.HandoverKexec, Ready: api.Ready(value)}
		case "found":
			w.found = api.Power(value)
		case "slot":
			w.env.SlotFree = value == "free"
		case "repairable":
			w.env.Driver.Reset, w.env.Driver.Password = true, true
		case "stored-state":
			w.Host.State = api.State(value)
		case "stored-task":
			w.Host.Task.Verb = api.Verb(value)
		case "stored-step":
			w.Host.Task.Step = Step(value)
		case "stage":
			w.env.BootStage = api.BootStage(value)
		default:
			w.t.Fatalf("unknown setting %q", setting)
		}
	}
}

func (w *world) request(verb string, args []string) Request {
	r := Request{Verb: api.Verb(verb)}
	if verb == "release" {
		r.Verb = api.VerbDeprovision
	}
	for _, arg := range args {
		switch key, value, _ := strings.Cut(arg, "="); key {
		case "metadata", "full":
			r.Wipe = api.CleaningMode(key)
		case "on", "off", "reboot":
			r.Power.Action = api.PowerAction(key)
		case "lose-data":
			r.Conform.AllowDataLoss = true
		case "allow-reboot":
			r.Conform.AllowReboot = true
		case "pooled":
			r.InWarmPool = true
		case "id":
			r.Rescue = value
		case "disk", "network", "cd", "setup":
			r.Device = api.BootDevice(key)
		case "hard":
			r.Power.Hard = true
		case "for":
			r.BurnIn = w.duration(value)
		case "deadline":
			r.Delete.Deadline = w.duration(value)
		case "force":
			r.Delete.Force = true
		case "wipe":
			r.Delete.Wipe = true
		case "keep-running":
			r.Delete.KeepRunning = true
		default:
			w.t.Fatalf("unknown argument %q", arg)
		}
	}
	return r
}

// run lets steps succeed until there is none, or the named one is next.
func (w *world) run(until string) (ran []string) {
	for w.Step != "" && string(w.Step) != until {
		ran = append(ran, string(w.Step))
		result := Result{Run: w.Host.Run}
		if w.Step == StepConnect {
			if result.Power = w.found; w.found == "agent" {
				result.Power, result.OwnAgent = api.PowerOn, true
			}
		}
		if w.Step == StepAwaitChange {
			w.changes = w.changes[1:]
			result.Round = Round{Next: append(w.changes, "")[0]}
		}
		_ = w.feed(result)
	}
	return ran
}

// plan is the result of the step that plans a conform's round.
func (w *world) plan(args []string) {
	flags := []string{"fetch", "off-first", "setup", "restart"}
	has := func(i int) bool { return slices.Contains(args, flags[i]) }
	w.changes = nil
	for _, arg := range args {
		if !slices.Contains(flags, arg) {
			w.changes = append(w.changes, api.Area(arg))
		}
	}
	_ = w.feed(Result{Run: w.Host.Run, Round: Round{Planned: true, Next: append(w.changes, "")[0], Fetch: has(0), OffFirst: has(1), ToSetup: has(2), Restart: has(3)}})
}

// wait lets time pass. Steps hang, or, with "failing CODE", fail at once.
func (w *world) wait(d time.Duration, failing []string) {
	for end := w.now.Add(d); !w.Remove; {
		switch {
		case w.Step != "" && len(failing) > 0:
			_ = w.feed(Result{Run: w.Host.Run, Err: testError(failing[1])})
		case !w.WakeAt.IsZero() && !w.WakeAt.After(end):
			w.now = w.WakeAt
			_ = w.feed(nil)
		default:
			w.now = end
			return
		}
	}
}

// reach takes a new host to a resting state, and parks its agent.
func (w *world) reach(state api.State) {
	w.run("")
	if state != api.StateAvailable {
		_ = w.feed(Request{Verb: api.VerbProvision})
		w.run("")
	}
	if state == api.StateQuarantined {
		_ = w.feed(Request{Verb: api.VerbDeprovision, Wipe: api.CleanMetadata})
		w.run(string(StepWipe))
		_ = w.feed(Result{Run: w.Host.Run, Err: testError("DiskFailed")})
	}
	w.run("")
	w.wait(w.env.AgentIdle, nil)
	w.run("")
	if w.Host.State != state {
		w.t.Fatalf("wanted to reach %s, and got to %s", state, w.Host.State)
	}
}

func (w *world) describe() []string {
	h := w.Host
	if w.Remove {
		lines := []string{fmt.Sprintf("removed after %s, power=%s disks=%s", w.now.Sub(h.Deletion.RequestedAt), h.Power, h.Disks)}
		for _, s := range h.Deletion.Steps {
			line := fmt.Sprintf("  %s: %s", s.Step, s.Outcome)
			if s.Reason != "" {
				line += ", " + s.Reason
			}
			if s.Error != nil {
				line += fmt.Sprintf(" (%s)", s.Error.Code)
			}
			lines = append(lines, line)
		}
		return lines
	}
	words := []string{string(h.State)}
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(w.Step != "", "step=%s", w.Step)
	add(true, "power=%s disks=%s", h.Power, h.Disks)
	add(NeedsRamdisk(h, w.env), "needs-ramdisk")
	add(h.Boot.On, "agent-up")
	add(h.Media, "media")
	add(h.Warmth() != "", "warmth=%s", h.Warmth())
	add(h.Unsettled.Staged, "staged")
	add(h.Unsettled.Flashing, "flashing")
	add(h.FailedBurnIn != nil, "failed-burn-in")
	add(h.Adopted, "adopted")
	add(h.Rescue.ID != "", "rescue=%s", h.Rescue.ID)
	add(h.NextBoot.Device != "", "next-boot=%s", h.NextBoot.Device)
	add(h.NextBoot.Unused, "unused")
	add(h.OS.State != "", "os=%s", h.OS.State)
	if sign := h.OS.Sign; sign != nil {
		add(sign.Address != "", "at=%s", sign.Address)
	}
	add(w.Unbind, "claim-sent-back")
	add(h.Queued(), "queued")
	add(h.Task.Paused, "paused")
	add(h.Task.Halted, "stopped")
	if h.Error != nil {
		add(true, "error=%s", h.Error.Code)
	}
	if h.Warm.Error != nil {
		add(true, "warm-error=%s", h.Warm.Error.Code)
	}
	if h.Park.Error != nil {
		add(true, "undo-error=%s", h.Park.Error.Code)
	}
	add(h.Task.RetryAt.After(w.now), "retry-in=%s", h.Task.RetryAt.Sub(w.now))
	add(h.Deleting(), "deadline-in=%s", h.Deletion.Deadline.Sub(w.now))
	return []string{strings.Join(words, " ")}
}
