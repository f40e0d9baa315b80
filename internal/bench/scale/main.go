//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type options struct {
	bin, ironicScript string
	parts             []string
	sizes             []int
	load, poll        time.Duration
	listed            int
	// dir holds the daemons' data.
	dir string
}

func main() {
	o, err := parse()
	if err == nil {
		err = run(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse() (o options, err error) {
	flag.StringVar(&o.bin, "bin", "bin", "the `folder` of hostd and hostctl")
	flag.StringVar(&o.ironicScript, "ironic", "scripts/ironic.sh", "the `script` that starts Ironic")
	parts := flag.String("parts", "hostd,front,ironic,fleet", "what to run")
	sizes := flag.String("sizes", "1000,10000", "the fleets' sizes")
	flag.DurationVar(&o.load, "time", 20*time.Second, "how long lifecycles run; GETs run for a quarter of it")
	flag.DurationVar(&o.poll, "poll", time.Minute, "the time between polls of a fleet's host")
	flag.IntVar(&o.listed, "listed", 1000, "how many hosts are listed, up to 1000")
	flag.Parse()
	o.parts = strings.Split(*parts, ",")
	for _, part := range o.parts {
		if !slices.Contains([]string{"hostd", "front", "ironic", "fleet"}, part) {
			return o, fmt.Errorf("%q is not a part; use hostd, front, ironic or fleet", part)
		}
	}
	for text := range strings.SplitSeq(*sizes, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < 10 || size > 60_000 {
			return o, fmt.Errorf("a size must be from 10 to 60000, not %q", text)
		}
		o.sizes = append(o.sizes, size)
	}
	if o.load < time.Second || o.poll < time.Second || o.listed < 1 || o.listed > 1000 || flag.NArg() > 0 {
		return o, errors.New("-time and -poll must be at least 1s, -listed from 1 to 1000, and there are no arguments")
	}
	o.bin, err = filepath.Abs(o.bin)
	return o, err
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.dir, err = os.MkdirTemp("", "hostd-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(o.dir)
	if load, err := os.ReadFile("/proc/loadavg"); err == nil {
		fmt.Println("load average at the start:", strings.Fields(string(load))[0])
	}

	var ours, fronted, theirs *figures
	if slices.Contains(o.parts, "hostd") {
		if ours, err = measure(ctx, hostd{o.bin, filepath.Join(o.dir, "compared")}, o); err != nil {
			return fmt.Errorf("hostd: %w", err)
		}
	}
	if slices.Contains(o.parts, "front") {
		if fronted, err = measure(ctx, front{ironic{dir: o.dir}, o.bin}, o); err != nil {
			return fmt.Errorf("hostd, through Ironic's API: %w", err)
		}
	}
	if slices.Contains(o.parts, "ironic") {
		if theirs, err = measure(ctx, ironic{o.ironicScript, o.dir}, o); err != nil {
			return fmt.Errorf("ironic: %w", err)
		}
	}
	if ours != nil || (theirs != nil && fronted == nil) {
		printComparison(os.Stdout, "hostd", ours, theirs, o.listed, ownTargets)
	}
	var missed error
	if fronted != nil && !printComparison(os.Stdout, "hostd through Ironic's API", fronted, theirs, o.listed, frontTargets) {
		missed = errors.New("hostd has missed its target through Ironic's API")
	}
	if !slices.Contains(o.parts, "fleet") {
		return missed
	}
	var fleets []*fleetFigures
	for _, size := range o.sizes {
		f, err := measureFleet(ctx, size, o)
		if err != nil {
			return fmt.Errorf("a fleet of %d: %w", size, err)
		}
		fleets = append(fleets, f)
	}
	printFleets(fleets)
	return missed
}
