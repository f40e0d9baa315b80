package record

import (
	"slices"

	"github.com/hostd-project/hostd/api"
)

// Upkeep is how far a pool has got with making sure that a host conforms. It is replaced and never changed.
type Upkeep struct {
	Stage UpkeepStage `json:"stage"`
	// Pool is the uid of the pool that asked, and Digest is that of the profile as it was then.
	Pool   string `json:"pool"`
	Digest string `json:"digest"`
	// Began is set once the conform has gone on to fetch firmware or to change the machine. Only a failure after that stops a pool.
	Began bool `json:"began,omitempty"`
	// Error is why the host has failed, or why its check has found that a conform would.
	Error *api.Failure `json:"error,omitempty"`
	// Wiped is set while the host is being checked, changed or wiped.
	Wiped *Wiped `json:"wiped,omitempty"`
}

// UpkeepStage is what a pool is doing with a host, or has found.
type UpkeepStage string

// The stages, in order. A check is a conform that only reads.
const (
	UpkeepChecking UpkeepStage = "checking"
	UpkeepDrifted  UpkeepStage = "drifted"
	UpkeepChanging UpkeepStage = "changing"
	// UpkeepWipeDue is never committed, since the transaction that ends the conform asks for the wipe.
	UpkeepWipeDue UpkeepStage = "wipe-due"
	UpkeepWiping  UpkeepStage = "wiping"
	UpkeepPassed  UpkeepStage = "passed"
	UpkeepFailed  UpkeepStage = "failed"
)

// Wiped is the storage that held no data when a pool began to change a host. The pool destroys and wipes nothing else.
type Wiped struct {
	// Mode is the wipe that new volumes are to get.
	Mode api.CleaningMode `json:"mode"`
	// Disks are as the agent saw them: before the conform, and then before the wipe.
	Disks []api.Disk `json:"disks,omitempty"`
	// Drives are the physical drives of those disks. Mapped is set once the controllers have been read for that.
	Drives []api.DataLoss `json:"drives,omitempty"`
	Mapped bool           `json:"mapped,omitempty"`
	// Shown are the volumes and direct drives of the latest reading that are made of nothing but Drives.
	Shown []api.DataLoss `json:"shown,omitempty"`
}

// In reports whether there is an upkeep, and it is in one of the stages.
func (u *Upkeep) In(stages ...UpkeepStage) bool { return u != nil && slices.Contains(stages, u.Stage) }

// Failed returns the upkeep after a failure.
func (u *Upkeep) Failed(why *api.Failure) *Upkeep {
	return &Upkeep{Stage: UpkeepFailed, Pool: u.Pool, Digest: u.Digest, Began: u.Began, Error: why}
}

// Only lists the disks that the host's wipe may reach, if a pool has asked for that wipe.
func (u *Upkeep) Only() []api.Disk {
	if !u.In(UpkeepWiping) {
		return nil
	}
	return u.Wiped.Disks
}

// UpkeepOf returns the host's upkeep, unless that is about another profile than it has now.
func (s *State) UpkeepOf(h *Host) *Upkeep {
	if h.Upkeep != nil {
		if p := s.ProfileOf(h); p != nil && p.Digest == h.Upkeep.Digest {
			return h.Upkeep
		}
	}
	return nil
}

// ConformingPools starts the index keys of the pools whose hosts must conform.
const ConformingPools = "conforming-pool/"

// Keeps reports whether there is a pool, and it has the consent to conform the host.
func (p *Pool) Keeps(h *Host) bool {
	return p != nil && p.Spec.Conform && p.Deletion == nil && !h.Spec.Held && p.Has(h)
}
