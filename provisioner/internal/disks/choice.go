package disks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agent"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/identity"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// Aim tells a job which disks the host's pending deployment goes on. known are the disks of the stored inventory.
func Aim(job *agentapi.Job, h *record.Host, rootHints api.DiskHints, known []api.Disk) {
	d := h.Pending
	job.Hints, job.Disk, job.HasTwin, job.Keep, job.Halves = rootHints, d.Disk, HasTwin(d.Disk, known), h.Spec.KeepDisks, h.Halves
	if !d.Mirrored() {
		return
	}
	job.Mirror = &agentapi.Mirror{Hints: cmp.Or(d.Mirror.Hints, h.MirrorHints()), Disk: d.Mirror.Disk, HasTwin: HasTwin(d.Mirror.Disk, known)}
	for _, seen := range cmp.Or(h.Life.Seen, &api.SeenDisks{}).Disks {
		if seen.State == api.DisksCleared || seen.State == api.DisksErased {
			job.Mirror.Wiped = append(job.Mirror.Wiped, seen.Disk)
		}
	}
}

// LastSeen returns the disks that an agent last reported.
func LastSeen(h *record.Host) (last []api.Disk) {
	for _, entry := range cmp.Or(h.Life.Seen, &api.SeenDisks{}).Disks {
		if entry.Disk.SizeBytes > 0 { // an entry with no size stands for a controller that has no driver
			last = append(last, entry.Disk)
		}
	}
	return last
}

// Overwritten names, for a question, the disks that the host's pending deployment would change.
// It goes by what the agent last saw, and names a root disk only as part of a mirror.
func Overwritten(h *record.Host, rootHints api.DiskHints) string {
	if !h.Pending.Mirrored() && len(h.Halves) == 0 {
		return "overwrite the root disk"
	}
	var job agentapi.Job
	last := LastSeen(h)
	Aim(&job, h, rootHints, last)
	choice, err := agent.Choose(job, &api.Inventory{Disks: last})
	text, written := "overwrite the root disk", []api.Disk{choice.Root}
	switch {
	case job.Mirror != nil && err != nil:
		text += " and a second disk as its mirror, if the agent finds exactly one that suits"
	case job.Mirror != nil:
		text, written = text+" "+label(choice.Root)+" and its mirror "+label(*choice.Mirror), append(written, *choice.Mirror)
	}
	var stale []string
	for _, half := range h.Halves {
		if disk, ok := identity.FindDisk(half, last); ok && !slices.Contains(written, disk) {
			stale = append(stale, label(disk))
		}
	}
	if len(stale) > 0 {
		text += ", clear what is left of an earlier mirror on " + strings.Join(stale, " and ")
	}
	return text
}

func label(disk api.Disk) string {
	if disk.Serial == "" {
		return disk.Name
	}
	return fmt.Sprintf("%s (serial %q)", disk.Name, disk.Serial)
}
