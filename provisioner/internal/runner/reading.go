package runner

import (
	"context"
	"errors"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Read reads a host's BMC for a person, and lets hostd's own work on it go first.
func (r *Runner) Read(ctx context.Context, h *record.Host, areas ...api.Area) (*record.Reading, error) {
	if err := mayRead(h); err != nil {
		return nil, err
	}
	w, ok := r.findWorker(h.UID)
	if !ok {
		return nil, api.Errorf(api.CodeUnavailable, "hostd has not taken up host %q yet; try again", h.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, api.MaxBMCRead)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	reading, err := w.conn.ReadPolitely(ctx, mayRead, areas...)
	switch {
	case err == nil:
		return reading, nil
	case r.ctx.Err() != nil:
		return nil, database.ErrStopping
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, api.Errorf(api.CodeTimeout, "the BMC was not read within %s; it is slow, or hostd has other work on it", api.MaxBMCRead)
	case r.DB.State().Host(h.UID) == nil:
		return nil, rules.ErrHostGone
	}
	failure := api.AsError(err)
	failure.Message = h.FillName(failure.Message)
	return nil, failure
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
