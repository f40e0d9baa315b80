package client

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/hostd-project/hostd/api"
)

// Hosts is the hosts in a scope. Each action returns an operation to Wait on.
type Hosts struct {
	Collection[api.Host, api.NewHost]
}

// Hosts returns the hosts in a scope.
func (c *Client) Hosts(scope api.Scope) Hosts {
	return Hosts{collection[api.Host, api.NewHost](c, scope, "hosts")}
}

// Register logs in to the BMC of a held host that is still discovered. It changes nothing on the machine.
func (h Hosts) Register(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbRegister, nil, pre)
}

// Adopt makes an available host provisioned, with whatever is on its disks as its OS.
func (h Hosts) Adopt(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbAdopt, nil, pre)
}

// Provision writes an OS to an available host.
func (h Hosts) Provision(ctx context.Context, name string, p api.Provision, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbProvision, p, pre)
}

// Rebuild writes a provisioned host's root disk again. What p leaves out keeps its value.
func (h Hosts) Rebuild(ctx context.Context, name string, p api.Provision, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbRebuild, p, pre)
}

// Deprovision wipes a host as its cleaning mode says. It also withdraws a provision under way.
func (h Hosts) Deprovision(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbDeprovision, nil, pre)
}

// Clean wipes every disk of a host.
func (h Hosts) Clean(ctx context.Context, name string, c api.Clean, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbClean, c, pre)
}

// Power turns a host on or off, or reboots it.
func (h Hosts) Power(ctx context.Context, name string, p api.SetPower, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbPower, p, pre)
}

// Inspect takes a host's inventory again. Of a host in service it reads only the BMC's part, with no reboot.
func (h Hosts) Inspect(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbInspect, nil, pre)
}

// Retry resumes a host that has stopped on an error.
func (h Hosts) Retry(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbRetry, nil, pre)
}

// Abort stops a host's running operation. It never wipes.
func (h Hosts) Abort(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbAbort, nil, pre)
}

// Move puts a host in another namespace. The operation is already over, and its target is the new place.
func (h Hosts) Move(ctx context.Context, name string, to api.Move, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbMove, to, pre)
}

// ResetBMC restarts a host's BMC.
func (h Hosts) ResetBMC(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbResetBMC, nil, pre)
}

// VerifyLogin logs in to a host's BMC once.
func (h Hosts) VerifyLogin(ctx context.Context, name string, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbVerifyLogin, nil, pre)
}

// ChangePassword changes the password on a host's BMC, and then the host's credential.
func (h Hosts) ChangePassword(ctx context.Context, name string, c api.ChangePassword, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbChangePassword, c, pre)
}

// ReplaceHardware accepts a new motherboard as the host.
func (h Hosts) ReplaceHardware(ctx context.Context, name string, r api.ReplaceHardware, pre api.Preconditions) (api.Operation, error) {
	return h.act(ctx, name, api.VerbReplaceHardware, r, pre)
}

// Inventory returns what the last inspection found.
func (h Hosts) Inventory(ctx context.Context, name string) (api.Inventory, error) {
	return call[api.Inventory](ctx, h.client, h.at(h.plural, name, "inventory"))
}

// HardwareSummary groups the scope's hosts that match a selector by identical hardware.
func (h Hosts) HardwareSummary(ctx context.Context, selector string) (api.HardwareSummary, error) {
	r := h.at("hardware")
	r.query = query("selector", selector)
	return call[api.HardwareSummary](ctx, h.client, r)
}

// Explain says what a host is doing or waiting for. A deleted one is explained by its tombstone.
func (h Hosts) Explain(ctx context.Context, name string) (api.Explanation, error) {
	return call[api.Explanation](ctx, h.client, h.at(h.plural, name, "explanation"))
}

// Actions says what each request would do to a host now, or why it would be refused.
// A daemon from before this route answers with api.CodeNotFound.
func (h Hosts) Actions(ctx context.Context, name string, o api.ActionOptions) ([]api.Action, error) {
	return h.actions(ctx, name, o)
}

func (c Collection[T, N]) actions(ctx context.Context, name string, o api.ActionOptions) ([]api.Action, error) {
	r := c.at(c.plural, name, "actions")
	r.query = query("force", optional(o.Delete.Force), "wipe", optional(o.Delete.Wipe), "keepRunning", optional(o.Delete.KeepRunning),
		"evict", optional(o.Delete.Evict), "mode", string(o.Mode), "image", o.Image, "imageKind", string(o.ImageKind),
		"rootDisk", optionalJSON(o.RootDisk), "mirror", optionalJSON(o.Mirror), "mirrorDisk", optionalJSON(o.MirrorDisk))
	list, err := call[api.List[api.Action]](ctx, c.client, r)
	return list.Items, err
}

// optionalJSON is empty for a zero value.
func optionalJSON[T comparable](value T) string {
	if value == *new(T) {
		return ""
	}
	text, _ := json.Marshal(value) // hints and booleans always encode
	return string(text)
}

// HistoryOptions picks events, log lines or audit entries.
type HistoryOptions struct {
	// After leaves out the entries up to this sequence number.
	After uint64
	// Follow goes on yielding new entries until the context ends or the object
	// is gone. It carries on through a restart of the daemon.
	Follow bool
}

// Events yields a host's history, oldest first. An error is the last thing yielded.
func (h Hosts) Events(ctx context.Context, name string, o HistoryOptions) iter.Seq2[api.Event, error] {
	return history(ctx, h.client, h.at(h.plural, name, "events"), o, func(e api.Event) uint64 { return e.Seq })
}

// Logs yields the agent's log, oldest first. An error is the last thing yielded.
func (h Hosts) Logs(ctx context.Context, name string, o HistoryOptions) iter.Seq2[api.LogLine, error] {
	return history(ctx, h.client, h.at(h.plural, name, "logs"), o, func(l api.LogLine) uint64 { return l.Seq })
}

func history[T any](ctx context.Context, c *Client, r request, o HistoryOptions, seq func(T) uint64) iter.Seq2[T, error] {
	return items(func(yield func(api.List[T], error) bool) {
		r, after := r, o.After
		retry := outage{limit: c.config.Reconnect}
		for {
			r.query = query("after", optional(after))
			page, err := call[api.List[T]](ctx, c, r)
			if o.Follow && retry.again(ctx, &err) {
				continue
			}
			if !yield(page, err) || err != nil {
				return
			}
			before := after
			if n := len(page.Items); n > 0 {
				after = seq(page.Items[n-1])
			}
			if page.Next != "" && after > before {
				continue
			}
			if !o.Follow {
				return
			}
			pause(ctx, pollInterval)
		}
	})
}
