//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"
)

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// targets say how many times better than Ironic hostd is to be. Zero is no target.
type targets struct{ lifecycles, gets, list, cli, memory float64 }

var (
	ownTargets   = targets{lifecycles: 100, gets: 100, list: 50, cli: 20, memory: 4}
	frontTargets = targets{lifecycles: 20}
)

// printComparison takes nil for a side that was not run. It returns false if a target was missed.
func printComparison(to io.Writer, name string, ours, theirs *figures, listed int, want targets) (met bool) {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\n\t%s\tIronic\ttimes better\ttarget\t\n", name)
	met = true
	for _, row := range []struct {
		name         string
		value        func(*figures) float64
		moreIsBetter bool
		target       float64
	}{
		{"lifecycles a second", func(f *figures) float64 { return f.lifecycles.PerSecond() }, true, want.lifecycles},
		{"GETs a second", func(f *figures) float64 { return f.gets.PerSecond() }, true, want.gets},
		{fmt.Sprintf("listing %d hosts, ms", listed), func(f *figures) float64 { return millis(f.list) }, false, want.list},
		{"the CLI listing none, ms", func(f *figures) float64 { return millis(f.cli) }, false, want.cli},
		{"idle memory, MiB", func(f *figures) float64 { return f.idleMiB }, false, want.memory},
		{"CPU for a lifecycle, ms", func(f *figures) float64 { return millis(f.lifecycles.CPUEach()) }, false, 0},
		{"CPU for a GET, µs", func(f *figures) float64 { return 1000 * millis(f.gets.CPUEach()) }, false, 0},
	} {
		cells := [...]string{"-", "-", "-", "", ""}
		for i, f := range []*figures{ours, theirs} {
			if f != nil {
				cells[i] = fmt.Sprintf("%.1f", row.value(f))
			}
		}
		if row.target > 0 {
			cells[3] = fmt.Sprint(row.target)
		}
		if ours != nil && theirs != nil {
			ratio := row.value(theirs) / row.value(ours)
			if row.moreIsBetter {
				ratio = 1 / ratio
			}
			if cells[2] = fmt.Sprintf("%.1f", ratio); row.target > 0 {
				cells[4], met = verdict(ratio >= row.target), met && ratio >= row.target
			}
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", row.name, cells[0], cells[1], cells[2], cells[3], cells[4])
	}
	_ = w.Flush()
	return met
}

type fleetRow struct {
	name  string
	value func(*fleetFigures) float64
	// under is the target for the last fleet, if there is one.
	under float64
	// perHost is divided by the fleet's size, and may grow by half from the first fleet to the last.
	perHost bool
}

var fleetRows = []fleetRow{
	{name: "peak memory, MiB", under: 300, value: func(f *fleetFigures) float64 { return f.peakMiB }},
	{name: "CPU, cores", under: 0.5, value: func(f *fleetFigures) float64 { return f.polling.CPU.Seconds() / f.polling.Wall.Seconds() }},
	{name: "GET p99, ms", under: 20, value: func(f *fleetFigures) float64 { return millis(f.getP99) }},
	{name: "ready after kill -9, s", under: 2, value: func(f *fleetFigures) float64 { return f.ready.Seconds() }},
	{name: "calls hanging at the end", value: func(f *fleetFigures) float64 { return float64(f.hung) }},
	{name: "polls in the busiest 60th, over the mean", under: 2, value: func(f *fleetFigures) float64 { return f.busiest }},
	{name: "healthy hosts not polled", under: 1, value: func(f *fleetFigures) float64 { return float64(f.missed) }},
	{name: "their polls off time, p99, ms", value: func(f *fleetFigures) float64 { return millis(f.driftP99) }},
	{name: "their polls off time, worst, ms", under: 1000, value: func(f *fleetFigures) float64 { return millis(f.worstDrift) }},
	{name: "per host: memory over idle, KiB", perHost: true, value: func(f *fleetFigures) float64 { return 1024 * (f.peakMiB - f.idleMiB) }},
	{name: "per host: CPU for a poll, ms", perHost: true, value: func(f *fleetFigures) float64 { return millis(f.polling.CPU) }},
	{name: "per host: enrolment, ms", perHost: true, value: func(f *fleetFigures) float64 { return millis(f.enrolling.Wall) }},
	{name: "per host: restart, ms", perHost: true, value: func(f *fleetFigures) float64 { return millis(f.ready) }},
}

func printFleets(fleets []*fleetFigures) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, "\nhosts")
	for _, f := range fleets {
		fmt.Fprintf(w, "\t%d", f.size)
	}
	fmt.Fprintln(w, "\ttarget\t")
	for _, row := range fleetRows {
		fmt.Fprint(w, row.name)
		var values []float64
		for _, f := range fleets {
			value := row.value(f)
			if row.perHost {
				value /= float64(f.size)
			}
			values = append(values, value)
			fmt.Fprintf(w, "\t%.4g", value)
		}
		switch last := values[len(values)-1]; {
		case row.under > 0:
			fmt.Fprintf(w, "\tunder %v\t%s\n", row.under, verdict(last < row.under))
		case row.perHost && len(values) > 1:
			fmt.Fprintf(w, "\twithin 1.5x\t%s (%.2fx)\n", verdict(last <= 1.5*values[0]), last/values[0])
		default:
			fmt.Fprintln(w, "\t\t")
		}
	}
	_ = w.Flush()
}
