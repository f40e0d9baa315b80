//go:build peers

package ironic

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// peerSettings give Ironic the front's choice of names and interfaces, and stop it from locking nodes unasked.
const peerSettings = `[DEFAULT]
host = hostd
default_console_interface = no-console
default_rescue_interface = no-rescue
default_vendor_interface = no-vendor
[api]
project_admin_can_manage_own_nodes = false
[conductor]
sync_power_state_interval = 0
sync_local_state_interval = 0
power_failure_recovery_interval = 0
`

func startIronic(t *testing.T) player {
	testtool.Need(t, "ipmitool")
	testtool.Run(t, "/usr/bin/python3", "-c", "import ironic")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	expect.NoError(t, free.Close())
	dir, base := t.TempDir(), "http://"+free.Addr().String()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "extra.conf"), []byte(peerSettings), 0o600))

	var log transcript
	cmd := exec.CommandContext(t.Context(), "../../../scripts/ironic.sh", dir, strconv.Itoa(free.Addr().(*net.TCPAddr).Port))
	cmd.Stderr, cmd.SysProcAttr = &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	expect.NoError(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("the end of Ironic's log:\n%s", log.text.Bytes()[max(0, log.text.Len()-2000):])
		}
	})

	client := &http.Client{Timeout: time.Minute}
	do := func(request *http.Request) (got reply) {
		response, err := client.Do(request)
		if err != nil {
			return reply{body: err.Error()}
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		expect.NoError(t, err)
		_ = json.Unmarshal(body, &got.fields)
		return reply{response.StatusCode, response.Header, string(body), got.fields}
	}
	ready, err := http.NewRequestWithContext(t.Context(), http.MethodGet, base+"/v1/drivers", nil)
	expect.NoError(t, err)
	ready.Header.Set(versionHeader, "latest")
	expect.Eventually(t, "Ironic answers", func() bool { return strings.Contains(do(ready).body, fakeHardware) })

	setBroken := func(broken bool) {
		if flag := filepath.Join(dir, "broken"); broken {
			expect.NoError(t, os.WriteFile(flag, nil, 0o600))
		} else {
			expect.NoError(t, os.Remove(flag))
		}
	}
	return player{base, do, setBroken, func(holds func() bool) { expect.Eventually(t, "the node rests", holds) }}
}

// comparison finds where the front's replies differ from Ironic's.
type comparison struct {
	// script is the text of the requests, in lower case and with no dashes.
	script string
	// found has the differences of the current line, by their path of JSON keys.
	found map[string]string
	// last has the two values that each field of a node had when it was last seen.
	last map[place][2]string
}

// place is where a value is in a reply. Inside a node, the path starts at that node.
type place struct{ node, path string }

func (p place) field() string { return p.path[strings.LastIndex(p.path, "/")+1:] }

// marksOn returns the fields of m that are on a path, since a mark covers all that is below its field.
func marksOn(path string, m marks) []string {
	return slices.DeleteFunc(strings.Split(path, "/"), func(field string) bool { return m[field] == "" })
}

var (
	anyTime = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{6})?\+00:00$`)
	anyUUID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	// prose lists the fields whose wording is each server's own.
	prose = []string{"faultstring", "last_error", "reason"}
)

// plain leaves out of a value what two servers cannot have in common.
func (c *comparison) plain(field string, value json.RawMessage) string {
	var text string
	switch {
	case value == nil:
		return "nothing"
	case value[0] != '"' || json.Unmarshal(value, &text) != nil:
		return string(value)
	case text != "" && slices.Contains(prose, field):
		return "a text"
	case anyTime.MatchString(text):
		return "a time"
	case field == "next": // the same page can be asked for in many ways
		link, _ := url.Parse(text)
		text = link.Host + link.Path + " after " + link.Query().Get("marker")
	}
	return strconv.Quote(anyUUID.ReplaceAllStringFunc(text, func(id string) string {
		if strings.Contains(c.script, strings.ReplaceAll(id, "-", "")) {
			return id
		}
		return "UUID"
	}))
}

func (c *comparison) values(at place, ours, theirs json.RawMessage) {
	var ourObject, theirObject object
	var ourList, theirList []json.RawMessage
	_, _, _, _ = json.Unmarshal(ours, &ourObject), json.Unmarshal(theirs, &theirObject), json.Unmarshal(ours, &ourList), json.Unmarshal(theirs, &theirList)
	switch {
	case ourObject != nil && theirObject != nil:
		if ourObject["provision_state"] != nil && ourObject["uuid"] != nil {
			at = place{ourObject.text("uuid"), "node"}
		}
		both := maps.Clone(ourObject)
		maps.Copy(both, theirObject)
		for key := range both {
			c.values(place{at.node, at.path + "/" + key}, ourObject[key], theirObject[key])
		}
	case ourList != nil && theirList != nil && (at.field() == "traits" || at.field() == "drivers"): // Ironic keeps these in no order
		c.values(at, byName(ourList), byName(theirList))
	case ourList != nil && theirList != nil && len(ourList) == len(theirList):
		for i := range ourList {
			c.values(at, ourList[i], theirList[i])
		}
	default:
		a, b := c.plain(at.field(), ours), c.plain(at.field(), theirs)
		if a != b && (at.node == "" || c.last[at] != [2]string{a, b}) {
			c.found[at.path] = fmt.Sprintf("the front has %.120s, and Ironic %.120s", a, b)
		}
		c.last[at] = [2]string{a, b}
	}
}

// byName turns a list of names, or of objects that have one, into an object. An entry that only one server has then hides no other.
func byName(list []json.RawMessage) json.RawMessage {
	entries := map[string][]json.RawMessage{}
	for _, value := range list {
		var entry struct{ Name string }
		if json.Unmarshal(value, &entry.Name) != nil {
			_ = json.Unmarshal(value, &entry)
		}
		entries[entry.Name] = append(entries[entry.Name], value)
	}
	return encode(entries)
}

func (c *comparison) outcomes(ours, theirs outcome) map[string]string {
	c.found = map[string]string{}
	if ours.status != theirs.status {
		c.found[strconv.Itoa(theirs.status)] = fmt.Sprintf("the front has %d %.200s, and Ironic %d %.300s", ours.status, faultOf(ours.reply)["faultstring"], theirs.status, faultOf(theirs.reply)["faultstring"])
		return c.found
	}
	for _, name := range []string{"Location", versionHeader, "X-OpenStack-Ironic-API-Minimum-Version", "X-OpenStack-Ironic-API-Maximum-Version"} {
		c.values(place{path: name}, encode(ours.header.Get(name)), encode(theirs.header.Get(name)))
	}
	c.values(place{path: "body"}, bodyOf(ours.reply), bodyOf(theirs.reply))
	c.values(place{path: "node"}, bodyOf(ours.node), bodyOf(theirs.node))
	return c.found
}

// bodyOf is a reply's body, with the JSON inside an error unpacked.
func bodyOf(got reply) json.RawMessage {
	switch fault := faultOf(got); {
	case fault != nil:
		return encode(maps.Clone(got.fields).with("error_message", encode(fault)))
	case got.fields != nil:
		return encode(got.fields)
	}
	return encode(got.body)
}

func TestPeerIronicAgrees(t *testing.T) {
	s, ironic := readScript(t), startIronic(t)
	ours, theirs := s.playToFront(t, ironic.url), s.play(t, ironic)
	c := &comparison{script: strings.ToLower(strings.ReplaceAll(s.text, "-", "")), last: map[place][2]string{}}
	unused := maps.Clone(s.always)
	for i, l := range s.lines {
		var faults []string
		stale := maps.Clone(l.marks)
		for path, difference := range c.outcomes(ours[i], theirs[i]) {
			fields := slices.Concat(marksOn(path, l.marks), marksOn(path, s.always))
			if len(fields) == 0 {
				faults = append(faults, path+": "+difference)
			}
			for _, field := range fields {
				delete(stale, field)
				delete(unused, field)
			}
		}
		for field := range stale {
			faults = append(faults, field+" is marked, and does not differ")
		}
		if slices.Sort(faults); faults != nil {
			t.Errorf("%s\n\t%s", l.where, strings.Join(faults, "\n\t"))
		}
	}
	for field := range unused {
		t.Errorf("%s is marked for the whole script, and never differs", field)
	}
}
