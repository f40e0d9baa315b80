package rules

import (
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

// maxSkipped is how many skipped steps an operation lists. The tombstones have them all.
const maxSkipped = 100

// maxKeys is how many idempotency keys an operation remembers. Repeats of a delete all lead
// to one operation and are never refused, so the oldest keys make way.
const maxKeys = 100

// Request is a client's request that starts an operation.
type Request[Body any] struct {
	Call
	Verb   api.Verb
	Target api.Ref
	Body   Body
	// AgentBootErr is why the agent cannot be booted on the target's host, if it cannot.
	// Finding that out reads files, so the caller does it before the transaction.
	AgentBootErr error
}

// Operate runs start at most once for the request's idempotency key, and records the
// request in the audit trail. key is the target's, and tells requests for two kinds apart.
func Operate[Body any](tx *Tx, r Request[Body], key string, start func() (*record.Operation, error)) (*record.Operation, error) {
	op, err := once(tx, r, key, start)
	if err != nil {
		return nil, err
	}
	entry := api.AuditEntry{Verb: r.Verb, Operation: op.ID}
	switch body := any(r.Body).(type) {
	case api.DeleteOptions:
		entry.Detail = DescribeDelete(body)
	case api.Move:
		entry.Detail = "from " + r.Target.String()
	}
	tx.AuditIfChanged(r.Call, entry, &api.Meta{Kind: op.TargetKind, Ref: op.Target, UID: op.TargetUID})
	return tx.Operation(op.ID), nil
}

// once runs start, unless the request's idempotency key has been seen in the
// target's scope. Then it returns the operation that the first request started.
func once[Body any](tx *Tx, r Request[Body], key string, start func() (*record.Operation, error)) (*record.Operation, error) {
	if r.IdempotencyKey == "" {
		return start()
	}
	if err := validate.ShortText("the idempotency key", r.IdempotencyKey); err != nil {
		return nil, err
	}
	sent := record.IdempotencyKey{
		Key:     record.Digest(tx.Key, "idempotency", tx.TenantUID(r.Target.Tenant), r.Target.Namespace, r.IdempotencyKey),
		Request: record.Digest(tx.Key, "request", string(r.Verb), key, record.JSONText(r.Body)),
	}
	if op := record.Find[*record.Operation](tx.State, record.ByIdempotencyKey(sent.Key)); op != nil {
		if slices.Contains(op.Keys, sent) {
			return op, nil
		}
		return nil, api.Errorf(api.CodeIdempotencyKeyReused,
			"the idempotency key was used for another request (%s of %q); use a new key", op.Verb, op.Target.Name)
	}
	op, err := start()
	if err != nil {
		return nil, err
	}
	op = record.Edit(tx.Operation(op.ID))
	op.Keys = append(slices.Clip(op.Keys[max(0, len(op.Keys)+1-maxKeys):]), sent)
	tx.put(op)
	return op, nil
}

func (tx *Tx) startOperation(verb api.Verb, target *api.Meta) *record.Operation {
	op := &record.Operation{Operation: api.Operation{
		ID: tx.NewOperationID(), Verb: verb, State: api.OperationRunning, StartedAt: tx.Now,
		TargetKind: target.Kind, Target: target.Ref, TargetUID: target.UID,
	}}
	tx.put(op)
	return op
}

// instantOperation records work that is over within the transaction.
func (tx *Tx) instantOperation(verb api.Verb, target *api.Meta) *record.Operation {
	op := tx.startOperation(verb, target)
	tx.endOperation(op.ID, nil)
	return op
}

// endOperation ends an operation unless it has ended already. A nil err is success.
func (tx *Tx) endOperation(id string, err *api.Error) { tx.endOperationAt(id, "", err) }

// endOperationAt is endOperation with the step that failed.
func (tx *Tx) endOperationAt(id, step string, err *api.Error) {
	op := tx.Operation(id)
	if !op.Running() {
		return
	}
	op = record.Edit(op)
	op.State, op.EndedAt, op.Step, op.Error = api.OperationSucceeded, tx.Now, step, err
	if err != nil {
		op.State = api.OperationFailed
	}
	tx.put(op)
}

// noteSkipped adds the cleanup steps that were skipped for an object to a running operation.
func (tx *Tx) noteSkipped(id, name string, steps []api.CleanupStep) {
	for _, step := range steps {
		if op := tx.Operation(id); step.Outcome == api.OutcomeSkipped && op.Running() && len(op.Skipped) < maxSkipped {
			op = record.Edit(op)
			op.Skipped = append(slices.Clip(op.Skipped), api.Skipped{Name: name, CleanupStep: step})
			tx.put(op)
		}
	}
}
