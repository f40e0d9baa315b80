package bmc

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Politely makes a call for a person. It gives way to any other but a poll, and check can refuse it when its turn comes.
func (c Conn) Politely(ctx context.Context, check func(*record.Host) error, call func(context.Context, Conn) error) error {
	c.check = check
	return c.politely(ctx, false, call)
}

// EventLog reads the log of hardware events, and bounds what a plugin returns.
func (c Conn) EventLog(ctx context.Context) (log []api.SELEntry, err error) {
	all, err := ask(ctx, c, drivers.EventLogReader.EventLog)
	if err != nil {
		return nil, err
	}
	for _, e := range all[max(0, len(all)-api.MaxSELEntries):] {
		e.ID, e.Severity = record.Clip(e.ID, record.MaxSummaryText), record.Clip(e.Severity, record.MaxSummaryText)
		e.Message = record.Clip(e.Message, api.MaxTextLength)
		log = append(log, e)
	}
	return log, nil
}

// SetLocator switches the locator light.
func (c Conn) SetLocator(ctx context.Context, on bool) error {
	return Use(ctx, c, func(ctx context.Context, m drivers.Locator) error { return m.SetLocator(ctx, on) })
}
