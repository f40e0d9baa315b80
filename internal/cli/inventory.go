package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

// withSummary adds --summary to `host inventory`.
func (h hosts) withSummary(cmd *cobra.Command) *cobra.Command {
	summary := cmd.Flags().Bool("summary", false, "group the hosts of the namespace, of -l or of -A by identical hardware")
	cmd.Example += "\n  hostctl host inventory --summary -A"
	showEach := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*summary {
			return showEach(cmd, args)
		}
		if len(args) > 0 {
			return usageErrorf("--summary takes no names; choose hosts with -l SELECTOR, -n or -A")
		}
		return h.online(func(ctx context.Context, _ []string) error {
			s := selection{selector: cmd.Flags().Lookup("selector").Value.String()}
			found, err := h.client.Hosts(h.scope).HardwareSummary(ctx, s.selector)
			if err != nil {
				return err
			}
			if found.Hosts == 0 && h.format.forPeople() {
				return errors.New(h.noneText(s))
			}
			return h.print(found, func(t *table) { h.describeGroups(t, found) })
		})(cmd, args)
	}
	return cmd
}

var partLabels = map[api.PartKind]string{
	api.PartSource: "Source", api.PartSystem: "System", api.PartCPU: "CPU", api.PartMemory: "Memory", api.PartDIMM: "DIMM",
	api.PartGPU: "GPU", api.PartDisk: "Disk", api.PartNIC: "NIC", api.PartPCI: "PCI",
}

func (h hosts) describeGroups(t *table, summary api.HardwareSummary) {
	const named = 8
	for i, g := range summary.Groups {
		if i > 0 {
			t.row()
		}
		if !h.format.wide() {
			g.Hosts = g.Hosts[:min(len(g.Hosts), named)]
		}
		t.row(fmt.Sprintf("Group %d, with %d of %d hosts: %s", i+1, g.Count, summary.Hosts, strings.Join(mapped(g.Hosts, h.label), ", ")) +
			when(g.Count > len(g.Hosts), fmt.Sprintf(" and %d more", g.Count-len(g.Hosts))))
		if g.Like == 0 || len(g.Differences) > len(g.Parts) || h.format.wide() { // another kind of machine is best shown whole
			for _, p := range g.Parts {
				t.row("  "+partLabel(p), when(p.Count > 1, fmt.Sprintf("%d x ", p.Count))+p.Name)
			}
			continue
		}
		t.row(fmt.Sprintf("  It is like group %d, except:", g.Like))
		for _, d := range g.Differences {
			t.row("  "+partLabel(d.Part), differenceText(d))
		}
	}
	if summary.Others > 0 {
		t.row()
		t.row(fmt.Sprintf("Hosts in further groups: %d. Narrow the choice with -l.", summary.Others))
	}
}

func partLabel(p api.Part) string { return cmp.Or(partLabels[p.Kind], string(p.Kind)) + ":" }

func differenceText(d api.PartDifference) string {
	times := func(n int) string { return when(n > 1, fmt.Sprintf("%d x ", n)) }
	switch {
	case d.Usual == 0:
		return "has " + times(d.Count) + d.Name
	case d.Count == 0:
		return "lacks " + times(d.Usual) + d.Name
	}
	return fmt.Sprintf("has %d x %s, not %d", d.Count, d.Name, d.Usual)
}

func positive[N int | int64](n N) string { return when(n > 0, strconv.FormatInt(int64(n), 10)) }

// describeParts adds the tables of an inventory's smaller parts.
func describeParts(t *table, inv api.Inventory) {
	section(t, inv.DiskHealth, []string{"DRIVE", "SERIAL", "SOURCE", "HEALTH", "WEAR", "HOURS", "MEDIA ERRORS", "PROBLEM"}, func(d api.DiskHealth) []string {
		wear := ""
		if d.WearPercent != nil {
			wear = fmt.Sprintf("%d%%", *d.WearPercent)
		}
		return []string{d.Name, d.Serial, string(d.Source), d.Health, wear, positive(d.PowerOnHours), positive(d.MediaErrors), d.Problem}
	})
	section(t, inv.Neighbours, []string{"NEIGHBOUR OF", "SWITCH", "CHASSIS", "PORT", "VLAN", "REPORTED"}, func(n api.Neighbour) []string {
		nic := n.MAC
		if i := slices.IndexFunc(inv.NICs, func(nic api.NIC) bool { return nic.MAC == n.MAC }); i >= 0 {
			nic = cmp.Or(inv.NICs[i].Name, nic)
		}
		return []string{nic, n.SystemName, n.Chassis, n.Port + when(n.PortName != "" && n.PortName != n.Port, " ("+n.PortName+")"), positive(n.VLAN), clock(n.At)}
	})
	section(t, inv.DIMMs, []string{"DIMM", "SIZE", "TYPE", "MT/S", "MODEL", "SERIAL", "HEALTH"}, func(m api.DIMM) []string {
		return []string{m.Slot, byteSize(m.SizeBytes), m.Type, positive(m.SpeedMTs), join(" ", m.Manufacturer, m.PartNumber), m.Serial, m.Health}
	})
	section(t, inv.PCI, []string{"PCI", "CLASS", "ID", "MODEL", "DRIVER"}, func(d api.PCIDevice) []string {
		return []string{cmp.Or(d.Address, d.Slot), cmp.Or(when(d.GPU, "GPU"), string(d.Class)), join(":", d.VendorID, d.DeviceID), d.Model, d.Driver}
	})
}
