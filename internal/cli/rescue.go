package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func netbootFlags(cmd *cobra.Command, n *api.Netboot) {
	f := cmd.Flags()
	f.StringVar(&n.Initrd, "initrd", "", "the `URL` of an initrd, which makes the other URL a kernel's")
	f.StringVar(&n.InitrdChecksum, "initrd-checksum", "", "the initrd's `DIGEST`, or the URL of a checksum file; the default is the kernel's checksum file")
	f.StringVar(&n.KernelArgs, "kernel-args", "", "`WORDS` for the kernel's command line")
}

func (r resource[T, N]) rescueCommand(of string) *cobra.Command {
	var rescue api.Rescue
	cmd := &cobra.Command{
		Use:   "rescue NAME... --image NAME|URL",
		Short: "Boot a live system on " + of + ", in place of their OS",
		Long: "Boot a live system on " + of + `, in place of their OS.

hostd writes to no disk, but the live system can. Every boot leads to it until
unrescue. A host that boots ISOs takes a live ISO, and one that boots from the
network takes a kernel and an initrd.`,
		Example: fmt.Sprintf(`  hostctl %[1]s rescue %[2]s --image rescue --wait
  hostctl %[1]s rescue %[2]s --image https://example.com/vmlinuz --initrd https://example.com/initrd.img \
      --checksum https://example.com/SHA256SUMS --kernel-args console=ttyS0`, r.name, r.sample),
	}
	f := cmd.Flags()
	f.StringVar(&rescue.Image, "image", "", "the name of a stored image, or the `URL` of a live ISO or a kernel")
	f.StringVar(&rescue.Checksum, "checksum", "", "with an image URL: its `DIGEST`, or the URL of a checksum file")
	netbootFlags(cmd, &rescue.Netboot)
	f.BoolVar(&rescue.AllowUnbootable, "allow-unbootable", false, "accept an ISO or a kernel that does not look bootable")
	f.BoolVar(&rescue.Hard, "hard", false, "do not ask the OS to shut down first")
	return r.action(cmd, action[T]{
		prepare: func(_ context.Context, args []string) ([]string, error) { return args, require(cmd, "image") },
		question: func() question[T] {
			return question[T]{verb: api.VerbRescue, options: rescueOptions(rescue), needsYes: always[T]}
		},
		send: func(ctx context.Context, t *task) (api.Operation, error) {
			return r.machines(t.Scope).Rescue(ctx, t.Name, rescue, t.pre)
		},
	})
}

// rescueOptions has a URL's kind in place of the URL, which may hold a secret.
func rescueOptions(r api.Rescue) api.ActionOptions {
	switch {
	case !strings.Contains(r.Image, "://"):
		return api.ActionOptions{Image: r.Image}
	case r.Initrd != "":
		return api.ActionOptions{ImageKind: api.ImageNetboot}
	}
	return api.ActionOptions{ImageKind: api.ImageLiveISO}
}

func (r resource[T, N]) unrescueCommand() *cobra.Command {
	var unrescue api.Unrescue
	cmd := &cobra.Command{
		Use:     "unrescue NAME...",
		Short:   "End a rescue, and boot the OS again",
		Example: fmt.Sprintf("  hostctl %s unrescue %s --wait", r.name, r.sample),
	}
	cmd.Flags().BoolVar(&unrescue.Hard, "hard", false, "do not ask the rescue system to shut down first")
	return r.action(cmd, action[T]{send: func(ctx context.Context, t *task) (api.Operation, error) {
		return r.machines(t.Scope).Unrescue(ctx, t.Name, unrescue, t.pre)
	}})
}

// rescueText is empty outside a rescue.
func rescueText(r *api.RescueStatus) string {
	if r == nil {
		return ""
	}
	return "rescue with " + r.Image
}

func describeRescue(t *table, r *api.RescueStatus) {
	if r != nil {
		t.field("Rescue", join(", ", r.Image, string(r.ImageKind), "for "+age(r.Since)))
	}
}
