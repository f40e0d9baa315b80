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

// progressOf returns as much of a node's stored progress as still holds, since its host can move on without the client.
func progressOf(n *nodeapi.Node) nodeapi.Progress {
	record := recordOf(n)
	p, life := record.Progress, n.Life
	// A node stays manageable while the work that manage has aborted winds down.
	if !record.Since.Equal(life.Since) && p.Shown != manageable {
		p.Shown, p.Error = "", nil
	}
	if record.Operation != n.Operation { // an operator has asked for something since
		p.Shown, p.Error = "", nil
		if !n.Cancelled || !api.HasCode(failureOf(life), api.CodeCancelled) { // or else that aborted the client's work, which has so failed
			p.Asked = ""
		}
	}
	if p.Asked == verbInspect && life.State == api.StateAvailable && failureOf(life) == nil {
		p.InspectionFinished = life.Since
	}
	return p
}

// failureOf returns why a host's last work has stopped, or nil.
func failureOf(life *statemachine.Host) *api.Error {
	// An aborted deprovision has its reason only in the task that boots the OS again.
	failure := cmp.Or(life.Task.Dropped, life.WorkError())
	retrying := life.Busy() && !life.Task.Halted && life.Task.Dropped == nil && life.Registered
	if failure == nil || retrying {
		return nil
	}
	return &failure.Error
}

var errNotWiped = api.Errorf(api.CodeWrongState, "the wipe that was asked for has not been done; manage the node, and then clean or provide it")

// standingOf works out a node's state from its host's. A state that is a failure always has a last error.
func standingOf(n *nodeapi.Node) standing {
	p, life := progressOf(n), n.Life
	if s := working(life, p); s.state != "" {
		return s
	}
	failure := failureOf(life)
	stopped := func(s state, why *api.Error) standing { return standing{state: s, lastError: why} }
	switch failed := verbs[p.Asked].failed; {
	case p.Shown != "" && p.Asked == verbPower:
		return stopped(p.Shown, cmp.Or(failure, p.Error))
	case p.Shown != "":
		return stopped(p.Shown, p.Error)
	case life.State == api.StateQuarantined && life.Quarantine != nil:
		return stopped(cleanFailed, cmp.Or(failure, &life.Quarantine.Error))
	case life.Resting() && failure != nil && failed != "": // the host has gone back to where it was
		return stopped(failed, failure)
	case life.State != api.StateAvailable:
		return stopped(cmp.Or(stoppedStates[life.State], deleteFailed), failure) // the latter for a state that a newer version stored
	case p.NewBMC: // the host got through to a BMC that is no longer the node's
		return stopped(enroll, nil)
	case p.Provided && p.OwesWipe:
		return stopped(cleanFailed, errNotWiped)
	}
	return stopped(atRest(p), failure)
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

// stoppedStates has the state of a node whose host rests, or has stopped on an error.
var stoppedStates = map[api.State]state{
	api.StateDiscovered: enroll, api.StateRegistering: enroll, api.StateInspecting: inspectFailed,
	api.StateProvisioning: deployFailed, api.StateProvisioned: active, api.StateDeprovisioning: deleteFailed,
	api.StateCleaning: cleanFailed, api.StateQuarantined: cleanFailed,
}

// atRest is the state of a node whose host is available.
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
