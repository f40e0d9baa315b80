package cli

import (
	"context"
	"path"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

// claimFlags say which hosts to claim, and what to write to them.
type claimFlags struct {
	spec  api.ClaimSpec
	write provisionFlags
	count int
}

func (c *claimFlags) register(cmd *cobra.Command) {
	gibibytes := func(bytes *int64) func(string) error {
		return func(text string) error {
			size, err := parseGiB(text)
			*bytes = size << 30
			return err
		}
	}
	f := cmd.Flags()
	f.StringVar(&c.spec.Pool, "pool", "", "the pool's `NAME`, or TENANT/NAMESPACE/NAME; not needed if only one is offered")
	f.Func("selector", "take a host whose labels match `SELECTOR`", selectorFlag(&c.spec.Selector))
	f.IntVar(&c.spec.MinCPUs, "min-cpus", 0, "take a host with at least `N` CPU threads")
	f.Func("min-memory", "take a host with at least this `SIZE` of memory: GiB, or with a unit", gibibytes(&c.spec.MinMemoryBytes))
	f.Func("min-disk", "take a host with a disk of at least this `SIZE`: GiB, or with a unit", gibibytes(&c.spec.MinDiskBytes))
	f.IntVar(&c.spec.MinGPUs, "min-gpus", 0, "take a host with at least `N` GPUs")
	f.IntVar(&c.count, "count", 0, "claim `N` hosts, all or none, as NAME-1, NAME-2 and so on")
	f.StringVar(&c.spec.Host, "host", "", "take the host called `NAME`; with --adopt, also TENANT/NAMESPACE/NAME")
	f.BoolVar(&c.spec.Adopt, "adopt", false, "hand over the running, adopted --host as it is; for administrators")
	c.write.register(cmd)
}

// load checks the flags and reads their files.
func (c *claimFlags) load(ctx context.Context, a *app, cmd *cobra.Command, meta api.NewMeta) (claim api.NewClaim, err error) {
	changed := cmd.Flags().Changed
	switch {
	case changed("count") && (c.count < 1 || c.count > api.MaxBatch):
		err = usageErrorf("--count must be from 1 to %d", api.MaxBatch)
	case c.spec.MinCPUs < 0:
		err = usageErrorf("--min-cpus cannot be negative")
	case c.spec.MinGPUs < 0:
		err = usageErrorf("--min-gpus cannot be negative")
	case changed("host") && c.spec.Host == "", changed("pool") && c.spec.Pool == "":
		err = usageErrorf("--host and --pool cannot be empty; leave them out to take any")
	case !c.spec.Adopt:
		err = require(cmd, "image")
	case changed("image") || changed("count"):
		err = usageErrorf("--adopt hands over one host as it is, so it takes no --image or --count")
	}
	if err == nil {
		err = c.write.load(ctx, a, cmd)
	}
	request := c.write.request
	c.spec.Image, c.spec.Checksum, c.spec.RootDisk = request.Image, request.Checksum, request.RootDisk
	c.spec.AllowUnbootable, c.spec.Startup, c.spec.Mirroring = request.AllowUnbootable, request.Startup, request.Mirroring
	return api.NewClaim{NewMeta: meta, Spec: c.spec, FirstBoot: request.FirstBoot}, err
}

func (c claims) createCommand() *cobra.Command {
	var flags claimFlags
	var w workFlags
	var m metaFlags
	cmd := &cobra.Command{
		Use:     "create NAME --image URL|NAME",
		Aliases: []string{"add"},
		Short:   "Get a wiped host from a pool, and write an OS to it",
		Long: `Get a wiped host from a pool, and write an OS to it.

A claim that no host can serve waits, and says why. 'hostctl offer list' shows
the pools and images to choose from. With --adopt, NAME defaults to the host's.`,
		Example: `  hostctl claim create web --pool general --image debian --ssh-key ~/.ssh/id_ed25519.pub --wait
  hostctl claim create workers --count 3 --image debian --selector gpu=a100 --min-memory 256GiB
  hostctl claim create db --tenant acme --host db1 --adopt`,
	}
	flags.register(cmd)
	w.register(cmd)
	m.register(cmd, false)
	cmd.RunE = c.online(func(ctx context.Context, args []string) error {
		if flags.spec.Adopt && flags.spec.Host == "" {
			return usageErrorf("--adopt needs --host")
		}
		if flags.spec.Adopt && len(args) == 0 {
			args = []string{path.Base(flags.spec.Host)}
		}
		if err := exactly(1, "one name")(cmd, args); err != nil {
			return err
		}
		if err := c.choose(new(selection), args); err != nil {
			return err
		}
		claim, err := flags.load(ctx, c.app, cmd, m.newMeta(args[0]))
		switch {
		case err != nil:
			return err
		case flags.count == 0:
			return c.create(ctx, w, args[0], claim)
		default:
			return c.createBatch(ctx, w, api.NewClaimBatch{NewClaim: claim, Count: flags.count})
		}
	})
	return cmd
}

func (c claims) createBatch(ctx context.Context, w workFlags, batch api.NewClaimBatch) error {
	made, err := c.client.Claims(c.scope).CreateBatch(ctx, batch, api.Preconditions{IdempotencyKey: w.key})
	if err != nil {
		return err
	}
	tasks := mapped(made, func(claim api.Claim) *task {
		return &task{Ref: claim.Ref, label: "claim " + claim.Name, doc: claim, op: api.Operation{ID: claim.Status.Operation}}
	})
	return c.perform(ctx, w, selection{several: true}, tasks, job{
		start:  func(context.Context, *task) error { return nil }, // one request has started them all
		finish: c.finish("added"),
	})
}
