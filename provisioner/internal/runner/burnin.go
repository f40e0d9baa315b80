package runner

import (
	"context"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// beginBurnIn stores an unfinished report. A burn-in is worth having without the event log.
func (a *attempt) beginBurnIn(ctx context.Context) error {
	log, err := a.conn.EventLog(ctx)
	report := &record.BurnIn{BurnInReport: api.BurnInReport{
		Operation: a.host.Operation, Result: api.BurnInUnfinished, StartedAt: database.Now(),
		Seconds: int(a.host.Life.Task.BurnIn.Seconds()), EventLogError: api.AsError(err),
	}}
	report.NoteLog(log)
	a.finding = rules.BurnedIn(report)
	return nil
}

func (a *attempt) burnIn(ctx context.Context) error {
	result, err := a.runAgentJob(ctx, agentapi.Job{Kind: agentapi.JobBurnIn, Seconds: int(a.host.Life.Task.BurnIn.Seconds())})
	switch {
	case api.HasCode(err, api.CodeAgentLost):
		return a.concludeBurnIn(ctx, machineStopped("the machine crashed, hung or lost its network: "+err.Error()))
	case api.HasCode(err, api.CodeInternal) && result != nil: // trying it again would run for as long again
		return api.Errorf(api.CodeUnsupported, "the agent cannot run the burn-in: %v", err)
	case err != nil:
		return err
	case result.BurnIn == nil:
		return disks.Incomplete("what the burn-in found")
	}
	return a.concludeBurnIn(ctx, *result.BurnIn)
}

// burnInLostPower returns the finding of a burn-in's report, once a poll has found its machine off.
func (w *worker) burnInLostPower(ctx context.Context, h *record.Host) rules.Finding {
	a := &attempt{worker: w, host: h}
	_ = a.concludeBurnIn(ctx, machineStopped("the machine's power went off")) // the poll itself fails the burn-in
	return a.finding
}

func machineStopped(how string) api.BurnInFindings {
	return api.BurnInFindings{Problems: []api.BurnInProblem{{Part: api.BurnInMachine, Message: how}}}
}

// concludeBurnIn makes the whole report the attempt's finding. If the machine has stopped, the event log may say why.
func (a *attempt) concludeBurnIn(ctx context.Context, found api.BurnInFindings) error {
	report, err := database.Read[record.BurnIn](ctx, a.DB, record.BurnInKey(a.uid))
	if err != nil {
		return err
	}
	var log []api.SELEntry
	if report.EventLogError == nil {
		log, err = a.conn.EventLog(ctx)
		report.EventLogError = api.AsError(err)
	}
	report.EndedAt, a.finding = database.Now(), rules.BurnedIn(&report)
	return report.Conclude(found, log)
}
