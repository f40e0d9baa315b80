package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

var bootDevices = []api.BootDevice{api.BootDisk, api.BootNetwork, api.BootCD, api.BootSetup}

func (h hosts) bootOnceCommand() *cobra.Command {
	var once api.BootOnce
	cmd := &cobra.Command{
		Use:   "boot-once NAME... disk|network|cd|setup",
		Short: "Pick the device of the next boot of hosts",
		Long: `Pick the device of the next boot of hosts. setup is the firmware's own set-up.

With any device but disk, wiped disks no longer count as wiped.`,
		Example: "  hostctl host boot-once web1 setup --reboot --wait",
	}
	cmd.Flags().BoolVar(&once.Reboot, "reboot", false, "reboot now, or power on")
	cmd.Flags().BoolVar(&once.Hard, "hard", false, "with --reboot, do not ask the OS to shut down first")
	return h.action(cmd, action[api.Host]{
		prepare: func(_ context.Context, args []string) ([]string, error) {
			last := len(args) - 1
			switch {
			case last < 0 || oneOf(&once.Device, bootDevices...).Set(args[last]) != nil:
				return nil, usageErrorf("the last argument must be disk, network, cd or setup")
			case once.Hard && !once.Reboot:
				return nil, usageErrorf("--hard goes only with --reboot")
			}
			return args[:last], nil
		},
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return h.client.Hosts(t.Scope).BootOnce(ctx, t.Name, once, t.pre)
		},
	})
}
