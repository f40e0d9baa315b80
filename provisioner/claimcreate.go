package provisioner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
)

// CreateClaimBatch makes several claims that are bound all at once, or not yet.
func (p *Provisioner) CreateClaimBatch(ctx context.Context, call Call, scope api.Scope, request api.NewClaimBatch) (list api.List[api.Claim], err error) {
	if request.Count < 1 || request.Count > api.MaxBatch {
		return list, api.Errorf(api.CodeInvalid, "count must be from 1 to %d", api.MaxBatch)
	}
	err = p.update(ctx, func(tx *txn) error {
		made, err := tx.createClaims(call, scope, request)
		for _, c := range made {
			tx.audit(call, api.AuditEntry{Verb: api.VerbCreate}, &c.Meta)
			list.Items = append(list.Items, p.viewClaim(tx.state, c))
		}
		return err
	})
	return list, err
}

// createClaims makes a batch or, with a count of zero, one claim.
func (tx *txn) createClaims(call Call, scope api.Scope, request api.NewClaimBatch) ([]*claimRecord, error) {
	batch := byBatch(scope.Ref(request.Name))
	op, err := tx.once(call, scope, requestDigest(tx.p, api.VerbClaim, claims.prefix(scope), request), func(tx *txn) (*operationRecord, error) {
		if err := cmp.Or(request.Validate(), tx.checkActive(scope), validateClaim(call, request)); err != nil {
			return nil, err
		}
		if request.Count > 0 && tx.anyIndex(batch) {
			return nil, api.Errorf(api.CodeAlreadyExists, "there is already a batch of claims %q%s", request.Name, inScope(scope))
		}
		if request.Spec.Adopt {
			return tx.handOver(call, scope, request.NewClaim)
		}
		return tx.addGroup(call, scope, request)
	})
	if err != nil {
		return nil, err
	}
	first := tx.claim(op.TargetUID)
	switch {
	case first == nil:
		return nil, api.Errorf(api.CodeIdempotencyKeyReused, "the claim that this idempotency key made has been deleted; use a new key")
	case request.Count == 0:
		return []*claimRecord{first}, nil
	}
	return slices.SortedFunc(scanIndex[*claimRecord](tx.state, batch), byNumber), nil
}

// byNumber puts web-2 before web-10.
func byNumber(a, b *claimRecord) int {
	return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
}

func validateClaim(call Call, request api.NewClaimBatch) error {
	spec, boot := request.Spec, request.FirstBoot
	const maxBatchBytes = 16 * api.MaxFirstBootBytes
	switch {
	case spec.MinCPUs < 0 || spec.MinMemoryBytes < 0 || spec.MinDiskBytes < 0:
		return api.Errorf(api.CodeInvalid, "a minimum cannot be negative")
	case spec.Host != "" && request.Count > 1:
		return api.Errorf(api.CodeInvalid, "one host cannot serve %d claims", request.Count)
	case request.Count*firstBootBytes(boot) > maxBatchBytes:
		return api.Errorf(api.CodeTooLarge, "the first-boot data of all the claims together is over %d MiB", maxBatchBytes>>20)
	case !spec.Adopt:
	case call.Confined:
		return api.Errorf(api.CodeForbidden, "only an administrator can hand over a running host")
	case spec.Host == "" || request.Count > 0:
		return api.Errorf(api.CodeInvalid, "adopt hands over one host, so it needs the host's name and no count")
	case spec != api.ClaimSpec{Adopt: true, Host: spec.Host, Pool: spec.Pool} || firstBootBytes(boot) > 0 || boot.Hostname != "" || boot.ConfigDrive != "":
		return api.Errorf(api.CodeInvalid, "adopt hands over a host as it is, so it takes no image, first-boot data or requirements")
	}
	_, err := api.ParseSelector(spec.Selector)
	return cmp.Or(err, shortText("host", spec.Host))
}

// openPool finds a pool that the scope may claim count hosts from.
func (tx *txn) openPool(scope api.Scope, reference string, count int) (*poolRecord, error) {
	pool, err := resolve[*poolRecord](tx.state, pools, scope, reference)
	if err != nil {
		return nil, err
	}
	if pool.Deletion != nil || tx.checkActive(pool.Scope) != nil {
		return nil, api.Errorf(api.CodeWrongState, "pool %q is being deleted", pool.Name)
	}
	if grant, _ := pool.grant(scope.Tenant); grant.Quota != nil && count > *grant.Quota {
		return nil, api.Errorf(api.CodeInvalid, "tenant %q has a quota of %d in pool %q, so a request for %d could never be met",
			scope.Tenant, *grant.Quota, pool.Name, count)
	}
	return pool, nil
}

func (tx *txn) addGroup(call Call, scope api.Scope, request api.NewClaimBatch) (*operationRecord, error) {
	spec, count := request.Spec, max(request.Count, 1)
	pool, err := tx.openPool(scope, spec.Pool, count)
	if err != nil {
		return nil, err
	}
	target := deployTarget{scope: scope}
	for h := range pool.hosts(tx.state) {
		target.fetched = target.fetched || !h.Link.Capabilities.Deploy
	}
	var first *claimRecord
	for n, group := 1, uuid.NewString(); n <= count; n++ {
		c := &claimRecord{Spec: spec, Pool: pool.UID, Group: group}
		meta, boot := request.NewMeta, request.FirstBoot
		if request.Count > 0 {
			c.Batch, meta.Name, boot.Hostname = meta.Name, numbered(meta.Name, n, ""), numbered(boot.Hostname, n, ".")
		}
		if c.Meta, err = tx.admit(claims, api.KindClaim, scope, meta); err != nil {
			return nil, err
		}
		target.name = c.Name
		order := api.Provision{Image: spec.Image, Checksum: spec.Checksum, RootDisk: spec.RootDisk, FirstBoot: boot}
		if c.Deployment, err = tx.newDeployment(call, target, order, nil); err != nil {
			return nil, err
		}
		shown := origin{URL: spec.Image, Checksum: spec.Checksum}.shown()
		c.Spec.Pool, c.Spec.Image, c.Spec.Checksum = cmp.Or(spec.Pool, pool.Name), shown.URL, shown.Checksum
		c.Operation = tx.startOperation(api.VerbClaim, &c.Meta).ID
		tx.put(c)
		first = cmp.Or(first, c)
	}
	if tx.caughtUp {
		_, err := tx.bindGroup(first, pool)
		return tx.operation(first.Operation), err
	}
	// Claims that were already waiting go first.
	return tx.operation(first.Operation), tx.bindWaiting()
}

// numbered puts -n at the end of a name, or before its first separator.
func numbered(name string, n int, separator string) string {
	if name == "" {
		return ""
	}
	end := len(name)
	if i := strings.Index(name, separator); i > 0 {
		end = i
	}
	return fmt.Sprintf("%s-%d%s", name[:end], n, name[end:])
}

// handOver binds a running, adopted host, and changes nothing on it.
func (tx *txn) handOver(call Call, scope api.Scope, request api.NewClaim) (*operationRecord, error) {
	h, err := tx.findHost(scope, request.Spec.Host)
	if err != nil {
		return nil, err
	}
	switch {
	case h.Hold != nil:
		return nil, api.Errorf(api.CodeInUse, "host %q is held by claim %s", h.Name, h.Hold.Claim)
	case len(h.Spec.KeepDisks) > 0:
		return nil, api.Errorf(api.CodeWrongState, "host %q has a keep list, and a release must wipe every disk; empty the list first", h.Name)
	case !h.Life.Adopted || h.Life.State != api.StateProvisioned:
		return nil, api.Errorf(api.CodeWrongState, "only a running, adopted host can be handed over as it is; %q is %s and not that", h.Name, h.Life.State)
	}
	c := &claimRecord{Spec: request.Spec, Group: uuid.NewString(), Wipe: api.CleanFull}
	if c.Meta, err = tx.admit(claims, api.KindClaim, scope, request.NewMeta); err != nil {
		return nil, err
	}
	if request.Spec.Pool != "" {
		pool, err := tx.openPool(scope, request.Spec.Pool, 1)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(slices.Collect(pool.hosts(tx.state)), h) {
			return nil, api.Errorf(api.CodeInvalid, "host %q is not in pool %q", h.Name, pool.Name)
		}
		if why := tx.overQuota(pool, scope.Tenant, 1); why != "" {
			return nil, api.Errorf(api.CodeInUse, "the hand-over needs %s", why)
		}
		c.Pool, c.Wipe = pool.UID, pool.wipe()
	}
	op := tx.startOperation(api.VerbClaim, &c.Meta)
	c.Operation, h = op.ID, edit(h)
	tx.link(c, h)
	tx.addEvents(h, tx.requestEvent(call, h, "handed over to claim "+c.String()))
	tx.putHost(h)
	tx.endOperation(op.ID, nil)
	return op, tx.checkActive(h.Scope)
}

// findHost is for administrators, who may name a host of any namespace.
func (tx *txn) findHost(from api.Scope, reference string) (*hostRecord, error) {
	for _, key := range []string{hosts.key(from.Ref(reference)), string(hosts) + reference} {
		if h := get[*hostRecord](tx.state, key); h != nil {
			return h, nil
		}
	}
	var found []*hostRecord
	for h := range scan[*hostRecord](tx.state, string(hosts)) {
		if h.Name == reference {
			found = append(found, h)
		}
	}
	switch len(found) {
	case 0:
		return nil, api.Errorf(api.CodeInvalid, "there is no host %.80q in any namespace", reference)
	case 1:
		return found[0], nil
	}
	return nil, api.Errorf(api.CodeInvalid, "several hosts are called %q; say which, as in %s", reference, found[0])
}
