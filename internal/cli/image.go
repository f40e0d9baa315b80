package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

func (a *app) imageCommand() *cobra.Command {
	r := newResource(noun[api.Image]{
		app: a, name: "image", sample: "debian",
		meta:     func(i api.Image) api.Meta { return i.Meta },
		headings: []string{"URL", "AGE", "SHARED WITH"},
		cells: func(i api.Image) []string {
			return []string{i.Spec.URL, age(i.CreatedAt), strings.Join(i.Spec.Tenants, ",")}
		},
		describe: func(t *table, i api.Image) {
			t.field("URL", i.Spec.URL)
			t.field("Kind", string(i.Spec.Kind))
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
		Use:   "set NAME...",
		Short: "Edit images; no host is written again",
		Example: "  hostctl image set debian --url https://example.com/v2/debian.qcow2 --checksum https://example.com/v2/SHA512SUMS\n" +
			"  hostctl image set debian --share acme --unshare initech",
	}
	remove := &cobra.Command{Use: "delete NAME...", Short: "Delete the names of images", Example: "  hostctl image delete debian"}
	var spec api.ImageSpec
	for _, cmd := range []*cobra.Command{add, set} {
		cmd.Flags().StringVar(&spec.URL, "url", "", "the http(s) `URL` of a raw or qcow2 image, or of a live ISO")
		cmd.Flags().Var(oneOf(&spec.Kind, api.ImageDisk, api.ImageLiveISO), "kind", "a disk image is written, and a live ISO only booted; a new image has disk")
		cmd.Flags().StringVar(&spec.Checksum, "checksum", "", "the image's `DIGEST`, or the URL of a checksum file")
	}

	sharing := tenantEdits{}
	share := commaList(func(tenant string) error { return sharing.edit(tenant, true) })
	for _, cmd := range []*cobra.Command{add, set} {
		cmd.Flags().Var(share, "share", "let `TENANT` use it, or with * every tenant; repeatable")
	}
	set.Flags().Var(commaList(func(tenant string) error { return sharing.edit(tenant, false) }),
		"unshare", "stop sharing it with `TENANT`; repeatable")

	return r.group("Name OS images",
		r.add(add, func(_ context.Context, meta api.NewMeta) (api.NewImage, error) {
			spec.Tenants = slices.Sorted(maps.Keys(sharing))
			return api.NewImage{NewMeta: meta, Spec: spec}, require(add, "url", "checksum")
		}),
		r.set(set, func(_ context.Context, patch *client.Patch) error {
			e := specEdit{set, patch.Spec}
			e.set("kind", spec.Kind, "kind")
			e.set("url", spec.URL, "url")
			e.set("checksum", spec.Checksum, "checksum")
			if len(sharing) > 0 {
				patch.Spec["tenants"] = nil // each image gets its own list
			}
			return nil
		}, sharing.reshare),
		r.remove(remove, &api.DeleteOptions{}, action[api.Image]{}))
}

// reshare sends the whole list, as a merge patch must. The version keeps it
// from undoing an edit made in the meantime.
func (e tenantEdits) reshare(_ context.Context, image api.Image, patch *client.Patch) error {
	if len(e) == 0 {
		return nil
	}
	tenants := slices.AppendSeq(slices.Clone(image.Spec.Tenants), maps.Keys(e))
	tenants = slices.DeleteFunc(tenants, func(tenant string) bool { add, named := e[tenant]; return named && !add })
	if err := e.checkWildcard(slices.Contains(tenants, everyTenant)); err != nil {
		return err
	}
	slices.Sort(tenants)
	patch.Spec, patch.Version = maps.Clone(patch.Spec), cmp.Or(patch.Version, image.Version)
	patch.Spec["tenants"] = slices.Compact(tenants)
	return nil
}

// checkWildcard refuses to take a tenant off a list that would go on covering it.
func (e tenantEdits) checkWildcard(staysOpen bool) error {
	for tenant, add := range e {
		if !add && staysOpen {
			return fmt.Errorf("it is open to every tenant, so %q would keep it; remove '*' too, and name those that stay", tenant)
		}
	}
	return nil
}
