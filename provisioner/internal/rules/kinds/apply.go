package kinds

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/merge"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// Permit says whether the caller may edit or create a resource. It is asked
// about an edit before the resource is looked for, so that a refusal does not
// tell what exists.
type Permit func(api.Kind, api.Ref, api.Verb) error

// applyLimits bound the items of an apply, and their text. Nothing else is stored while
// an apply runs, so a tenant gets much less than an administrator needs to enrol a whole site at once.
func applyLimits(call rules.Call) (items, textMiB int) {
	if call.Confined {
		return api.MaxApplyItems / 5, 4
	}
	return api.MaxApplyItems, 40
}

// applying is one apply under way.
type applying struct {
	*rules.Tx
	call   rules.Call
	scope  api.Scope
	opts   api.ApplyOptions
	permit Permit
	// seen has the keys of the items so far.
	seen map[string]bool
	// passwords has the logins of the credentials whose passwords are in the request.
	passwords map[api.Ref]*api.Login
	newClaims int
	// textBytes adds up the items so far, each as large as itself or as the stored object that it names.
	textBytes int
}

// Apply makes or changes resources. Items that name no tenant or namespace get the scope's. If any
// is refused, the error is an *api.ApplyError with every refusal. The caller drops a dry run's transaction.
func Apply(tx *rules.Tx, call rules.Call, scope api.Scope, items []api.ApplyItem, opts api.ApplyOptions, permit Permit) (api.Applied, error) {
	if most, _ := applyLimits(call); len(items) > most {
		return api.Applied{}, api.Errorf(api.CodeTooLarge, "there are %d items, and the limit is %d", len(items), most)
	}
	// Claims that could be bound already are not this apply's doing, and are not reported.
	if err := tx.BindWaiting(); err != nil {
		return api.Applied{}, err
	}
	a := applying{Tx: tx, call: call, scope: scope, opts: opts, permit: permit, seen: map[string]bool{}, passwords: map[api.Ref]*api.Login{}}
	applied, earlier := api.Applied{DryRun: opts.DryRun, Items: make([]api.AppliedItem, len(items))}, len(tx.Changes)
	if err := a.applyAll(items, applied.Items); err != nil {
		return api.Applied{}, err
	}
	applied.Boots, applied.Resumes = a.started(tx.Changes[earlier:])
	if len(applied.Resumes) > 0 && !opts.AllowWrites && !opts.DryRun {
		return api.Applied{}, api.Errorf(api.CodeWrongState, "nothing was applied: a write or wipe that was asked for earlier would go ahead on %s, "+
			"which a dry run lists; that needs allowWrites", record.Counted(len(applied.Resumes), "host"))
	}
	return applied, nil
}

func (a *applying) applyAll(items []api.ApplyItem, results []api.AppliedItem) error {
	var refusals []api.Refusal
	var applicable []string
	earlier := len(a.Changes)
	a.Renumbering = true
	defer func() { a.Renumbering = false }()
	for _, k := range all {
		if k.apply == nil {
			continue
		}
		applicable = append(applicable, string(k.name))
		// Waiting claims get the hosts that the other items have freed. That happens here and not later, so that it is reported.
		if k.name == api.KindClaim {
			if err := a.BindWaiting(); err != nil {
				return err
			}
		}
		for i, item := range items {
			if item.Kind != k.name {
				continue
			}
			undo := a.Savepoint()
			var err error
			if results[i], err = k.apply(a, item); err != nil {
				refusals = append(refusals, api.Refusal{Item: i, Error: *api.AsError(err)})
			}
			if err := a.checkText(); err != nil {
				return err // every later item would be refused too
			}
			if err != nil || results[i].Result == api.ApplyUnchanged {
				undo()
			}
		}
	}
	for i, item := range items {
		if last := len(applicable) - 1; !slices.Contains(applicable, string(item.Kind)) {
			refusals = append(refusals, api.Refusal{Item: i, Error: *api.Errorf(api.CodeInvalid,
				"kind is %.40q, and must be %s or %s", item.Kind, strings.Join(applicable[:last], ", "), applicable[last])})
		}
	}
	if refusals = append(refusals, a.checkHosts(results, a.Changes[earlier:])...); len(refusals) == 0 {
		return nil
	}
	slices.SortFunc(refusals, func(a, b api.Refusal) int { return a.Item - b.Item })
	return &api.ApplyError{Refusals: refusals}
}

// checkHosts refuses the addresses that two hosts have once every item is applied, and notes what is doubtful in a host.
func (a *applying) checkHosts(results []api.AppliedItem, changes []rules.Change) (refusals []api.Refusal) {
	before := map[string]*record.Host{}
	for _, c := range slices.Backward(changes) {
		if h, ok := c.After.(*record.Host); ok {
			before[h.UID], _ = c.Before.(*record.Host)
		}
	}
	for i, result := range results {
		h := record.Hosts.Get(a.State, result.Ref)
		if result.Kind != api.KindHost || h == nil {
			continue
		}
		results[i].Note = hardware.Warning(a.State, h)
		if old, changed := before[h.UID]; changed {
			if err := hardware.CheckAddresses(a.State, old, h); err != nil {
				refusals = append(refusals, api.Refusal{Item: i, Error: *api.AsError(err)})
			}
		}
	}
	return refusals
}

func (a *applying) checkText() error {
	if _, most := applyLimits(a.call); a.textBytes > most<<20 {
		return api.Errorf(api.CodeTooLarge,
			"nothing was applied: the items, or the stored objects that they name, take more than %d MiB together; apply fewer at once", most)
	}
	return nil
}

// locate completes and checks the reference of an item whose kind has a depth.
func (a *applying) locate(item api.ApplyItem, depth int) (api.Ref, error) {
	ref := item.Ref
	if depth >= inTenant {
		ref.Tenant = cmp.Or(ref.Tenant, a.scope.Tenant)
	}
	if depth == inNamespace {
		ref.Namespace = cmp.Or(ref.Namespace, a.scope.Namespace)
	}
	names := []string{ref.Name, ref.Tenant, ref.Namespace}
	for _, name := range names[:depth+1] {
		if err := api.ValidateName(name); err != nil {
			return ref, err
		}
	}
	switch {
	case cmp.Or(names[depth+1:]...) != "":
		return ref, api.Errorf(api.CodeInvalid, "a tenant is in no tenant, and neither it nor a namespace is in a namespace")
	case item.Login != nil && item.Kind != api.KindHost, item.FirstBoot != nil && item.Kind != api.KindClaim:
		return ref, api.Errorf(api.CodeInvalid, "only a host can have a login, and only a claim a firstBoot")
	}
	return ref, nil
}

// apply makes or changes the resource of one item.
func (k *Kind[R, T, New]) apply(a *applying, item api.ApplyItem) (result api.AppliedItem, err error) {
	if item.Ref, err = a.locate(item, k.depth); err != nil {
		return result, err
	}
	if err := a.permit(item.Kind, item.Ref, api.VerbEdit); err != nil {
		return result, err
	}
	key := k.table.Key(item.Ref)
	if a.seen[key] {
		return result, api.Errorf(api.CodeInvalid, "%s %q is given twice", k.table.Noun(), item.Name)
	}
	a.seen[key] = true
	if login := new(api.Login); item.Kind == api.KindCredential && json.Unmarshal(item.Spec, login) == nil && login.Password != "" {
		a.passwords[item.Ref] = login
	}
	result = api.AppliedItem{Kind: item.Kind, Ref: item.Ref}
	old := record.Get[record.Object](a.State, key)
	size := len(item.Labels) + len(item.Annotations) + len(item.Spec)
	if old != nil {
		size = max(size, record.TextBytes(old))
	}
	if a.textBytes += size; a.checkText() != nil {
		return result, a.checkText()
	}
	if old == nil {
		err = k.applyNew(a, item, &result)
	} else {
		err = k.applyEdit(a, item, old.(R), &result)
	}
	if pool, ok := record.Get[record.Object](a.State, key).(*record.Pool); ok && err == nil {
		err = a.checkConforming(old, pool, &result)
	}
	if err == nil && !a.opts.DryRun {
		result.Operation = operationStarted(old, record.Get[record.Object](a.State, key))
	}
	return result, err
}

// checkConforming asks for the consent to a pool that may conform hosts which it could not before. old can be nil.
func (a *applying) checkConforming(old record.Object, pool *record.Pool, result *api.AppliedItem) error {
	was, _ := old.(*record.Pool)
	result.Writes = pool.Spec.Conform && (was == nil || !was.Spec.Conform || was.Spec.Selector != pool.Spec.Selector || was.Spec.Level != pool.Spec.Level)
	if result.Writes && !a.opts.AllowWrites && !a.opts.DryRun {
		return api.Errorf(api.CodeInvalid, "pool %q would conform its hosts, which can change and wipe their volumes; that needs allowWrites", pool.Name)
	}
	return nil
}

func (k *Kind[R, T, New]) applyNew(a *applying, item api.ApplyItem, result *api.AppliedItem) error {
	if err := a.permit(item.Kind, item.Ref, api.VerbCreate); err != nil {
		return err
	}
	if item.Kind == api.KindClaim {
		if a.newClaims++; a.newClaims > api.MaxBatch {
			return api.Errorf(api.CodeTooLarge, "one apply can make up to %d claims", api.MaxBatch)
		}
	}
	// First-boot data can be large, and need not go through JSON again.
	scope, boot := item.Scope, item.FirstBoot
	item.Scope, item.FirstBoot = api.Scope{}, nil
	data := record.JSON(item)
	if bytes.Contains(data, []byte("null")) {
		// Null means "leave it out" here, as it will when the item is applied again as a patch.
		data = merge.JSON([]byte("{}"), data)
	}
	var request New
	if err := validate.DecodeStrictly(data, &request); err != nil {
		return err
	}
	if claim, ok := any(&request).(*api.NewClaim); ok && boot != nil {
		claim.FirstBoot = *boot
	}
	made, err := k.create(a.Tx, a.call, scope, request)
	if err != nil {
		return err
	}
	switch r := record.Object(made).(type) {
	case *record.Host:
		// An item with neither is most likely meant for an existing host, whose name is misspelt.
		if r.Spec.BMC.Address == "" && r.Spec.MAC == "" {
			return api.Errorf(api.CodeInvalid, "there is no host %q%s, and a new one needs a BMC address or a MAC address", r.Name, record.InScope(r.Scope))
		}
	case *record.Claim:
		if result.Writes = !r.Spec.Adopt; result.Writes && !a.opts.AllowWrites && !a.opts.DryRun {
			return api.Errorf(api.CodeInvalid, "claim %q is new, and would have a disk written; that needs allowWrites", r.Name)
		}
	}
	if result.Result = api.ApplyCreated; a.opts.DryRun {
		result.Diff = contents{}.diff(k.contents(a.Snapshot, made))
	}
	a.Audit(a.call, api.AuditEntry{Verb: api.VerbCreate}, made.Metadata())
	return nil
}

func (k *Kind[R, T, New]) applyEdit(a *applying, item api.ApplyItem, old R, result *api.AppliedItem) error {
	before := k.contents(a.Snapshot, old)
	patch := rules.Patch{Labels: item.Labels, Annotations: item.Annotations, Spec: item.Spec, Login: item.Login}
	if k.restate != nil {
		if err := k.restate(a, old, &patch); err != nil {
			return err
		}
	}
	if err := k.patch(a.Tx, a.call, old, patch); err != nil {
		return err
	}
	if item.FirstBoot != nil {
		result.Note = "firstBoot is used only when a claim is made; `hostctl claim rebuild` changes it"
	}
	result.Result, result.Diff = api.ApplyUnchanged, before.diff(k.contents(a.Snapshot, afterEdit(a.Tx, old)))
	if len(result.Diff) > 0 {
		result.Result = api.ApplyChanged
		a.Audit(a.call, api.AuditEntry{Verb: api.VerbEdit, Detail: patch.Fields()}, old.Metadata())
	}
	return nil
}

// operationStarted returns the operation that an item has started, if it is one that can be waited for.
func operationStarted(before, after record.Object) string {
	switch r := after.(type) {
	case *record.Host:
		if old, _ := before.(*record.Host); !r.Life.Task.Paused && (old == nil || old.Operation != r.Operation || old.Life.Task.Paused) {
			return r.Operation
		}
	case *record.Claim:
		if before == nil {
			return r.Operation
		}
	}
	return ""
}

// started returns the hosts that an apply's changes lead to be booted, and those where they
// let an earlier request write or wipe: a task that had stopped, or a claim that was waiting.
func (a *applying) started(changes []rules.Change) (boots, resumes []api.Ref) {
	moving := func(h *record.Host) bool {
		return h != nil && (h.Life.Phase() == statemachine.PhaseRunning || h.Life.Phase() == statemachine.PhaseQueued)
	}
	seen, newClaims := map[string]bool{}, map[string]bool{}
	for _, c := range changes {
		if claim, ok := c.After.(*record.Claim); ok && c.Before == nil {
			newClaims[claim.UID] = true
		}
	}
	for _, c := range changes {
		h, ok := c.After.(*record.Host)
		if !ok || seen[h.UID] {
			continue
		}
		seen[h.UID] = true
		old, _ := c.Before.(*record.Host)
		switch h = a.Host(h.UID); {
		case !moving(h):
		case !h.Life.Registered:
			if h.Spec.Inspect == api.InspectAgent && !h.Spec.Adopt && !h.Spec.Held && !h.Spec.Protected && !h.Link.Capabilities.ByHand() && !h.Life.Deleting() {
				boots = append(boots, h.Ref)
			}
		case !moving(old), old.Binding == nil && h.Binding != nil:
			if h.Life.State == api.StateProvisioning || statemachine.NeedsRamdisk(h.Life, h.PlanEnv()) {
				boots = append(boots, h.Ref)
			}
			if h.Binding != nil && newClaims[h.Binding.UID] {
				continue // the claim's own item reports the write
			}
			if effect, err := a.Effect(h); err != nil || effect.RisksData() {
				resumes = append(resumes, h.Ref)
			}
		}
	}
	return boots, resumes
}
