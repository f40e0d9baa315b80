package e2e

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

var killAll = flag.Bool("kill.all", false, "kill conforms on every vendor, and also at each point by itself")

// killer stands between hostd and a BMC, and has hostd killed at the points of a conform. A point is
// the first request of a step, or a write that the BMC has taken and whose answer hostd has yet to get.
type killer struct {
	*conformSite
	// only is the number of the one point to kill at, from 1. Zero means all.
	only int
	// due takes a channel that is closed once hostd is dead.
	due chan chan struct{}

	mu sync.Mutex
	// A point that hostd comes to again after a kill is in points already.
	points []string
}

func newKiller(s *conformSite, only int) *killer {
	k := &killer{conformSite: s, only: only, due: make(chan chan struct{})}
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(s.machine.URL))(s.t))
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy.ModifyResponse = func(answer *http.Response) error {
		if r := answer.Request; isWrite(r) && answer.StatusCode < http.StatusBadRequest {
			k.reach("after " + r.Method + " " + r.URL.Path)
		}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !k.reach("at the start") {
			proxy.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(front.Close)
	s.machine.BMC = strings.Replace(s.machine.BMC, s.machine.Addr(), front.Listener.Addr().String(), 1)
	s.fetching = func(r *http.Request) { k.reach("during the download of " + r.URL.Path) }
	return k
}

// reach reports whether it has had hostd killed.
func (k *killer) reach(where string) bool {
	ctx, hosts := k.t.Context(), k.client.Hosts(home)
	// A hostd that has just been started asks the BMC before it listens, and could get past a step unseen.
	var h api.Host
	err := backoff.Until(ctx, time.Millisecond, 50*time.Millisecond, func() (_ bool, err error) {
		h, err = hosts.Get(ctx, k.machine.Name)
		return err == nil, nil
	})
	if err != nil || h.Status.Step == "" || h.Spec.Profile == "" {
		return false
	}
	done := 0 // which tells the same step of one round from that of the next
	for e, err := range hosts.Events(ctx, k.machine.Name, client.HistoryOptions{}) {
		if err != nil {
			return false
		}
		if e.Type == api.EventStep {
			done++
		}
	}
	point := fmt.Sprintf("%d %s %s", done, h.Status.Step, where)
	k.mu.Lock()
	isNew := !slices.Contains(k.points, point)
	if isNew {
		k.points = append(k.points, point)
	}
	kills := isNew && (k.only == 0 || k.only == len(k.points))
	k.mu.Unlock()
	if dead := make(chan struct{}); kills {
		select {
		case k.due <- dead:
			<-dead
		case <-ctx.Done():
		}
	}
	return kills
}

// run sees a conform through, and returns the points that it has come to.
func (k *killer) run() []string {
	t := k.t
	k.enrol(api.InspectAgent)
	k.declare(k.everything())
	plan, before, first := k.plan(), k.machine.Counters(), len(k.events(k.machine.Name))
	op := must(k.client.Hosts(home).Conform(t.Context(), k.machine.Name, api.Conform{AllowDataLoss: true, Plan: plan.ID}, api.Preconditions{}))(t)
	for op.EndedAt.IsZero() {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		ended := make(chan api.Operation, 1)
		go func() {
			now, _ := k.client.Wait(ctx, op.ID, nil) // the operation has its own error
			ended <- now
		}()
		select {
		case dead := <-k.due:
			cancel()
			<-ended
			k.kill()
			close(dead)
			k.client.Close()
			k.start()
		case now := <-ended:
			cancel()
			if op = now; op.State != api.OperationSucceeded {
				t.Fatalf("the conform is %+v, after\n%s", op, strings.Join(k.reached(), "\n"))
			}
		}
	}
	k.wantEverything()
	if starts := k.machine.Counters().POSTs - before.POSTs; starts != plan.Reboots {
		t.Errorf("the machine started %d times and not %d, after\n%s", starts, plan.Reboots, strings.Join(k.reached(), "\n"))
	}
	points := k.reached()
	for _, e := range k.events(k.machine.Name)[first:] {
		// These wait for the agent, and need not ask the BMC anything.
		byAgent := e.Step == "wait-for-agent" || e.Step == "inspect"
		if e.Type == api.EventStep && !byAgent && !slices.ContainsFunc(points, func(point string) bool { return strings.Fields(point)[1] == e.Step }) {
			t.Errorf("this test does not kill hostd at step %s", e.Step)
		}
	}
	return points
}

func (k *killer) reached() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.points)
}

func TestKillAtEveryStepOfAConform(t *testing.T) {
	t.Parallel()
	vendors := []sim.Profile{"dell", "hpe"} // iDRAC stages firmware and volumes, and iLO changes them at once
	if *killAll {
		vendors = append(sim.Profiles(), "")
	}
	for _, vendor := range vendors {
		t.Run(vendorName(vendor), func(t *testing.T) {
			t.Parallel()
			run := func(t *testing.T, only int) []string {
				return newKiller(startConformSite(t, sim.Config{Profile: vendor, PlainHTTP: true}), only).run()
			}
			points := run(t, 0)
			t.Logf("%d kills:\n%s", len(points), strings.Join(points, "\n"))
			for i := 1; *killAll && i <= len(points); i++ {
				t.Run(fmt.Sprint("only ", i), func(t *testing.T) {
					t.Parallel()
					run(t, i)
				})
			}
		})
	}
}

func TestF30KillWhileTheBMCRestartsForItsOwnUpdate(t *testing.T) {
	t.Parallel()
	vendors, stages := []sim.Profile{"supermicro"}, []bmc.RestartStage{bmc.RestartSoon, bmc.Restart401} // it locks the account soonest
	if *killAll {
		vendors, stages = append(sim.Profiles(), ""), append(stages, bmc.RestartDrop, bmc.Restart503, bmc.Restart404, bmc.Restart500)
	}
	for _, vendor := range vendors {
		for _, stage := range stages {
			t.Run(vendorName(vendor)+" "+string(stage), func(t *testing.T) {
				t.Parallel()
				s := startConformSite(t, sim.Config{Profile: vendor})
				h := s.machine
				s.enrol(api.InspectNone)
				s.declare(s.firmware(sim.PartBMC), s.settings())
				s.breakBMC(sim.BMCFaults{FirmwareFaults: bmc.FirmwareFaults{HoldRestart: stage}})
				s.ctl(s.verb("conform", "--yes")...)
				s.awaitStep("wait-for-change")
				op := s.host(h.Name).Status.Operation
				eventually(t, "the restart is held", func() bool { return h.RestartStage() == stage })

				s.kill()
				if stage == bmc.RestartSoon { // the whole restart happens while hostd is down
					s.breakBMC(sim.BMCFaults{})
					eventually(t, "the BMC is back", func() bool { return h.RestartStage() == "" })
				}
				requests := h.Counters().Requests
				s.start()
				eventually(t, "hostd has asked the BMC", func() bool { return h.Counters().Requests > requests+1 })
				s.breakBMC(sim.BMCFaults{})

				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if ended, err := s.client.Wait(ctx, op, nil); err != nil || ended.State != api.OperationSucceeded || h.Counters().Flashes != 1 {
					t.Fatalf("the conform is %+v after %d updates: %v", ended, h.Counters().Flashes, err)
				}
				s.wantNoDrift()
			})
		}
	}
}

func TestKillWhileTheBMCDownloadsFirmware(t *testing.T) {
	t.Parallel()
	s := startConformSite(t, sim.Config{Profile: "hpe"})
	s.enrol(api.InspectNone)
	s.declare(s.firmware(sim.PartBIOS))
	s.breakBMC(sim.BMCFaults{HoldJobs: true})
	s.ctl(s.verb("conform", "--yes")...)
	s.awaitStep("wait-for-change")
	op := s.host(s.machine.Name).Status.Operation

	s.kill()
	// The test takes hostd's port for a moment, to see that the download has come and been cut off.
	port := must(net.Listen("tcp", s.boot))(t)
	check(t, port.(*net.TCPListener).SetDeadline(time.Now().Add(patience)))
	s.breakBMC(sim.BMCFaults{})
	check(t, must(port.Accept())(t).Close())
	check(t, port.Close())
	s.start()

	s.ctl("operation", "wait", op, "--wait-timeout", patience.String())
	if s.wantNoDrift(); s.hardware().bios != newVersion || s.machine.Counters().Flashes != 2 {
		t.Errorf("the BIOS is %s after %d updates", s.hardware().bios, s.machine.Counters().Flashes)
	}
}
