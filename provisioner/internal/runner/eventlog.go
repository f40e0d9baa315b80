package runner

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// EventLog reads a host's log of hardware events for a person.
func (r *Runner) EventLog(ctx context.Context, h *record.Host) (log []api.SELEntry, err error) {
	err = r.forTechnician(ctx, h, func(ctx context.Context, c bmc.Conn) (err error) {
		log, err = c.EventLog(ctx)
		return err
	})
	return log, err
}

// SetLocator switches a host's locator light for a person.
func (r *Runner) SetLocator(ctx context.Context, h *record.Host, on bool) error {
	return r.forTechnician(ctx, h, func(ctx context.Context, c bmc.Conn) error { return c.SetLocator(ctx, on) })
}

// forTechnician makes a call that someone needs in order to mend a machine, and so also in maintenance and in every state.
func (r *Runner) forTechnician(ctx context.Context, h *record.Host, call func(context.Context, bmc.Conn) error) error {
	if err := knowsBMC(h); err != nil {
		return err
	}
	return r.forPerson(ctx, h, func(ctx context.Context, c bmc.Conn) error { return c.Politely(ctx, knowsBMC, call) })
}

// knowsBMC refuses while hostd cannot be sure of the BMC's certificate, its login or its machine.
func knowsBMC(h *record.Host) error {
	switch {
	case !h.Life.Registered && !h.Link.Verified:
		return api.Errorf(api.CodeWrongState, "host %q has no BMC that has answered yet", h.Name)
	case h.Repair != nil && !h.Repair.Waiting() && !h.Repair.Refreshes():
		return api.Errorf(api.CodeWrongState, "host %q has a %s under way; wait for that to end", h.Name, h.Repair.Verb)
	}
	return nil
}
