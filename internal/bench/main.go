//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/hostd-project/hostd/internal/bench/daemon"
)

// roundLimit bounds a round, and any program that is run. Each takes seconds.
const roundLimit = 10 * time.Minute

func main() {
	image := flag.String("image", "", "the qcow2 `FILE` to write")
	hostd := flag.String("hostd", "bin/hostd", "the daemon's `PROGRAM`")
	rounds := flag.Int("rounds", 5, "how often to time each way")
	asAgent := flag.Bool("agent", false, "be the agent, as the benchmark does in a process of its own")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	switch {
	case *asAgent:
		err = runAgent(ctx)
	case *image == "" || *rounds < 1:
		err = errors.New("give -image, and at least one round")
	case os.Geteuid() != 0:
		err = errors.New("making a loop device needs root")
	default:
		err = run(ctx, *image, *hostd, *rounds)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// way is one way of getting the image onto the disk.
type way struct {
	name  string
	write func(context.Context) (time.Duration, error)
	check func() error
	times []time.Duration
}

func (w *way) median() float64 {
	t := slices.Sorted(slices.Values(w.times))
	return (t[(len(t)-1)/2] + t[len(t)/2]).Seconds() / 2
}

func run(ctx context.Context, imagePath, hostd string, rounds int) (err error) {
	dir, err := os.MkdirTemp("", "hostd-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	image, err := openImage(ctx, imagePath, dir)
	if err != nil {
		return err
	}
	defer image.server.Close()
	disk, err := attachLoop(ctx, dir, image)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.detach()) }()
	site, err := startSite(ctx, hostd, dir, image, disk)
	if err != nil {
		return err
	}
	defer site.stop()

	fmt.Printf("a disk image of %d MiB with %d MiB of data, as %d MiB of qcow2, onto %s\n", image.size/mib, image.data/mib, image.fileSize/mib, disk.path)
	ways := []*way{
		{name: "(a) download and qemu-img", write: timed(disk.convert), check: func() error { return disk.holdsImage(0) }},
		{name: "(b) blkdiscard and dd", write: timed(disk.copyData), check: disk.holdsData},
		{name: "(c) hostd, cold", write: site.provisionCold, check: disk.holdsDeployment},
		{name: "(c) hostd, warm", write: site.provision, check: disk.holdsDeployment},
		{name: "(c) hostd, cold, on a wiped host", write: site.provisionWiped, check: disk.holdsDeployment},
	}
	for round := range rounds {
		fmt.Printf("round %d:", round+1)
		for _, w := range ways {
			if err := w.measure(ctx, disk); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
			fmt.Printf(" %.2f s", w.times[round].Seconds())
		}
		fmt.Println()
	}
	daemonPeak, err := daemon.Memory(site.daemon.Cmd.Process.Pid, "VmHWM")
	if err != nil {
		return err
	}
	report(ways, site.machine.peak.Load(), int64(daemonPeak))
	return nil
}

func (w *way) measure(ctx context.Context, disk *loop) error {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	if err := disk.dirty(); err != nil {
		return err
	}
	took, err := w.write(ctx)
	if err != nil {
		return err
	}
	w.times = append(w.times, took)
	return w.check()
}

func timed(do func(context.Context) error) func(context.Context) (time.Duration, error) {
	return func(ctx context.Context) (time.Duration, error) {
		start := time.Now()
		err := do(ctx)
		return time.Since(start), err
	}
}

func report(ways []*way, agentPeak, daemonPeak int64) {
	qemu, floor, cold, warm := ways[0].median(), ways[1].median(), ways[2].median(), ways[3].median()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\n\tmedian\tfastest\tslowest")
	for _, w := range ways {
		fmt.Fprintf(table, "%s\t%.2f s\t%.2f s\t%.2f s\n", w.name, w.median(), slices.Min(w.times).Seconds(), slices.Max(w.times).Seconds())
	}
	table.Flush()
	fmt.Printf("\npeak memory: agent %d MiB, hostd %d MiB\n", agentPeak, daemonPeak)
	fmt.Printf("warm time over the floor's: %.2fx (target: 1.25x at most)\n", warm/floor)
	fmt.Printf("cold time over qemu-img's: %.2fx (target: 1.10x at most)\n", cold/qemu)
	fmt.Printf("the same on a wiped host: %.2fx\n", ways[4].median()/qemu)
}
