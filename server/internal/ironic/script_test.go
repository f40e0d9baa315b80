package ironic

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/fake"
	"github.com/hostd-project/hostd/drivers/ipmi"
	"github.com/hostd-project/hostd/drivers/redfish"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/server/internal/access"
)

// scriptPath is the script of requests, which starts with a description of its format.
const scriptPath = "testdata/requests.txt"

type script struct {
	text   string
	lines  []scriptLine
	always marks
}

type scriptLine struct {
	// where names the line in a failure.
	where              string
	method, path, body string
	header             http.Header
	// broken is set if the hardware is to fail.
	broken bool
	status int
	state  state
	marks  marks
}

// marks has the fields in which Ironic differs, each with the key that the docs give the difference.
type marks map[string]string

func (m marks) add(list string) marks {
	for mark := range strings.SplitSeq(list, ";") {
		key, fields, _ := strings.Cut(mark, ":")
		for field := range strings.FieldsSeq(fields) {
			m[field] = strings.TrimSpace(key)
		}
	}
	return m
}

var (
	scriptRequest = regexp.MustCompile(`^(\d{3}) ([A-Z]+) (/\S*)((?: \[[\w-]+: [^]]*\])*)(.*?)(?: -> ([a-z ]+?))?(?: # (.+))?$`)
	scriptHeader  = regexp.MustCompile(`\[([\w-]+): ([^]]*)\]`)
	partOfNode    = regexp.MustCompile(`^(/v1/nodes/[^/]+)/.`)
)

func readScript(t *testing.T) script {
	data, err := os.ReadFile(scriptPath)
	expect.NoError(t, err)
	s, broken := script{text: string(data), always: marks{}}, false
	for i, text := range strings.Split(s.text, "\n") {
		where := fmt.Sprintf("%s:%d: %.150s", scriptPath, i+1, text)
		switch parts := scriptRequest.FindStringSubmatch(text); {
		case text == "" || text[0] == '#':
		case text == "break" || text == "mend":
			broken = text == "break"
		case strings.HasPrefix(text, "always "):
			s.always.add(strings.TrimPrefix(text, "always "))
		case parts == nil:
			t.Fatalf("%s\n\tis not a request", where)
		default:
			l := scriptLine{where: where, method: parts[2], path: parts[3], body: strings.TrimSpace(parts[5]), broken: broken, state: state(parts[6]), marks: marks{}.add(parts[7])}
			l.status, _ = strconv.Atoi(parts[1])
			l.header = http.Header{"Content-Type": {"application/json"}, http.CanonicalHeaderKey(versionHeader): {"1.82"}}
			for _, header := range scriptHeader.FindAllStringSubmatch(parts[4], -1) {
				if l.header.Del(header[1]); header[2] != "" {
					l.header.Set(header[1], header[2])
				}
			}
			s.lines = append(s.lines, l)
		}
	}
	return s
}

// player is a server of Ironic's API that a script can be played to.
type player struct {
	url       string
	do        func(*http.Request) reply
	setBroken func(bool)
	waitUntil func(holds func() bool)
}

// outcome is what came of a line. If that changed a part of a node, node is the whole once it has come to rest.
type outcome struct {
	reply
	node reply
}

func (s script) play(t *testing.T, to player) (outcomes []outcome) {
	send := func(method, path, body string, header http.Header) reply {
		request, err := http.NewRequestWithContext(t.Context(), method, to.url+path, strings.NewReader(body))
		expect.NoError(t, err)
		request.Header = header
		return to.do(request)
	}
	broken := false
	for _, l := range s.lines {
		if l.broken != broken {
			broken = l.broken
			to.setBroken(broken)
		}
		o := outcome{reply: send(l.method, l.path, l.body, l.header)}
		if node := partOfNode.FindStringSubmatch(l.path); node != nil && l.method != http.MethodGet && o.status < http.StatusMultipleChoices {
			to.waitUntil(func() bool {
				o.node = send(http.MethodGet, node[1], "", l.header)
				n := o.node.fields
				return n.text("reservation")+n.text("target_power_state") == "" && (n.text("target_provision_state") == "" || isFailure(state(n.text("provision_state"))))
			})
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

// brokenFake is the fake driver, with machines on which all long work fails.
type brokenFake struct{ drivers.Driver }

func (d brokenFake) Open(target drivers.Target) (drivers.Machine, error) {
	address := *target.Address
	// A refused login stops an undeploy where it is, as any failure does in Ironic. Other errors would quarantine the host.
	address.RawQuery = "fail=inspect:Unsupported&fail=deploy:Unsupported&fail=wipe:Unsupported&fail=undeploy:" + string(api.CodeCredentialsRejected)
	target.Address = &address
	return d.Driver.Open(target)
}

// playToFront uses the URL only in the requests, from which the front makes its links.
func (s script) playToFront(t *testing.T, url string) (outcomes []outcome) {
	withRig(t, func(r *rig) {
		setBroken := func(broken bool) {
			driver := fake.New()
			if broken {
				driver = brokenFake{driver}
			}
			registry, err := drivers.NewRegistry(driver, modelDriver{redfish.New(), r}, modelDriver{ipmi.New(), r})
			expect.NoError(r.t, err)
			r.cfg.Drivers = registry
			r.restart()
			r.front = New(Config{Provisioner: r.p, Scope: r.scope, PlainHTTP: true, Identify: func(*http.Request) (access.Caller, error) { return r.who, nil }})
		}
		setBroken(false)
		waitUntil := func(holds func() bool) {
			for pause := time.Second; !holds() && pause < 24*time.Hour; pause *= 2 {
				r.pass(pause)
			}
		}
		do := func(request *http.Request) reply {
			r.pass(time.Millisecond) // so that nodes have an order by age
			return r.do(request)
		}
		outcomes = s.play(r.t, player{url, do, setBroken, waitUntil})
	})
	if t.Failed() {
		t.FailNow()
	}
	return outcomes
}

// faultOf opens the envelope of an error. It is nil if the reply has none.
func faultOf(got reply) (fault object) {
	_ = json.Unmarshal([]byte(got.fields.text("error_message")), &fault)
	return fault
}

func TestScript(t *testing.T) {
	s := readScript(t)
	for i, got := range s.playToFront(t, "http://localhost") {
		l, now := s.lines[i], state(got.node.fields.text("provision_state"))
		switch {
		case got.status != l.status:
			t.Errorf("%s\n\tgot %d %.200s", l.where, got.status, got.body)
		case l.state != "" && now != l.state:
			t.Errorf("%s\n\tthe node is in %q; its last error: %s", l.where, now, got.node.fields["last_error"])
		case got.status >= http.StatusBadRequest && faultOf(got.reply).text("faultstring") == "":
			t.Errorf("%s\n\tthe error gives no reason: %.200s", l.where, got.body)
		}
	}
}

// A row of the docs' table has its key as an anchor, which readers do not see.
func TestDocsListEachDifferenceInTheScript(t *testing.T) {
	page, err := os.ReadFile("../../../docs/ironic.md")
	expect.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "\n## What differs\n")
	section, _, _ = strings.Cut(section, "\n## ")
	s := readScript(t)
	used := map[string]bool{}
	for _, l := range append(s.lines, scriptLine{where: "always", marks: s.always}) {
		for _, key := range l.marks {
			if !used[key] && !strings.Contains(section, `<a id="`+key+`">`) {
				t.Errorf("%s\n\tdocs/ironic.md has no row with the key %q under What differs", l.where, key)
			}
			used[key] = true
		}
	}
	for _, anchor := range regexp.MustCompile(`<a id="(.*?)">`).FindAllStringSubmatch(section, -1) {
		if !used[anchor[1]] {
			t.Errorf("docs/ironic.md has a row with the key %q, which marks nothing in the script", anchor[1])
		}
	}
}
