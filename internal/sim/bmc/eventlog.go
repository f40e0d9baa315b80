package bmc

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
)

// maxEvents is how many entries the log holds. The oldest make way.
const maxEvents = 5000

// Event is an entry in the log of hardware events.
type Event struct {
	// Severity is OK, Warning or Critical. The default is Critical.
	Severity string `json:"severity"`
	Message  string `json:"message"`
	// ClockUnset gives the entry the date that the vendor uses when it knows none.
	ClockUnset bool `json:"clockUnset"`
}

// LoggedEvent is an Event as the BMC keeps it.
type LoggedEvent struct {
	Event
	ID, Count        int
	Created, Updated time.Time
}

// AddEvent logs an event, as a sensor would.
func (b *BMC) AddEvent(e Event) error {
	e.Severity = cmp.Or(e.Severity, api.HealthCritical)
	if !slices.Contains([]string{api.HealthOK, api.HealthWarning, api.HealthCritical}, e.Severity) || e.Message == "" || len(e.Message) > api.MaxTextLength {
		return api.Errorf(api.CodeInvalid, "an event needs a message of up to %d bytes, and its severity is OK, Warning or Critical", api.MaxTextLength)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now, id := time.Now().UTC(), 1
	if n := len(b.events); n > 0 {
		last := &b.events[n-1]
		if id = last.ID + 1; b.profile.log().folds && last.Event == e {
			last.Count, last.Updated = last.Count+1, now
			return nil
		}
	}
	b.events = append(b.events[max(0, len(b.events)+1-maxEvents):], LoggedEvent{Event: e, ID: id, Count: 1, Created: now, Updated: now})
	return nil
}

// Events returns the log, oldest first.
func (b *BMC) Events() []LoggedEvent {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.events)
}

// Locator reports whether the locator light is on.
func (b *BMC) Locator() bool { return load(b, &b.locator) }

// SetLocator switches the locator light.
func (b *BMC) SetLocator(on bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.locator = on
}
