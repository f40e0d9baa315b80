package provisioner

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/statemachine"
)

func TestAnOldAgentGetsNoJobWithAKeepList(t *testing.T) {
	keep := []api.DiskHints{{Serial: "A1"}}
	for _, c := range []struct {
		version int
		keep    []api.DiskHints
		given   bool
	}{{1, keep, false}, {1, nil, true}, {2, keep, true}} {
		synctest.Test(t, func(t *testing.T) {
			h := &hostRecord{Spec: api.HostSpec{KeepDisks: c.keep}}
			h.Life.Task.Step, h.Life.Boot.ID = statemachine.StepWipe, "boot"
			p, r := &Provisioner{}, &hostRun{}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ended := make(chan error, 1)
			// The job waits for the agent, as after a restart of the daemon.
			go func() {
				_, err := (&attempt{bmc: bmc{p: p, r: r}, h: h}).runJob(ctx, agentapi.Job{Kind: agentapi.JobWipe})
				ended <- err
			}()
			synctest.Wait()
			if job := (&Agent{p: p, r: r}).orders(h, agentapi.Poll{Version: c.version}); (job != nil) != c.given {
				t.Errorf("%+v: the orders are %+v", c, job)
			}
			r.mu.Lock()
			r.agent.version = c.version
			r.mu.Unlock()
			p.signals.notify("")
			synctest.Wait()
			cancel()
			if err := <-ended; api.HasCode(err, api.CodeUnsupported) == c.given {
				t.Errorf("%+v: the step ended with %v", c, err)
			}
		})
	}
}
