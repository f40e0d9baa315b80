package view

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// maxRemaining is how many of a terminating scope's objects its status lists.
const maxRemaining = 100

// ShowClaim shows a claim, and what its tenant may see of its host.
func (v View) ShowClaim(c *record.Claim) api.Claim {
	status := api.ClaimStatus{Host: c.HostName, Batch: c.Batch, Deployment: deployment(c.Deployment)}
	if d := c.Deployment; d != nil {
		status.Deployment.Hostname = cmp.Or(d.HostnameTemplate, d.Hostname)
	}
	if v.Operation(c.Operation) != nil {
		status.Operation = c.Operation
	}
	h := v.HostOf(c)
	if h != nil {
		host := v.ShowHost(h).Status
		status.Step, status.Waiting, status.Progress, status.Error = host.Step, v.waiting(h), host.Progress, host.Error
		status.Power, status.Hardware, status.Deployment, status.OS = host.Power, host.Hardware, host.Deployment, host.OS
		status.Rescue = host.Rescue
		status.Running, status.Rollout = host.Running, v.upcoming(h, c.UID)
	}
	switch {
	case c.Deletion != nil:
		status.State, status.Operation, status.Deletion = api.ClaimReleasing, c.Deletion.Operation, &c.Deletion.Deletion
		if h != nil {
			status.Waiting = "its host: " + v.activity(h)
		}
	case c.Host == "":
		status.State = api.ClaimPending
		_, status.Waiting = placement.Match(v.State, c, v.Now)
	case h == nil:
		status.State = api.ClaimLost
		status.Error = &api.Failure{Error: *api.Errorf(api.CodeMissing, "the claim's host is no longer there; delete the claim"), At: v.Started}
	case h.Life.State == api.StateProvisioned:
		status.State = api.ClaimProvisioned
	case h.Life.State == api.StateProvisioning && !h.Life.Task.Halted:
		status.State = api.ClaimProvisioning
	default:
		status.State, status.Waiting = api.ClaimFailed, "a rebuild or a release"
	}
	return api.Claim{Meta: meta(c.Meta), Spec: c.Spec, Status: status}
}

// ClaimEvent is an event of a host as its claim shows it. What follows a colon in the message of a
// request is the owner's own text, such as the reason for a maintenance, and is left out.
func ClaimEvent(e api.Event) api.Event {
	if e.Type == api.EventRequest {
		e.Message, _, _ = strings.Cut(e.Message, ": ")
	}
	return e
}

// ShowPool shows a pool, with its hosts counted.
func (v View) ShowPool(pool *record.Pool) api.Pool {
	counts, total := placement.CountHosts(v.State, pool)
	status := api.PoolStatus{
		Hosts: total, Free: counts[placement.Free], Claimed: counts[placement.Claimed], Quarantined: counts[placement.Quarantined], Unclean: counts[placement.Unclean],
		Unhealthy: counts[placement.Unhealthy], Unconfirmed: counts[placement.Unconfirmed], Nonconforming: counts[placement.Nonconforming], ConformStopped: placement.Stopped(v.State, pool),
	}
	status.State, status.Deletion = deletion(pool.Deletion)
	status.Warm, status.Warming = placement.CountWarm(v.State, pool)
	for c := range record.Claims.Indexed(v.State, record.ByPool(pool.UID)) {
		status.Holders = append(status.Holders, api.Holder{Host: c.HostName, Claim: c.Ref})
	}
	slices.SortFunc(status.Holders, func(a, b api.Holder) int { return cmp.Compare(a.Host, b.Host) })
	return api.Pool{Meta: meta(pool.Meta), Spec: pool.Spec, Status: status}
}

// Offers lists the pools and images that a tenant may use.
func (v View) Offers(tenant string) (api.List[api.Offer], error) {
	list := api.List[api.Offer]{Items: []api.Offer{}, Version: v.Revision}
	for pool := range record.Pools.All(v.State) {
		if grant, ok := pool.Grant(tenant); ok && pool.Deletion == nil {
			counts, _ := placement.CountHosts(v.State, pool)
			list.Items = append(list.Items, api.Offer{
				Kind: pool.Kind, Ref: pool.Ref, Level: pool.Spec.Level, Quota: grant.Quota, Free: counts[placement.Free], Held: v.QuotaUsed(pool, tenant),
			})
		}
	}
	for i := range record.Images.All(v.State) {
		if i.OfferedTo(tenant) {
			list.Items = append(list.Items, api.Offer{Kind: i.Kind, Ref: i.Ref, ImageKind: cmp.Or(i.Spec.Kind, api.ImageDisk)})
		}
	}
	return list, v.CheckScope(api.Scope{Tenant: tenant})
}

// ShowNamespace shows a namespace.
func (v View) ShowNamespace(scope *record.Scope) api.Namespace {
	return api.Namespace(v.ShowTenant(scope))
}

// ShowTenant shows a tenant. For one that is being deleted, it lists what is left and what each waits for.
func (v View) ShowTenant(scope *record.Scope) api.Tenant {
	inside := scope.Inside()
	status := api.ScopeStatus{Hosts: record.Hosts.Count(v.State, inside), Claims: record.Claims.Count(v.State, inside)}
	if status.State, status.Deletion = deletion(scope.Deletion); status.Deletion != nil {
		const last = "the hosts and claims, which go first"
		addRemaining(&status, record.Hosts.In(v.State, inside), v.activity)
		addRemaining(&status, record.Claims.In(v.State, inside), func(c *record.Claim) string { return v.ShowClaim(c).Status.Waiting })
		addRemaining(&status, record.Pools.In(v.State, inside), func(pool *record.Pool) string {
			return "the release of " + record.Counted(v.CountIndex(record.ByPool(pool.UID)), "claim")
		})
		addRemaining(&status, record.Credentials.In(v.State, inside), func(*record.Credential) string { return last })
		addRemaining(&status, record.Images.In(v.State, inside), func(*record.Image) string { return last })
		addRemaining(&status, record.Profiles.In(v.State, inside), func(*record.Profile) string { return last })
	}
	return api.Tenant{Meta: meta(scope.Meta), Status: status}
}

func addRemaining[O record.Object](status *api.ScopeStatus, objects iter.Seq[O], waiting func(O) string) {
	for _, o := range record.Take(objects, maxRemaining-len(status.Remaining)) {
		status.Remaining = append(status.Remaining, api.Remaining{Kind: o.Metadata().Kind, Ref: o.Metadata().Ref, Waiting: waiting(o)})
	}
}
