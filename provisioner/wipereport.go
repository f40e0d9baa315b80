package provisioner

import (
	"fmt"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// wipeReport cuts what an agent says of its wipe to fit the host's record.
func (h *hostRecord) wipeReport(tx *txn, mode api.CleaningMode, result *agentapi.Result) *api.WipeReport {
	report := &api.WipeReport{At: tx.now, Mode: mode}
	add := func(entry api.DiskWipe) {
		entry.Disk, entry.Method = clipDisk(entry.Disk), api.WipeMethod(clip(string(entry.Method), maxSummaryText))
		entry.Detail = clip(hintPattern.ReplaceAllString(entry.Detail, "${1} "+h.Name), 4*maxSummaryText)
		if len(report.Disks) < maxSummaryItems {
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

func clipDisk(d api.Disk) api.Disk {
	for _, text := range []*string{&d.Name, &d.BusPath, &d.Vendor, &d.Model, &d.Serial, &d.WWN, &d.HCTL} {
		*text = clip(*text, maxSummaryText)
	}
	return d
}

func wipeSummary(report *api.WipeReport) string {
	var parts []string
	for _, entry := range report.Disks {
		if entry.Result == api.DiskWiped {
			parts = append(parts, fmt.Sprintf("%s: %s", entry.Disk.Name, entry.Method))
		} else if entry.Result != api.DiskIgnored {
			parts = append(parts, fmt.Sprintf("%s: %s", entry.Disk.Name, entry.Result))
		}
	}
	return clip(strings.Join(parts, "; "), 16*api.MaxTextLength)
}
