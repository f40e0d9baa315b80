package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func (h hosts) selCommand() *cobra.Command {
	return h.forOne(prints(&cobra.Command{
		Use:     "sel NAME",
		Short:   "Read a host's log of hardware events from its BMC, oldest first",
		Example: "  hostctl host sel web1",
	}, formatCSV), func(ctx context.Context, name string) error {
		log, err := h.client.Hosts(h.scope).EventLog(ctx, name)
		if err != nil {
			return err
		}
		return h.print(listOf(log), func(t *table) {
			t.heading("ID", "TIME", "SEVERITY", "MESSAGE")
			for _, e := range log {
				t.record(e.ID, clock(e.At), e.Severity, selText(e))
			}
		})
	})
}

func selText(e api.SELEntry) string {
	return e.Message + when(e.Count > 1, fmt.Sprintf(" (%d times)", e.Count))
}

func (h hosts) locateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "locate NAME on|off",
		Short:   "Switch the light by which a host is found in its rack",
		Example: "  hostctl host locate web1 on",
		Args:    exactly(2, "a host's name, and on or off"),
		RunE: h.online(func(ctx context.Context, args []string) error {
			name, state := args[0], args[1]
			if state != "on" && state != "off" {
				return usageErrorf("the last argument must be on or off")
			}
			request := api.Locate{On: state == "on"}
			if err := h.client.Hosts(h.scope).Locate(ctx, name, request); err != nil {
				return err
			}
			return h.print(request, func(t *table) { t.row("host " + name + ": the light is " + state) })
		}),
	}
}
