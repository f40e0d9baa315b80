package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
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
		headings: []string{"STATE", "FORMAT", "SIZE", "URL", "AGE", "SHARED WITH"},
		cells: func(i api.Image) []string {
			return []string{string(i.Status.State), imageFormat(i), imageSize(i), cmp.Or(i.Spec.URL, "(upload)"), age(i.CreatedAt), strings.Join(i.Spec.Tenants, ",")}
		},
		describe: func(t *table, i api.Image) {
			t.field("State", join(", ", string(i.Status.State), progressText(i.Status.Progress)))
			t.field("Error", errorText(i.Status.Error))
			t.field("Warnings", i.Status.Warnings...)
			t.field("Format", imageFormat(i))
			t.field("Size", imageSize(i))
			t.field("Digest", i.Status.Digest)
			t.field("URL", cmp.Or(i.Spec.URL, "(upload)"))
			t.field("Username", i.Spec.Username)
			t.field("Architecture", i.Spec.Arch)
			t.field("Kind", string(i.Spec.Kind))
			t.field("Config drive", string(i.Spec.ConfigDrive))
			describeStartup(t, i.Spec.Startup)
			t.field("Checksum", i.Spec.Checksum)
			t.field("Initrd", i.Spec.Initrd)
			t.field("Initrd checksum", i.Spec.InitrdChecksum)
			t.field("Kernel arguments", i.Spec.KernelArgs)
			t.field("Shared with", strings.Join(i.Spec.Tenants, ", "))
		},
	}, (*client.Client).Images)
	r.wait, r.condition = a.waitForImage, imageCondition

	add := &cobra.Command{
		Use:   "add NAME {--url URL --checksum DIGEST|URL | --file FILE}",
		Short: "Give a name to an OS image, and fetch or upload it",
		Example: "  hostctl image add debian --url https://example.com/debian.qcow2 --checksum https://example.com/SHA512SUMS --wait\n" +
			"  hostctl image add ours --url oci://registry.example.com/os/base:v2 --username ci --password-file token\n" +
			"  hostctl image add local --file build/disk.raw.zst",
	}
	set := &cobra.Command{
		Use:   "set NAME...",
		Short: "Edit images; no host is written again",
		Example: "  hostctl image set debian --url https://example.com/v2/debian.qcow2 --checksum https://example.com/v2/SHA512SUMS\n" +
			"  hostctl image set debian --share acme --unshare initech",
	}
	remove := &cobra.Command{Use: "delete NAME...", Short: "Delete the names of images, and their uploads", Example: "  hostctl image delete debian"}
	var spec api.ImageSpec
	var path, passwordFile string
	sharing := tenantEdits{}
	add.Flags().StringVar(&path, "file", "", "upload `FILE`, which the daemon keeps until the image is deleted; - is stdin")
	for _, cmd := range []*cobra.Command{add, set} {
		cmd.Flags().StringVar(&spec.URL, "url", "", "the http(s) or oci `URL` of a raw or qcow2 image, which may be compressed, or of a live ISO or a kernel")
		netbootFlags(cmd, &spec.Netboot)
		cmd.Flags().Var(oneOf(&spec.Arch, "amd64", "arm64"), "arch", "what to take from a registry's index; the default is each host's own")
		cmd.Flags().StringVar(&spec.Username, "username", "", "log in to the URL's server as `USER`")
		cmd.Flags().StringVar(&passwordFile, "password-file", "", "read that password or token from `FILE`; - is stdin")
		cmd.Flags().Var(oneOf(&spec.Kind, api.ImageDisk, api.ImageLiveISO, api.ImageNetboot), "kind",
			"a disk image is written, a live ISO only booted, and netboot is a kernel for a rescue; a new image has disk, or with --initrd netboot")
		cmd.Flags().Var(configDriveFlag(&spec.ConfigDrive), "config-drive", "how its OS gets first-boot data; a new image has config-2")
		startupFlags(cmd, &spec.Startup, "a new image has")
		cmd.Flags().StringVar(&spec.Checksum, "checksum", "", "the image's `DIGEST`, or the URL of a checksum file")
		cmd.Flags().Func("share", "let `TENANT` use it, or with * every tenant; repeatable", sharing.flag(true))
	}
	set.Flags().Func("unshare", "stop sharing it with `TENANT`; repeatable", sharing.flag(false))

	var file io.ReadCloser
	var length int64
	r.created = func(ctx context.Context, t *task, image api.Image) error {
		if file == nil {
			return nil
		}
		return a.upload(ctx, t, image, file, length)
	}

	return r.group("Name OS images",
		r.add(add, func(ctx context.Context, meta api.NewMeta) (_ api.NewImage, err error) {
			spec.Tenants, spec.Upload = slices.Sorted(maps.Keys(sharing)), path != ""
			if spec.Initrd != "" {
				spec.Kind = cmp.Or(spec.Kind, api.ImageNetboot)
			}
			switch {
			case spec.Upload && spec.URL+spec.Username+passwordFile != "":
				err = usageErrorf("--file cannot go with --url or a login")
			case spec.Upload:
				file, length, err = a.openUpload(path)
			case !strings.HasPrefix(spec.URL, "oci"):
				err = require(add, "url", "checksum")
			}
			if err == nil && passwordFile != "" {
				spec.Password, err = a.readPassword(ctx, passwordFile)
			}
			return api.NewImage{NewMeta: meta, Spec: spec}, err
		}),
		a.retryImageCommand(r),
		r.set(set, func(ctx context.Context, patch *client.Patch) (err error) {
			if set.Flags().Changed("password-file") {
				spec.Password, err = a.readPassword(ctx, passwordFile)
			}
			e := specEdit{set, patch.Spec}
			e.set("arch", spec.Arch, "arch")
			e.set("username", spec.Username, "username")
			e.set("password-file", spec.Password, "password")
			e.set("kind", spec.Kind, "kind")
			e.set("config-drive", spec.ConfigDrive, "configDrive")
			e.startup(spec.Startup)
			e.set("url", spec.URL, "url")
			e.set("checksum", spec.Checksum, "checksum")
			e.set("initrd", spec.Initrd, "initrd")
			e.set("initrd-checksum", spec.InitrdChecksum, "initrdChecksum")
			e.set("kernel-args", spec.KernelArgs, "kernelArgs")
			if len(sharing) > 0 {
				patch.Spec["tenants"] = nil // each image gets its own list
			}
			return err
		}, sharing.reshare),
		r.remove(remove, &api.DeleteOptions{}, nil))
}

// reshare puts the image's whole list of tenants in the patch, since a merge patch cannot edit
// a list. The version keeps it from undoing an edit made in the meantime.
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

// checkWildcard refuses to take a tenant off a list that still has "*", which would go on allowing it.
func (e tenantEdits) checkWildcard(staysOpen bool) error {
	for tenant, add := range e {
		if !add && staysOpen {
			return fmt.Errorf("it is open to every tenant, so %q would keep it; remove '*' too, and name those that stay", tenant)
		}
	}
	return nil
}
