package runner

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

func TestAnOldAgentGetsNoJobThatItDoesNotKnow(t *testing.T) {
	keep := []api.DiskHints{{Serial: "A1"}}
	for _, c := range []struct {
		version int
		kind    agentapi.JobKind
		keep    []api.DiskHints
		given   bool
	}{
		{1, agentapi.JobWipe, keep, false}, {1, agentapi.JobWipe, nil, true}, {2, agentapi.JobWipe, keep, true},
		{2, agentapi.JobBurnIn, nil, false}, {3, agentapi.JobBurnIn, nil, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := &record.Host{Spec: api.HostSpec{KeepDisks: c.keep}}
			h.Life.Task.Step, h.Life.Boot.ID = statemachine.StepWipe, "boot"
			w := &worker{Runner: &Runner{Config: Config{DB: &database.DB{}}, signals: signals{waiters: map[string]map[chan struct{}]struct{}{}}}}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ended := make(chan error, 1)
			// The job waits for the agent, as after a restart of the daemon.
			go func() {
				_, err := (&attempt{worker: w, host: h}).runAgentJob(ctx, agentapi.Job{Kind: c.kind})
				ended <- err
			}()
			synctest.Wait()
			if job := w.orders(h, agentapi.Poll{Version: c.version}); (job != nil) != c.given {
				t.Errorf("%+v: the orders are %+v", c, job)
			}
			w.mu.Lock()
			w.agent.version = c.version
			w.mu.Unlock()
			w.signals.notify("")
			synctest.Wait()
			cancel()
			if err := <-ended; api.HasCode(err, api.CodeUnsupported) == c.given {
				t.Errorf("%+v: the step ended with %v", c, err)
			}
		})
	}
}

// The agent's steps need a second runner, for a backend, unless the lifecycle gives a backend other steps in their place.
func TestEveryStepHasARunner(t *testing.T) {
	agentOnly := []statemachine.Step{statemachine.StepCheckDisks, statemachine.StepSelectDisk, statemachine.StepWriteImage, statemachine.StepOfferKexec}
	agentOnly = append(agentOnly, statemachine.StepWriteAhead, statemachine.StepCheckImage, statemachine.StepBurnIn)
	for _, step := range statemachine.Steps() {
		if runnerOf(step, api.Capabilities{}) == nil || (runnerOf(step, api.Capabilities{Deploy: true}) == nil && !slices.Contains(agentOnly, step)) {
			t.Errorf("the step %s lacks a runner", step)
		}
	}
	out := (&worker{}).runStep(t.Context(), &record.Host{}, "polish")
	expect.Code(t, out.Input.(statemachine.Result).Err, api.CodeUnsupported, "polish")
}
