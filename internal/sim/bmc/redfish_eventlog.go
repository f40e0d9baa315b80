package bmc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// logWay is where a vendor keeps hardware events, and how it switches the locator light.
type logWay struct {
	id        string
	onManager bool
	marked    bool // as a SEL
	// decoy is a log that only looks like the right one. It is beside that, or on the manager if it has the same id.
	decoy                      string
	page                       int
	newestFirst, asText, folds bool
	unsetDate                  string
	// ledOn and ledOff are the values of IndicatorLED, if there is one. active says that there is LocationIndicatorActive.
	ledOn, ledOff string
	active        bool
}

var logWays = map[Profile]logWay{
	"":           {id: "SEL", marked: true, active: true, ledOn: "Lit", ledOff: "Off"},
	"dell":       {id: "Sel", onManager: true, marked: true, decoy: "Lclog", page: 50, newestFirst: true, ledOn: "Blinking", ledOff: "Lit"},
	"hpe":        {id: "IML", decoy: "Event", folds: true, unsetDate: "0000-00-00T00:00:00Z", ledOn: "Lit", ledOff: "Off"},
	"lenovo":     {id: "PlatformLog", decoy: "SEL", ledOn: "Lit", ledOff: "Off"},
	"supermicro": {id: "Log1", marked: true, decoy: "Log1", active: true, ledOn: "Blinking", ledOff: "Off"},
	"openbmc":    {id: "EventLog", decoy: "SEL", page: 1000, asText: true, unsetDate: "9999-12-31T23:59:59+00:00", active: true},
	"ami":        {id: "SEL", onManager: true, page: 50, ledOn: "Lit", ledOff: "Off"},
	"cisco":      {id: "SEL", onManager: true, ledOn: "Lit", ledOff: "Off"},
}

func (p *profile) log() logWay { return logWays[p.name] }

func (p *profile) logsPath() string {
	if p.log().onManager {
		return p.managerPath() + "/LogServices"
	}
	return p.systemPath() + "/LogServices"
}

func (p *profile) entriesPath() string { return p.logsPath() + "/" + p.log().id + "/Entries" }

func (b *BMC) describeLog(system object) {
	w, on := b.profile.log(), b.Locator()
	if !w.onManager {
		system["LogServices"] = link(b.profile.logsPath())
	}
	if w.active {
		system["LocationIndicatorActive"] = on
	}
	if w.ledOn != "" {
		if system["IndicatorLED"] = w.ledOff; on {
			system["IndicatorLED"] = w.ledOn
		}
	}
}

func (b *BMC) addLogs(t tree, at string) {
	p, w := b.profile, b.profile.log()
	managers := p.managerPath() + "/LogServices"
	if w.onManager || w.decoy == w.id {
		t[p.managerPath()]["LogServices"] = link(managers)
	}
	if !strings.Contains(at, "/LogServices") {
		return
	}
	service := func(at string) object {
		return resource(at, "LogService.v1_1_0", "Log", object{"ServiceEnabled": true, "OverWritePolicy": "WrapsWhenFull", "Entries": link(at + "/Entries")})
	}
	decoy := func(at string) object {
		t.collect(at+"/Entries", "LogEntry")
		log := service(at)
		if p.name == "lenovo" {
			delete(log, "Entries")
		}
		return log
	}
	logs := []object{service(p.logsPath() + "/" + w.id)}
	if w.marked {
		logs[0]["LogEntryType"] = "SEL"
	}
	if w.decoy == w.id {
		t.collect(managers, "LogService", decoy(managers+"/"+w.decoy))
	} else if w.decoy != "" {
		logs = slices.Insert(logs, 0, decoy(p.logsPath()+"/"+w.decoy))
	}
	t.collect(p.logsPath(), "LogService", logs...)
	for _, e := range b.Events() {
		if at == p.entriesPath()+"/"+strconv.Itoa(e.ID) {
			t.add(p.logEntry(e))
		}
	}
}

func (p *profile) logEntry(e LoggedEvent) object {
	date := func(at time.Time) string {
		if e.ClockUnset {
			return cmp.Or(p.log().unsetDate, "1970-01-01T00:00:09+00:00")
		}
		return at.Format(time.RFC3339)
	}
	entry := resource(p.entriesPath()+"/"+strconv.Itoa(e.ID), "LogEntry.v1_9_0", "Log entry", object{
		"Created": date(e.Created), "EntryType": "SEL", "Severity": e.Severity, "Message": e.Message,
	})
	if p.log().folds {
		entry["EntryType"], entry["Oem"] = "Oem", object{p.oemKey: object{"Count": e.Count, "Updated": date(e.Updated)}}
	}
	return entry
}

// readEntries serves a page of the log, with the entries inline.
func (x exchange) readEntries() answer {
	w, at, events := x.profile.log(), x.profile.entriesPath(), x.Events()
	if w.newestFirst {
		slices.Reverse(events)
	} else if w.asText {
		slices.SortFunc(events, func(a, b LoggedEvent) int { return strings.Compare(strconv.Itoa(a.ID), strconv.Itoa(b.ID)) })
	}
	skip, err := strconv.Atoi(cmp.Or(x.r.URL.Query().Get("$skip"), "0"))
	if err != nil || skip < 0 || skip > len(events) {
		return refusal{http.StatusBadRequest, "QueryParameterOutOfRange", "The value of $skip is out of range."}
	}
	end, members := min(len(events), skip+cmp.Or(w.page, maxEvents)), []object{}
	for _, e := range events[skip:end] {
		members = append(members, x.profile.logEntry(e))
	}
	page := object{
		"@odata.id": at, "@odata.type": "#LogEntryCollection.LogEntryCollection", "Name": "Log entries",
		"Members": members, "Members@odata.count": len(events),
	}
	if end < len(events) {
		page["Members@odata.nextLink"] = fmt.Sprint(at, "?$skip=", end)
	}
	return reply{http.StatusOK, page}
}

// patchLocator passes on a request that is not about the light.
func (x exchange) patchLocator() answer {
	var req struct {
		LocationIndicatorActive *bool
		IndicatorLED            string
	}
	switch w := x.profile.log(); {
	case json.Unmarshal(x.body, &req) != nil, req.LocationIndicatorActive == nil && req.IndicatorLED == "":
		return nil
	case req.LocationIndicatorActive != nil && w.active:
		x.SetLocator(*req.LocationIndicatorActive)
	case req.LocationIndicatorActive != nil, w.ledOn == "":
		return refusal{http.StatusBadRequest, "PropertyUnknown", "The system has no such property."}
	case req.IndicatorLED == w.ledOn, req.IndicatorLED == w.ledOff:
		x.SetLocator(req.IndicatorLED == w.ledOn)
	default:
		return refusal{http.StatusBadRequest, "PropertyValueNotInList", "That is not a value of IndicatorLED."}
	}
	return noContent
}
