package redfish

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// maxLogPages has room for a full log in Dell's pages of 50.
const maxLogPages = 256

// The ids of the logs of hardware events, best first. HPE has only the IML, and the SEL of Lenovo and OpenBMC has no
// readable entries. A manager's Log1 or EventLog is about the BMC itself.
var (
	systemLogs  = []string{"iml", "platformlog", "eventlog", "sel", "log1"}
	managerLogs = []string{"sel"}
)

type logEntry struct {
	Self                       string `json:"@odata.id"`
	ID                         string `json:"Id"`
	Created, Severity, Message string
	MessageID                  string `json:"MessageId"`
	Oem                        struct {
		Hpe struct {
			Count   number
			Updated string
		}
	}
}

// EventLog reads the log of hardware events, which each vendor keeps in another place.
func (h *handle) EventLog(ctx context.Context) (log []api.SELEntry, err error) {
	err = h.callOnSystem(ctx, "read the event log", func(ctx context.Context, sys system) error {
		entries, err := h.findLog(ctx, sys.path, systemLogs)
		if err == nil && entries == "" {
			var v vendorInfo
			if v, err = h.vendor(ctx); err == nil && v.managerPath != "" {
				entries, err = h.findLog(ctx, v.managerPath, managerLogs)
			}
		}
		switch {
		case err != nil:
			return err
		case entries == "":
			return failf(api.CodeUnsupported, "the BMC shows no log of hardware events")
		}
		log, err = h.readLog(ctx, entries)
		return err
	})
	oldestFirst(log)
	return log[max(0, len(log)-api.MaxSELEntries):], err
}

// findLog returns the path of the entries of a system's or a manager's log, or "". A log that has none of the ids must say that it is a SEL.
func (h *handle) findLog(ctx context.Context, owner string, ids []string) (string, error) {
	resource, err := get[struct{ LogServices link }](ctx, h, owner)
	if err != nil {
		return "", err
	}
	logs, err := h.members(ctx, resource.LogServices)
	if err != nil && !declined(err) {
		return "", err
	}
	rank := func(l link) int {
		if i := slices.Index(ids, strings.ToLower(path.Base(l.Path))); i >= 0 {
			return i
		}
		return len(ids)
	}
	slices.SortStableFunc(logs, func(a, b link) int { return rank(a) - rank(b) })
	for _, l := range logs {
		log, err := get[struct {
			LogEntryType string
			Entries      link
		}](ctx, h, l.Path)
		if err != nil && !declined(err) {
			return "", err
		}
		if log.Entries.Path != "" && (rank(l) < len(ids) || log.LogEntryType == "SEL") {
			return log.Entries.Path, nil
		}
	}
	return "", nil
}

func (h *handle) readLog(ctx context.Context, collection string) (log []api.SELEntry, _ error) {
	seen := map[logEntry]bool{} // a new entry pushes an old one on to the next page
	err := eachMember(ctx, h, link{collection}, maxLogPages, func(entry logEntry) (_ bool, err error) {
		if seen[entry] {
			return false, nil
		}
		if seen[entry] = true; entry.Self != "" && entry == (logEntry{Self: entry.Self}) { // only a link
			entry, err = get[logEntry](ctx, h, entry.Self)
		}
		log = append(log, entry.show())
		return true, err
	})
	if err != nil {
		return nil, err
	}
	return log, nil
}

func (e logEntry) show() api.SELEntry {
	entry := api.SELEntry{ID: tidy(e.ID), At: logTime(e.Created), Severity: api.HealthOK, Message: tidy(cmp.Or(e.Message, e.MessageID))}
	if e.Severity == api.HealthWarning || e.Severity == api.HealthCritical {
		entry.Severity = e.Severity
	}
	if hpe := e.Oem.Hpe; hpe.Count.count() > 1 {
		entry.Count, entry.At = hpe.Count.count(), cmp.Or(logTime(hpe.Updated), entry.At)
	}
	return entry
}

// logTime returns zero for the dates of a clock that was not set: 0000 on HPE, 9999 on the GB200, and 1970.
func logTime(text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil || at.Year() < 2000 || at.Year() > 2200 {
		return time.Time{}
	}
	return at.UTC()
}

// oldestFirst goes by ids where they are numbers, since clocks jump. Dell lists the newest first, and OpenBMC sorts ids as text.
func oldestFirst(log []api.SELEntry) {
	numbers := map[string]int{}
	for _, entry := range log {
		n, err := strconv.Atoi(entry.ID)
		if err != nil {
			if last := log[len(log)-1].At; !last.IsZero() && log[0].At.After(last) {
				slices.Reverse(log)
			}
			return
		}
		numbers[entry.ID] = n
	}
	slices.SortStableFunc(log, func(a, b api.SELEntry) int { return cmp.Compare(numbers[a.ID], numbers[b.ID]) })
}
