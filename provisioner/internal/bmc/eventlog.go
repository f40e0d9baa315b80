package bmc

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Politely makes a call for a person, as ReadPolitely does.
func (c Conn) Politely(ctx context.Context, check func(*record.Host) error, call func(context.Context, Conn) error) error {
	c.check = check
	return c.politely(ctx, false, call)
}

// EventLog reads the log of hardware events, and bounds what a plugin returns.
func (c Conn) EventLog(ctx context.Context) (log []api.SELEntry, err error) {
	err = Use(ctx, c, func(ctx context.Context, m drivers.EventLogReader) error {
		all, err := m.EventLog(ctx)
		for _, e := range all[max(0, len(all)-api.MaxSELEntries):] {
			e.ID, e.Severity = record.Clip(e.ID, record.MaxSummaryText), record.Clip(e.Severity, record.MaxSummaryText)
			e.Message = record.Clip(e.Message, api.MaxTextLength)
			log = append(log, e)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return log, nil
}

// SetLocator switches the locator light.
func (c Conn) SetLocator(ctx context.Context, on bool) error {
	return Use(ctx, c, func(ctx context.Context, m drivers.Locator) error { return m.SetLocator(ctx, on) })
}
