package runner

import (
	"context"
	"errors"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Read reads a host's BMC for a person, and lets hostd's own work on it go first.
func (r *Runner) Read(ctx context.Context, h *record.Host, areas ...api.Area) (*record.Reading, error) {
	if err := mayRead(h); err != nil {
		return nil, err
	}
	var reading *record.Reading
	err := r.forPerson(ctx, h, func(ctx context.Context, c bmc.Conn) (err error) {
		reading, err = c.ReadPolitely(ctx, mayRead, areas...)
		return err
	})
	return reading, err
}

// forPerson bounds a call to a host's BMC that a client waits for.
func (r *Runner) forPerson(ctx context.Context, h *record.Host, call func(context.Context, bmc.Conn) error) error {
	w, ok := r.findWorker(h.UID)
	if !ok {
		return api.Errorf(api.CodeUnavailable, "hostd has not taken up host %q yet; try again", h.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, api.MaxBMCRead)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	err := call(ctx, w.conn)
	switch {
	case err == nil:
		return nil
	case r.ctx.Err() != nil:
		return database.ErrStopping
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return api.Errorf(api.CodeTimeout, "the BMC did not finish within %s; it is slow, or hostd has other work on it", api.MaxBMCRead)
	case r.DB.State().Host(h.UID) == nil:
		return rules.ErrHostGone
	}
	failure := api.AsError(err)
	failure.Message = h.FillName(failure.Message)
	return failure
}

// mayRead refuses while hostd has to leave the BMC alone, or cannot be sure of its login or of the machine.
func mayRead(h *record.Host) error {
	var why string
	switch {
	case h.Life.Deleting():
		why = "is being deleted"
	case h.Spec.Maintenance != "":
		why = "is in maintenance"
	case !h.Life.Registered:
		why = "is not registered yet"
	case h.Repair != nil:
		why = "has a " + string(h.Repair.Verb) + " under way"
	default:
		return nil
	}
	return api.Errorf(api.CodeWrongState, "host %q %s, so its BMC is not read", h.Name, why)
}
