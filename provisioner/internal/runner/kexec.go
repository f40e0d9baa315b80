package runner

import (
	"context"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/boot"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/statemachine"
)

// prepareKexec leaves the BMC as a boot through firmware would, so that the OS comes back when it restarts.
// The agent runs from memory, and does not miss its media.
func (a *attempt) prepareKexec(ctx context.Context) error {
	if a.host.Life.Media {
		if err := a.eject(ctx); err != nil {
			return err
		}
	}
	if !a.host.Link.Capabilities.BootDevice {
		return nil
	}
	return a.setBoot(ctx, a.diskBoot())
}

// offerKexec needs no check of the agent's version, since an older one refuses a job that it does not know.
func (a *attempt) offerKexec(ctx context.Context) error {
	_, err := a.runAgentJob(ctx, agentapi.Job{Kind: agentapi.JobKexec, Ticket: a.Boots.KexecTicket(a.host)})
	a.result.Disks = nil // an older agent lists them as it refuses, and the write has settled that
	return err
}

// awaitKernel only lets the step's time run. Runner.Kexec ends the step.
func (*attempt) awaitKernel(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// Kexec takes the word of an agent that has tried to load an OS's kernel, and returns nil if it is to start it.
// The answer follows from the stored host, so it is the same after a restart. Only the first call changes anything.
func (r *Runner) Kexec(ctx context.Context, secret api.Secret, loaded agentapi.Loaded) error {
	name, proof, _ := strings.Cut(secret.Reveal(), "/")
	if err := r.Boots.Verify(boot.ForKexec, name, proof); err != nil {
		return err
	}
	uid, ticket, _ := strings.Cut(name, ".")
	if h := r.DB.State().Host(uid); h != nil && h.Life.AwaitsKernel(ticket) {
		in := statemachine.Loaded{Ticket: ticket, Kernel: record.Clip(loaded.Kernel, api.MaxTextLength)}
		if loaded.Failure != "" {
			in.Err = api.Errorf(api.CodeUnsupported, "%s", record.Clip(loaded.Failure, api.MaxTextLength))
		}
		err := r.DB.Update(ctx, func(tx *rules.Tx) error {
			if h = tx.Host(uid); h == nil {
				return rules.ErrBootOver
			}
			return tx.Advance(uid, &rules.Outcome{Run: h.Life.Run, Input: in})
		})
		if err != nil {
			return err
		}
	}
	h := r.DB.State().Host(uid)
	if h == nil {
		return rules.ErrBootOver
	}
	return h.Life.MayKexec(h.Spec, ticket)
}
