package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/bytesize"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/ipmibmc"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends it at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run returns the exit code: 0 done, 1 failed, 2 bad usage.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := rackCommand()
	root.AddCommand(ramdiskCommand(), imageCommand())
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "hostsim:", err)
	if !parsed || api.HasCode(err, api.CodeInvalid) {
		fmt.Fprintln(stderr, "See hostsim --help.")
		return 2
	}
	return 1
}

func rackCommand() *cobra.Command {
	var config sim.Config
	cmd := &cobra.Command{
		Use:               "hostsim --dir DIR [--hosts N]",
		Short:             "Run a rack of Redfish or IPMI BMCs in front of simulated or QEMU machines",
		Args:              cobra.NoArgs,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if config.Dir == "" {
				return api.Errorf(api.CodeInvalid, "--dir is required")
			}
			rack, err := sim.Start(config)
			if err != nil {
				return err
			}
			if err := printRack(cmd.OutOrStdout(), rack); err != nil {
				return errors.Join(err, rack.Close())
			}
			<-cmd.Context().Done()
			return rack.Close()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Dir, "dir", "", "the `folder` for the disks, the password and rack.json")
	flags.IntVar(&config.Hosts, "hosts", 3, "how many hosts")
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:0", "`HOST:PORT` of the images and controls; host N has PORT+N, and 0 picks free ports")
	flags.StringVar((*string)(&config.Machine), "machine", string(sim.Light), "the `kind` of machine: light or qemu")
	flags.StringVar((*string)(&config.Profile), "profile", "", fmt.Sprintf("the `vendor` whose BMC to imitate, one of %v (default none)", sim.Profiles()))
	flags.StringVar((*string)(&config.BMC), "bmc", string(sim.Redfish), "the `protocol` that the BMCs speak: redfish, ipmi or both")
	flags.Func("ipmi-quirk", fmt.Sprintf("the `name` of an oddity of real BMCs, one of %v; repeat it for more", ipmibmc.Quirks()), func(name string) error {
		config.IPMIQuirks = append(config.IPMIQuirks, ipmibmc.Quirk(name))
		return nil
	})
	flags.Func("disk", "the `size` of a disk, such as 20GiB; repeat it for more disks (default one of 8GiB, or none with --raid)", func(text string) error {
		size, err := bytesize.Parse(text)
		config.Disks = append(config.Disks, size)
		return err
	})
	flags.StringVar((*string)(&config.RAID), "raid", "", "give each light machine a RAID controller of this `kind`: usual, dell's boss or old-idrac, or hpe's sr or ns204i")
	flags.Func("raid-drive", "the `size` of a drive of the RAID controller; repeat it for more drives (default four of 8GiB, or two on boss and ns204i)", func(text string) error {
		size, err := bytesize.Parse(text)
		config.RAIDDrives = append(config.RAIDDrives, size)
		return err
	})
	flags.Func("memory", "the `size` of each machine's memory (default 16GiB, or 512MiB with qemu)", bytesize.Into(&config.MemoryBytes))
	flags.IntVar(&config.GPUs, "gpus", 0, "how many GPUs each light machine has")
	flags.IntVar(&config.DIMMs, "dimms", 0, "how many DIMMs share each light machine's memory")
	flags.StringArrayVar(&config.Taps, "tap", nil, "plug a qemu machine into the tap device of this `name`; repeat it for each host")
	flags.BoolVar(&config.HTTPBoot, "http-boot", false, "make a qemu machine's UEFI boot from the network by HTTP, not PXE")
	flags.BoolVar(&config.SecondNIC, "second-nic", false, "give each machine two NICs")
	flags.BoolVar(&config.Sleds, "sleds", false, "give every machine the same serial number and UUID")
	flags.BoolVar(&config.SecureBoot, "secure-boot", false, "enforce Secure Boot on qemu machines")
	flags.StringVar(&config.BootURL, "boot-url", "", "the `URL` of hostd's boot listener, for light machines that boot from the network")
	flags.BoolVar(&config.PoweredOn, "powered-on", false, "start with every machine running")
	flags.BoolVar(&config.PlainHTTP, "plain-http", false, "serve Redfish without TLS")
	return cmd
}

func printRack(out io.Writer, rack *sim.Rack) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NAME\tBMC\tMAC")
	for _, h := range rack.Hosts {
		fmt.Fprintf(w, "%s\t%s\t%s\n", h.Name, h.BMC, h.MAC)
	}
	fmt.Fprintf(w, "\nLogin:\t%s, with the password in %s\n", sim.Username, rack.PasswordFile)
	fmt.Fprintf(w, "Images:\t%s serves %s\n", rack.ImagesURL, rack.ImagesDir)
	fmt.Fprintf(w, "Controls:\t%s/hosts\n", rack.URL)
	return w.Flush()
}

func ramdiskCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ramdisk DIR",
		Short: "Write a placeholder ramdisk, which only light machines can boot",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return sim.BuildRamdisk(args[0]) },
	}
}

func imageCommand() *cobra.Command {
	size, broken := int64(16<<20), false
	cmd := &cobra.Command{
		Use:   "image FILE",
		Short: "Write a sample disk image and print its SHA-256",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			write := sim.SampleImage
			if broken {
				write = sim.BrokenImage
			}
			if err := write(args[0], size); err != nil {
				return err
			}
			f, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer f.Close()
			sum := sha256.New()
			if _, err := io.Copy(sum, f); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%x\n", sum.Sum(nil))
			return err
		},
	}
	cmd.Flags().Func("size", "the `size` of the image (default 16MiB)", bytesize.Into(&size))
	cmd.Flags().BoolVar(&broken, "broken", false, "make an image that is written and booted, but whose OS never comes up")
	return cmd
}
