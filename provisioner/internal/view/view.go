package view

import (
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// View shows the records of one snapshot.
type View struct {
	rules.Snapshot
	Observer
}

// Observer knows what changes too often to be stored.
type Observer interface {
	// ObserveHost returns when the host's power was last read, and the progress of its current step.
	ObserveHost(*record.Host) (time.Time, *api.Progress)
	// ObserveFetch returns the progress of an image's current fetch, and the error of its last try.
	ObserveFetch(*record.Image) (*api.Progress, *api.Error)
}

// meta makes sure that labels and annotations are objects in JSON, never null.
func meta(m api.Meta) api.Meta {
	if m.Labels == nil {
		m.Labels = map[string]string{}
	}
	if m.Annotations == nil {
		m.Annotations = map[string]string{}
	}
	return m
}

// deletion shows the delete of a scope, a pool or a claim, which can be nil.
func deletion(d *record.Deletion) (api.Phase, *api.Deletion) {
	if d == nil {
		return api.Active, nil
	}
	return api.Terminating, &d.Deletion
}

// ShowCredential shows a credential without its password.
func (v View) ShowCredential(c *record.Credential) api.Credential {
	return api.Credential{
		Meta:   meta(c.Meta),
		Spec:   api.CredentialSpec{Username: c.Username},
		Status: api.CredentialStatus{Hosts: v.CountIndex(record.ByCredential(c.UID)), Owned: c.Owned, HasIPMIKey: c.IPMIKey != nil},
	}
}

// ShowProfile shows a profile without its secrets.
func (v View) ShowProfile(p *record.Profile) api.Profile {
	status := api.ProfileStatus{HasBIOSPassword: p.HasBIOSPassword}
	for h := range record.Hosts.Indexed(v.State, record.ByProfile(p.Ref)) {
		switch status.Hosts++; {
		case !h.Verdict.For(p):
		case h.Verdict.State == api.Conforms:
			status.Conforming++
		case h.Verdict.State == api.Drifted:
			status.Drifted++
		}
	}
	return api.Profile{Meta: meta(p.Meta), Spec: p.Spec, Status: status}
}

// ShowImage shows a named image.
func (v View) ShowImage(i *record.Image) api.Image {
	status := i.Status
	if i.Fetching() {
		status.State = api.ImageFetching
		status.Progress, status.Error = v.ObserveFetch(i)
	}
	return api.Image{Meta: meta(i.Meta), Spec: i.Spec, Status: status}
}

// ShowToken shows a token.
func (v View) ShowToken(t *record.Token) api.Token {
	return api.Token{Meta: meta(t.Meta), Spec: t.Spec, Status: api.TokenStatus{Expired: t.Expired(v.Now), Secret: t.Secret}}
}

// ShowTombstone shows a tombstone.
func (View) ShowTombstone(t *record.Tombstone) api.Tombstone {
	return api.Tombstone{Meta: meta(t.Meta), Status: t.Status}
}

// ShowOperation shows an operation and, while it runs, what its target is doing.
func (v View) ShowOperation(stored *record.Operation) api.Operation {
	op := stored.Operation
	if !stored.Running() {
		return op
	}
	var failure *api.Failure
	switch target := record.Find[record.Record](v.State, record.ByUID(op.TargetUID)).(type) {
	case *record.Host:
		if target.Repair == nil || target.Repair.Operation != op.ID {
			status := v.ShowHost(target).Status
			op.Step, op.Waiting, op.Progress, failure = status.Step, status.Waiting, status.Progress, status.Error
		} else if target.Repair.Waiting() {
			op.Waiting = withNote(endOfMaintenance, target)
		}
	case *record.Claim:
		status := v.ShowClaim(target).Status
		op.Step, op.Waiting, op.Progress, failure = status.Step, status.Waiting, status.Progress, status.Error
	case *record.Scope:
		inside := target.Inside()
		op.Waiting = record.Counted(record.Hosts.Count(v.State, inside), "host") + " and " + record.Counted(record.Claims.Count(v.State, inside), "claim")
	case *record.Pool:
		op.Waiting = record.Counted(v.CountIndex(record.ByPool(target.UID)), "claim")
	case nil: // a batch of claims has no record of its own
		op.Waiting = record.Counted(v.CountIndex(record.ByBatch(op.Target)), "claim")
	}
	if failure != nil {
		op.Error = &failure.Error
	}
	return op
}
