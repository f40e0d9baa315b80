package rollout

import (
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// A broken target is rebuilt without regard to others that are down, so one that still serves must not pass for broken.
func TestAStoppedRebuildIsDownOnlyIfItHasStoppedTheOS(t *testing.T) {
	for _, c := range []struct {
		step  statemachine.Step
		begun bool
		power api.Power
		want  bool
	}{
		{statemachine.StepFetchImage, false, api.PowerOn, false},
		{statemachine.StepFetchImage, false, api.PowerOff, true},
		{statemachine.StepFetchImage, true, api.PowerOn, true},
		{statemachine.StepWriteImage, true, api.PowerOn, true},
	} {
		task := statemachine.Task{Verb: api.VerbRebuild, Halted: true, Step: c.step, Begun: c.begun}
		why, isBroken := down(&record.Host{Life: statemachine.Host{State: api.StateProvisioning, Registered: true, Power: c.power, Task: task}})
		if isBroken != c.want || (why != "") != c.want {
			t.Errorf("%+v: down for %q, and broken is %t", c, why, isBroken)
		}
	}
}

func TestAHostIsDownUntilItIsRestartedAfterARescue(t *testing.T) {
	h := &record.Host{Running: &record.Deployment{}, Life: statemachine.Host{
		State: api.StateProvisioned, Power: api.PowerOn, OS: statemachine.OS{State: api.OSUp}, Rescue: statemachine.Rescue{Ended: true},
	}}
	if why, _ := down(h); why != "it is in rescue" {
		t.Errorf("it is down for %q", why)
	}
}
