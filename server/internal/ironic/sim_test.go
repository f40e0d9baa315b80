package ironic

import (
	goflag "flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/statemachine"
)

var (
	simSeeds = goflag.Uint64("sim.seeds", 12, "how many seeds the simulation runs")
	simFirst = goflag.Uint64("sim.first", 1, "the simulation's first seed")
)

// TestSimulation holds the front to hostd's two promises, whatever clients, operators and machines do.
func TestSimulation(t *testing.T) {
	files := makeAgentFiles(t)
	for seed := *simFirst; seed < *simFirst+*simSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			withRig(t, func(r *rig) { simulate(r, seed, files) })
		})
	}
}

// simulation is one seed's run: a machine, what has been done to it, and what that allows hostd to do.
type simulation struct {
	*rig
	*model
	chance   *rand.Rand
	checksum string
	saved    []byte
	ledger
	// now is the node as it was last read, and is nil if there is none.
	now object
}

type ledger struct {
	// mayWipe and mayWrite last from a request until another replaces it, or the node comes to rest.
	mayWipe, mayWrite bool
	// unmanaged is set from the making of a node until a manage, and detached from its DELETE until another is made.
	unmanaged, detached bool
	// The rest last until the disk is empty. used is set once the node has had an OS, wipeBegun once
	// a wipe has started, and wipePromised by a request that is to wipe the disk and make the node available.
	used, wipeBegun, wipePromised bool
}

// simulate runs several rounds. Each starts in a scene, since chance alone would seldom get to the later ones.
func simulate(r *rig, seed uint64, files agentFiles) {
	const rounds, actions = 6, 12
	r.cfg.PowerPoll = time.Hour
	if seed%2 == 0 { // and otherwise the machine is a backend's
		r.useAgents(files)
	}
	r.restart()
	s := &simulation{rig: r, model: r.newModel("n"), chance: rand.New(rand.NewPCG(seed, 0)), checksum: files.checksum}
	s.onCall = s.checkCall
	names := slices.Sorted(maps.Keys(scenes))
	for round := range uint64(rounds) {
		s.walkTo(scenes[names[(seed*rounds+round)%uint64(len(names))]])
		if s.chance.IntN(3) > 0 {
			clear(s.fail)
		}
		for i := 0; i < actions && !r.t.Failed(); i++ {
			s.act()
		}
		if s.chance.IntN(2) == 0 {
			s.fail[anyCall] = draw(s, api.CodeBMCUnreachable, api.CodeCredentialsRejected)
		}
		if s.deleteAsMetal3(); r.t.Failed() {
			return
		}
	}
	if strings.Contains(r.said.text.String(), modelPassword) {
		r.t.Error("a reply or the log has a password")
	}
}

// walkTo makes a node and takes it to a scene, whose fault stays.
func (s *simulation) walkTo(to scene) {
	if to.after == "" {
		s.create()
	} else {
		s.walkTo(scenes[to.after])
	}
	s.fail = map[bmcCall]api.Code{to.fail: to.code}
	if s.logf("the machine's faults are %v", s.fail); to.verb != "" {
		s.askFor(to.verb)
	}
	for start := time.Now(); to.target == "" && s.now.text("target_provision_state") != ""; {
		if s.wait(5 * jobTime); time.Since(start) > 7*24*time.Hour {
			s.t.Fatalf("the node has been in %q for a week", s.state())
		}
	}
}

func (s *simulation) wait(d time.Duration) {
	s.logf("%s pass", d)
	s.pass(d)
	s.look()
}

func draw[T any](s *simulation, all ...T) T { return all[s.chance.IntN(len(all))] }

func (s *simulation) logf(format string, args ...any) {
	s.t.Helper()
	s.t.Logf("%s %s", time.Now().Format("02 15:04:05"), fmt.Sprintf(format, args...))
}

func (s *simulation) state() state { return state(s.now.text("provision_state")) }

func (s *simulation) checkCall(c bmcCall) {
	wipes := c == callWipe || c == callErase
	switch {
	case s.unmanaged:
		s.t.Errorf("the BMC of a node that has only been made got a %s", c)
	case s.detached && c != callReadPower && c != callLogin:
		s.t.Errorf("the machine of a deleted node got a %s", c)
	case wipes && !s.mayWipe, c == callWrite && !s.mayWrite:
		s.t.Errorf("the disk got a %s that nobody asked for", c)
	}
	s.used, s.wipeBegun = s.used || c == callWrite, s.wipeBegun || (wipes && s.disk != noData)
}

// look reads the node, and checks it against the machine.
func (s *simulation) look() {
	was, got := s.state(), s.send("GET", "/nodes/n", "")
	if s.now = nil; got.status == http.StatusNotFound {
		return
	}
	s.now = s.check(got, http.StatusOK)
	is, lastError, working := s.state(), s.now.text("last_error"), s.now.text("target_provision_state") != ""
	if is != was {
		s.logf("  the node is in %q %s", is, lastError)
	}
	if s.used = s.used || is == active; s.disk == noData && is != active {
		s.used, s.wipeBegun, s.wipePromised = false, false, false
	}
	switch {
	case is == available && (s.wipeBegun || s.wipePromised):
		s.t.Errorf("the node is available with %s on its disk: %+v", s.disk, s.ledger)
	case isFailure(is) && lastError == "", working && lastError != "":
		s.t.Errorf("the last error in %q is %q", is, lastError)
	case !working && !isFailure(is):
		s.mayWipe, s.mayWrite = false, false
	}
}

// request sends a client's request. grant is what it allows if it is accepted, and can be nil.
func (s *simulation) request(what string, grant func(), send func() reply) bool {
	before := s.ledger
	if grant != nil {
		grant()
	}
	got := send()
	s.logf("%s: %d", what, got.status)
	if got.status >= http.StatusInternalServerError {
		s.t.Errorf("the reply is %s", got.body)
	}
	accepted := got.status < http.StatusBadRequest
	if !accepted {
		s.ledger = before
	}
	s.look()
	return accepted
}

func (s *simulation) askFor(v verb) bool {
	cleaning := string(s.now["automated_clean"])
	return s.request(fmt.Sprintf("%s, with automated_clean %s", v, cleaning), func() {
		s.unmanaged = s.unmanaged && v != verbManage
		s.mayWrite = v == verbDeploy || v == verbRebuild
		s.mayWipe = v == verbClean || (v == verbProvide && cleaning == "true") || (v == verbUndeploy && cleaning != "false")
		switch {
		case v != verbProvide && v != verbUndeploy:
		case cleaning == "false":
			s.wipePromised = false
		case s.mayWipe:
			s.wipePromised = v == verbProvide || s.used
		}
	}, func() reply { return s.ask("n", v, stepsFor[v]...) })
}

func (s *simulation) changeCleaning() {
	value := draw(s, "true", "false", "null")
	s.request("automated_clean "+value, nil, func() reply { return s.set("n", "/automated_clean", value) })
}

func (s *simulation) askPower(target string) bool {
	return s.request(target, nil, func() reply { return s.switchPower("n", target) })
}

func (s *simulation) maintain(method string) {
	s.request(method+" maintenance", nil, func() reply { return s.send(method, "/nodes/n/maintenance", "") })
}

func (s *simulation) remove() {
	if s.request("DELETE", func() { s.detached = true }, func() reply { return s.send("DELETE", "/nodes/n", "") }) {
		s.awaitNoHost(30 * time.Minute)
	}
}

func (s *simulation) awaitNoHost(deadline time.Duration) {
	s.pass(deadline)
	if h, err := s.p.Hosts().Get(s.scope.Ref("n")); err == nil {
		s.t.Errorf("the host is still %s after its delete's deadline", h.Status.State)
	}
}

func (s *simulation) create() {
	s.request("create", func() { s.ledger = ledger{unmanaged: true} }, func() reply {
		return s.send("POST", "/nodes", s.nodeJSON(draw(s, cleaningOn, cleaningOff, `"extra": {}`), `"instance_info": {"image_checksum": "`+s.checksum+`"}`))
	})
}

func (s *simulation) act() {
	switch roll := s.chance.IntN(100); {
	case s.now == nil:
		s.create()
	case roll < 30 && s.now.text("maintenance") == "true":
		s.maintain("DELETE")
	case roll < 15 && s.now.text("target_provision_state") != "":
		s.wait(2 * jobTime)
	case roll < 45:
		v := s.pickVerb()
		if (v == verbProvide || v == verbUndeploy) && s.chance.IntN(2) == 0 { // as Metal3 does
			s.changeCleaning()
		}
		s.askFor(v)
	case roll < 60:
		s.wait(draw(s, time.Second, 2*jobTime, 2*jobTime, 2*jobTime, time.Hour, 25*time.Hour))
	case roll < 66:
		s.breakOrMend()
	case roll < 72:
		s.changeCleaning()
	case roll < 75:
		s.password = api.Secret(fmt.Sprint(modelPassword, s.chance.Uint32()))
		s.request("a new password", nil, func() reply { return s.set("n", "/driver_info", s.driverInfo()) })
	case roll < 79:
		s.askPower(draw(s, slices.Sorted(maps.Keys(powerTargets))...))
	case roll < 81:
		s.maintain("PUT")
	case roll < 92:
		s.operate()
		s.look()
	case roll < 98:
		s.disturb()
		s.look()
	default:
		s.remove()
	}
}

// pickVerb mostly picks one that the node's state allows.
func (s *simulation) pickVerb() verb {
	all := []verb{verbManage, verbInspect, verbClean, verbProvide, verbProvide, verbAdopt, verbDeploy, verbDeploy, verbRebuild, verbUndeploy, verbUndeploy, verbAbort}
	fitting := slices.DeleteFunc(slices.Clone(all), func(v verb) bool { return !slices.Contains(verbs[v].from, s.state()) })
	if len(fitting) == 0 || s.chance.IntN(10) == 0 {
		return draw(s, all...)
	}
	return draw(s, fitting...)
}

func (s *simulation) breakOrMend() {
	broken := len(s.fail) > 0 && s.chance.IntN(2) == 0
	if clear(s.fail); !broken {
		maps.Copy(s.fail, draw(s, []map[bmcCall]api.Code{
			{anyCall: api.CodeBMCUnreachable}, {anyCall: api.CodeCredentialsRejected}, {anyCall: api.CodeCredentialsRejected}, {callLogin: hangs},
			{callWipe: api.CodeDiskFailed}, {callWipe: api.CodeCredentialsRejected}, {callWrite: api.CodeDiskFailed}, {callInspect: api.CodeBMCRefused},
			{callPowerOff: api.CodeUnsupported}, {callUndeploy: api.CodeBMCBusy},
		}...))
	}
	s.logf("the machine's faults are %v", s.fail)
}

// operate makes one of an operator's requests.
func (s *simulation) operate() {
	ctx, host, before, was := s.t.Context(), s.scope.Ref("n"), s.ledger, s.host("n").Status.State
	v := draw(s, api.VerbRetry, api.VerbRetry, api.VerbAbort, api.VerbAbort, api.VerbClean, api.VerbProvision, api.VerbDeprovision, api.VerbEdit, api.VerbEdit, api.VerbPower, api.VerbDelete)
	var err error
	switch v {
	case api.VerbClean:
		s.mayWipe = true
		_, err = s.p.Clean(ctx, byOperator, host, api.Clean{})
	case api.VerbProvision:
		s.mayWrite = true
		_, err = s.p.Provision(ctx, byOperator, host, api.Provision{Image: modelImage, Checksum: s.checksum})
	case api.VerbEdit:
		edit := draw(s, `"cleaning": "none"`, `"cleaning": "metadata"`, `"cleaning": "full"`, `"maintenance": "a fan"`, `"maintenance": null`, `"maintenance": null`)
		v, err = api.Verb(edit), s.editHost("n", `{"spec": {`+edit+`}}`)
	case api.VerbPower:
		_, err = s.p.SetPower(ctx, byOperator, host, api.SetPower{Action: api.TurnOn})
	case api.VerbDelete:
		s.mayWipe, s.mayWrite = true, false
		if _, err = s.p.Hosts().Delete(ctx, byOperator, host, api.DeleteOptions{Deadline: time.Hour}); err == nil {
			s.awaitNoHost(time.Hour)
		}
	default:
		s.mayWipe = v == api.VerbDeprovision || (v == api.VerbRetry && was != api.StateProvisioning)
		s.mayWrite = v == api.VerbRetry && was == api.StateProvisioning
		err = s.tell("n", v)
	}
	if err != nil {
		s.ledger = before
	}
	s.pass(0)
	s.logf("an operator asks for %s: %v", v, err)
}

// disturb restarts the daemon, or backs it up, or restores it.
func (s *simulation) disturb() {
	switch s.chance.IntN(3) {
	case 0:
		s.logf("restart")
		s.restart()
	case 1:
		s.logf("backup")
		s.saved = s.backup()
	default:
		if s.saved == nil || s.chance.IntN(2) == 0 {
			s.saved = s.backup()
		} else {
			s.logf("the backup is the last one")
			s.ledger = ledger{} // hostd can know nothing of what has happened since
		}
		s.logf("restore")
		s.mayWipe, s.mayWrite = false, false
		s.restore(s.saved)
		if s.look(); s.state() == available {
			s.t.Error("a restored node is available")
		}
	}
}

// deleteAsMetal3 deprovisions the node, powers it off and removes it. Like Metal3, it tries an HTTP error
// again for ever, and gives up a phase only at the fourth failure that it reads from the node.
func (s *simulation) deleteAsMetal3() {
	if s.now == nil {
		return
	}
	s.logf("Metal3 deletes the node, with the faults %v", s.fail)
	expect.NoError(s.t, s.editHost("n", `{"spec": {"maintenance": null}}`)) // an operator's would hold it up, as it is meant to
	s.look()
	if s.host("n").Status.Step == string(statemachine.StepErase) {
		s.wait(7 * 24 * time.Hour) // which an erase is allowed, once it has begun
	}
	start, limit := time.Now(), 12*time.Hour // each of four wipes by a backend can take over an hour to fail
	for _, phase := range []func() (done, failed bool){s.deprovisionPass, s.powerOffPass, s.removePass} {
		for failures := 0; failures < 4 && !s.t.Failed(); s.look() {
			done, failed := phase()
			if done {
				break
			} else if failed {
				failures++
			}
			if s.pass(4 * time.Minute); time.Since(start) > limit {
				s.t.Fatalf("the delete has not finished in %s: the node is in %q", limit, s.state())
			}
		}
	}
}

func (s *simulation) deprovisionPass() (done, failed bool) {
	switch is := s.state(); is {
	case active, deployFailed, deployWait, deleteFailed:
		return false, s.askFor(verbUndeploy) && is == deleteFailed
	case cleanFailed:
		return false, s.askFor(verbManage)
	case manageable:
		s.askFor(verbProvide)
	case deleting, cleanWait:
	default:
		return true, false
	}
	return false, false
}

func (s *simulation) powerOffPass() (done, failed bool) {
	switch is := s.state(); {
	case is == inspectWait, is == cleanWait && s.now.text("automated_clean") == "false":
		s.askFor(verbAbort)
	case s.now.text("target_provision_state") != "", s.now.text("target_power_state") != "":
	case s.now.text("power_state") == "power off":
		return true, false
	default:
		lastError := s.now.text("last_error")
		return false, s.askPower("power off") && lastError != "" && !strings.Contains(lastError, "aborted")
	}
	return false, false
}

func (s *simulation) removePass() (done, failed bool) {
	switch is := s.state(); {
	case s.now == nil:
		return true, false
	case s.now.text("target_provision_state") != "":
	case (is == active || isFailure(is)) && s.now.text("maintenance") == "false":
		s.maintain("PUT")
	default:
		s.remove()
	}
	return false, false
}
