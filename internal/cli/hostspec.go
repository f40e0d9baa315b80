package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

// specFlags are the flags that host add and host set share.
type specFlags struct {
	spec                           api.HostSpec
	rootDisk, mirrorDisk           hintFlag
	username, passwordFile, caFile string
}

func (s *specFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&s.spec.BMC.Address, "bmc", "", "the BMC's `URL`, whose scheme picks the driver")
	f.StringVar(&s.username, "username", "", "the `USER` on the BMC")
	f.StringVar(&s.passwordFile, "password-file", "", "read the BMC's password from `FILE`; - is stdin")
	f.StringVar(&s.spec.BMC.Credential, "credential", "", "log in with the stored credential `NAME`")
	f.StringVar(&s.caFile, "bmc-ca", "", "check the BMC's certificate against the PEM certificates in `FILE`")
	f.StringVar(&s.spec.BMC.Fingerprint, "bmc-fingerprint", "", "accept only the BMC certificate with this `sha256:HEX`")
	f.StringVar(&s.spec.BMC.SSHHostKey, "bmc-ssh-host-key", "", "for the console, accept only the SSH host key with this `SHA256:BASE64` (default: the first one seen)")
	f.Func("mac", "the `MAC` address of the NIC on the provisioning network", func(text string) (err error) {
		if s.spec.MAC = ""; text != "" {
			s.spec.MAC, err = api.ParseMAC(text)
		}
		return err
	})
	f.StringVar(&s.spec.Serial, "serial", "", "refuse a machine that does not have this `SERIAL` number or service tag")
	f.Var(oneOf(&s.spec.BootMode, api.BootUEFI, api.BootLegacy), "boot-mode", "the firmware; a new host has uefi")
	f.BoolVar(&s.spec.SecureBoot, "secure-boot", false, "the firmware enforces Secure Boot, so boot shim and GRUB from the network")
	f.Var(oneOf(&s.spec.Inspect, api.InspectAgent, api.InspectBMC, api.InspectNone), "inspect",
		"where the inventory comes from; a new host has agent")
	f.Var(oneOf(&s.spec.Cleaning, api.CleanMetadata, api.CleanFull, api.CleanNone), "cleaning",
		"how disks are wiped after use; a new host has metadata")
	f.StringVar(&s.spec.Profile, "profile", "", "compare the machine with the profile `NAME`; that changes nothing on it")
	f.StringVar(&s.spec.Arch, "arch", "", "the `ARCH` that picks the ramdisk, amd64 or arm64 (default: what the machine says)")
	f.StringVar(&s.spec.Ramdisk, "ramdisk", "", "boot the ramdisk `NAME`, and not the architecture's")
	f.Func("root-disk", rootDiskUsage, s.rootDisk.Set)
	f.BoolVar(&s.spec.Mirror, "mirror", false, "write each new OS to two disks, as a software RAID 1")
	f.Func("mirror-disk", mirrorDiskUsage, s.mirrorDisk.Set)
	f.Func("keep-disk", "never wipe or write the disks that match `K=V`[,K=V], with hints as for --root-disk; repeatable", s.keepDisk)
	f.BoolVar(&s.spec.Adopt, "adopt", false, "enrol as provisioned, and leave power and disks alone")
	f.BoolVar(&s.spec.AllowReboot, "allow-reboot", false, "enrol a machine that is found powered on, and reboot it as needed")
	f.BoolVar(&s.spec.Held, "held", false, "start nothing unasked: no registration or inspection, and no use by a pool")
	f.BoolVar(&s.spec.Protected, "protected", false, "refuse every write, wipe, power-off and delete")
	f.BoolVar(&s.spec.RecordConsole, "record-console", false, "keep the serial console open, for 'host console --log'; many BMCs allow one session")
}

// keepDisk adds one entry to the keep list. Where --root-disk may be empty, so may this, to remove the list.
func (s *specFlags) keepDisk(text string) error {
	entry := hintFlag{clearable: s.rootDisk.clearable}
	if err := entry.Set(text); err != nil || text == "" {
		return err
	}
	s.spec.KeepDisks = append(s.spec.KeepDisks, entry.hints)
	return nil
}

// registerOnly gives another command some of the flags.
func (s *specFlags) registerOnly(cmd *cobra.Command, names ...string) {
	all := &cobra.Command{}
	s.register(all)
	for _, name := range names {
		cmd.Flags().AddFlag(all.Flags().Lookup(name))
	}
}

// loadNew is load for a new login, where a password without a username is a mistake.
func (s *specFlags) loadNew(ctx context.Context, a *app) (*api.Login, error) {
	if s.passwordFile != "" && s.username == "" {
		return nil, usageErrorf("--password-file needs --username")
	}
	return s.load(ctx, a)
}

// load completes the spec from files, and returns the login if there is one.
func (s *specFlags) load(ctx context.Context, a *app) (login *api.Login, err error) {
	switch {
	case s.spec.Adopt && s.spec.AllowReboot:
		return nil, usageErrorf("give --adopt or --allow-reboot, not both")
	case s.spec.BMC.Credential != "" && s.username+s.passwordFile != "":
		return nil, usageErrorf("give --credential, or --username with --password-file, not both")
	case s.username != "" && s.passwordFile == "":
		return nil, usageErrorf("--username needs --password-file")
	}
	if s.spec.RootDisk = s.rootDisk.hints; s.mirrorDisk.given != nil {
		s.spec.MirrorDisk = &s.mirrorDisk.hints
	}
	if s.caFile != "" {
		if s.spec.BMC.CACert, err = readFile(ctx, a, "bmc-ca", s.caFile, api.MaxCACertBytes, parseCertificates); err != nil {
			return nil, err
		}
	}
	if s.passwordFile != "" {
		login = &api.Login{Username: s.username}
		login.Password, err = a.readPassword(ctx, s.passwordFile)
	}
	return login, err
}

func (h hosts) addCommand() *cobra.Command {
	var s specFlags
	cmd := &cobra.Command{
		Use:   "add NAME --bmc URL",
		Short: "Enrol a machine",
		Long: `Enrol a machine: log in to its BMC and inspect it. No disk is written.

A machine that is found powered on is not rebooted. It waits until it is given
--adopt or --allow-reboot, here or with 'hostctl host set'.

With --held the host is only recorded, and needs no --bmc yet. It waits for
'hostctl host register', or for 'hostctl host set --held=false'.`,
		Example: `  hostctl host add web1 --bmc redfish-virtualmedia://10.0.0.11 --username admin --password-file pw --wait
  hostctl host add db1 --bmc redfish://10.0.0.12 --credential lab --label rack=r1 --adopt --protected
  hostctl host add spare1 --mac 52:54:00:12:34:56 --held`,
	}
	var network networkFlags
	s.register(cmd)
	network.register(cmd)
	return h.add(cmd, func(ctx context.Context, meta api.NewMeta) (api.NewHost, error) {
		if err := require(cmd, "bmc"); err != nil && !s.spec.Held {
			return api.NewHost{}, err
		}
		if err := network.fill(ctx, h.app, &s.spec); err != nil {
			return api.NewHost{}, err
		}
		login, err := s.loadNew(ctx, h.app)
		return api.NewHost{NewMeta: meta, Spec: s.spec, Login: login}, err
	})
}

func (h hosts) setCommand() *cobra.Command {
	s := specFlags{rootDisk: hintFlag{clearable: true}, mirrorDisk: hintFlag{clearable: true}}
	cmd := &cobra.Command{
		Use:   "set NAME...",
		Short: "Edit hosts",
		Long: `Edit hosts. An edit never writes or wipes a disk.

What is not given is kept, and an empty value removes a setting. --root-disk
replaces all the hints, and --keep-disk the whole keep list. A new --bmc needs
--password-file again.`,
		Example: `  hostctl host set web1 --label role=web --label spare-
  hostctl host set web1 --password-file pw --wait
  hostctl host set -l rack=r1 --maintenance "new power supplies"
  hostctl host set db1 --protected=false`,
	}
	var network networkFlags
	s.register(cmd)
	network.register(cmd)
	cmd.Flags().StringVar(&s.spec.Maintenance, "maintenance", "", "pause everything but a delete, for this `REASON`; an empty one ends it")
	return h.set(cmd, func(ctx context.Context, patch *client.Patch) (err error) {
		if cmd.Flags().Changed("bmc") && s.spec.BMC.Address == "" {
			return usageErrorf("--bmc is empty")
		}
		patch.Login, err = s.load(ctx, h.app)
		e := specEdit{cmd, patch.Spec}
		e.set("bmc", s.spec.BMC.Address, "bmc", "address")
		e.set("credential", s.spec.BMC.Credential, "bmc", "credential")
		e.set("bmc-ca", s.spec.BMC.CACert, "bmc", "caCert")
		e.set("bmc-fingerprint", s.spec.BMC.Fingerprint, "bmc", "fingerprint")
		e.set("bmc-ssh-host-key", s.spec.BMC.SSHHostKey, "bmc", "sshHostKey")
		e.set("mac", s.spec.MAC, "mac")
		e.set("serial", s.spec.Serial, "serial")
		e.set("boot-mode", s.spec.BootMode, "bootMode")
		e.set("secure-boot", s.spec.SecureBoot, "secureBoot")
		e.set("profile", s.spec.Profile, "profile")
		e.set("arch", s.spec.Arch, "arch")
		e.set("ramdisk", s.spec.Ramdisk, "ramdisk")
		e.set("inspect", s.spec.Inspect, "inspect")
		e.set("cleaning", s.spec.Cleaning, "cleaning")
		e.set("root-disk", s.rootDisk.patch(), "rootDisk")
		e.set("mirror", s.spec.Mirror, "mirror")
		e.set("mirror-disk", s.mirrorDisk.patch(), "mirrorDisk")
		e.set("keep-disk", s.spec.KeepDisks, "keepDisks")
		e.set("adopt", s.spec.Adopt, "adopt")
		e.set("allow-reboot", s.spec.AllowReboot, "allowReboot")
		e.set("held", s.spec.Held, "held")
		e.set("protected", s.spec.Protected, "protected")
		e.set("record-console", s.spec.RecordConsole, "recordConsole")
		e.set("maintenance", s.spec.Maintenance, "maintenance")
		if err != nil {
			return err
		}
		return network.patch(ctx, h.app, e)
	}, func(ctx context.Context, host api.Host, patch *client.Patch) error {
		if err := network.adjust(host, patch); err != nil {
			return err
		}
		return h.keepUsername(ctx, host, patch)
	})
}

// keepUsername fills in the host's current username when only a new password was given.
func (h hosts) keepUsername(ctx context.Context, host api.Host, patch *client.Patch) error {
	if patch.Login == nil || patch.Login.Username != "" {
		return nil
	}
	if host.Spec.BMC.Credential == "" {
		return errors.New("it has no login yet, so give --username too")
	}
	credential, err := h.client.Credentials(host.Scope).Get(ctx, host.Spec.BMC.Credential)
	if err != nil {
		return fmt.Errorf("cannot tell its user, so give --username too: %w", err)
	}
	patch.Login = &api.Login{Username: credential.Spec.Username, Password: patch.Login.Password}
	return nil
}
