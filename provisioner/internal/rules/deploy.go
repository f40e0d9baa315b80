package rules

import (
	"cmp"
	"iter"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/hostname"
	"github.com/hostd-project/hostd/provisioner/internal/origin"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// ErrRedeployed refuses a rebuild that was worked out from a deployment which has since been replaced.
var ErrRedeployed = api.Errorf(api.CodeConflict, "the host was given another deployment meanwhile; ask again")

// Provision writes an OS to an available host and boots it.
func (tx *Tx) Provision(r Request[api.Provision], h *record.Host) (*record.Operation, error) {
	return tx.deploy(r.Call, h, api.VerbProvision, func() (*record.Deployment, error) {
		return tx.newDeployment(r.Call, targetOf(r.Call, h), r.Body, nil)
	})
}

// Rebuild returns the action that writes a host's root disk again. What the request leaves
// out comes from the deployment with the id base. A transaction cannot read that
// deployment's first-boot data, so the caller passes it as kept, or else the error of reading it.
func Rebuild(base string, kept api.FirstBoot, unread error) Action[api.Provision] {
	return func(tx *Tx, r Request[api.Provision], h *record.Host) (*record.Operation, error) {
		current := cmp.Or(h.Pending, h.Running)
		if unread != nil || current.ID() != base {
			return nil, cmp.Or[error](unread, ErrRedeployed)
		}
		if current != nil { // a claim's name can have been made after its data was stored
			kept.Hostname = cmp.Or(current.Hostname, kept.Hostname)
		}
		r.Body.FirstBoot = inherit(r.Body.FirstBoot, kept)
		return tx.deploy(r.Call, h, rebuildVerb(r.Call, h), func() (*record.Deployment, error) {
			return tx.newDeployment(r.Call, targetOf(r.Call, h), r.Body, current)
		})
	}
}

// rebuildVerb makes the rebuild of a claim whose first deploy was aborted a provision.
func rebuildVerb(call Call, h *record.Host) api.Verb {
	if call.claim != nil && h.Life.State == api.StateAvailable {
		return api.VerbProvision
	}
	return api.VerbRebuild
}

// inherit fills in the first-boot data that a rebuild leaves out.
// A finished drive and the parts from which hostd makes one replace each other.
func inherit(boot, old api.FirstBoot) api.FirstBoot {
	if len(boot.Drive) > 0 {
		return boot
	}
	if boot.SSHKeys == nil && boot.UserData == nil && boot.NetworkData == nil && boot.MetaData == nil {
		boot.Drive = unlessNil(boot.Drive, old.Drive)
	}
	boot.Hostname = cmp.Or(boot.Hostname, old.Hostname)
	boot.SSHKeys, boot.UserData = unlessNil(boot.SSHKeys, old.SSHKeys), unlessNil(boot.UserData, old.UserData)
	boot.NetworkData, boot.MetaData = unlessNil(boot.NetworkData, old.NetworkData), unlessNil(boot.MetaData, old.MetaData)
	return boot
}

// unlessNil returns given even if it is empty, since that is how a rebuild asks for none.
func unlessNil[S ~[]E, E any](given, old S) S {
	if given == nil {
		return old
	}
	return given
}

// deploy starts a provision or a rebuild with the deployment that build returns.
func (tx *Tx) deploy(call Call, h *record.Host, verb api.Verb, build func() (*record.Deployment, error)) (*record.Operation, error) {
	// That the host cannot take any image is a more useful error than that this one is bad.
	in := statemachine.Request{Verb: verb}
	_, refusal := tx.decide(h, in)
	// A scope's delete may not have reached the host yet. If a rebuild ended the host's
	// adoption now, the delete would then wipe a host that it was meant to leave alone.
	if err := cmp.Or(refusal, tx.CheckActive(h.Scope)); err != nil {
		return nil, err
	}
	d, err := build()
	d = d.MirrorOn(h)
	if err := cmp.Or(err, forHost(h, h.CheckRuns(d))); err != nil {
		return nil, err
	}
	if _, err := h.Spec.Network.Resolve(h.Spec.MAC); err != nil && !d.OwnNetwork {
		return nil, forHost(h, api.Errorf(api.CodeInvalid, "network.%v", err))
	}
	h.Pending = onHost(d, h)
	return tx.request(call, h, in)
}

// onHost returns the deployment with the host's network as it is now, so that a
// later edit changes neither what is written nor what the status says was written.
func onHost(d *record.Deployment, h *record.Host) *record.Deployment {
	if d == nil || d.OwnNetwork {
		return d
	}
	d = record.Edit(d)
	d.Network, _ = h.Spec.Network.Resolve(h.Spec.MAC) // a host whose network lacks its NIC is given no deployment
	return d
}

// RootDiskHints are the pending deployment's, or else the spec's as it is now.
func RootDiskHints(h *record.Host) api.DiskHints {
	hints := cmp.Or(h.Pending.Hints, h.Spec.RootDisk)
	if hints == (api.DiskHints{}) && h.Life.Task.Verb == api.VerbRebuild && h.Pending.Disk == nil && !h.Link.Capabilities.Deploy {
		// Nobody knows which disk an adopted host's OS is on. With any hint the agent
		// refuses to choose among several disks, so this one allows only a sole disk.
		hints.MinSizeGiB = 4
	}
	return hints
}

// deployTarget is the host or claim that a deployment is made for.
type deployTarget struct {
	api.Ref
	// fetched says that hostd, and not a backend, may have to download the image.
	fetched bool
	// host is nil for a new claim, whose host name has been expanded.
	host *record.Host
	// hosts are those that it may go on.
	hosts iter.Seq[*record.Host]
}

func targetOf(call Call, h *record.Host) deployTarget {
	return deployTarget{Ref: cmp.Or(call.claim, &h.Meta).Ref, fetched: !h.Link.Capabilities.Deploy, host: h, hosts: slices.Values([]*record.Host{h})}
}

// newDeployment checks a request and stores its first-boot data. base is the
// deployment that a rebuild starts from, and is nil otherwise.
func (tx *Tx) newDeployment(call Call, target deployTarget, request api.Provision, base *record.Deployment) (*record.Deployment, error) {
	from, err := tx.finder(call, target).Of(request, base)
	if err != nil {
		return nil, err
	}
	d := &record.Deployment{InstanceID: tx.NewOperationID(), Image: record.WithoutQuery(request.Image), Checksum: record.WithoutQuery(from.Checksum)}
	if from.Unverified != "" {
		from.Unverified = d.ID()
	}
	d.Origin = record.Seal(tx.Key, d.ID(), from)
	d.AllowUnbootable, d.IgnoreInventory = request.AllowUnbootable, request.IgnoreInventory
	d.Startup = request.Or(from.Startup)
	if base != nil {
		d.Startup = d.Startup.Or(base.Startup)
	}
	if request.Image == "" {
		// The consent to an unbootable image holds for that file only.
		d.Image, d.AllowUnbootable = base.Image, d.AllowUnbootable || (base.AllowUnbootable && request.Checksum == "" && from.HasDigest())
	}
	if from.Live {
		d.Kind, d.OwnNetwork = api.ImageLiveISO, true
		tx.putFirstBoot(d.ID(), target.Tenant, api.FirstBoot{})
		return d, cmp.Or(validate.LiveProvision(request), tx.Readiness.Check(d, target.hosts))
	}
	d.AskDisks(request.RootDisk, request.Mirroring, base)

	if h := target.host; h != nil {
		if request.Hostname, err = hostname.Expand(request.Hostname, h, tx.ClaimOf(h)); err != nil {
			return nil, err
		}
	}
	boot := request.FirstBoot
	if d.FinishedDrive = len(boot.Drive) > 0; !d.FinishedDrive {
		boot.Hostname = cmp.Or(boot.Hostname, hostname.Default(target.Ref))
		// A named image has its own form of config drive. Otherwise a rebuild keeps the last one's.
		if base != nil && (request.Image == "" || origin.IsURL(request.Image)) {
			from.ConfigDrive = base.ConfigDrive
		}
	}
	boot.ConfigDrive = cmp.Or(boot.ConfigDrive, from.ConfigDrive)
	if err := cmp.Or(validate.FirstBoot(request.FirstBoot), validate.ConfigDrive(boot)); err != nil {
		return nil, err
	}
	d.ConfigDrive, d.Hostname, d.OwnNetwork = boot.ConfigDrive, boot.Hostname, len(boot.NetworkData) > 0 || d.FinishedDrive
	if d.ConfigDrive == api.ConfigDriveNone {
		d.Hostname, d.OwnNetwork = "", true
	}
	tx.putFirstBoot(d.ID(), target.Tenant, boot)
	return d, tx.Readiness.Check(d, target.hosts)
}

// finder finds the images of a call's deployments.
func (s Snapshot) finder(call Call, target deployTarget) origin.Finder {
	return origin.Finder{Policy: s.Origins, State: s.State, Key: s.Key, Scope: target.Scope, Confined: call.Confined, Fetched: target.fetched, Resolved: call.image}
}
