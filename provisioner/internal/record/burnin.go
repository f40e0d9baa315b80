package record

import (
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/hostd-project/hostd/api"
)

// maxBurnInDisks is the most disks that a report lists.
const maxBurnInDisks = 256

// BurnInKey holds a host's latest BurnIn.
func BurnInKey(uid string) string { return HostDataPrefix(uid) + "burn-in" }

// BurnIn is the report of a burn-in.
type BurnIn struct {
	api.BurnInReport
	// Logged has a hash of each entry that the event log had at the start. It is dropped at the end.
	Logged []uint64 `json:"logged,omitempty"`
}

// entryHash leaves the id out, since a log that is cleared or full can give entries new ones.
func entryHash(e api.SELEntry) uint64 {
	sum := fnv.New64a()
	_, _ = fmt.Fprintln(sum, e.At.Unix(), e.Severity, e.Count, e.Message)
	return sum.Sum64()
}

// NoteLog remembers the event log as it is at the start.
func (b *BurnIn) NoteLog(log []api.SELEntry) {
	for _, e := range log {
		b.Logged = append(b.Logged, entryHash(e))
	}
}

// Conclude completes the report with what the agent found and with the event log as it is now. It returns an error if the machine has failed.
func (b *BurnIn) Conclude(found api.BurnInFindings, log []api.SELEntry) error {
	old := map[uint64]int{}
	for _, hash := range b.Logged {
		old[hash]++
	}
	found.Problems, found.Disks = slices.Clone(found.Problems), slices.Clone(found.Disks[:min(len(found.Disks), maxBurnInDisks)])
	for _, e := range log {
		if hash := entryHash(e); old[hash] > 0 {
			old[hash]--
			continue
		}
		if b.Events = append(b.Events, e); e.Severity == api.HealthCritical {
			found.Errors++ // its text is left out, since a tenant may see problems
			found.Problems = append(found.Problems, api.BurnInProblem{Part: api.BurnInMachine, Message: "the BMC logged the critical event " + e.ID})
		}
	}
	found.Errors = max(found.Errors, len(found.Problems))
	found.Problems = found.Problems[:min(len(found.Problems), api.MaxBurnInListed)]
	for i, p := range found.Problems {
		p.Part, p.Disk = api.BurnInPart(Clip(string(p.Part), MaxSummaryText)), Clip(p.Disk, MaxSummaryText)
		p.Message = Clip(p.Message, api.MaxTextLength/4)
		found.Problems[i] = p
	}
	for i, d := range found.Disks {
		d.Name, d.Serial, d.Skipped = Clip(d.Name, MaxSummaryText), Clip(d.Serial, MaxSummaryText), Clip(d.Skipped, MaxSummaryText)
		found.Disks[i] = d
	}
	b.BurnInFindings, b.Events, b.Logged, b.Result = found, b.Events[max(0, len(b.Events)-api.MaxBurnInListed):], nil, api.BurnInPassed
	if found.Errors == 0 {
		return nil
	}
	b.Result = api.BurnInFailed
	first := "not listed"
	if len(found.Problems) > 0 {
		first = found.Problems[0].Message
	}
	return api.Errorf(api.CodeBurnInFailed, "the burn-in found %s; the first: %s", Counted(found.Errors, "error"), first)
}
