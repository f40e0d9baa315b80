package explain

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// Facts is all that an explanation follows from.
type Facts struct {
	Host api.Host
	Life statemachine.Host
	Env  statemachine.Env
	Now  time.Time
	// WaitingRepair is the repair that maintenance holds up, if there is one.
	WaitingRepair api.Verb
	// NodeError is the last error of the host's node, if Ironic's API gave that one itself.
	NodeError string
	// FaultAccepted is set if pools hand the host out although its health is critical.
	FaultAccepted bool
	// Upkeep is set for an unclaimed host in a pool that wants it to conform.
	Upkeep *Upkeep

	ServesDHCP        bool
	BootURL, AgentURL string
	PhoneHomeURL      string
	// Ahead is how many hosts are before this one in the queue for the MaxDeploys slots.
	Ahead, MaxDeploys int

	// Confined marks a tenant, who learns no address of the site's.
	Confined bool
	// Claim is set if the host is asked about through its claim.
	Claim *api.Claim
}

// account is an explanation in the making.
type account struct {
	Facts
	out api.Explanation
}

// Host explains a host, or the claim through which it is seen.
func Host(f Facts) api.Explanation {
	status, task := f.Host.Status, f.Life.Task
	a := &account{Facts: f, out: api.Explanation{
		Ref: f.Host.Ref, Of: api.KindHost, State: string(status.State), Since: status.Since,
		Step: status.Step, Progress: status.Progress, Boot: status.Boot, Deadline: statemachine.Deadline(f.Life, f.Env),
	}}
	if !task.StepSince.IsZero() {
		a.out.Since = task.StepSince
	}
	if c := f.Claim; c != nil {
		a.out.Ref, a.out.Of, a.out.State = c.Ref, api.KindClaim, string(c.Status.State)
	}
	a.diagnose()
	a.addHealth()
	a.addConform()
	a.addUpkeep()
	a.addWarmth()
	a.addHeld()
	a.addDeletion()
	next := status.Rollout
	if f.Claim != nil {
		next = f.Claim.Status.Rollout
	}
	if next != nil {
		a.detail("Rollout %s is to rebuild it with the image %s.", next.Name, next.Image)
	}
	if a.addRescue() {
		return a.out
	}
	if f.Claim != nil && (a.troubled() || f.Claim.Status.State == api.ClaimFailed) {
		a.adviseTenant()
	}
	return a.out
}

func (a *account) troubled() bool {
	return a.out.Severity != api.SeverityOK && a.out.Severity != api.SeverityWorking
}

func (a *account) diagnose() {
	life, failure := a.Life, a.Host.Status.Error
	switch {
	case life.Paused(a.Host.Spec):
		a.maintenance()
	case life.State == api.StateDiscovered && a.Host.Spec.Held:
		a.heldUnregistered()
	case life.State == api.StateDiscovered:
		a.say(api.CauseNoBMC, api.SeverityBlocked, "The host has no BMC address, so hostd cannot control it.")
		a.tryAsAdmin("Enrol it", "set", "--bmc URL --username USER --password-file FILE")
	case life.State == api.StateQuarantined:
		a.quarantined(cmp.Or(life.Quarantine, failure))
	case life.Queued():
		a.say(api.CauseQueued, api.SeverityWorking, "The host is queued for a deploy slot.")
		a.detail("hostd deploys %d at once (its --max-deploys). Hosts ahead in the queue: %d.", a.MaxDeploys, a.Ahead)
		a.out.Since = life.Task.At
		a.try("Withdraw the request", "abort", "")
	case life.State == api.StateProvisioned && !life.Busy() && life.OS.State == api.OSTimeout && (failure == nil || failure.Step == statemachine.WaitStep):
		a.osNotUp(failure)
	case life.AwaitsOS() && failure == nil:
		a.osBooting()
	case failure != nil:
		a.failed(failure)
	case life.Task.Step == statemachine.StepWaitAgent && a.out.Boot != api.BootAgentCalled:
		a.booting()
	case a.out.Step != "" && (life.Busy() || life.Park.Error != nil):
		a.working()
	default:
		a.out.Step = ""
		a.resting()
	}
}

func (a *account) maintenance() {
	a.say(api.CauseMaintenance, api.SeverityBlocked, "The host is in maintenance, which pauses everything but a delete.")
	if a.Claim == nil { // the reason is the host owner's own note
		a.detail("The reason given: %s", a.Host.Spec.Maintenance)
	}
	if a.Life.Busy() {
		a.detail("The %s request waits until the maintenance ends.", a.Life.Task.Verb)
	}
	a.out.Since = time.Time{} // when it was set is not stored
	a.try("End the maintenance", "set", `--maintenance ""`)
	if a.WaitingRepair != "" {
		a.detail("A %s starts when the maintenance ends.", a.WaitingRepair)
		a.tryAsAdmin("Or withdraw the "+string(a.WaitingRepair), "abort", "")
	}
}

func (a *account) quarantined(why *api.Failure) {
	if why != nil {
		a.cause(why)
		a.out.Error, a.out.Boot = &why.Error, why.Boot
		a.out.Details = append([]string{a.out.Summary}, a.out.Details...)
	}
	a.say(api.CauseQuarantined, api.SeverityBlocked,
		"The host is quarantined: a wipe did not finish, so its disks may still hold data and it is handed to nobody.")
	if a.Life.Owed == "" && a.Life.FailedWipe == "" { // then there is no wipe for a retry to repeat
		a.try("Wipe the disks", "clean", "--wait")
	} else {
		a.try("Once the cause is mended, run the wipe again", "retry", "--wait")
	}
}

func (a *account) resting() {
	status := a.Host.Status
	what := fmt.Sprintf("is %s, and its disks are %s", status.State, status.Disks)
	switch {
	case status.Adopted:
		what = "keeps the OS that it was adopted with"
	case status.State == api.StateProvisioned:
		what = "has been given its OS"
	}
	a.say(api.CauseAllWell, api.SeverityOK, fmt.Sprintf("All is well. The host %s. Its power is %s.", what, status.Power))
	if a.Life.DisksAtBackup != "" && status.State == api.StateAvailable {
		a.detail("hostd was restored from a backup, and the machine may have been put to use since. Check that before you wipe it.")
	}
	if d := status.Deployment; d != nil && status.State == api.StateProvisioned {
		a.osDetail(d)
		a.out.Details = append(a.out.Details, d.Warnings...)
	}
}

// addDeletion keeps the cause that holds a delete up, if there is one.
func (a *account) addDeletion() {
	deletion, what := a.Host.Status.Deletion, "The host is being deleted"
	if a.Claim != nil && a.Claim.Status.Deletion != nil {
		deletion, what = a.Claim.Status.Deletion, "The claim is being released"
	}
	if deletion == nil {
		return
	}
	if a.out.Cause == api.CauseWorking || a.out.Cause == api.CauseAllWell {
		a.out.Cause, a.out.Severity = api.CauseDeleting, api.SeverityWorking
	}
	if a.out.Severity == api.SeverityBlocked {
		a.out.Severity = api.SeverityWarning // the deadline ends it, whatever anyone does
	}
	if a.out.Step != "" {
		what += ", and waits for the step " + a.out.Step
	}
	a.out.Summary, a.out.Deadline = what+". "+a.out.Summary, deletion.Deadline
	a.detail("It is removed by the deadline at the latest. Cleanup that is not done by then is recorded in its tombstone.")
	if a.out.Severity == api.SeverityWarning {
		a.try("Or remove it now, and leave its power and disks as they are", "delete", "--force")
	}
}

func (a *account) say(cause api.Cause, severity api.Severity, summary string) {
	a.out.Cause, a.out.Severity, a.out.Summary = cause, severity, summary
}

func (a *account) detail(format string, args ...any) {
	a.out.Details = append(a.out.Details, fmt.Sprintf(format, args...))
}
