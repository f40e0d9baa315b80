package ironic

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// changes counts the calls that do more to a machine than read it.
func (m *model) changes() int {
	return len(m.calls) - m.count(callLogin, callReadPower, callReadBIOS, callReadFirmware)
}

func (r *rig) switchPower(id, target string) reply {
	return r.send("PUT", "/nodes/"+id+"/states/power", fmt.Sprintf(`{"target": %q}`, target))
}

// lastError fails the test unless a node's last error has the part. With "" it has to be null.
func (r *rig) lastError(n object, part string) {
	r.t.Helper()
	if got := n.text("last_error"); !strings.Contains(got, part) || (part == "") != (got == "") {
		r.t.Errorf("the last error in %s is %q, want %q", n["provision_state"], got, part)
	}
}

func TestWhatEachSceneShows(t *testing.T) {
	inEachScene(t, func(r *rig, name string, s scene) {
		m := r.stage(name)
		n := r.node(m.name)
		expect.Equal(r.t, "the state", state(n.text("provision_state")), s.state)
		expect.Equal(r.t, "the target", state(n.text("target_provision_state")), s.target)
		r.lastError(n, s.lastError)
		expect.Equal(r.t, "whether the error says aborted", strings.Contains(n.text("last_error"), "aborted"), s.verb == verbAbort)
		expect.Equal(r.t, "the fault and the reservation", n.text("fault")+n.text("reservation"), "")

		before := r.send("GET", "/nodes/"+m.name+"/states", "").body
		r.check(r.set(m.name, "/extra/note", `"a patch"`), http.StatusOK)
		expect.Equal(r.t, "the states after a patch", r.send("GET", "/nodes/"+m.name+"/states", "").body, before)
	})
}

func TestEachVerbInEachScene(t *testing.T) {
	type ends = map[verb]state
	deployed := ends{verbRebuild: active, verbUndeploy: available, verbService: serviceFailed}
	inspectAgain, manageOnly := ends{verbManage: manageable, verbInspect: manageable}, ends{verbManage: manageable}
	// A verb that is not listed is refused.
	allowed := map[string]ends{
		"new": manageOnly, "dead BMC": manageOnly, "rejected password": manageOnly,
		"manageable": {verbInspect: manageable, verbClean: manageable, verbProvide: available, verbAdopt: active},
		"inspecting": {verbAbort: inspectFailed}, "failed inspection": inspectAgain, "aborted inspection": inspectAgain,
		"cleaning": {verbAbort: cleanFailed}, "failed wipe": manageOnly, "aborted wipe": manageOnly, "stopped wipe": manageOnly,
		"quarantined":  {verbInspect: inspectFailed, verbClean: manageable, verbProvide: cleanFailed, verbAdopt: adoptFailed},
		"failed adopt": {verbManage: manageable, verbAdopt: adoptFailed},
		"available":    {verbManage: manageable, verbDeploy: active},
		"deploying":    {verbUndeploy: available}, "rebuilding": {verbUndeploy: available},
		"failed write": {verbDeploy: active, verbRebuild: active, verbUndeploy: available},
		"active":       deployed, "adopted": deployed,
		"failed service": {verbUndeploy: available, verbService: serviceFailed, verbAbort: active},
		"undeploying":    {verbAbort: cleanFailed}, "stopped undeploy": {verbUndeploy: available},
		"half an undeploy": {verbUndeploy: available}, "failed undeploy": manageOnly,
	}
	inEachScene(t, func(r *rig, name string, _ scene) {
		m := r.stage(name)
		before, calls := r.send("GET", "/nodes/"+m.name, "").body, len(m.calls)
		for v := range verbs {
			if allowed[name][v] == "" {
				r.check(r.ask(m.name, v, stepsFor[v]...), http.StatusBadRequest)
			}
		}
		expect.Equal(r.t, "the node after the refusals", r.send("GET", "/nodes/"+m.name, "").body, before)
		expect.Equal(r.t, "calls", len(m.calls), calls)

		for v, want := range allowed[name] {
			id := r.stage(name).name
			r.check(r.ask(id, v, stepsFor[v]...), http.StatusAccepted)
			if n := r.node(id); n.text("target_provision_state") != "" {
				r.lastError(n, "")
			}
			n := r.await(id, want)
			expect.Equal(r.t, "whether there is an error after "+string(v), n.text("last_error") != "", isFailure(want))
		}
	})
}

func TestPowerInEachScene(t *testing.T) {
	failsOnTheNode := []string{"new", "dead BMC", "rejected password", "stopped wipe", "failed write", "stopped undeploy", "half an undeploy"}
	inEachScene(t, func(r *rig, name string, s scene) {
		m := r.stage(name)
		m.power = api.PowerOn
		changes, got := m.changes(), r.switchPower(m.name, "power off")
		switch {
		case s.state == cleanWait:
			r.check(got, http.StatusBadRequest, "being cleaned")
		case s.target != "":
			r.check(got, http.StatusConflict, "wait for that to end")
		case slices.Contains(failsOnTheNode, name):
			r.check(got, http.StatusAccepted)
			r.lastError(r.await(m.name, s.state), "power")
		default:
			r.check(got, http.StatusAccepted)
			n := r.await(m.name, s.state)
			expect.Equal(r.t, "the power", n.text("power_state"), "power off")
			expect.Equal(r.t, "the machine's power", m.power, api.PowerOff)
			r.lastError(n, s.lastError)
			changes++
		}
		expect.Equal(r.t, "changes to the machine", m.changes(), changes)
	})
}

func TestDeleteInEachScene(t *testing.T) {
	inEachScene(t, func(r *rig, name string, s scene) {
		m := r.stage(name)
		path, changes, power := "/nodes/"+m.name, m.changes(), m.power
		if !slices.Contains([]state{enroll, manageable, available, adoptFailed}, s.state) {
			r.check(r.send("DELETE", path, ""), http.StatusConflict, "only in maintenance")
			r.must(http.StatusAccepted, "PUT", path+"/maintenance", "")
		}
		r.must(http.StatusNoContent, "DELETE", path, "")
		r.must(http.StatusNotFound, "GET", path, "")
		r.pass(time.Hour)
		expect.Equal(r.t, "changes to the machine", m.changes(), changes)
		expect.Equal(r.t, "its power", m.power, power)
		_, err := r.p.Hosts().Get(r.scope.Ref(m.name))
		expect.Code(r.t, err, api.CodeNotFound)
	})
}

func TestARestartInEachScene(t *testing.T) {
	inEachScene(t, func(r *rig, name string, s scene) {
		m := r.stage(name)
		before := r.send("GET", "/nodes/"+m.name, "").body
		if r.restart(); name != "verifying" { // whose login now works
			expect.Equal(r.t, "the node", r.send("GET", "/nodes/"+m.name, "").body, before)
		}
		r.await(m.name, cmp.Or(s.target, s.state))
	})
}

func TestARestoreInEachScene(t *testing.T) {
	// A scene that is not listed stays in its state.
	changed := map[string]state{
		"verifying": enroll, "inspecting": inspectFailed, "cleaning": cleanFailed, "deploying": deployFailed, "rebuilding": deployFailed,
		"undeploying": cleanFailed, "stopped undeploy": cleanFailed, "half an undeploy": cleanFailed,
		"quarantined": cleanFailed, "failed adopt": cleanFailed, "failed service": active,
		"available": manageable, // since it may have been deployed after the backup
	}
	inEachScene(t, func(r *rig, name string, s scene) {
		m := r.stage(name)
		changes, want := m.changes(), cmp.Or(changed[name], s.state)
		r.restore(r.backup())
		r.pass(time.Hour)
		if n := r.await(m.name, want); isFailure(want) && n.text("last_error") == "" {
			r.t.Error("the failure has no last error")
		}
		expect.Equal(r.t, "changes to the machine", m.changes(), changes)
		if want == deployFailed {
			r.move(m.name, verbUndeploy, available)
			expect.Equal(r.t, "the disk", m.disk, noData)
		}
	})
}

func TestEveryStateHasAScene(t *testing.T) {
	staged := map[state]bool{serviceWait: true} // which the tests of steps have
	for _, s := range scenes {
		staged[s.state] = true
	}
	for v, row := range verbs {
		for _, s := range append(slices.Collect(maps.Values(stoppedStates)), row.from...) {
			expect.Equal(t, fmt.Sprintf("whether %q, which %s may need, has a scene", s, v), staged[s], true)
		}
	}
}

func TestTheLastErrorOfAChangeOfPower(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("active")
		m.fail[anyCall] = api.CodeBMCUnreachable
		r.check(r.switchPower(m.name, "soft power off"), http.StatusAccepted)
		r.pass(time.Minute)
		n := r.node(m.name)
		expect.Equal(r.t, "the target while hostd retries", n.text("target_power_state"), "power off")
		r.lastError(n, "")
		r.lastError(r.await(m.name, active), "BMCUnreachable")

		clear(m.fail)
		r.check(r.switchPower(m.name, "rebooting"), http.StatusAccepted)
		r.lastError(r.await(m.name, active), "")
		expect.Equal(r.t, "the power", m.power, api.PowerOn)

		m.fail[anyCall] = api.CodeBMCUnreachable
		r.pass(time.Hour)
		n = r.node(m.name)
		expect.Equal(r.t, "the power of a dead BMC", string(n["power_state"]), "null")
		r.lastError(n, "") // a failed poll is no request's error
	})
}

func TestAnAdoptWaitsForAChangeOfPower(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("manageable")
		m.fail[callPowerOn] = api.CodeBMCBusy
		r.check(r.switchPower(m.name, "power on"), http.StatusAccepted)
		r.check(r.ask(m.name, verbAdopt), http.StatusConflict, "being switched")
		clear(m.fail)
		r.await(m.name, manageable)
		calls := len(m.calls)
		r.check(r.ask(m.name, verbAdopt), http.StatusAccepted)
		expect.Equal(r.t, "calls", len(m.calls), calls)
		expect.Equal(r.t, "the disks", r.host(m.name).Status.Disks, api.DisksDirty)
	})
}

func TestAnInspectionHasItsTimes(t *testing.T) {
	withRig(t, func(r *rig) {
		id := r.stage("inspecting").name
		n := r.node(id)
		expect.Equal(r.t, "started and not finished", n.text("inspection_started_at") != "" && n.text("inspection_finished_at") == "", true)
		finished := r.await(id, manageable).text("inspection_finished_at")
		expect.Equal(r.t, "finished later", finished > n.text("inspection_started_at"), true)
		r.move(id, verbProvide, available)
		expect.Equal(r.t, "the end, after a deploy", r.move(id, verbDeploy, active).text("inspection_finished_at"), finished)
	})
}
