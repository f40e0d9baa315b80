package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

func (a *app) imageCommand() *cobra.Command {
	r := newResource(noun[api.Image]{
		app: a, name: "image", sample: "debian",
		meta:     func(i api.Image) api.Meta { return i.Meta },
		headings: []string{"URL", "AGE"},
		cells:    func(i api.Image) []string { return []string{i.Spec.URL, age(i.CreatedAt)} },
		describe: func(t *table, i api.Image) {
			t.field("URL", i.Spec.URL)
			t.field("Checksum", i.Spec.Checksum)
			t.field("Shared with", strings.Join(i.Spec.Tenants, ", "))
		},
	}, (*client.Client).Images)

	add := &cobra.Command{
		Use:     "add NAME --url URL --checksum DIGEST|URL",
		Short:   "Give a name to an OS image",
		Example: "  hostctl image add debian --url https://example.com/debian.qcow2 --checksum https://example.com/SHA512SUMS",
	}
	set := &cobra.Command{
		Use:     "set NAME...",
		Short:   "Edit images; no host is written again",
		Example: "  hostctl image set debian --url https://example.com/v2/debian.qcow2 --checksum https://example.com/v2/SHA512SUMS",
	}
	remove := &cobra.Command{Use: "delete NAME...", Short: "Delete the names of images", Example: "  hostctl image delete debian"}
	var spec api.ImageSpec
	for _, cmd := range []*cobra.Command{add, set} {
		cmd.Flags().StringVar(&spec.URL, "url", "", "the http(s) `URL` of a raw or qcow2 image")
		cmd.Flags().StringVar(&spec.Checksum, "checksum", "", "the image's `DIGEST`, or the URL of a checksum file")
	}

	return r.group("Name OS images",
		r.add(add, func(_ context.Context, meta api.NewMeta) (api.NewImage, error) {
			return api.NewImage{NewMeta: meta, Spec: spec}, require(add, "url", "checksum")
		}),
		r.set(set, func(_ context.Context, patch *client.Patch) error {
			e := specEdit{set, patch.Spec}
			e.set("url", spec.URL, "url")
			e.set("checksum", spec.Checksum, "checksum")
			return nil
		}, nil),
		r.remove(remove, &api.DeleteOptions{}, nil))
}
