package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func (a *app) driverCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "driver", Aliases: []string{"drivers"}, Short: "See how the daemon can reach machines"},
		a.listVerb("List the forms of BMC address, and what each can do", "  hostctl driver list", a.listDrivers))
}

func (a *app) listDrivers(ctx context.Context) error {
	all, err := a.client.Drivers(ctx)
	if err != nil {
		return err
	}
	return printRows(a, all, []string{"DRIVER", "ADDRESS", "AGENT", "CAPABILITIES"}, func(d api.Driver) []string {
		c := d.Capabilities
		return []string{d.Name, d.Example, string(c.Boot), join(",", when(c.Power, "power"), when(c.BootDevice, "boot-device"),
			when(c.Inventory, "inventory"), when(c.Deploy, "deploy"), when(c.Console, "console"), when(c.Reset, "reset"), when(c.Password, "password"),
			when(c.BIOS, "bios"), when(c.SecureBoot, "secure-boot"), when(c.RAID, "raid"), when(c.Firmware, "firmware"), when(c.EventLog, "sel"), when(c.Locator, "locate"))}
	})
}
