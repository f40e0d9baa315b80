package rules

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/hostname"
	"github.com/hostd-project/hostd/provisioner/internal/placement"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// CreateClaim stores one claim, and binds it if it can.
func (tx *Tx) CreateClaim(call Call, scope api.Scope, request api.NewClaim) (*record.Claim, error) {
	made, err := tx.createClaims(call, scope, api.NewClaimBatch{NewClaim: request})
	if err != nil {
		return nil, err
	}
	return made[0], nil
}

// CreateClaimBatch stores several claims that are bound all at once, or not yet.
func (tx *Tx) CreateClaimBatch(call Call, scope api.Scope, request api.NewClaimBatch) ([]*record.Claim, error) {
	if request.Count < 1 || request.Count > api.MaxBatch {
		return nil, api.Errorf(api.CodeInvalid, "count must be from 1 to %d", api.MaxBatch)
	}
	made, err := tx.createClaims(call, scope, request)
	for _, c := range made {
		tx.AuditIfChanged(call, api.AuditEntry{Verb: api.VerbCreate}, &c.Meta)
	}
	return made, err
}

// PatchClaim edits a claim's labels and annotations.
func (tx *Tx) PatchClaim(_ Call, c *record.Claim, patch Patch) error {
	return PatchMeta(tx, record.Edit(c), patch, c.Spec)
}

// createClaims makes a batch or, with a count of zero, one claim.
func (tx *Tx) createClaims(call Call, scope api.Scope, request api.NewClaimBatch) ([]*record.Claim, error) {
	batch := record.ByBatch(scope.Ref(request.Name))
	r := Request[api.NewClaimBatch]{Call: call, Verb: api.VerbClaim, Target: scope.Ref(""), Body: request}
	op, err := once(tx, r, record.Claims.Prefix(scope), func() (*record.Operation, error) {
		if err := cmp.Or(request.Validate(), tx.CheckActive(scope), validate.Claims(request, call.Confined)); err != nil {
			return nil, err
		}
		if request.Count > 0 && tx.AnyIndex(batch) {
			return nil, api.Errorf(api.CodeAlreadyExists, "there is already a batch of claims %q%s", request.Name, record.InScope(scope))
		}
		if request.Spec.Adopt {
			return tx.handOver(call, scope, request.NewClaim)
		}
		return tx.addGroup(call, scope, request)
	})
	if err != nil {
		return nil, err
	}
	switch first := tx.Claim(op.TargetUID); {
	case first == nil:
		return nil, api.Errorf(api.CodeIdempotencyKeyReused, "the claim that this idempotency key made has been deleted; use a new key")
	case request.Count == 0:
		return []*record.Claim{first}, nil
	}
	return slices.SortedFunc(record.Claims.Indexed(tx.State, batch), byNumber), nil
}

// byNumber puts web-2 before web-10.
func byNumber(a, b *record.Claim) int {
	return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
}

// claimablePool finds a pool that the scope may claim count hosts from.
func (tx *Tx) claimablePool(scope api.Scope, reference string, count int) (*record.Pool, error) {
	pool, err := record.Resolve(tx.State, record.Pools, scope, reference)
	if err != nil {
		return nil, err
	}
	if pool.Deletion != nil || tx.CheckActive(pool.Scope) != nil {
		return nil, api.Errorf(api.CodeWrongState, "pool %q is being deleted", pool.Name)
	}
	if grant, _ := pool.Grant(scope.Tenant); grant.Quota != nil && count > *grant.Quota {
		return nil, api.Errorf(api.CodeInvalid, "tenant %q has a quota of %d in pool %q, so a request for %d could never be met",
			scope.Tenant, *grant.Quota, pool.Name, count)
	}
	return pool, nil
}

// addGroup stores the claims of one request, and returns the operation of the first.
func (tx *Tx) addGroup(call Call, scope api.Scope, request api.NewClaimBatch) (*record.Operation, error) {
	spec, count := request.Spec, max(request.Count, 1)
	pool, err := tx.claimablePool(scope, spec.Pool, count)
	if err != nil {
		return nil, err
	}
	fetched := placement.Fetches(tx.State, pool)
	var first *record.Claim
	for n, group := 1, uuid.NewString(); n <= count; n++ {
		c := &record.Claim{Spec: spec, Pool: pool.UID, Group: group}
		meta, boot := request.NewMeta, request.FirstBoot
		if request.Count > 0 {
			c.Batch, meta.Name = meta.Name, fmt.Sprint(meta.Name, "-", n)
		}
		if c.Meta, err = tx.Admit(api.KindClaim, scope, meta); err != nil {
			return nil, err
		}
		var template string
		if boot.Hostname, template, err = hostname.ForClaim(boot.Hostname, c); err != nil {
			return nil, err
		}
		order := api.Provision{Image: spec.Image, Checksum: spec.Checksum, RootDisk: spec.RootDisk, Mirroring: spec.Mirroring, AllowUnbootable: spec.AllowUnbootable, Startup: spec.Startup, FirstBoot: boot}
		if c.Deployment, err = tx.claimDeployment(call, deployTarget{Ref: c.Ref, fetched: fetched, hosts: tx.HostsOf(pool)}, order, first, count); err != nil {
			return nil, err
		}
		c.Spec.Pool, c.Spec.Image, c.Spec.Checksum = cmp.Or(spec.Pool, pool.Name), record.WithoutQuery(spec.Image), record.WithoutQuery(spec.Checksum)
		c.Operation, c.Deployment.HostnameTemplate = tx.startOperation(api.VerbClaim, &c.Meta).ID, template
		tx.put(c)
		first = cmp.Or(first, c)
	}
	return tx.Operation(first.Operation), tx.bindInTurn(first)
}

// handOver binds a running, adopted host to a new claim, and changes nothing on the machine.
func (tx *Tx) handOver(call Call, scope api.Scope, request api.NewClaim) (*record.Operation, error) {
	h, err := tx.findHost(scope, request.Spec.Host)
	switch {
	case err != nil:
		return nil, err
	case h.Binding != nil:
		return nil, api.Errorf(api.CodeInUse, "host %q is held by claim %s", h.Name, h.Binding.Claim)
	case len(h.Spec.KeepDisks) > 0:
		return nil, api.Errorf(api.CodeWrongState, "host %q has a keep list, and a release must wipe every disk; empty the list first", h.Name)
	case h.Life.InRescue():
		return nil, api.Errorf(api.CodeWrongState, "host %q is in a rescue; end that before it is handed over", h.Name)
	case h.Spec.Held:
		return nil, api.Errorf(api.CodeWrongState, "host %q is held, so no claim gets it; `hostctl host set %[1]s --held=false` ends that", h.Name)
	case h.Life.Adopted && h.Life.Doubted:
		return nil, api.Errorf(api.CodeWrongState, "host %q was in use before it was adopted, so its disks may hold someone else's data; only a wipe lets a claim have it", h.Name)
	case h.Conform != nil:
		return nil, api.Errorf(api.CodeWrongState, "host %q is in the middle of a conform; hand it over when that has ended", h.Name)
	case !h.Life.Adopted || h.Life.State != api.StateProvisioned:
		return nil, api.Errorf(api.CodeWrongState, "only a running, adopted host can be handed over as it is; %q is %s and not that", h.Name, h.Life.State)
	}
	c := &record.Claim{Spec: request.Spec, Group: uuid.NewString(), Wipe: api.CleanFull}
	if c.Meta, err = tx.Admit(api.KindClaim, scope, request.NewMeta); err != nil {
		return nil, err
	}
	if request.Spec.Pool != "" {
		pool, err := tx.claimablePool(scope, request.Spec.Pool, 1)
		if err != nil {
			return nil, err
		}
		if !pool.Has(h) {
			return nil, api.Errorf(api.CodeInvalid, "host %q is not in pool %q", h.Name, pool.Name)
		}
		if why := placement.OverQuota(tx.State, pool, scope.Tenant, 1); why != "" {
			return nil, api.Errorf(api.CodeInUse, "the hand-over needs %s", why)
		}
		c.Pool, c.Wipe = pool.UID, pool.Wipe()
	}
	op := tx.instantOperation(api.VerbClaim, &c.Meta)
	c.Operation, h = op.ID, record.Edit(h)
	tx.link(c, h)
	tx.addRequestEvent(call, h, "handed over to claim "+c.String())
	tx.putHost(h)
	return op, tx.CheckActive(h.Scope)
}

// findHost is for administrators, who may name a host of any namespace.
func (tx *Tx) findHost(from api.Scope, reference string) (*record.Host, error) {
	if h := cmp.Or(record.Hosts.Get(tx.State, from.Ref(reference)), record.Get[*record.Host](tx.State, string(record.Hosts)+reference)); h != nil {
		return h, nil
	}
	found := slices.DeleteFunc(slices.Collect(record.Hosts.All(tx.State)), func(h *record.Host) bool { return h.Name != reference })
	switch len(found) {
	case 0:
		return nil, api.Errorf(api.CodeInvalid, "there is no host %.80q in any namespace", reference)
	case 1:
		return found[0], nil
	}
	return nil, api.Errorf(api.CodeInvalid, "several hosts are called %q; say which, as in %s", reference, found[0])
}

// BindWaiting binds every group of claims whose turn it is.
func (tx *Tx) BindWaiting() error { return tx.bindUpTo(math.MaxInt) }

// BindSome is BindWaiting, but stops early so that the transaction stays short.
func (tx *Tx) BindSome() error { return tx.bindUpTo(stepSize) }

func (tx *Tx) bindUpTo(most int) error {
	for c, hosts := range placement.Plan(tx.State, tx.Now) {
		if err := tx.bindGroup(c, hosts); err != nil {
			return err
		}
		if most -= len(hosts); most <= 0 {
			break
		}
	}
	return nil
}

// bindInTurn binds c's group if older claims leave enough hosts for it.
func (tx *Tx) bindInTurn(c *record.Claim) error {
	if hosts, _ := placement.Match(tx.State, c, tx.Now); hosts != nil {
		return tx.bindGroup(c, hosts)
	}
	return nil
}

// bindGroup gives a host to each waiting claim of member's group.
func (tx *Tx) bindGroup(member *record.Claim, hosts []*record.Host) error {
	for i, c := range slices.SortedFunc(record.Claims.Indexed(tx.State, record.ByGroup(member)), byNumber) {
		if err := tx.bind(record.Edit(c), record.Edit(hosts[i]), tx.Pool(c.Pool)); err != nil {
			return err
		}
	}
	return nil
}

// bind gives a host to a claim, and starts to write the claim's image to it.
func (tx *Tx) bind(c *record.Claim, h *record.Host, pool *record.Pool) error {
	d, unnamed := hostname.OnHost(c.Deployment, h, c)
	h.Pending, c.Wipe = onHost(d.MirrorOn(h), h), pool.Wipe()
	tx.link(c, h)
	tx.endOperation(h.Operation, api.Errorf(api.CodeCancelled, "the host was claimed"))
	h.Operation = c.Operation
	tx.addRequestEvent(Call{}, h, "bound to claim "+c.String())
	if unnamed != nil {
		tx.addStepEvent(h, "warning: the OS is named after its claim: "+unnamed.Error())
	}
	return tx.advance(h, statemachine.Request{Verb: api.VerbProvision})
}

// link points a claim and a host at each other, and puts the claim.
func (tx *Tx) link(c *record.Claim, h *record.Host) {
	h.Binding = &record.Binding{UID: c.UID, Claim: c.Ref, Wipe: c.Wipe, Since: h.Events}
	c.Host, c.HostName, c.Deployment = h.UID, h.Name, nil
	tx.put(c)
}
