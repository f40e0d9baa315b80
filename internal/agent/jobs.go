package agent

import (
	"context"
	"fmt"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// do runs a job and fills in its result, but for the error.
func (a *agent) do(ctx context.Context, job agentapi.Job, result *agentapi.Result) error {
	if job.Kind == agentapi.JobIdle {
		return nil
	}
	inv, err := a.machine.Inventory(ctx)
	if err != nil {
		return fmt.Errorf("inspecting the machine: %w", err)
	}
	if err := checkIdentity(job.Expect, inv); err != nil {
		return err
	}
	switch job.Kind {
	case agentapi.JobInspect:
		result.Inventory = inv
		return nil
	default:
		return api.Errorf(api.CodeUnsupported, "this agent does not know the job %q; rebuild the ramdisk", job.Kind)
	}
}
