package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) ramdiskListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the daemon's ramdisks",
		Example: "  hostctl ramdisk list",
		Args:    exactly(0, "no arguments"),
		RunE: a.online(func(ctx context.Context, _ []string) error {
			all, err := a.client.Ramdisks(ctx)
			if err != nil {
				return err
			}
			return a.print(listOf(all), func(t *table) {
				t.row("NAME", "ARCH", "KERNEL", "ERROR")
				for _, r := range all {
					problem := ""
					if r.Error != nil {
						problem = r.Error.Message
					}
					t.record(r.Name, r.Arch, r.KernelRelease, problem)
				}
			})
		}),
	}
}
