package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/cli/manifest"
)

// provisionFlags say what to write to a host.
type provisionFlags struct {
	request              api.Provision
	rootDisk, mirrorDisk hintFlag
	keyFiles             []string
}

func (p *provisionFlags) register(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&p.request.Image, "image", "", "the raw or qcow2 image: an http(s) `URL`, or the name of a stored image")
	f.StringVar(&p.request.Checksum, "checksum", "", "with an image URL: its `DIGEST`, or the URL of a checksum file")
	f.Func("root-disk", rootDiskUsage, p.rootDisk.Set)
	f.BoolFunc("mirror", "write the OS to two disks, as a software RAID 1; the default is the host's, or in a rebuild the last one's", func(text string) error {
		on, err := strconv.ParseBool(text)
		p.request.Mirror = &on
		return err
	})
	f.Func("mirror-disk", mirrorDiskUsage+"; implies --mirror", p.mirrorDisk.Set)
	f.BoolVar(&p.request.AllowUnbootable, "allow-unbootable", false, "accept an image that firmware would not boot")
	f.Var(configDriveFlag(&p.request.ConfigDrive), "config-drive", "how the OS gets its first-boot data; the default is the stored image's, or config-2")
	startupFlags(cmd, &p.request.Startup, "the default is the stored image's, or")
	f.StringVar(&p.request.Hostname, "hostname", "", "the `NAME` that the OS takes; it can hold {name}, {host}, {serial}, {label.KEY} and, in a batch of claims, {number}")
	f.StringArrayVar(&p.keyFiles, "ssh-key", nil, "authorise the public keys in `FILE`; repeatable")
	f.String("user-data", "", "cloud-init user data from `FILE`, byte for byte; - is stdin")
	f.String("network-data", "", "network_data.json or, with --config-drive nocloud, cloud-init's network-config, from `FILE`, in JSON or YAML")
	f.String("meta-data", "", "additions to meta_data.json from `FILE`, in JSON or YAML")
	f.String("finished-drive", "", "a whole config drive from `FILE`, gzipped, in place of the one that hostd would make")
}

func (p *provisionFlags) unverifiedFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.request.AllowUnverified, "allow-unverified", false, "accept a live ISO's URL with no checksum; its first download decides which file it is")
}

func configDriveFlag(form *api.ConfigDrive) choice[api.ConfigDrive] {
	return oneOf(form, api.ConfigDriveOpenStack, api.ConfigDriveNoCloud, api.ConfigDriveNone)
}

// load completes the request from files.
func (p *provisionFlags) load(ctx context.Context, a *app, cmd *cobra.Command) error {
	p.request.RootDisk, p.request.MirrorDisk = p.rootDisk.hints, p.mirrorDisk.hints
	for _, path := range p.keyFiles {
		keys, err := readFile(ctx, a, "ssh-key", path, maxKeyFileBytes, parseSSHKeys)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if !slices.Contains(p.request.SSHKeys, key) {
				p.request.SSHKeys = append(p.request.SSHKeys, key)
			}
		}
	}
	for _, file := range []struct {
		flag  string
		to    *[]byte
		parse func([]byte) ([]byte, error)
	}{
		{"user-data", &p.request.UserData, func(data []byte) ([]byte, error) { return data, nil }},
		{"finished-drive", &p.request.Drive, notEmpty},
		{"network-data", &p.request.NetworkData, jsonObject},
		{"meta-data", &p.request.MetaData, jsonObject},
	} {
		if flag := cmd.Flags().Lookup(file.flag); flag.Changed {
			var err error
			if *file.to, err = readFile(ctx, a, file.flag, flag.Value.String(), api.MaxFirstBootBytes, file.parse); err != nil {
				return err
			}
		}
	}
	if warning := manifest.UserDataWarning(p.request.UserData); warning != "" {
		a.note("warning: %s", warning)
	}
	return nil
}

// notEmpty refuses a file that the request would leave out, so that the OS would get another drive without a word.
func notEmpty(data []byte) ([]byte, error) {
	if len(data) == 0 {
		return nil, errors.New("it is empty")
	}
	return data, nil
}

// options are what the daemon needs to say whether the image would be written or only booted, and to which disks.
// A URL may hold a secret, and says nothing of the image's kind, so only a name is sent.
func (p *provisionFlags) options() api.ActionOptions {
	r := p.request
	return api.ActionOptions{Image: when(!strings.Contains(r.Image, "://"), r.Image), ImageKind: r.ImageKind, RootDisk: r.RootDisk, Mirroring: r.Mirroring}
}

func (h hosts) provisionCommand() *cobra.Command {
	var p provisionFlags
	cmd := &cobra.Command{
		Use:   "provision NAME... --image URL|NAME",
		Short: "Write an OS to available hosts and boot it",
		Example: `  hostctl host provision web1 --image debian --ssh-key ~/.ssh/id_ed25519.pub --wait
  hostctl host provision web1 --image https://example.com/os.qcow2 --checksum https://example.com/SHA256SUMS \
      --root-disk serial=S4EVNX0 --user-data cloud-config.yaml`,
	}
	p.register(cmd)
	p.unverifiedFlag(cmd)
	live := cmd.Flags().Bool("live-iso", false, "the image is an ISO to boot, and is not written")
	return h.action(cmd, action[api.Host]{
		prepare: func(ctx context.Context, args []string) ([]string, error) {
			if *live {
				p.request.ImageKind = api.ImageLiveISO
			}
			if err := require(cmd, "image"); err != nil {
				return nil, err
			}
			return args, p.load(ctx, h.app, cmd)
		},
		question: func() question[api.Host] {
			return question[api.Host]{verb: api.VerbProvision, options: p.options(), needsYes: always[api.Host]}
		},
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return h.client.Hosts(t.Scope).Provision(ctx, t.Name, p.request, t.pre)
		},
	})
}

func (r resource[T, N]) rebuildCommand(of string) *cobra.Command {
	var p provisionFlags
	short := "Write the root disk of " + of + " again"
	cmd := &cobra.Command{
		Use:     "rebuild NAME...",
		Short:   short,
		Long:    short + ". What is not given keeps its value.",
		Example: fmt.Sprintf("  hostctl %[1]s rebuild %[2]s --wait\n  hostctl %[1]s rebuild -l role=web --image debian-next --yes", r.name, r.sample),
	}
	p.register(cmd)
	p.unverifiedFlag(cmd)
	cmd.Flags().BoolVar(&p.request.IgnoreInventory, "ignore-inventory", false, "stop the OS even if none of the disks that the agent last saw suits, as after a disk was replaced")
	return r.action(cmd, action[T]{
		prepare: func(ctx context.Context, args []string) ([]string, error) {
			if cmd.Flags().Changed("image") && p.request.Image == "" {
				return nil, usageErrorf("--image is empty; leave it out to write the same image again")
			}
			return args, p.load(ctx, r.app, cmd)
		},
		question: func() question[T] {
			return question[T]{verb: api.VerbRebuild, options: p.options(), needsYes: always[T]}
		},
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return r.machines(t.Scope).Rebuild(ctx, t.Name, p.request, t.pre)
		},
	})
}
