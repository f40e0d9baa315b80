package provisioner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

type claimRecord struct {
	api.Meta
	// Spec is as it is shown.
	Spec api.ClaimSpec `json:"spec"`
	// Pool and Host are uids.
	Pool     string `json:"pool,omitempty"`
	Host     string `json:"host,omitempty"`
	HostName string `json:"hostName,omitempty"`
	// Group is shared by the claims that are bound together or not at all.
	Group string `json:"group"`
	Batch string `json:"batch,omitempty"`
	// Deployment passes to the host when the claim is bound.
	Deployment *deployment `json:"deployment,omitempty"`
	// Wipe is what its release owes the pool.
	Wipe      api.CleaningMode `json:"wipe,omitempty"`
	Operation string           `json:"operation"`
	// Held is set from a restore until a retry. The claim may have been served or deleted since the backup.
	Held bool `json:"held,omitempty"`

	Deletion *deletion `json:"deletion,omitempty"`
	// BatchDelete is the operation that deletes its whole batch.
	BatchDelete string `json:"batchDelete,omitempty"`
	// Evicted is why it is being deleted, if its tenant did not ask for that.
	Evicted string `json:"evicted,omitempty"`
}

// hold is a host's side of a claim. It has all that the release needs.
type hold struct {
	UID   string           `json:"uid"`
	Claim api.Ref          `json:"claim"`
	Wipe  api.CleaningMode `json:"wipe"`
	// Since is the last event from before the claim, which its tenant may not read.
	Since     uint64 `json:"since"`
	Releasing bool   `json:"releasing,omitempty"`
}

func (h *hold) released() *hold {
	h = edit(h)
	h.Releasing = true
	return h
}

func (c *claimRecord) meta() *api.Meta { return &c.Meta }
func (c *claimRecord) key() string     { return claims.key(c.Ref) }

func (c *claimRecord) indexKeys() []string {
	keys := []string{byUID(c.UID)}
	switch {
	case c.Host == "":
		keys = append(keys, c.groupPrefix()+c.Name)
	case c.Pool != "":
		keys = append(keys, byHolder(c.Pool, c.Tenant)+c.UID)
	}
	if c.Batch != "" {
		keys = append(keys, byBatch(c.Scope.Ref(c.Batch))+c.UID)
	}
	return keys
}

// unbound is the index of the claims that wait, oldest first.
const unbound = "unbound/"

func (c *claimRecord) groupPrefix() string { return unbound + sortable(c.CreatedAt) + c.Group + "/" }

func byPool(uid string) string           { return "pool/" + uid + "/" }
func byHolder(uid, tenant string) string { return byPool(uid) + tenant + "/" }
func byDebtor(uid, tenant string) string { return "debt/" + uid + "/" + tenant + "/" }
func byBatch(batch api.Ref) string       { return "batch/" + batch.String() + "/" }

func (s *state) claim(uid string) *claimRecord { return find[*claimRecord](s, byUID(uid)) }

// hostOf returns a claim's host, if the host agrees that it is.
func (s *state) hostOf(c *claimRecord) *hostRecord {
	if h := s.host(c.Host); h != nil && h.Hold != nil && h.Hold.UID == c.UID {
		return h
	}
	return nil
}

func (s *state) claimOf(h *hostRecord) *claimRecord {
	if h.Hold == nil {
		return nil
	}
	return s.claim(h.Hold.UID)
}

func (c *claimRecord) usualDeadline() time.Duration { return statemachine.DefaultDeadline(c.Wipe) }

// Claims returns the claims.
func (p *Provisioner) Claims() Collection[api.Claim, api.NewClaim] {
	return Collection[api.Claim, api.NewClaim]{
		Reader: Reader[api.Claim]{p, claims, func(s *state, o object) api.Claim { return p.viewClaim(s, o.(*claimRecord)) }},
		create: func(tx *txn, call Call, scope api.Scope, request api.NewClaim) (object, error) {
			made, err := tx.createClaims(call, scope, api.NewClaimBatch{NewClaim: request})
			if err != nil {
				return nil, err
			}
			return made[0], nil
		},
		patch: func(tx *txn, _ Call, o object, patch mergePatch) error {
			c := edit(o.(*claimRecord))
			return patchMeta(tx, c, patch, c.Spec)
		},
		remove: (*txn).deleteClaim,
	}
}

func (p *Provisioner) viewClaim(s *state, c *claimRecord) api.Claim {
	status := api.ClaimStatus{Host: c.HostName, Batch: c.Batch, Deletion: c.Deletion.view(), Deployment: c.Deployment.view()}
	if s.operation(c.Operation) != nil {
		status.Operation = c.Operation
	}
	h := s.hostOf(c)
	if h != nil {
		host := p.viewHost(s, h).Status
		status.Step, status.Waiting, status.Progress, status.Error = host.Step, host.Waiting, host.Progress, host.Error
		status.Power, status.Hardware, status.Deployment = host.Power, host.Hardware, host.Deployment
	}
	switch {
	case c.Deletion != nil:
		status.State, status.Operation = api.ClaimReleasing, c.Deletion.Operation
		if h != nil {
			status.Waiting = "its host: " + p.doing(h)
		}
	case c.Host == "":
		status.State = api.ClaimPending
		_, status.Waiting = s.match(c)
	case h == nil:
		status.State = api.ClaimLost
		status.Error = &api.Failure{Error: *api.Errorf(api.CodeMissing, "the claim's host is no longer there; delete the claim"), At: p.started}
	case h.Life.State == api.StateProvisioned:
		status.State = api.ClaimProvisioned
	case h.Life.State == api.StateProvisioning && !h.Life.Task.Halted:
		status.State = api.ClaimProvisioning
	default:
		status.State, status.Waiting = api.ClaimFailed, "a rebuild or a release"
	}
	return api.Claim{Meta: viewMeta(c.Meta), Spec: c.Spec, Status: status}
}

// heldHost finds the host that a tenant may reach through a claim.
func (s *state) heldHost(ref api.Ref, uid string) (*claimRecord, *hostRecord, error) {
	c, err := lookup[*claimRecord](s, claims, ref, uid)
	if err != nil {
		return nil, nil, err
	}
	h := s.hostOf(c)
	if h == nil {
		return nil, nil, api.Errorf(api.CodeWrongState, "claim %q has no host", c.Name)
	}
	return c, h, nil
}

// actOnClaim runs a tenant's request on its host. The operation is the claim's.
func actOnClaim[Body any](ctx context.Context, p *Provisioner, call Call, ref api.Ref, verb api.Verb, body Body,
	do func(*txn, Call, *hostRecord) (*operationRecord, error),
) (api.Operation, error) {
	_, seen, _ := p.live.Load().heldHost(ref, "") // the transaction reports what is wrong
	ask := ifBootable(p, seen, verb, func(tx *txn, h *hostRecord) (*operationRecord, error) { return do(tx, call, h) })
	return p.operate(ctx, call, verb, ref, requestDigest(p, verb, claims.key(ref), body), func(tx *txn) (*operationRecord, error) {
		c, h, err := tx.heldHost(ref, call.UID)
		if err != nil {
			return nil, err
		}
		if c.Deletion != nil {
			return nil, api.Errorf(api.CodeWrongState, "claim %q is being released", c.Name)
		}
		c, call.through = edit(c), &c.Meta
		op, err := ask(tx, edit(h))
		if err == nil {
			c.Operation = op.ID
			tx.put(c)
		}
		return op, err
	})
}

// SetClaimPower switches a claim's host on or off, or reboots it.
func (p *Provisioner) SetClaimPower(ctx context.Context, call Call, ref api.Ref, request api.SetPower) (api.Operation, error) {
	return actOnClaim(ctx, p, call, ref, api.VerbPower, request, func(tx *txn, call Call, h *hostRecord) (*operationRecord, error) {
		return tx.setPower(call, h, request)
	})
}

// RebuildClaim writes the root disk of a claim's host again.
func (p *Provisioner) RebuildClaim(ctx context.Context, call Call, ref api.Ref, request api.Provision) (api.Operation, error) {
	_, seen, _ := p.live.Load().heldHost(ref, "") // the transaction reports what is wrong
	return actOnClaim(ctx, p, call, ref, api.VerbRebuild, request, p.prepareRebuild(ctx, seen, request))
}

// ClaimInventory returns the hardware of a claim's host.
func (p *Provisioner) ClaimInventory(ctx context.Context, ref api.Ref) (*api.Inventory, error) {
	_, h, err := p.live.Load().heldHost(ref, "")
	if err != nil {
		return nil, err
	}
	return p.inventoryOf(ctx, h)
}

// ClaimEvents returns the events of a claim's host since it was bound, oldest first.
func (p *Provisioner) ClaimEvents(ctx context.Context, ref api.Ref, after uint64, limit int) (api.List[api.Event], error) {
	_, h, err := p.live.Load().heldHost(ref, "")
	if api.HasCode(err, api.CodeWrongState) {
		return api.List[api.Event]{Items: []api.Event{}}, nil
	}
	if err != nil {
		return api.List[api.Event]{}, err
	}
	list, err := readSeq(ctx, p, eventPrefix(h.UID), max(after, h.Hold.Since), limit, eventSeq)
	// The host may have gone on to another tenant during the read.
	list.Items = slices.DeleteFunc(list.Items, func(e api.Event) bool { return e.Seq > h.Events })
	return list, err
}

// doing says what a host is at, with nothing in it that a tenant may not see.
func (p *Provisioner) doing(h *hostRecord) string {
	text := string(h.Life.State)
	if what := cmp.Or(p.waiting(h), string(h.Life.Task.Step)); what != "" {
		text += ", " + what
	}
	if e := h.Life.Error; e != nil {
		text += " (" + string(e.Code) + ")"
	}
	return text
}
