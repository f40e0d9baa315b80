package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hostd-project/hostd/api"
)

// hostDrift is one host's part of a report. It has an item or an error.
type hostDrift struct {
	api.Ref
	Item  *api.Drift `json:"item,omitempty"`
	Error *api.Error `json:"error,omitempty"`
}

func (d *hostDrift) state() api.ConformanceState {
	if d.Item == nil {
		return api.ConformanceUnknown
	}
	return d.Item.State
}

func (h hosts) driftCommand() *cobra.Command {
	cmd := prints(&cobra.Command{
		Use:   "drift NAME...|all",
		Short: "Show how hosts differ from their profiles; no machine is changed",
		Long: `Read the BMCs of hosts, and show how each differs from its profile. No machine is changed.

The exit code is 1 if a host differs or could not be read. With 'all' or -l,
hosts that name no profile are passed over.`,
		Example: "  hostctl host drift web1\n  hostctl host drift -l rack=r1\n  hostctl host drift all -A --cached",
	}, formatCSV)
	cached := cmd.Flags().Bool("cached", false, "compare with what was last read, and leave the BMCs alone")
	var s selection
	s.register(cmd)
	cmd.RunE = h.online(func(ctx context.Context, args []string) error {
		report, passed, err := h.chooseForDrift(ctx, &s, args)
		if err != nil {
			return err
		}
		inParallel(report, func(d *hostDrift) {
			read := h.client.Hosts(d.Scope).Drift
			if *cached {
				read = h.client.Hosts(d.Scope).CachedDrift
			}
			if found, err := read(ctx, d.Name); err == nil {
				d.Item = &found
			} else {
				d.Error = api.AsError(err)
			}
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !s.several && report[0].Error != nil:
			return report[0].Error
		}
		return h.printDrift(s, report, passed)
	})
	return cmd
}

// chooseForDrift also counts the hosts that it passes over, for naming no profile.
func (h hosts) chooseForDrift(ctx context.Context, s *selection, args []string) (report []*hostDrift, passed int, _ error) {
	if s.several = s.selector == "" && slices.Equal(args, []string{"all"}); !s.several {
		if err := h.choose(s, args); err != nil || s.selector == "" {
			return mapped(s.names, func(name string) *hostDrift { return &hostDrift{Ref: h.scope.Ref(name)} }), 0, err
		}
	}
	for host, err := range h.each(ctx, h.scope, api.ListOptions{Selector: s.selector}) {
		switch {
		case err != nil:
			return nil, 0, err
		case host.Spec.Profile == "":
			passed++
		default:
			report = append(report, &hostDrift{Ref: host.Ref})
		}
	}
	if len(report) == 0 {
		return nil, 0, errors.New(h.noneText(*s) + when(passed > 0, " with a profile"))
	}
	return report, passed, nil
}

func (h hosts) printDrift(s selection, report []*hostDrift, passed int) error {
	var doc any = report[0].Item
	if s.several {
		doc = listOf(report)
	}
	count := map[api.ConformanceState]int{}
	var rows [][]string
	for _, d := range report {
		if count[d.state()]++; d.Error != nil {
			rows = append(rows, []string{h.label(d.Ref), "", "", "", "not known", errorText(d.Error)})
			continue
		}
		for _, item := range d.Item.Items {
			rows = append(rows, []string{h.label(d.Ref), string(item.Area), item.Name, item.Wanted, item.Found, item.Problem})
		}
	}
	err := h.print(doc, func(t *table) {
		if len(rows) > 0 || !h.format.forPeople() {
			t.heading("HOST", "AREA", "NAME", "WANTED", "FOUND", "PROBLEM")
		}
		for _, row := range rows {
			t.record(row...)
		}
	})
	if d := report[0].Item; s.several {
		h.note("%s", join(", ", fmt.Sprintf("conforming: %d, drifted: %d", count[api.Conforms], count[api.Drifted]),
			countText("not known: ", count[api.ConformanceUnknown]), countText("with no profile: ", passed)))
	} else {
		h.note("host %s, profile %s: %s", report[0].Name, d.Profile, conformanceText(&api.Conformance{State: d.State, ReadAt: d.ReadAt}))
	}
	if err == nil && count[api.Conforms] < len(report) {
		return exitStatus(exitFailed)
	}
	return err
}

func conformanceText(c *api.Conformance) string {
	switch {
	case c == nil:
		return ""
	case c.ReadAt.IsZero():
		return "not compared yet"
	case c.State == api.ConformanceUnknown:
		return "not known in full, as read " + age(c.ReadAt) + " ago"
	}
	return string(c.State) + ", as read " + age(c.ReadAt) + " ago"
}
