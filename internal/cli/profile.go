package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

func (a *app) profileCommand() *cobra.Command {
	r := newResource(noun[api.Profile]{
		app: a, name: "profile", sample: "compute",
		meta:     func(p api.Profile) api.Meta { return p.Meta },
		headings: []string{"DECLARES", "HOSTS", "CONFORMING", "DRIFTED", "AGE"},
		cells: func(p api.Profile) []string {
			return []string{declaredAreas(p.Spec), strconv.Itoa(p.Status.Hosts), strconv.Itoa(p.Status.Conforming), strconv.Itoa(p.Status.Drifted), age(p.CreatedAt)}
		},
		describe: describeProfile,
	}, (*client.Client).Profiles)

	remove := &cobra.Command{Use: "delete NAME...", Short: "Delete profiles; no machine is changed", Example: "  hostctl profile delete compute"}
	var o api.DeleteOptions
	remove.Flags().BoolVar(&o.Force, "force", false, "delete it even if hosts name it")
	return r.group("Declare BIOS settings, RAID volumes and firmware", a.addProfileCommand(r), a.setProfileCommand(r), r.remove(remove, &o, nil))
}

func (a *app) addProfileCommand(r resource[api.Profile, api.NewProfile]) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Declare what machines should be; no machine is changed",
		Example: `  hostctl profile add compute --bios LogicalProc=Disabled --secure-boot on
  hostctl profile add golden --from web1
  hostctl profile add storage --volume level=1,name=os --volume level=6,driveCount=8 --expect memory=256GiB
  hostctl profile add current --firmware BIOS=2.19.1,url=https://example.com/bios.exe,checksum=https://example.com/SHA256SUMS`,
	}
	var f profileFlags
	f.register(cmd)
	var from string
	cmd.Flags().Func("from", "start from what `HOST` is now; the other flags change that", func(name string) error {
		from = name
		return api.ValidateName(name)
	})
	_ = cmd.RegisterFlagCompletionFunc("from", a.hosts().completeNames) // the flag exists
	return r.add(cmd, func(ctx context.Context, meta api.NewMeta) (api.NewProfile, error) {
		spec, err := a.draftProfile(ctx, from, kept(f.bios))
		if err == nil {
			spec, err = f.over(ctx, a, spec)
		}
		return api.NewProfile{NewMeta: meta, Spec: spec}, err
	})
}

// draftProfile describes a host as a profile's spec, which is empty if there is no host. A draft has the vendor's
// names, so it drops those that the given settings name portably, or the two would conflict.
func (a *app) draftProfile(ctx context.Context, host string, given map[string]string) (api.ProfileSpec, error) {
	if host == "" {
		return api.ProfileSpec{}, nil
	}
	hosts := a.client.Hosts(a.scope)
	draft, err := hosts.DraftProfile(ctx, host)
	for _, what := range draft.Omitted {
		a.note("left out %s", what)
	}
	if err != nil || len(given) == 0 || len(draft.Spec.BIOS) == 0 {
		return draft.Spec, err
	}
	bios, err := hosts.BIOS(ctx, host)
	for _, attribute := range bios.Attributes {
		if _, replaced := given[attribute.Portable]; replaced {
			delete(draft.Spec.BIOS, attribute.Name)
		}
	}
	return draft.Spec, err
}

func (a *app) setProfileCommand(r resource[api.Profile, api.NewProfile]) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME...",
		Short: "Edit profiles",
		Long: `Edit profiles. No machine is changed, except the free hosts of a pool that has
--conform, which the pool then conforms.

What is not given is kept. --volume replaces all the volumes. An empty
--secure-boot, --volume or --password-file takes that part out of the profile.`,
		Example: `  hostctl profile set compute --bios SriovGlobalEnable=Enabled --bios LogicalProc-
  hostctl profile set compute --secure-boot= --firmware BMC- --expect gpus=4`,
	}
	f := profileFlags{editing: true}
	f.register(cmd)
	return r.set(cmd, func(ctx context.Context, patch *client.Patch) error {
		return f.patch(ctx, a, specEdit{cmd, patch.Spec})
	}, f.adjust)
}

func declaredAreas(s api.ProfileSpec) string {
	area := func(declared bool, name api.Area) string { return when(declared, string(name)) }
	return join(",", area(len(s.Firmware) > 0, api.AreaFirmware), area(len(s.BIOS) > 0, api.AreaBIOS), area(s.SecureBoot != nil, api.AreaSecureBoot),
		area(s.RAID != nil, api.AreaRAID), area(s.Expect != api.Contents{}, api.AreaContents))
}

func describeProfile(t *table, p api.Profile) {
	s := p.Spec
	t.field("Hosts", join(", ", strconv.Itoa(p.Status.Hosts), countText("conforming: ", p.Status.Conforming), countText("drifted: ", p.Status.Drifted)))
	t.field("Firmware", mapped(s.Firmware, func(f api.FirmwareFile) string {
		return join(" ", f.Component+"="+f.Version, prefixed("url=", f.URL), prefixed("checksum=", f.Checksum))
	})...)
	t.field("BIOS", pairs(s.BIOS)...)
	t.field("BIOS password", when(p.Status.HasBIOSPassword, "set"))
	if s.SecureBoot != nil {
		t.field("Secure Boot", map[bool]string{true: "on", false: "off"}[*s.SecureBoot])
	}
	if s.RAID != nil {
		t.field("Volumes", append(mapped(s.RAID.Volumes, volumeSpecText), "a conform deletes "+when(len(s.RAID.Volumes) > 0, "any other")+when(len(s.RAID.Volumes) == 0, "them all"))...)
	}
	e, gpus := s.Expect, ""
	if e.GPUs != nil {
		gpus = fmt.Sprint("gpus=", *e.GPUs)
	}
	t.field("Expects", join(" ", prefixed("model=", e.Model), prefixed("cpuModel=", e.CPUModel), countText("cpus=", e.CPUs),
		when(e.MemoryBytes != 0, "memory="+byteSize(e.MemoryBytes)), countText("dimms=", e.DIMMs), gpus, countText("disks=", e.Disks), countText("nics=", e.NICs)))
}

func countText(key string, n int) string { return when(n != 0, key+strconv.Itoa(n)) }
