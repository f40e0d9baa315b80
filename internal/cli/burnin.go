package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func (h hosts) burnInCommand() *cobra.Command {
	var request api.BurnIn
	cmd := &cobra.Command{
		Use:   "burn-in NAME...",
		Short: "Test the CPUs, memory and disks of available or quarantined hosts under load",
		Long: `Test the CPUs, memory and disks of available or quarantined hosts under load. Disks are only read.

With --wait it prints the report, and exits 1 if there are errors. No pool hands out a host that
has failed, until it passes or "hostctl host retry" accepts it.`,
		Example: "  hostctl host burn-in web1 --for 10m --wait\n  hostctl host burn-in -l rack=r1 --for 24h",
	}
	cmd.Flags().Func("for", "run for this `DURATION`, from 1s to 48h (default 1h)", func(text string) error {
		length, err := parseDuration(text)
		if err == nil && (length < api.MinBurnIn || length > api.MaxBurnIn) {
			err = fmt.Errorf("it must be from %v to %.0fh", api.MinBurnIn, api.MaxBurnIn.Hours())
		}
		request.Seconds = int(length.Seconds())
		return err
	})
	return h.action(cmd, action[api.Host]{
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return h.client.Hosts(t.Scope).BurnIn(ctx, t.Name, request, t.pre)
		},
		ended: func(ctx context.Context, t *task) error {
			report, err := h.client.Hosts(t.Scope).BurnInReport(ctx, t.Name)
			if err == nil && report.Operation == t.op.ID {
				t.doc, t.draw = report, func(out *table) { drawBurnIn(out, t.Name, report) }
			} else if api.HasCode(err, api.CodeNotFound) { // the agent never came up
				return nil
			}
			return err
		},
	})
}

func (h hosts) burnInReportCommand() *cobra.Command {
	return h.forOne(&cobra.Command{
		Use:     "burn-in-report NAME",
		Short:   "Show what a host's latest burn-in covered and found",
		Example: "  hostctl host burn-in-report web1",
	}, func(ctx context.Context, name string) error {
		report, err := h.client.Hosts(h.scope).BurnInReport(ctx, name)
		if err != nil {
			return err
		}
		return h.print(report, func(t *table) { drawBurnIn(t, name, report) })
	})
}

func drawBurnIn(t *table, name string, r api.BurnInReport) {
	t.field("Host", name)
	t.field("Result", string(r.Result)+when(r.Errors > 0, fmt.Sprintf(" (errors: %d)", r.Errors)))
	t.field("Started", fmt.Sprintf("%s, for %v", clock(r.StartedAt), time.Duration(r.Seconds)*time.Second))
	if r.CPUs > 0 {
		t.field("CPUs", fmt.Sprintf("%d, with %d results checked", r.CPUs, r.CPURounds))
		t.field("Memory", fmt.Sprintf("%s of %s tested, in %d whole passes", byteSize(r.MemoryTested), byteSize(r.MemoryBytes), r.MemoryPasses))
	}
	var disks, problems, events []string
	for _, d := range r.Disks {
		read := fmt.Sprintf("%d%% of %s read", 100*d.ReadBytes/max(d.SizeBytes, 1), byteSize(d.SizeBytes))
		if d.Skipped != "" {
			read = "not read: " + d.Skipped
		}
		disks = append(disks, join(" ", d.Name, d.Serial)+": "+read)
	}
	for _, p := range r.Problems {
		problems = append(problems, p.Message)
	}
	for _, e := range r.Events {
		events = append(events, join(" ", e.ID, clock(e.At), e.Severity+":", selText(e)))
	}
	if r.EventLogError != nil {
		events = []string{"not compared: " + r.EventLogError.Message}
	} else if len(events) == 0 && r.Result != api.BurnInUnfinished {
		events = []string{"nothing new"}
	}
	t.field("Disks", disks...)
	t.field("Errors", problems...)
	t.field("Event log", events...)
}
