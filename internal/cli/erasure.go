package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func (a *app) erasureCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "erasure", Short: "See and check the signed records of what each wipe did to each disk"},
		a.erasureListCommand(), a.erasureGetCommand(), a.erasureKeyCommand(), a.erasureVerifyCommand())
}

func (a *app) erasureListCommand() *cobra.Command {
	var f api.ErasureFilter
	cmd := a.listVerb("List erasure records, oldest first", "  hostctl erasure list --host web1\n  hostctl erasure list -o json > erasures.json",
		func(ctx context.Context) error {
			for flag, value := range map[string]string{"serial": f.Serial, "host": f.Host} {
				if a.cmd.Flags().Changed(flag) && strings.TrimSpace(value) == "" {
					return usageErrorf("--%s is empty", flag)
				}
			}
			if f.Tenant = a.namedTenant; a.format == formatJSON {
				return a.exportErasures(ctx, f)
			}
			all := api.ErasureList{Items: []api.Erasure{}}
			for page, err := range a.client.Erasures(ctx, f) {
				if err != nil {
					return err
				}
				all.Items, all.Pages = append(all.Items, page.Items...), append(all.Pages, page.Pages...)
			}
			if len(all.Items) == 0 && a.format.forPeople() {
				a.note("No erasure records were found%s.", when(f.Tenant != "", " for the claims of tenant "+f.Tenant))
				return nil
			}
			headings := []string{"NUMBER", "ENDED", "HOST", "SERIAL", "MODEL", "SIZE", "METHOD", "CLASS", "RESULT"}
			return a.print(all, func(t *table) { drawRows(t, all.Items, headings, erasureCells) })
		})
	cmd.Long = cmd.Short + ": those of the tenant's claims if one is named, else of the whole site."
	cmd.Flags().StringVar(&f.Serial, "serial", "", "only the disk with this `SERIAL` number")
	cmd.Flags().StringVar(&f.Host, "host", "", "only the hosts that had this `NAME` or uid")
	return cmd
}

// exportErasures prints an api.ErasureList a page at a time, since a site can have millions of records.
func (a *app) exportErasures(ctx context.Context, f api.ErasureFilter) error {
	const start = "{\n  \"items\": ["
	var statements []json.RawMessage
	lead, count := start, 0
	for page, err := range a.client.Erasures(ctx, f) {
		if err != nil {
			return err
		}
		for _, e := range page.Items {
			if err := a.printMember(lead+"\n    ", e, "    ", ""); err != nil {
				return err
			}
			lead, count = ",", count+1
		}
		statements = append(statements, page.Pages...)
	}
	end := "\n  ]"
	if count == 0 {
		end = start + "]"
	}
	return a.printMember(end+",\n  \"next\": \"\",\n  \"pages\": ", statements, "  ", "\n}\n")
}

// printMember prints a part of a JSON document, at the depth of indent.
func (a *app) printMember(before string, value any, indent, after string) error {
	text, err := encodeJSON(value, "  ")
	if err == nil {
		_, err = fmt.Fprint(a.stdout, before, strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "\n"+indent), after)
	}
	return err
}

func erasureCells(e api.Erasure) []string {
	return []string{strconv.FormatUint(e.Number, 10), clock(e.EndedAt), e.Host.Name, e.Disk.Serial, e.Disk.Model,
		when(e.Disk.SizeBytes > 0, byteSize(e.Disk.SizeBytes)), string(e.Method), string(e.Class), string(e.Result)}
}

func (a *app) erasureGetCommand() *cobra.Command {
	return &cobra.Command{
		Use: "get NUMBER", Short: "Show one erasure record", Example: "  hostctl erasure get 17", Args: exactly(1, "a record's number"),
		RunE: a.online(func(ctx context.Context, args []string) error {
			number, err := strconv.ParseUint(args[0], 10, 64)
			if err != nil {
				return usageErrorf("%.40q is not a record's number; 'hostctl erasure list' shows them, and can search by --serial and --host", args[0])
			}
			e, err := a.client.Erasure(ctx, number)
			if err != nil {
				return err
			}
			return a.print(e, func(t *table) { describeErasure(t, e) })
		}),
	}
}

func describeErasure(t *table, e api.Erasure) {
	t.field("Number", fmt.Sprintf("%d, part %d of %d of its wipe", e.Number, e.Part, e.Parts))
	t.field("Result", join(": ", string(e.Result), string(e.Error), e.Private.Detail))
	t.field("Disk", join(" ", e.Disk.Name, e.Disk.Vendor, e.Disk.Model))
	t.field("Serial", e.Disk.Serial)
	t.field("WWN", e.Disk.WWN)
	t.field("Size", when(e.Disk.SizeBytes > 0, byteSize(e.Disk.SizeBytes)))
	t.field("Host", join(", ", e.Private.Scope.Ref(e.Host.Name).String(), "uid "+e.Host.UID, when(e.Host.Serial != "", "serial "+e.Host.Serial)))
	for _, d := range cmp.Or(e.Beneath, &api.Beneath{}).Drives {
		t.field("On drive", join(", ", d.Name, when(d.Serial != "", "serial "+d.Serial)))
	}
	t.field("Claim", e.Claim.String())
	t.field("Request", join(" ", string(e.Request.Verb), strings.ToLower(string(e.Request.Of)), e.Private.Target.String())+", at "+clock(e.Request.At))
	t.field("Asked by", cmp.Or(e.Private.Actor, e.Request.Actor))
	t.field("Mode", string(e.Request.Mode))
	t.field("Method", string(e.Method))
	t.field("Driver", e.Driver)
	t.field("NIST 800-88", string(e.Class))
	read := e.ReadBack
	t.field("Read back", join(", ", string(read.Extent), when(read.ZeroBytes > 0, byteSize(read.ZeroBytes)+" of zeros"),
		when(read.Markers > 0, fmt.Sprintf("%d markers gone", read.Markers))))
	t.field("Started", clock(e.StartedAt))
	t.field("Ended", clock(e.EndedAt))
	t.field("After restore", when(!e.RestoredAt.IsZero(), clock(e.RestoredAt)))
	t.field("Key", e.KeyID)
}

func (a *app) erasureKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "key", Short: "Print the public key that checks the site's erasure records", Example: "  hostctl erasure key > site.pem",
		Args: exactly(0, "no arguments"),
		RunE: a.online(func(ctx context.Context, _ []string) error {
			key, err := a.client.ErasureKey(ctx)
			if err != nil {
				return err
			}
			return a.print(key, func(t *table) {
				for line := range strings.SplitSeq(strings.TrimSpace(key.PEM), "\n") {
					t.row(line)
				}
			})
		}),
	}
}
