package runner

import (
	"fmt"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/console"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// tailLines is how much of a console an explanation shows.
const tailLines = 10

// HostConsoleLog returns what a host's console last showed. A tenant gets only what was printed while the host was in its hands.
func (r *Runner) HostConsoleLog(call rules.Call, ref api.Ref) (api.ConsoleLog, error) {
	h, err := record.Hosts.Lookup(r.DB.State(), ref, "")
	if err != nil {
		return api.ConsoleLog{}, err
	}
	reader := console.Staff
	if call.Confined {
		reader = console.Owner(h)
	}
	return r.consoleLog(h, reader, "turn that on with `hostctl host set "+h.Name+" --record-console`")
}

// ClaimConsoleLog returns what the console of a claim's host last showed between its binding and its release.
func (r *Runner) ClaimConsoleLog(ref api.Ref) (api.ConsoleLog, error) {
	c, h, err := r.DB.State().ClaimedHost(ref, "")
	if err != nil {
		return api.ConsoleLog{}, err
	}
	return r.consoleLog(h, console.Claimant(c.UID), "the host's operator can turn that on")
}

// consoleLog gives the advice if the host could be recorded, and is not.
func (r *Runner) consoleLog(h *record.Host, reader console.Reader, advice string) (api.ConsoleLog, error) {
	if err := r.checkConsole(h); err != nil {
		return api.ConsoleLog{}, err
	}
	if !h.Spec.RecordConsole {
		return api.ConsoleLog{}, api.Errorf(api.CodeNotConfigured, "the console of host %q is not recorded; %s", h.Name, advice)
	}
	if port := r.findPort(h.UID); port != nil {
		if log, ok := port.Read(reader); ok {
			return log, nil
		}
	}
	return api.ConsoleLog{State: api.RecordingConnecting, Lines: []api.LogLine{}}, nil // the host's job has yet to run
}

func tail(log api.ConsoleLog) (texts []string) {
	for _, line := range log.Lines[max(0, len(log.Lines)-tailLines):] {
		texts = append(texts, line.Text)
	}
	return texts
}

// AddConsole gives an explanation the last lines that the caller may read, if the agent or the OS has not come up.
func (r *Runner) AddConsole(call rules.Call, e *api.Explanation) {
	s := r.DB.State()
	h := record.Hosts.Get(s, e.Ref)
	read := func() (api.ConsoleLog, error) { return r.HostConsoleLog(call, e.Ref) }
	if e.Of == api.KindClaim {
		_, h, _ = s.ClaimedHost(e.Ref, "")
		read = func() (api.ConsoleLog, error) { return r.ClaimConsoleLog(e.Ref) }
	}
	if h == nil || call.Role == api.RoleViewer || (!agentIsMissing(e) && h.Life.OS.State != api.OSTimeout) {
		return
	}
	log, _ := read() // a console that is not recorded adds nothing
	if e.Console = tail(log); log.Error != nil {
		e.Details = append(e.Details, fmt.Sprintf("The console cannot be recorded at present (%s).", log.Error.Code))
	}
}

// agentIsMissing reports whether the agent has yet to call in, or has been lost.
func agentIsMissing(e *api.Explanation) bool {
	if e.Severity == api.SeverityOK {
		return false
	}
	return (e.Boot != "" && e.Boot != api.BootAgentCalled) || e.Cause == api.CauseAgentLost || (e.Error != nil && e.Error.Code == api.CodeAgentLost)
}
