package runner

import (
	"context"

	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// These steps use an image that is still arriving. They do nothing if it no longer is, since
// check-image and write-image follow, and those two are a whole deploy by themselves.

// draft returns the pending image's draft, or nil if it has none or the agent is too old for it.
func (a *attempt) draft(ctx context.Context) (draft *images.Draft, err error) {
	lease := a.pendingImage()
	if lease == nil || lease.Draft() == nil {
		return nil, nil
	}
	err = a.awaitAgent(ctx, func(s *agentSession) (bool, error) {
		if s.version >= agentapi.DraftVersion {
			draft = lease.Draft()
		}
		return s.version != 0, nil
	})
	return draft, err
}

// runDraftJob returns no result if there is no draft.
func (a *attempt) runDraftJob(ctx context.Context, kind agentapi.JobKind) (*agentapi.Result, error) {
	draft, err := a.draft(ctx)
	if draft == nil {
		return nil, err
	}
	return a.runDeployJob(ctx, agentapi.Job{Kind: kind, Draft: draft})
}

func (a *attempt) selectDiskForDraft(ctx context.Context) error {
	result, err := a.runDraftJob(ctx, agentapi.JobSelectDisk)
	if err != nil || result == nil {
		return err
	}
	if result.RootDisk == nil {
		return disks.Incomplete("a root disk")
	}
	// An image that has failed by now need not cost the disks their wipe.
	draft, err := a.draft(ctx)
	if a.result.Arriving = draft != nil; draft != nil {
		a.finding = rules.ChoseRootDisk(result.RootDisk, nil, nil) // check-image gives the warnings
	}
	return err
}

func (a *attempt) writeAhead(ctx context.Context) error {
	_, err := a.runDraftJob(ctx, agentapi.JobWriteAhead)
	return err
}
