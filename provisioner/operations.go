package provisioner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/hostd-project/hostd/api"
)

const (
	// operationLifetime is how long an ended operation, and its idempotency key, is kept by default.
	operationLifetime = 24 * time.Hour
	// maxSkipped is how many skipped steps an operation lists. The tombstones have them all.
	maxSkipped = 100
)

type operationRecord struct {
	api.Operation
	// Keys are the idempotency keys that lead here, and the request that each was sent with.
	Keys []idempotencyKey `json:"keys,omitempty"`
}

type idempotencyKey struct {
	Key     string `json:"key"`
	Request string `json:"request"`
}

func (r *operationRecord) key() string { return string(operations) + r.ID }

func (r *operationRecord) indexKeys() (keys []string) {
	for _, k := range r.Keys {
		keys = append(keys, "idempotency/"+k.Key)
	}
	if r.State != api.OperationRunning {
		keys = append(keys, endedOperations+sortable(r.EndedAt)+r.ID)
	}
	return keys
}

// sortable spells a time so that keys sort by it.
func sortable(t time.Time) string { return fmt.Sprintf("%016x/", t.UnixNano()) }

func (s *state) operation(id string) *operationRecord {
	return get[*operationRecord](s, string(operations)+id)
}

func (tx *txn) startOperation(verb api.Verb, target *api.Meta) *operationRecord {
	op := &operationRecord{Operation: api.Operation{
		// Ids that sort by time keep the writes of one commit on few pages.
		ID: uuid.Must(uuid.NewV7()).String(), Verb: verb, State: api.OperationRunning, StartedAt: tx.now,
		TargetKind: target.Kind, Target: target.Ref, TargetUID: target.UID,
	}}
	tx.put(op)
	return op
}

// failOperation ends a running operation at the step of a failure.
func (tx *txn) failOperation(op *operationRecord, failure *api.Failure) {
	op = edit(op)
	op.State, op.EndedAt, op.Step, op.Error = api.OperationFailed, tx.now, failure.Step, &failure.Error
	tx.put(op)
}

// endOperation ends an operation unless it has ended already. A nil err is success.
func (tx *txn) endOperation(id string, err *api.Error) {
	op := tx.operation(id)
	if op == nil || op.State != api.OperationRunning {
		return
	}
	op = edit(op)
	op.State, op.EndedAt, op.Error = api.OperationSucceeded, tx.now, err
	if err != nil {
		op.State = api.OperationFailed
	}
	tx.put(op)
}

// noteSkipped adds the steps that were skipped to a running operation.
func (tx *txn) noteSkipped(id, name string, steps []api.CleanupStep) {
	for _, step := range steps {
		op := tx.operation(id)
		if step.Outcome == api.OutcomeSkipped && op != nil && op.State == api.OperationRunning && len(op.Skipped) < maxSkipped {
			op = edit(op)
			op.Skipped = append(slices.Clip(op.Skipped), api.Skipped{Name: name, CleanupStep: step})
			tx.put(op)
		}
	}
}

// removeAtOnce deletes an object that needs no cleanup.
func (tx *txn) removeAtOnce(o object) *operationRecord {
	op := tx.startOperation(api.VerbDelete, o.meta())
	tx.remove(o)
	tx.endOperation(op.ID, nil)
	return op
}

// requestDigest tells a repeat of a request from another one with the same key.
// It is a function because most requests have no key.
func requestDigest[Body any](p *Provisioner, verb api.Verb, key string, body Body) func() string {
	return func() string { return p.digest("request", string(verb), key, string(mustJSON(body))) }
}

// once runs start, unless the call's idempotency key has been seen in the scope.
// Then it returns the operation of the first time.
func (tx *txn) once(call Call, scope api.Scope, digest func() string, start func(*txn) (*operationRecord, error)) (*operationRecord, error) {
	if call.IdempotencyKey == "" {
		return start(tx)
	}
	if len(call.IdempotencyKey) > api.MaxTextLength {
		return nil, api.Errorf(api.CodeInvalid, "the idempotency key is longer than %d bytes", api.MaxTextLength)
	}
	tenant := "" // by uid, so that a new tenant of the same name starts afresh
	if t := tx.tenant(scope.Tenant); t != nil {
		tenant = t.UID
	}
	key := idempotencyKey{tx.p.digest("idempotency", tenant, scope.Namespace, call.IdempotencyKey), digest()}
	if op := find[*operationRecord](tx.state, "idempotency/"+key.Key); op != nil {
		if slices.Contains(op.Keys, key) {
			return op, nil
		}
		return nil, api.Errorf(api.CodeIdempotencyKeyReused,
			"the idempotency key was used for another request (%s of %q); use a new key", op.Verb, op.Target.Name)
	}
	op, err := start(tx)
	if err != nil {
		return nil, err
	}
	op = edit(tx.operation(op.ID))
	op.Keys = append(slices.Clip(op.Keys), key)
	tx.put(op)
	return op, nil
}

// operate runs a request that starts an operation on target.
func (p *Provisioner) operate(ctx context.Context, call Call, verb api.Verb, target api.Ref, digest func() string,
	start func(*txn) (*operationRecord, error),
) (started api.Operation, err error) {
	err = p.update(ctx, func(tx *txn) error {
		op, err := tx.once(call, target.Scope, digest, start)
		if err == nil {
			tx.audit(call, api.AuditEntry{Verb: verb, Operation: op.ID}, &api.Meta{Kind: op.TargetKind, Ref: op.Target, UID: op.TargetUID})
			started = p.viewOperation(tx.state, tx.operation(op.ID))
		}
		return err
	})
	return started, err
}

// Operation returns an operation as soon as it has ended, or else after wait.
func (p *Provisioner) Operation(ctx context.Context, id string, wait time.Duration) (api.Operation, error) {
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	changed, cancel := p.signals.subscribe(id)
	defer cancel()
	for {
		s := p.live.Load()
		op := s.operation(id)
		if op == nil {
			return api.Operation{}, api.Errorf(api.CodeNotFound, "there is no operation %.60q; one that has ended is kept for at most %.0f hours",
				id, p.cfg.Retention.Operations.Hours())
		}
		if op.State != api.OperationRunning || wait <= 0 {
			return p.viewOperation(s, op), nil
		}
		select {
		case <-changed:
		case <-timeout.C:
			wait = 0
		case <-ctx.Done():
			wait = 0
		case <-p.ctx.Done():
			wait = 0
		}
	}
}

// viewOperation adds what the target is doing now.
func (p *Provisioner) viewOperation(s *state, op *operationRecord) api.Operation {
	view := op.Operation
	if h, _ := find[record](s, byUID(op.TargetUID)).(*hostRecord); op.State != api.OperationRunning ||
		(h != nil && h.Errand != nil && h.Errand.Operation == op.ID) {
		return view
	}
	var failure *api.Failure
	switch target := find[record](s, byUID(op.TargetUID)).(type) {
	case *hostRecord:
		status := p.viewHost(s, target).Status
		view.Step, view.Waiting, view.Progress, failure = status.Step, status.Waiting, status.Progress, status.Error
	case *claimRecord:
		status := p.viewClaim(s, target).Status
		view.Step, view.Waiting, view.Progress, failure = status.Step, status.Waiting, status.Progress, status.Error
	case *scopeRecord:
		inside := target.inside()
		view.Waiting = counted(s.count(hosts.prefix(inside)), "host") + " and " + counted(s.count(claims.prefix(inside)), "claim")
	case *poolRecord:
		view.Waiting = counted(s.countIndex(byPool(target.UID)), "claim")
	case nil:
		view.Waiting = counted(s.countIndex(byBatch(op.Target)), "claim")
	}
	if failure != nil {
		view.Error = &failure.Error
	}
	return view
}
