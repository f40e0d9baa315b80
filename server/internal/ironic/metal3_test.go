package ironic

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/redfish"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/metal3test"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

// The rest of Metal3's replay is in internal/e2e. These cases need a virtual clock or a wrong reply, or are cheaper on a model.

// wire carries an operator's requests to the rig. If from is set, it is replaced by to in each reply.
type wire struct {
	rig  *rig
	from *regexp.Regexp
	to   string
}

func (w wire) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if r.Body == nil {
		r.Body = http.NoBody
	}
	got := w.rig.do(r)
	if w.from != nil {
		got.body = w.from.ReplaceAllString(got.body, w.to)
	}
	return &http.Response{Request: r, StatusCode: got.status, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body))}, nil
}

func (w wire) operator(t testing.TB) *metal3test.Operator {
	return metal3test.New(t, "http://localhost/v1/", w, func() { w.rig.pass(5 * time.Minute) })
}

func (m *model) bareMetalHost() *metal3test.Host {
	return &metal3test.Host{Spec: metal3test.Spec{
		Name: m.name, UID: "27720611-e5d1-45d3-ba3a-222dcfaa4ca2", BMC: "redfish://" + m.name + ".invalid/redfish/v1/Systems/1",
		Username: "admin", Password: modelPassword, BootMAC: "02:00:00:00:00:01",
		Online: true, Image: metal3test.Image{URL: modelImage + "?signature=1", Checksum: modelChecksum},
	}}
}

// agentDriver is a modelDriver whose machines need the agent, as real ones do. It never calls.
type agentDriver struct{ modelDriver }

func (d agentDriver) Locate(address *url.URL) (drivers.Location, error) {
	at, err := d.modelDriver.Locate(address)
	at.Capabilities.Deploy = false
	return at, err
}

func TestMetal3FinishesADeleteWhenTheBMCDies(t *testing.T) {
	for _, c := range []struct {
		from       metal3test.State
		diesIn     state
		noCleaning bool
	}{
		{metal3test.Registering, inspectWait, false},
		{metal3test.Available, cleanWait, false},
		{metal3test.Available, deployWait, true},
		{metal3test.Provisioned, active, false},
		{metal3test.Provisioned, active, true},
	} {
		t.Run(fmt.Sprintf("%s, cleaning disabled %t", c.diesIn, c.noCleaning), func(t *testing.T) {
			withRig(t, func(r *rig) {
				var err error
				r.cfg.Drivers, err = drivers.NewRegistry(agentDriver{modelDriver{redfish.New(), r}})
				expect.NoError(r.t, err)
				expect.NoError(r.t, sim.BuildRamdisk(filepath.Join(r.cfg.DataDir, "ramdisks", "default")))
				r.cfg.BootURL, r.cfg.AgentURL = "http://boot.invalid", "https://agent.invalid"
				r.restart()

				m, o := r.newModel("m"), wire{rig: r}.operator(r.t)
				h := m.bareMetalHost()
				m.power, h.State, h.CleaningDisabled = api.PowerOn, c.from, c.noCleaning
				o.Until(h, "the node is in "+string(c.diesIn), func() bool { return r.stateOf(h.NodeID) == c.diesIn })
				m.fail[anyCall], h.Deleted = api.CodeBMCUnreachable, true
				began := time.Now()
				o.Settle(h, metal3test.Gone)
				took := time.Since(began)
				r.t.Logf("the delete took %s, with %d failures", took, len(h.Failures))
				if took > 2*time.Hour || len(h.Failures) == 0 || len(h.Failures) > 5 {
					r.t.Errorf("want up to five failures within two hours; got %q", h.Failures)
				}
				r.pass(time.Hour)
				_, err = r.p.Hosts().Get(r.scope.Ref("metal3-m"))
				expect.Code(r.t, err, api.CodeNotFound)
			})
		})
	}
}

func TestMetal3WaitsForTheLastHostOfItsNameToGo(t *testing.T) {
	withRig(t, func(r *rig) {
		o, h := wire{rig: r}.operator(r.t), r.newModel("m").bareMetalHost()
		o.Settle(h, metal3test.Provisioned)
		r.started(r.p.Hosts().Delete(r.t.Context(), byOperator, r.scope.Ref("metal3-m"), api.DeleteOptions{}))
		r.must(http.StatusConflict, "POST", "/nodes", `{"driver": "redfish", "name": "metal3~m"}`)
		h.Image = metal3test.Image{}
		o.Settle(h, metal3test.Available)
		expect.Equal(r.t, "failures", len(h.Failures), 0)
	})
}

func TestMetal3TakesOverANodeWithNoNameByItsMAC(t *testing.T) {
	withRig(t, func(r *rig) {
		h, n := r.newModel("m").bareMetalHost(), r.must(http.StatusCreated, "POST", "/nodes", `{"driver": "redfish"}`)
		r.must(http.StatusCreated, "POST", "/ports", portJSON(n, h.BootMAC))
		wire{rig: r}.operator(r.t).Settle(h, metal3test.Provisioned)
		expect.Equal(r.t, "the node", h.NodeID, n.text("uuid"))
	})
}

func TestMetal3CountsEachFailedAdoption(t *testing.T) {
	withRig(t, func(r *rig) {
		m, o := r.stage("quarantined"), wire{rig: r}.operator(r.t)
		h, changes := m.bareMetalHost(), m.changes()
		h.ExternallyProvisioned = true
		o.Until(h, "two failures are counted", func() bool { return len(h.Failures) == 2 })
		expect.Text(r.t, h.Failures[1], "quarantined")
		h.Detached = true
		o.Settle(h, metal3test.ExternallyProvisioned)
		expect.Equal(r.t, "changes to the machine", m.changes(), changes)
	})
}

func TestMetal3RepeatsAWipeThatFailsBeforeADeploy(t *testing.T) {
	withRig(t, func(r *rig) {
		m, o := r.newModel("m"), wire{rig: r}.operator(r.t)
		h := m.bareMetalHost()
		m.fail[callWipe] = api.CodeDiskFailed
		o.Until(h, "a second wipe has begun", func() bool { return m.count(callWipe) == 2 })
		expect.Equal(r.t, "writes", m.count(callWrite), 0)
		clear(m.fail)
		o.Settle(h, metal3test.Provisioned)
	})
}

func TestMetal3EndsItsMaintenanceWhenADetachIsWithdrawn(t *testing.T) {
	withRig(t, func(r *rig) {
		o, h := wire{rig: r}.operator(r.t), r.newModel("m").bareMetalHost()
		o.Settle(h, metal3test.Provisioned)
		beginDetach := func() {
			h.Detached = true
			o.Until(h, "the node is in maintenance", func() bool { return o.Node(h).Maintenance })
			h.Detached = false
		}
		beginDetach()
		o.Settle(h, metal3test.Provisioned)
		expect.Equal(r.t, "the host's maintenance", r.host("metal3-m").Spec.Maintenance, "")
		beginDetach()
		h.Image = metal3test.Image{}
		o.Settle(h, metal3test.Available)
	})
}

// The rig reaches no registry, so this deploy gets only as far as the download.
func TestMetal3NeedsNoChecksumForAnImageInARegistry(t *testing.T) {
	files := makeAgentFiles(t)
	withRig(t, func(r *rig) {
		r.useAgents(files)
		r.cfg.Images.Dial = testtool.DialNothing
		r.restart()
		h := r.newModel("m").bareMetalHost()
		h.Image = metal3test.Image{URL: "oci://registry.invalid/os:1"}
		wire{rig: r}.operator(r.t).Until(h, "a failure is counted", func() bool { return len(h.Failures) > 0 })
		expect.Equal(r.t, "the state", r.stateOf(h.NodeID), deployFailed)
		expect.Text(r.t, h.Failures[0], "do not dial registry.invalid")
	})
}

// objector is a test whose failure is the result that is wanted.
type objector struct{ testing.TB }

type objection string

func (objector) Fatalf(format string, args ...any) { panic(objection(fmt.Sprintf(format, args...))) }

// Each reply here is one that would make the operator loop or hang. The replay proves something only if it notices them.
func TestMetal3ReplayNoticesAWrongReply(t *testing.T) {
	const failed = `("provision_state":"deploy failed")`
	for _, c := range []struct{ from, to, objection string }{
		{`x86_64`, `amd64`, "on every pass"},
		{`boot_mode:uefi`, `boot_mode:UEFI`, "on every pass"},
		{`"mtu":9000`, `"mtu":1500`, "gave up waiting"},
		{`"redfish_address":"https://`, `"redfish_address":"`, "gave up waiting"},
		{`"redfish_address"`, `"ipmi_address":"m.invalid","redfish_address"`, "gave up waiting"},
		{`"automated_clean":true`, `"automated_clean":null`, "on every pass"},
		{`\?signature=1(.*` + failed + `)`, `$1`, "for a new one"},
		{`"last_error":"[^"]*"(.*` + failed + `)`, `"last_error":null$1`, "polls with no pause"},
		{`"last_error":null`, `"last_error":"old"`, "old error"},
		{`"last_error":"`, `"last_error":"aborted: `, "says aborted"},
		{`"target_provision_state":null`, `"target_provision_state":"active"`, "never changes the power"},
		{`"fault":null`, `"fault":"power failure"`, "with a fault"},
		{`"maintenance":false`, `"maintenance":true`, "maintenance"},
		{`"ports":\[\]`, `"ports":[{"node_uuid":"m","address":"other"}]`, "port"},
		{`wait call-back`, `deploying`, "cannot cancel"},
		{`"provision_state":"manageable"`, `"provision_state":"active"`, "does not expect"},
		{`"physical_mb":(\d+)`, `"physical_mb":"$1"`, "cannot unmarshal"},
	} {
		t.Run(c.to, func(t *testing.T) {
			withRig(t, func(r *rig) {
				m := r.newModel("m")
				h := m.bareMetalHost()
				h.RamdiskNetwork, m.fail[callWrite] = map[string]any{"mtu": 9000}, api.CodeChecksumMismatch
				defer func() {
					got, _ := recover().(objection)
					expect.Text(r.t, string(got), c.objection)
				}()
				wire{r, regexp.MustCompile(c.from), c.to}.operator(objector{r.t}).Settle(h, metal3test.Available)
			})
		})
	}
}
