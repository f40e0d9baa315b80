package ironic

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

type verb = nodeapi.Verb

// The verbs. verbPower stands for any change of power, and is not a target.
const (
	verbManage   verb = "manage"
	verbInspect  verb = "inspect"
	verbClean    verb = "clean"
	verbProvide  verb = "provide"
	verbAdopt    verb = "adopt"
	verbDeploy   verb = "active"
	verbRebuild  verb = "rebuild"
	verbUndeploy verb = "deleted"
	verbService  verb = "service"
	verbAbort    verb = "abort"
	verbPower    verb = "power"
)

var aliases = map[verb]verb{"deploy": verbDeploy, "undeploy": verbUndeploy}

// transition is a request for another provision state.
type transition struct {
	Target       verb            `json:"target"`
	ConfigDrive  json.RawMessage `json:"configdrive"`
	CleanSteps   []step          `json:"clean_steps"`
	ServiceSteps []step          `json:"service_steps"`
	DeploySteps  []step          `json:"deploy_steps"`
	// hostd boots the agent only for a step that needs it, so DisableRamdisk has nothing to turn off.
	DisableRamdisk flag   `json:"disable_ramdisk"`
	RescuePassword string `json:"rescue_password"`
}

type verbRow struct {
	// from lists the states that allow the verb.
	from []state
	// failed is the state in which its work ends if that fails.
	failed state
	// checksFirst is set if what the host refuses is an HTTP error, as it is in Ironic.
	checksFirst bool
	// start adds the host's requests to the draft, if it needs any.
	start func(*request, *draft, transition) error
}

// verbs is filled in by init, because its functions refer back to it.
var verbs map[verb]verbRow

func init() {
	verbs = map[verb]verbRow{
		verbManage:   {from: []state{enroll, available, inspectFailed, cleanFailed, adoptFailed}, start: manage},
		verbInspect:  {from: []state{manageable, inspectFailed}, failed: inspectFailed, start: inspect},
		verbClean:    {from: []state{manageable}, failed: cleanFailed, start: clean},
		verbProvide:  {from: []state{manageable}, failed: cleanFailed, start: provide},
		verbAdopt:    {from: []state{manageable, adoptFailed}, failed: adoptFailed, start: adopt},
		verbDeploy:   {from: []state{available, deployFailed}, failed: deployFailed, checksFirst: true, start: deploy},
		verbRebuild:  {from: []state{active, deployFailed, deleteFailed}, failed: deployFailed, checksFirst: true, start: deploy},
		verbUndeploy: {from: []state{active, deployWait, deployFailed, deleteFailed, serviceFailed}, failed: deleteFailed, start: undeploy},
		verbService:  {from: []state{active, serviceFailed}, failed: serviceFailed, start: service},
		verbAbort:    {from: []state{inspectWait, cleanWait, serviceWait, serviceFailed}, checksFirst: true, start: abort},
	}
}

func (r *request) provision() error {
	if r.ContentLength < 0 || r.ContentLength > maxBody {
		select {
		case r.largeBodies <- struct{}{}:
			defer func() { <-r.largeBodies }()
		case <-r.Context().Done():
			return r.Context().Err()
		case <-time.After(patience):
			return api.Errorf(api.CodeUnavailable, "hostd is busy with other large requests; try again")
		}
	}
	var t transition
	if err := readBody(r, api.MaxRequestBytes, &t); err != nil {
		return err
	}
	t.Target = cmp.Or(aliases[t.Target], t.Target)
	if err := t.check(); err != nil {
		return err
	}
	row, what := verbs[t.Target], "the provision state "+string(t.Target)
	err := r.changeNode(what, func(d *draft) error {
		if _, err := d.begin(t.Target); err != nil {
			return err
		}
		if err := row.start(r, d, t); err != nil || len(d.requests) == 0 || t.Target == verbAbort || !d.Maintenance {
			return err
		}
		// The host would take the request and carry it out, unasked by then, when the maintenance ends.
		return badRequest("the node is in maintenance, so it cannot be asked for %s", t.Target)
	})
	switch why := refusal(err); {
	case why == nil:
		return err
	case row.checksFirst: // a missing image must not pass for a missing node
		return badRequest("%v", r.who.RedactError(why))
	default:
		return r.changeNode(what+", which was refused", func(d *draft) error {
			from, err := d.begin(t.Target)
			d.show(cmp.Or(row.failed, from), why)
			return err
		})
	}
}

// check refuses what no state allows.
func (t transition) check() error {
	deploys := t.Target == verbDeploy || t.Target == verbRebuild
	switch {
	case t.Target == "rescue" || t.Target == "unrescue":
		return badRequest("hostd serves no rescue through Ironic's API; use `hostctl host rescue`")
	case verbs[t.Target].start == nil:
		return badRequest("hostd has no provision target %.40q", t.Target)
	case given(t.ConfigDrive) && !deploys:
		return badRequest("a config drive goes only with active and rebuild")
	case t.RescuePassword != "":
		return badRequest("rescue_password goes only with rescue")
	case len(t.DeploySteps) > 0:
		return badRequest("hostd runs no deploy steps")
	case (len(t.CleanSteps) > 0) != (t.Target == verbClean):
		return badRequest("the target clean needs one or more clean_steps, and no other target takes them")
	case (len(t.ServiceSteps) > 0) != (t.Target == verbService):
		return badRequest("the target service needs one or more service_steps, and no other target takes them")
	}
	return checkSteps(append(t.CleanSteps, t.ServiceSteps...))
}

// begin notes a verb in the node's progress, if its state allows the verb, and returns that state.
func (d *draft) begin(v verb) (state, error) {
	from := standingOf(d.node).state
	if !slices.Contains(verbs[v].from, from) {
		var allowed []string
		for _, other := range slices.Sorted(maps.Keys(verbs)) {
			if slices.Contains(verbs[other].from, from) {
				allowed = append(allowed, string(other))
			}
		}
		return from, badRequest("the node is in the state %q, in which it cannot be asked for %s; it can be asked for %s", from, v, cmp.Or(strings.Join(allowed, ", "), "nothing until that ends"))
	}
	p := &d.record.Progress
	p.At, p.Shown, p.Error = d.now, "", nil
	if v != verbAbort || from == serviceFailed { // an aborted verb ends as one that has failed
		p.Asked = v
	}
	return from, nil
}

// show gives the node a state that its host has no equal for.
func (d *draft) show(s state, why *api.Error) {
	d.record.Progress.Shown, d.record.Progress.Error = s, why
}

// dropStopped aborts an inspection or a wipe that has stopped, which Ironic has forgotten by then.
func (d *draft) dropStopped() {
	if life := d.node.Life; life.Task.Halted && (life.State == api.StateInspecting || life.State == api.StateCleaning) {
		d.askVerb(api.VerbAbort)
	}
}

func manage(_ *request, d *draft, _ transition) error {
	d.record.Progress.Provided = false
	switch life := d.node.Life; {
	case life.Registered:
		d.dropStopped()
		d.show(manageable, nil) // which a quarantined host is too, so that it can be cleaned
		// hostd does not try a rejected login again unasked, and the BMC may only have locked the account for a while.
		if failure := life.Failure(); failure != nil && failure.Code == api.CodeCredentialsRejected {
			d.askVerb(api.VerbVerifyLogin)
		}
	case life.State == api.StateDiscovered:
		d.askVerb(api.VerbRegister)
	default:
		d.ask(nodeapi.Request{Verb: api.VerbRetry, IfStopped: true}) // a new password has the same effect
	}
	if d.record.Progress.NewBMC {
		return d.giveBMC(bmc{})
	}
	return nil
}

func inspect(_ *request, d *draft, _ transition) error {
	if d.inUse().Inspect == "no-inspect" {
		return badRequest("the node's inspect interface is no-inspect")
	}
	d.dropStopped()
	d.askVerb(api.VerbInspect)
	p := &d.record.Progress
	p.Provided, p.InspectionStarted, p.InspectionFinished = false, d.now, time.Time{}
	return nil
}

// provide wipes only if automated_clean is true. Null would mean the same to Ironic, but then Ansible would wipe a disk by enrolling it.
func provide(_ *request, d *draft, _ transition) error {
	life, p := d.node.Life, &d.record.Progress
	unfinished := life.State != api.StateAvailable || (p.OwesWipe && !d.AutomatedClean.is(false))
	switch {
	case bool(d.Retired):
		return badRequest("the node is retired, so it cannot be made available")
	case d.AutomatedClean.is(true) && (unfinished || !life.WipedTo(d.spec.Cleaning)):
		d.askWipe()
	case unfinished:
		return cannot("the node's last wipe did not finish, and only a wipe makes it available; set automated_clean to true, or run the clean step deploy.erase_devices_metadata")
	default:
		p.OwesWipe = false
		d.show(available, nil)
	}
	p.Provided = true
	return nil
}

// askWipe asks for a wipe in the host's own mode, without which the node does not become available.
func (d *draft) askWipe() {
	d.record.Progress.OwesWipe = true
	d.ask(nodeapi.Request{Verb: api.VerbClean, Clean: api.Clean{Mode: d.spec.Cleaning}})
}

func adopt(_ *request, d *draft, _ transition) error {
	if targetPower(d.node.Life) != "" {
		return errSwitching
	}
	d.record.Progress.Provided = false
	d.askVerb(api.VerbAdopt)
	return nil
}

func undeploy(_ *request, d *draft, _ transition) error {
	life, p := d.node.Life, &d.record.Progress
	p.Provided, d.InstanceInfo, d.InstanceUUID = !bool(d.Retired), nil, ""
	p.OwesWipe = d.spec.Cleaning != api.CleanNone && (life.Disks == api.DisksDirty || life.DisksAtBackup == api.DisksDirty)
	switch task := life.Task; {
	case life.State == api.StateDeprovisioning && d.spec.Cleaning == api.CleanNone && task.Wipe != "" && task.Dropped == nil && !life.WipedTo(task.Wipe):
		d.askVerb(api.VerbAbort) // a retry would go on with the wipe, which is no longer wanted
	case life.State == api.StateDeprovisioning:
		d.ask(nodeapi.Request{Verb: api.VerbRetry, IfStopped: true})
	case life.State != api.StateAvailable:
		d.askVerb(api.VerbDeprovision)
	case p.OwesWipe: // an abort or a restore has dropped the deploy
		d.askWipe()
	default:
		d.show(atRest(*p), nil)
	}
	return nil
}

func abort(_ *request, d *draft, _ transition) error {
	switch life := d.node.Life; {
	case !life.Busy(): // a service that has failed
		d.show(active, nil)
	case life.Task.Dropped == nil: // another abort would start the power-off afresh, and Metal3 sends one at each poll
		d.askVerb(api.VerbAbort)
	}
	return nil
}
