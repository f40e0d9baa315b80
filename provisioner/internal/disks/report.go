package disks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// maxDisks is the most disks of one machine that hostd keeps track of.
const maxDisks = 1024

// Report is what an agent's result tells the lifecycle about the disks. It is nil if the agent did not look.
func Report(h *record.Host, result *agentapi.Result) (*statemachine.DiskReport, error) {
	inv := result.Inventory
	if inv == nil {
		return nil, nil //nolint:nilnil // no report is no error
	}
	if len(inv.Disks) > maxDisks {
		return nil, api.Errorf(api.CodeDiskFailed, "the machine has %d disks, and hostd keeps track of %d at most", len(inv.Disks), maxDisks)
	}
	report := &statemachine.DiskReport{}
	for _, disk := range inv.Disks {
		report.Seen = append(report.Seen, Clip(disk))
		// The wipe's own entry is looked up as CheckWipe does, so the two cannot disagree on which disk was wiped.
		if slices.ContainsFunc(result.Wiped, func(w agentapi.WipedDisk) bool {
			return w.Spared != "" && len(missingDisks([]api.Disk{disk}, []api.Disk{w.Disk})) == 0
		}) {
			report.Spared = append(report.Spared, Clip(disk))
		}
	}
	// New storage that the agent cannot reach can hide any disks. For a wipe, CheckWipe judges that.
	if hidden := unaccepted(h, inv); len(result.Wiped) == 0 {
		for _, device := range hidden[:min(len(hidden), record.MaxSummaryItems)] {
			report.Seen = append(report.Seen, Clip(api.Disk{Name: device.Name, Model: device.Reason}))
		}
	}
	return report, nil
}

// Clip cuts the texts of a disk to fit a host's record.
func Clip(disk api.Disk) api.Disk {
	for _, text := range []*string{&disk.Name, &disk.BusPath, &disk.Vendor, &disk.Model, &disk.Serial, &disk.WWN, &disk.HCTL, (*string)(&disk.Restriction)} {
		*text = record.Clip(*text, record.MaxSummaryText)
	}
	return disk
}

// WipeReport cuts what an agent says of its wipe to fit the host's record.
func WipeReport(h *record.Host, mode api.CleaningMode, result *agentapi.Result, now time.Time) *api.WipeReport {
	report := &api.WipeReport{At: now, Mode: mode}
	add := func(entry api.DiskWipe) {
		entry.Disk, entry.Method = Clip(entry.Disk), api.WipeMethod(record.Clip(string(entry.Method), record.MaxSummaryText))
		entry.Detail = record.Clip(h.FillName(entry.Detail), 4*record.MaxSummaryText)
		if len(report.Disks) < record.MaxSummaryItems {
			report.Disks = append(report.Disks, entry)
		}
	}
	for _, wiped := range result.Wiped {
		entry := api.DiskWipe{Disk: wiped.Disk, Result: api.DiskWiped, Method: wiped.Method, Detail: wiped.Detail}
		switch {
		case wiped.Error != nil:
			entry.Result, entry.Detail = api.DiskFailed, strings.TrimSuffix(wiped.Error.Message+"; "+wiped.Detail, "; ")
		case wiped.Spared == api.DiskKept:
			entry.Result = api.DiskKept
		case wiped.Spared != "":
			entry.Result = api.DiskShared
		}
		add(entry)
	}
	if result.Inventory != nil {
		for _, ignored := range result.Inventory.Ignored {
			add(api.DiskWipe{Disk: api.Disk{Name: ignored.Name}, Result: api.DiskIgnored, Detail: ignored.Reason})
		}
	}
	return report
}

// Summary says in one line what became of each disk.
func Summary(report *api.WipeReport) string {
	var parts []string
	for _, entry := range report.Disks {
		if entry.Result == api.DiskWiped {
			parts = append(parts, fmt.Sprintf("%s: %s", entry.Disk.Name, entry.Method))
		} else if entry.Result != api.DiskIgnored {
			parts = append(parts, fmt.Sprintf("%s: %s", entry.Disk.Name, entry.Result))
		}
	}
	return record.Clip(strings.Join(parts, "; "), 16*api.MaxTextLength)
}
