package provisioner

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/finisheddrive"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/explain"
	"github.com/hostd-project/hostd/provisioner/internal/hardware"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
	"github.com/hostd-project/hostd/provisioner/internal/rules/preview"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

func newRequest[Body any](call Call, ref api.Ref, verb api.Verb, body Body) rules.Request[Body] {
	return rules.Request[Body]{Call: rules.Call(call), Verb: verb, Target: ref, Body: body}
}

// askHost runs a request on the host that it names.
func askHost[Body any](ctx context.Context, p *Provisioner, r rules.Request[Body], do rules.Action[Body]) (api.Operation, error) {
	if rules.MayBoot(r.Verb) {
		r.AgentBootErr = p.runner.CheckAgentBoot(record.Hosts.Get(p.db.State(), r.Target))
	}
	return p.operate(ctx, func(tx *rules.Tx) (*record.Operation, error) { return rules.AskHost(tx, r, do) })
}

// Provision writes an OS to an available host and boots it.
func (p *Provisioner) Provision(ctx context.Context, call Call, ref api.Ref, request api.Provision) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, api.VerbProvision, request), p.checkedDeploy(request, (*rules.Tx).Provision))
}

// Rebuild writes a provisioned host's root disk again, and leaves its other disks alone.
func (p *Provisioner) Rebuild(ctx context.Context, call Call, ref api.Ref, request api.Provision) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, api.VerbRebuild, request), p.checkedDeploy(request, p.rebuildOf(ctx, record.Hosts.Get(p.db.State(), ref))))
}

// checkedDeploy is limitedDeploy for a request whose finished config drive has yet to be checked.
func (p *Provisioner) checkedDeploy(request api.Provision, deploy rules.Action[api.Provision]) rules.Action[api.Provision] {
	if err := finisheddrive.Check(request.Drive); err != nil {
		return func(*rules.Tx, rules.Request[api.Provision], *record.Host) (*record.Operation, error) {
			return nil, err
		}
	}
	return p.limitedDeploy(deploy)
}

// limitedDeploy holds a provision or a rebuild to the limits on first-boot data.
func (p *Provisioner) limitedDeploy(deploy rules.Action[api.Provision]) rules.Action[api.Provision] {
	return func(tx *rules.Tx, r rules.Request[api.Provision], h *record.Host) (*record.Operation, error) {
		if err := validate.NewFirstBoot(r.Body.FirstBoot); err != nil {
			return nil, err
		}
		return limited(Call(r.Call), r.Target.Tenant, func(tx *rules.Tx) (*record.Operation, error) { return deploy(tx, r, h) })(tx)
	}
}

// rebuildOf reads the first-boot data that a rebuild of a host keeps. The host can be nil.
func (p *Provisioner) rebuildOf(ctx context.Context, h *record.Host) rules.Action[api.Provision] {
	if h == nil || cmp.Or(h.Pending, h.Running) == nil {
		return rules.Rebuild("", api.FirstBoot{}, nil)
	}
	base := cmp.Or(h.Pending, h.Running).ID()
	kept, err := p.db.FirstBoot(ctx, base)
	return rules.Rebuild(base, kept, err)
}

// Clean wipes an available or quarantined host's disks.
func (p *Provisioner) Clean(ctx context.Context, call Call, ref api.Ref, request api.Clean) (api.Operation, error) {
	request.Mode = cmp.Or(request.Mode, api.CleanFull) // set here, so that an idempotency key takes no mode and full for the same request
	return askHost(ctx, p, newRequest(call, ref, api.VerbClean, request), (*rules.Tx).Clean)
}

// SetPower switches a host on or off, or reboots it.
func (p *Provisioner) SetPower(ctx context.Context, call Call, ref api.Ref, request api.SetPower) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, api.VerbPower, request), (*rules.Tx).SetPower)
}

// Move puts a host in another namespace. It keeps its uid, and gets its own copy
// of its credential. Its history does not follow it to another tenant.
func (p *Provisioner) Move(ctx context.Context, call Call, ref api.Ref, request api.Move) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, api.VerbMove, request), (*rules.Tx).Move)
}

// Do asks a host for something that takes no arguments, such as deprovision, inspect, retry or abort.
func (p *Provisioner) Do(ctx context.Context, call Call, ref api.Ref, verb api.Verb) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, verb, struct{}{}), (*rules.Tx).Simple)
}

// ResetBMC restarts a host's BMC.
func (p *Provisioner) ResetBMC(ctx context.Context, call Call, ref api.Ref) (api.Operation, error) {
	return p.Do(ctx, call, ref, api.VerbResetBMC)
}

// VerifyLogin logs in to a host's BMC once.
func (p *Provisioner) VerifyLogin(ctx context.Context, call Call, ref api.Ref) (api.Operation, error) {
	return p.Do(ctx, call, ref, api.VerbVerifyLogin)
}

// ChangePassword changes the password on a host's BMC. The new one is stored
// first, and the host turns to it only once the BMC has accepted a login with it.
func (p *Provisioner) ChangePassword(ctx context.Context, call Call, ref api.Ref, request api.ChangePassword) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, api.VerbChangePassword, request), (*rules.Tx).ChangePassword)
}

// ReplaceHardware accepts whatever machine is now at a host's BMC address as
// that host, which keeps its uid and its claim. Its work in hand is dropped,
// and its disks no longer count as wiped.
func (p *Provisioner) ReplaceHardware(ctx context.Context, call Call, ref api.Ref, request api.ReplaceHardware) (api.Operation, error) {
	return askHost(ctx, p, newRequest(call, ref, api.VerbReplaceHardware, request), (*rules.Tx).ReplaceHardware)
}

// HostActions says what each request would do to a host now, or why it would be refused.
func (p *Provisioner) HostActions(call Call, ref api.Ref, o api.ActionOptions) ([]api.Action, error) {
	s, r := p.db.Snapshot(), newRequest(call, ref, "", o)
	r.AgentBootErr = p.runner.CheckAgentBoot(record.Hosts.Get(s.State, ref))
	return preview.Host(s, r)
}

// ExplainHost says what a host is doing or waiting for, or how the last one of that name was left.
func (p *Provisioner) ExplainHost(call Call, ref api.Ref) (api.Explanation, error) {
	e, err := p.view().ExplainHost(p.siteFacts(call), ref)
	p.runner.AddConsole(rules.Call(call), &e)
	return e, err
}

func (p *Provisioner) siteFacts(call Call) explain.Facts {
	return explain.Facts{Confined: call.Confined, ServesDHCP: p.cfg.ServesLoaders, BootURL: p.cfg.BootURL, AgentURL: p.cfg.AgentURL, PhoneHomeURL: p.db.Site.Readiness.PhoneHomeURL}
}

// Inventory returns what the latest inspection of a host found.
func (p *Provisioner) Inventory(ctx context.Context, ref api.Ref) (*api.Inventory, error) {
	h, err := record.Hosts.Lookup(p.db.State(), ref, "")
	if err != nil {
		return nil, err
	}
	return p.inventoryOf(ctx, h)
}

func (p *Provisioner) inventoryOf(ctx context.Context, h *record.Host) (*api.Inventory, error) {
	inv, err := database.Read[*api.Inventory](ctx, p.db, record.InventoryKey(h.UID))
	if err == nil && inv == nil {
		err = api.Errorf(api.CodeNotFound, "host %q has not been inspected", h.Name)
	}
	if err == nil {
		inv.Health = h.KnownHardware().Health // which the power poll keeps current
	}
	return inv, err
}

// HardwareSummary groups the hosts of a scope that match a selector by identical hardware.
func (p *Provisioner) HardwareSummary(ctx context.Context, scope api.Scope, selector string) (api.HardwareSummary, error) {
	s := p.db.State()
	selection, err := kinds.Hosts.Select(s, scope, selector)
	if err != nil {
		return api.HardwareSummary{}, err
	}
	hosts := slices.DeleteFunc(slices.Collect(record.Hosts.In(s, scope)), func(h *record.Host) bool { return !selection.Has(h) })
	return hardware.Group(hosts, func(h *record.Host) (api.Inventory, error) {
		return database.Read[api.Inventory](ctx, p.db, record.InventoryKey(h.UID))
	})
}

// Events returns a host's events after a sequence number, oldest first.
func (p *Provisioner) Events(ctx context.Context, ref api.Ref, after uint64, limit int) (api.List[api.Event], error) {
	h, err := record.Hosts.Lookup(p.db.State(), ref, "")
	if err != nil {
		return api.List[api.Event]{}, err
	}
	return p.db.Events(ctx, h.UID, max(after, h.Arrived.Events), limit)
}

// Logs returns the lines of a host's agent log after a sequence number, oldest first.
func (p *Provisioner) Logs(ctx context.Context, ref api.Ref, after uint64, limit int) (api.List[api.LogLine], error) {
	return p.runner.Logs(ctx, ref, after, limit)
}

// Console attaches to a serial console, and returns why that ended.
type Console func(ctx context.Context, keys io.Reader, screen io.Writer) error

// HostConsole returns a host's serial console.
func (p *Provisioner) HostConsole(call Call, ref api.Ref) (Console, error) {
	return p.runner.HostConsole(rules.Call(call), ref)
}

// HostConsoleLog returns what a host's console last showed. A tenant gets only what was printed while the host was in its hands.
func (p *Provisioner) HostConsoleLog(call Call, ref api.Ref) (api.ConsoleLog, error) {
	return p.runner.HostConsoleLog(rules.Call(call), ref)
}
