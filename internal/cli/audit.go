package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

func (a *app) auditCommand() *cobra.Command {
	var o client.HistoryOptions
	list := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the changes that clients made, oldest first",
		Long:    "List the changes that clients made, oldest first: to the tenant if one is named, else to the whole site.",
		Example: "  hostctl audit list --tenant acme\n  hostctl audit list --after 1200 -f -o json",
		Args:    exactly(0, "no arguments"),
		RunE: a.online(func(ctx context.Context, _ []string) error {
			entries := func(yield func(api.AuditEntry, error) bool) {
				for e, err := range a.client.Audit(ctx, o) {
					if (err != nil || a.namedTenant == "" || auditedTenant(e) == a.namedTenant) && !yield(e, err) {
						return
					}
				}
			}
			if !o.Follow {
				return printAll(a, entries, []string{"SEQ", "TIME", "ACTOR", "VERB", "KIND", "TARGET", "DETAIL"}, drawAuditEntry)
			}
			// Following rides out a restart, but a daemon that is not there is an error at once.
			if _, err := a.client.WhoAmI(ctx); err != nil {
				return err
			}
			return follow(a, entries, drawAuditEntry)
		}),
	}
	followFlag(list, &o)
	list.Flags().Uint64Var(&o.After, "after", 0, "leave out the entries up to the number `SEQ`")
	cmd := &cobra.Command{Use: "audit", Short: "See who changed what"}
	cmd.AddCommand(list)
	return cmd
}

func auditedTenant(e api.AuditEntry) string {
	if e.TargetKind == api.KindTenant {
		return e.Target.Name
	}
	return e.Target.Tenant
}

func drawAuditEntry(t *table, e api.AuditEntry) {
	t.record(strconv.FormatUint(e.Seq, 10), clock(e.At), e.Actor, string(e.Verb),
		strings.ToLower(string(e.TargetKind)), e.Target.String(), e.Detail)
}
