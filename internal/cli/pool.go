package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

type pools struct {
	resource[api.Pool, api.NewPool]
}

func (a *app) poolCommand() *cobra.Command {
	p := pools{newResource(noun[api.Pool]{
		app: a, name: "pool", sample: "general",
		meta:     func(p api.Pool) api.Meta { return p.Meta },
		headings: []string{"STATE", "HOSTS", "FREE", "CLAIMED", "QUARANTINED", "UNCLEAN", "LEVEL", "TENANTS", "WARM", "CONFORM"},
		cells: func(p api.Pool) []string {
			s := p.Status
			return []string{string(s.State), strconv.Itoa(s.Hosts), strconv.Itoa(s.Free), strconv.Itoa(s.Claimed),
				strconv.Itoa(s.Quarantined), strconv.Itoa(s.Unclean), string(p.Spec.Level), grantsText(p.Spec.Tenants),
				when(p.Spec.Warm > 0, fmt.Sprintf("%d/%d", s.Warm, p.Spec.Warm)), when(p.Spec.Conform, cmp.Or(when(s.ConformStopped, "stopped"), "yes"))}
		},
		describe: a.describePool,
		details: func(t *table, p api.Pool) {
			section(t, p.Status.Holders, []string{"HOST", "TENANT", "NAMESPACE", "CLAIM"}, func(h api.Holder) []string {
				return []string{h.Host, h.Claim.Tenant, h.Claim.Namespace, h.Claim.Name}
			})
		},
	}, (*client.Client).Pools)}
	p.condition = func(p api.Pool) string {
		return join("; ", poolCounts(p.Status), prefixed("warm: ", warmText(p)), a.poolAdvice(p))
	}
	return p.group("Offer hosts to tenants", p.createCommand(), p.setCommand(), p.deleteCommand())
}

func (a *app) describePool(t *table, p api.Pool) {
	t.field("State", string(p.Status.State))
	describeDeletion(t, p.Status.Deletion)
	t.field("Selector", cmp.Or(p.Spec.Selector, "every host of the namespace"))
	t.field("Level", string(p.Spec.Level))
	t.field("Tenants", cmp.Or(grantsText(p.Spec.Tenants), "only its own"))
	t.field("Hosts", poolCounts(p.Status))
	t.field("Warm", warmText(p))
	t.field("Conform", when(p.Spec.Conform, "required"+when(p.Status.ConformStopped, "; stopped, since several hosts have failed")))
	t.field("Next", a.poolAdvice(p))
}

func warmText(p api.Pool) string {
	return when(p.Spec.Warm > 0, fmt.Sprintf("%d of %d", p.Status.Warm, p.Spec.Warm)+when(p.Status.Warming > 0, fmt.Sprintf(", %d warming", p.Status.Warming)))
}

func poolCounts(s api.PoolStatus) string {
	return fmt.Sprintf("%d in all, %d free, %d claimed, %d quarantined", s.Hosts, s.Free, s.Claimed, s.Quarantined) +
		when(s.Unclean > 0, fmt.Sprintf(", %d unclean", s.Unclean)) + when(s.Unhealthy > 0, fmt.Sprintf(", %d unhealthy", s.Unhealthy)) +
		when(s.Unconfirmed > 0, fmt.Sprintf(", %d unconfirmed", s.Unconfirmed)) + when(s.Nonconforming > 0, fmt.Sprintf(", %d nonconforming", s.Nonconforming))
}

func (a *app) poolAdvice(p api.Pool) string {
	clean := join(" ", "hostctl host clean NAME", prefixed("--context ", a.site.Name),
		when(p.Tenant != a.usual.Tenant, "--tenant "+p.Tenant), when(p.Namespace != a.usual.Namespace, "-n "+p.Namespace),
		when(p.Spec.Level == api.DisksCleared, "--mode metadata"))
	return join("; ", when(p.Status.Unclean+p.Status.Quarantined > 0, "a host is free only once it is "+string(p.Spec.Level)+"; wipe it with '"+clean+"'"),
		when(p.Status.Nonconforming > 0 || p.Status.ConformStopped, "'hostctl host explain NAME' says why a host does not conform"))
}

// grantsText spells grants as --allow takes them.
func grantsText(grants map[string]api.Grant) string {
	texts := mapped(slices.Sorted(maps.Keys(grants)), func(tenant string) string { return tenant + prefixed("=", quotaText(grants[tenant].Quota)) })
	return strings.Join(texts, ",")
}

func quotaText(quota *int) string {
	if quota == nil {
		return ""
	}
	return strconv.Itoa(*quota)
}

// poolFlags are the flags that pool create and pool set share.
type poolFlags struct {
	spec    api.PoolSpec
	tenants tenantEdits
}

func (p *poolFlags) register(cmd *cobra.Command) {
	p.spec.Tenants, p.tenants = map[string]api.Grant{}, tenantEdits{}
	f := cmd.Flags()
	f.Func("selector", "offer the hosts of the namespace that match `SELECTOR`; a new pool has them all", selectorFlag(&p.spec.Selector))
	f.Func("allow", "let `TENANT[=QUOTA]` claim, up to QUOTA hosts at a time; * is every other tenant; repeatable", commaList(p.allow))
	f.Var(oneOf(&p.spec.Level, api.DisksErased, api.DisksCleared), "level",
		"how clean a host must be to be claimed, and is made on release; a new pool has erased")
	f.IntVar(&p.spec.Warm, "warm", 0, "keep `N` free hosts powered on and waiting in the agent, which claims take first")
	f.BoolVar(&p.spec.Conform, "conform", false, "hand out only hosts that conform to their profiles, and conform the wiped ones that do not")
}

// conformConsent completes "This will let the pool ...".
const conformConsent = "flash firmware, change settings and RAID volumes, and wipe the new volumes on its wiped, unclaimed hosts, " +
	"now and whenever a profile changes or a host drifts"

// confirmConform asks before a pool may conform more hosts.
func (p pools) confirmConform(ctx context.Context, cmd *cobra.Command, which string) error {
	if yes, _ := cmd.Flags().GetBool("yes"); yes {
		return nil
	}
	p.note("This will let %s %s.", which, conformConsent)
	return p.ask(ctx)
}

func (p *poolFlags) allow(text string) error {
	var grant api.Grant
	tenant, quota, limited := strings.Cut(text, "=")
	if limited {
		n, err := strconv.Atoi(quota)
		if err != nil || n < 0 {
			return errors.New("want TENANT or TENANT=QUOTA, with a quota of 0 or more hosts")
		}
		grant.Quota = &n
	}
	p.spec.Tenants[tenant] = grant
	return p.tenants.edit(tenant, true)
}

func (p pools) createCommand() *cobra.Command {
	var flags poolFlags
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Offer hosts of a namespace to tenants",
		Long: `Offer hosts of a namespace to tenants. The pool's own tenant may always claim.

A newly enrolled host is free only after 'hostctl host clean' has brought it to
the pool's level. No disk is wiped by this, but --conform lets the pool change
and wipe the volumes of wiped hosts, so it asks first or needs --yes.`,
		Example: "  hostctl pool create general --selector rack=r1 --allow acme=4 --allow initech",
	}
	flags.register(cmd)
	return p.add(cmd, func(ctx context.Context, meta api.NewMeta) (_ api.NewPool, err error) {
		if flags.spec.Conform {
			err = p.confirmConform(ctx, cmd, "pool "+meta.Name)
		}
		return api.NewPool{NewMeta: meta, Spec: flags.spec}, err
	})
}

func (p pools) setCommand() *cobra.Command {
	var flags poolFlags
	cmd := &cobra.Command{
		Use:   "set NAME...",
		Short: "Edit pools; no claim loses its host",
		Long: `Edit pools. No claim loses its host, and tenants that are not named keep their share.

--selector is the pool's own, which picks hosts. -l picks the pools to edit.

--conform lets a pool change and wipe the volumes of wiped hosts, so it asks
first or needs --yes. Give it again with a new selector or level for such a pool.`,
		Example: "  hostctl pool set general --allow acme=8 --disallow initech\n  hostctl pool set general --selector rack=r2\n  hostctl pool set general --warm 2",
	}
	flags.register(cmd)
	f := cmd.Flags()
	f.Func("disallow", "take no new claims from `TENANT`; repeatable", flags.tenants.flag(false))
	allHosts := f.Bool("all-hosts", false, "remove the selector, and so offer every host of the namespace")
	cmd.MarkFlagsMutuallyExclusive("selector", "all-hosts")
	return p.set(cmd, func(ctx context.Context, patch *client.Patch) error {
		e := specEdit{cmd, patch.Spec}
		e.set("selector", flags.spec.Selector, "selector")
		e.set("level", flags.spec.Level, "level")
		e.set("warm", flags.spec.Warm, "warm")
		e.set("conform", flags.spec.Conform, "conform")
		if *allHosts {
			e.set("all-hosts", "", "selector")
		}
		for tenant, allowed := range flags.tenants {
			if allowed {
				e.set("allow", flags.spec.Tenants[tenant].Quota, "tenants", tenant, "quota")
			} else {
				e.set("disallow", "", "tenants", tenant)
			}
		}
		if flags.spec.Conform {
			return p.confirmConform(ctx, cmd, "each of these pools")
		}
		return nil
	}, func(_ context.Context, pool api.Pool, _ *client.Patch) error {
		if pool.Spec.Conform && !f.Changed("conform") && (f.Changed("selector") || f.Changed("level") || *allHosts) {
			return usageErrorf("the pool conforms its hosts, and this could give it more; add --conform to agree to that, or --conform=false")
		}
		open, edited := flags.tenants[everyTenant]
		if !edited {
			_, open = pool.Spec.Tenants[everyTenant]
		}
		return flags.tenants.checkWildcard(open)
	})
}

func (p pools) deleteCommand() *cobra.Command {
	var o api.DeleteOptions
	cmd := &cobra.Command{
		Use:   "delete NAME...",
		Short: "Release the claims of pools and delete them; their hosts stay",
		Long: `Release the claims of pools, which wipes those hosts, and delete the pools. No host is deleted.

Without a terminal, a pool that has claims needs --yes.`,
		Example: "  hostctl pool delete general --wait\n  hostctl pool delete general --evict --deadline 2h --yes",
	}
	deadlineFlags(cmd, &o)
	cmd.Flags().BoolVar(&o.Evict, "evict", false, "release the claims of other tenants too")
	return p.remove(cmd, &o, func() question[api.Pool] {
		return question[api.Pool]{
			text: "stop and wipe every host that is claimed from these pools", manyHosts: true,
			needsYes: func(pool api.Pool) bool { return len(pool.Status.Holders) > 0 },
		}
	})
}

func (a *app) offerCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "offer", Aliases: []string{"offers"}, Short: "See the pools and images that a tenant may use"},
		a.listVerb("List the pools and images that a tenant may use", "  hostctl offer list\n  hostctl offer list --tenant acme", a.listOffers))
}

func (a *app) listOffers(ctx context.Context) error {
	if a.scope.Tenant == "" {
		return usageErrorf("offers are made to one tenant: give --tenant in place of -A")
	}
	offers, err := a.client.Offers(ctx, a.scope.Tenant)
	if err != nil {
		return err
	}
	if len(offers) == 0 && a.format.forPeople() {
		a.note("nothing is offered to tenant %s.", a.scope.Tenant)
		return nil
	}
	return printRows(a, offers, []string{"KIND", "NAME", "FROM", "FREE", "HELD", "QUOTA", "LEVEL", "IMAGE KIND"}, func(o api.Offer) []string {
		isPool := o.Kind == api.KindPool
		return []string{strings.ToLower(string(o.Kind)), o.Name, join("/", o.Tenant, o.Namespace),
			when(isPool, strconv.Itoa(o.Free)), when(isPool, strconv.Itoa(o.Held)), quotaText(o.Quota), string(o.Level), string(o.ImageKind)}
	})
}
