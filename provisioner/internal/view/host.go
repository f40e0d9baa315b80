package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/explain"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/readiness"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// ShowHost shows a host.
func (v View) ShowHost(h *record.Host) api.Host {
	life := &h.Life
	status := api.HostStatus{
		State: life.State, Since: life.Since, Task: life.Task.Verb, Step: string(cmp.Or(life.Task.Step, life.Park.Step)), Waiting: withNote(v.waiting(h), h),
		Error: cmp.Or(life.Failure(), life.Warm.Error, v.upkeepError(h)), Warm: life.Warmth(), Power: life.Power, Disks: life.Disks, SeenDisks: life.Seen, Wipe: h.Wipe, Adopted: life.Adopted,
		NeedsRamdisk: life.Busy() && statemachine.NeedsRamdisk(h.Life, h.PlanEnv()),
		Boot:         h.BootStage(), Driver: h.Link.Driver, Address: h.Link.Address, Fingerprint: h.Link.Pin, Hardware: h.Hardware,
		Deployment: deployment(cmp.Or(h.Pending, h.Running)), Warning: hardware.Warning(v.State, h),
	}
	if h.Running != nil && h.Pending == nil {
		status.Deployment.Fallback = life.OS.Fallback
	}
	status.OS = readiness.Show(v.State, h)
	if status.NextBoot = life.NextBoot.Device; h.Rescue != nil {
		status.Rescue = &api.RescueStatus{Image: h.Rescue.Image, ImageKind: h.Rescue.Kind, Since: life.Rescue.Since}
	}
	status.Running, status.Rollout = replaced(h), v.upcoming(h, h.UID)
	status.Conformance = v.Conformance(h)
	if h.Node != nil {
		status.Node = &h.Node.Node
	}
	if h.Binding != nil {
		status.Claim = &h.Binding.Claim
	}
	if v.Operation(h.Operation) != nil {
		status.Operation = h.Operation
	}
	if life.Deleting() {
		status.Deletion = &api.Deletion{RequestedAt: life.Deletion.RequestedAt, Deadline: life.Deletion.Deadline, Operation: h.Operation}
	}
	status.PowerSeenAt, status.Progress = v.ObserveHost(h)
	return api.Host{Meta: meta(h.Meta), Spec: h.Spec, Status: status}
}

func deployment(d *record.Deployment) *api.Deployment {
	if d == nil {
		return nil
	}
	var second *api.Disk
	if d.Mirrored() {
		second = d.Mirror.Disk
	}
	return &api.Deployment{
		Image: d.Image, ImageKind: d.Kind, ConfigDrive: d.ConfigDrive, Checksum: d.Checksum, Hostname: d.Hostname,
		RootDisk: d.Disk, Mirror: d.Mirrored(), MirrorDisk: second, Addresses: d.Network.Addresses(), Warnings: d.Warnings, Startup: d.Startup,
	}
}

// waiting says what holds the host up, other than its own work.
func (v View) waiting(h *record.Host) string {
	switch life := &h.Life; {
	case life.State == api.StateDiscovered && h.Node != nil:
		return "Ironic's client to manage the node"
	case life.State == api.StateDiscovered && h.Spec.BMC.Address != "":
		return "a request to register, since it is held"
	case life.State == api.StateDiscovered:
		return "a BMC address"
	case life.Unsettled.Dormant:
		return "a retry, since " + life.Unsettled.Risk()
	case life.Settling():
		return "its BMC, since " + life.Unsettled.Risk()
	case life.Task.Paused, h.Repair.Waiting():
		return endOfMaintenance
	case life.Queued():
		return fmt.Sprintf("a deploy slot: it is queued, as only %d hosts deploy at once", v.MaxDeploys)
	case life.Withdrawn():
		return "a new " + string(life.Task.Verb)
	case life.Task.Halted && life.Error.Code == api.CodeCredentialsRejected:
		return "a new password, or a retry"
	case life.Task.Halted && life.Error.Code == api.CodeFoundPoweredOn:
		return "adoption, or leave to reboot"
	case life.Task.Halted && h.Node != nil:
		return "a request from Ironic's client, or a retry"
	case life.Task.Halted:
		return "a retry"
	case life.Task.Step == statemachine.StepWaitAgent && h.Link.Capabilities.ByHand() && !h.Boot.Fetched && h.Boot.AgentKey == "":
		return "someone to boot the machine from the network"
	case life.AwaitsOS():
		return readiness.Awaited(h.PlanEnv().Startup.Ready)
	case life.State != api.StateAvailable || life.Busy() || h.Binding != nil:
	case h.Node != nil:
		return "a request from Ironic's client"
	case h.Spec.Held:
		return "a request, since it is held"
	}
	return ""
}

const endOfMaintenance = "the end of maintenance"

// withNote adds the reason for a maintenance that is waited for. It is for the host's owner, and never for a claim.
func withNote(waiting string, h *record.Host) string {
	if waiting == endOfMaintenance {
		return waiting + ": " + h.Spec.Maintenance
	}
	return waiting
}

// activity says in a few words what a host is doing, with nothing in it that a tenant may not see.
func (v View) activity(h *record.Host) string {
	text := string(h.Life.State)
	if what := cmp.Or(v.waiting(h), string(h.Life.Task.Step)); what != "" {
		text += ", " + what
	}
	if e := h.Life.Error; e != nil {
		text += " (" + string(e.Code) + ")"
	}
	return text
}

// ExplainHost says what a host is doing or waiting for, or how the last one of that
// name was left. site has the facts about the daemon and the caller filled in.
func (v View) ExplainHost(site explain.Facts, ref api.Ref) (api.Explanation, error) {
	h, err := record.Hosts.Lookup(v.State, ref, "")
	if err != nil {
		return v.explainGone(api.KindHost, ref, err)
	}
	return v.explain(site, h), nil
}

// ExplainClaim is ExplainHost for the holder of a claim.
func (v View) ExplainClaim(site explain.Facts, ref api.Ref) (api.Explanation, error) {
	c, err := record.Claims.Lookup(v.State, ref, "")
	if err != nil {
		return v.explainGone(api.KindClaim, ref, err)
	}
	site.Claim = new(v.ShowClaim(c))
	if h := v.HostOf(c); h != nil {
		return v.explain(site, h), nil
	}
	return explain.Claim(*site.Claim, c.Held), nil
}

func (v View) explain(f explain.Facts, h *record.Host) api.Explanation {
	f.Host, f.Life, f.Env, f.Now, f.MaxDeploys = v.ShowHost(h), h.Life, v.Env(h), v.Now, v.MaxDeploys
	f.FaultAccepted = h.AcceptedFault != ""
	f.Upkeep = v.upkeep(h)
	if n := h.Node; n != nil && n.Progress.Error != nil && n.Operation == h.Operation {
		f.NodeError = n.Progress.Error.Message
	}
	if h.Repair.Waiting() {
		f.WaitingRepair = h.Repair.Verb
	}
	if h.Life.Queued() {
		f.Ahead = slices.Index(slices.Collect(record.Hosts.Indexed(v.State, record.Queued)), h)
	}
	return explain.Host(f)
}

// explainGone explains an object by its latest tombstone, or returns notFound if there is none.
func (v View) explainGone(kind api.Kind, ref api.Ref, notFound error) (api.Explanation, error) {
	var last *record.Tombstone
	for t := range record.Scan[*record.Tombstone](v.State, record.Tombstones.Key(ref)+"/", "") {
		if t.Ref == ref && t.Status.Of == kind {
			last = t
		}
	}
	if last == nil {
		return api.Explanation{}, notFound
	}
	return explain.Tombstone(last.Tombstone), nil
}
