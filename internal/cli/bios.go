package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

func (h hosts) biosCommand() *cobra.Command {
	cmd := prints(&cobra.Command{
		Use:     "bios NAME",
		Short:   "Read a host's BIOS settings from its BMC",
		Example: "  hostctl host bios web1 --portable\n  hostctl host bios web1 --filter sriov -o wide",
	}, formatCSV)
	filter := cmd.Flags().String("filter", "", "show only the settings whose name, portable name or title holds `TEXT`, in any case")
	portable := cmd.Flags().Bool("portable", false, "show only the settings that have a portable name")
	pending := cmd.Flags().Bool("pending", false, "show only the settings that change at the next start")
	return h.forOne(cmd, func(ctx context.Context, name string) error {
		bios, err := h.client.Hosts(h.scope).BIOS(ctx, name)
		if err != nil {
			return err
		}
		bios.Attributes = slices.DeleteFunc(bios.Attributes, func(a api.BIOSAttribute) bool {
			return (*portable && a.Portable == "") || (*pending && a.Pending == nil) ||
				!strings.Contains(strings.ToLower(a.Name+"\n"+a.Portable+"\n"+a.Title), strings.ToLower(*filter))
		})
		err = h.print(bios, func(t *table) { h.drawBIOS(t, bios.Attributes) })
		if bios.SecureBoot != nil && h.format.forPeople() {
			h.note("Secure Boot is %s", secureBootText(*bios.SecureBoot))
		}
		return err
	})
}

func (h hosts) drawBIOS(t *table, attributes []api.BIOSAttribute) {
	columns := []string{"NAME", "VALUE", "PENDING", "PORTABLE", "TAKES", "TITLE"}
	if !h.format.wide() {
		columns = columns[:len(columns)-1]
	}
	t.heading(columns...)
	for _, a := range attributes {
		cells := []string{a.Name, a.Value, "", a.Portable + prefixed("=", a.PortableValue), takesText(a), a.Title}
		if a.Pending != nil {
			cells[2] = *a.Pending + when(*a.Pending == "", `""`)
		}
		if !h.format.wide() {
			cells[1], cells[2], cells[4] = shorten(cells[1], 40), shorten(cells[2], 40), shorten(cells[4], 60)
		}
		t.record(cells[:len(columns)]...)
	}
}

// takesText says what an attribute can be set to.
func takesText(a api.BIOSAttribute) string {
	takes := string(a.Type)
	switch {
	case len(a.Allowed) > 0:
		takes = strings.Join(a.Allowed, "|")
	case a.Min != nil && a.Max != nil:
		takes = fmt.Sprintf("%d to %d", *a.Min, *a.Max) + when(a.Type == api.AttributeString, " characters")
	}
	return join(": ", when(a.ReadOnly, "read-only"), takes)
}

func secureBootText(s api.SecureBoot) string {
	state := map[bool]string{true: "on", false: "off"}
	return join(", ", state[s.Enabled], when(s.NextBoot != s.Enabled, state[s.NextBoot]+" after the next start"),
		when(s.SetupMode, "in setup mode, which enforces nothing"))
}

func (h hosts) firmwareCommand() *cobra.Command {
	return h.forOne(prints(&cobra.Command{
		Use:     "firmware NAME",
		Short:   "Read the versions of a host's firmware from its BMC",
		Example: "  hostctl host firmware web1",
	}, formatCSV), func(ctx context.Context, name string) error {
		components, err := h.client.Hosts(h.scope).Firmware(ctx, name)
		if err != nil {
			return err
		}
		return h.print(listOf(components), func(t *table) {
			t.heading("COMPONENT", "VERSION", "UPDATEABLE")
			for _, c := range components {
				t.record(c.Name, c.Version, map[bool]string{true: "yes", false: "no"}[c.Updateable])
			}
		})
	})
}
