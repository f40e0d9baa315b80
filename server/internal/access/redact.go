package access

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/proof"
	"github.com/hostd-project/hostd/server/internal/monitor"
)

// Redactor takes out of a reply what the caller may not see. It returns false if
// the caller may see none of it. Only a token that belongs to a tenant is limited.
type Redactor[T any] func(Caller, *T) bool

// NewRedactor panics if redact has no entry for T. It is called while the routes
// are registered, so a forgotten entry fails every test that starts a daemon.
func NewRedactor[T any]() Redactor[T] {
	if _, listed := redact(Caller{}, new(T)); !listed {
		panic(fmt.Sprintf("access.redact has no entry for %v; say there what a tenant may see of it", reflect.TypeFor[T]()))
	}
	return func(who Caller, value *T) bool {
		if who.Tenant == "" {
			return true
		}
		visible, _ := redact(who, value)
		return visible
	}
}

// redact has an entry for each type of reply. It hides from a tenant how a BMC is reached, and the text that
// is the site's or another tenant's. Pointers and slices in a reply are shared with the provisioner, so they
// are replaced and never changed.
func redact(who Caller, reply any) (visible, listed bool) {
	switch v := reply.(type) {
	case *api.Image, *api.Pool, *api.Offer, *api.RolloutPlan, **api.Inventory, *api.HardwareSummary, *api.Component, *api.LogLine, *api.Driver, *api.Caller, *api.ErasureKey, *monitor.Health:
		// These have nothing to hide.
	case *api.Profile:
		// Its secrets are shown to nobody.
	case *api.Credential, *api.Token, *api.AuditEntry, *api.Ramdisk, *api.Lease, *api.ProfileDraft:
		// No route gives these to a tenant.
		return false, true
	case *api.Host:
		v.Spec.BMC, v.Status.Address, v.Status.Fingerprint = api.BMC{}, "", ""
		v.Status.Error, v.Status.Deployment = who.publicFailure(v.Status.Error), who.publicDeployment(v.Status.Deployment)
		v.Status.Running = who.publicDeployment(v.Status.Running)
	case *api.Drift:
		v.Items = publicItems(v.Items)
	case *api.BIOS:
		// Free text can hold the site's addresses, or what another tenant left there.
		v.Attributes = slices.DeleteFunc(slices.Clone(v.Attributes), func(a api.BIOSAttribute) bool {
			return a.Portable == "" && (a.Type == "" || a.Type == api.AttributeString)
		})
	case *api.Locate:
	case *api.SELEntry:
		// A message can hold the site's addresses and user names.
		v.Message = "an administrator can see the details"
	case *api.BurnInReport:
		v.EventLogError, v.Events = who.PublicError(v.EventLogError), slices.Clone(v.Events)
		for i := range v.Events {
			redact(who, &v.Events[i])
		}
	case *api.Claim:
		v.Status.Running = who.publicDeployment(v.Status.Running)
		v.Status.Error, v.Status.Deployment = who.publicFailure(v.Status.Error), who.publicDeployment(v.Status.Deployment)
	case *api.Rollout:
		v.Status.Notable = slices.Clone(v.Status.Notable)
		for i := range v.Status.Notable {
			redact(who, &v.Status.Notable[i])
		}
		return v.Spec.Claims || who.Role != api.RoleUser, true
	case *api.RolloutTarget:
		v.Error = who.PublicError(v.Error)
	case *api.Applied:
		// A claim's host can be another tenant's.
		foreign := func(host api.Ref) bool { return host.Tenant != who.Tenant }
		v.Boots, v.Resumes = slices.DeleteFunc(v.Boots, foreign), slices.DeleteFunc(v.Resumes, foreign)
	case *api.Event:
		v.Error, v.Message = who.PublicError(v.Error), who.withoutForeignToken(v.Message, v.At)
	case *api.ConsoleLog:
		// The provisioner has chosen the lines.
		v.Error = who.PublicError(v.Error)
	case *api.ConformPlan:
		v.Refusal, v.Left = publicRefusal(v.Refusal), publicItems(v.Left)
	case *api.Action:
		v.Refusal = publicRefusal(v.Refusal)
	case *api.Explanation:
		v.Error = who.PublicError(v.Error)
		return v.Cause != api.CauseDeleted || who.maySee(v.Tenant, v.Since), true
	case *api.Tenant:
		v.Status.Remaining = withoutCredentials(v.Status.Remaining)
	case *api.Namespace:
		v.Status.Remaining = withoutCredentials(v.Status.Remaining)
	case *api.Tombstone:
		v.Status.BMC, v.Status.Cleanup = "", slices.Clone(v.Status.Cleanup)
		for i, step := range v.Status.Cleanup {
			v.Status.Cleanup[i].Error = who.PublicError(step.Error)
		}
		return who.maySee(v.Tenant, v.Status.RemovedAt), true
	case *api.Erasure:
		// The routes have chosen the records by the tenant's uid, since a list's signed statement must name just those.
		*v = proof.WithoutPrivate(*v)
		return v.Claim.Tenant == who.Tenant, true
	case *api.ErasureList:
		for i := range v.Items {
			if visible, _ := redact(who, &v.Items[i]); !visible {
				return false, true
			}
		}
	case *api.Operation:
		v.Error, v.Skipped = who.PublicError(v.Error), slices.Clone(v.Skipped)
		for i, step := range v.Skipped {
			v.Skipped[i].Error = who.PublicError(step.Error)
		}
		return who.maySee(v.Target.Tenant, v.StartedAt), true
	default:
		return false, false
	}
	return true, true
}

func publicItems(items []api.DriftItem) []api.DriftItem {
	items = slices.Clone(items)
	for i, item := range items {
		if item.Unknown && item.Area != api.AreaContents { // the reason is a driver's message
			items[i].Problem = "it could not be read; an administrator can see the details"
		}
	}
	return items
}

func withoutCredentials(left []api.Remaining) []api.Remaining {
	return slices.DeleteFunc(slices.Clone(left), func(r api.Remaining) bool { return r.Kind == api.KindCredential })
}
