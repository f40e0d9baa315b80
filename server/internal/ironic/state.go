package ironic

import (
	"cmp"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/statemachine"
)

type state = nodeapi.State

// The provision states. Work shows as a state that waits, since those are the ones that clients can cancel.
const (
	enroll        state = "enroll"
	verifying     state = "verifying"
	manageable    state = "manageable"
	available     state = "available"
	active        state = "active"
	inspectWait   state = "inspect wait"
	inspectFailed state = "inspect failed"
	cleanWait     state = "clean wait"
	cleanFailed   state = "clean failed"
	deployWait    state = "wait call-back"
	deployFailed  state = "deploy failed"
	deleting      state = "deleting"
	deleteFailed  state = "error"
	adoptFailed   state = "adopt failed"
	serviceWait   state = "service wait"
	serviceFailed state = "service failed"
)

func isFailure(s state) bool { return s == deleteFailed || strings.HasSuffix(string(s), " failed") }

// standing is where a node is in Ironic's lifecycle.
type standing struct {
	// target is empty unless work is under way.
	state, target state
	lastError     *api.Error
}

// progressOf returns as much of a node's stored progress as still holds, since an operator can move its host on.
func progressOf(n *nodeapi.Node) nodeapi.Progress {
	record := recordOf(n)
	p, life := record.Progress, n.Life
	if p.Asked == verbInspect && record.Operation == n.Operation && life.State == api.StateAvailable && life.WorkError() == nil {
		p.InspectionFinished = life.Since
	}
	if !record.Since.Equal(life.Since) {
		p.Shown, p.Error = "", nil
	}
	if record.Operation != n.Operation {
		p.Asked = ""
	}
	return p
}

// standingOf works out a node's state from its host's.
func standingOf(n *nodeapi.Node) standing {
	p, life := progressOf(n), n.Life
	if s := working(life, p); s.state != "" {
		return s
	}
	// A deprovision that was called off reports that only once it has booted the OS again.
	failure := cmp.Or(life.Task.Dropped, life.WorkError())
	if life.Busy() && !life.Task.Halted && life.Task.Dropped == nil && life.Registered {
		failure = nil // hostd is trying again
	}
	s := standing{state: stopped(life, p)}
	switch asked := verbs[p.Asked]; {
	case failure != nil && p.Shown == "" && life.Resting() && asked.failed != "" && life.State != api.StateQuarantined:
		s.state = asked.failed
	case p.Shown != "":
		s.state = p.Shown
	}
	switch {
	case failure != nil && p.Asked == verbPower, failure != nil && n.Record == nil:
		s.lastError = &failure.Error
	case p.Shown != "":
		s.lastError = p.Error
	case s.state == cleanFailed && life.Quarantine != nil:
		s.lastError = &life.Quarantine.Error
	case failure != nil && (isFailure(s.state) || s.state == enroll):
		s.lastError = &failure.Error
	}
	return s
}

// working returns the standing of a node whose host is at work on anything but its power, and otherwise the zero one.
func working(life *statemachine.Host, p nodeapi.Progress) standing {
	switch task := life.Task; {
	case !life.Busy() || task.Halted:
		return standing{}
	case life.State == api.StateRegistering && life.Error == nil: // a client hears of the first failure, although hostd tries again
		return standing{state: verifying, target: manageable}
	case life.State == api.StateInspecting:
		return standing{state: inspectWait, target: atRest(p)}
	case life.State == api.StateProvisioning:
		return standing{state: deployWait, target: active}
	case life.State == api.StateDeprovisioning && task.Wipe == "":
		return standing{state: deleting, target: atRest(p)}
	case life.State == api.StateProvisioned && task.Verb == api.VerbConform:
		return standing{state: serviceWait, target: active}
	case life.State == api.StateDeprovisioning, life.State == api.StateCleaning, task.Verb == api.VerbConform, task.Verb == api.VerbBurnIn:
		return standing{state: cleanWait, target: atRest(p)}
	}
	return standing{}
}

// stoppedStates has the state of a node whose host rests, or has stopped on an error. atRest has that of an available host.
var stoppedStates = map[api.State]state{
	api.StateDiscovered: enroll, api.StateRegistering: enroll, api.StateInspecting: inspectFailed,
	api.StateProvisioning: deployFailed, api.StateProvisioned: active, api.StateDeprovisioning: deleteFailed,
	api.StateCleaning: cleanFailed, api.StateQuarantined: cleanFailed,
}

func stopped(life *statemachine.Host, p nodeapi.Progress) state {
	if life.State == api.StateAvailable {
		return atRest(p)
	}
	return cmp.Or(stoppedStates[life.State], deleteFailed) // a state that a newer version stored
}

func atRest(p nodeapi.Progress) state {
	if p.Provided {
		return available
	}
	return manageable
}

// powerStates has no entry for a power that is not known, which is null.
var powerStates = map[api.Power]text{api.PowerOn: "power on", api.PowerOff: "power off"}

// targetPower is where a change of power that is under way will leave the machine.
func targetPower(life *statemachine.Host) text {
	switch task := life.Task; {
	case task.Verb != api.VerbPower || task.Halted:
		return ""
	case task.Power.Action == api.TurnOff:
		return powerStates[api.PowerOff]
	}
	return powerStates[api.PowerOn]
}
