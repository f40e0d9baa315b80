package ironic

import (
	"net/http"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestWhichVerbsWipe(t *testing.T) {
	const null = `"automated_clean": null`
	withRig(t, func(r *rig) {
		for _, c := range []struct {
			scene, automatedClean string
			verb                  verb
			end                   state
			disk                  contents
		}{
			{"manageable", cleaningOn, verbProvide, available, noData},
			{"manageable", null, verbProvide, available, strangersData},
			{"manageable", cleaningOff, verbProvide, available, strangersData},
			{"manageable", cleaningOff, verbClean, manageable, noData},
			{"manageable", cleaningOn, verbInspect, manageable, strangersData},
			{"manageable", cleaningOn, verbAdopt, active, strangersData},
			{"active", cleaningOn, verbUndeploy, available, noData},
			{"active", null, verbUndeploy, available, noData},
			{"active", cleaningOff, verbUndeploy, available, writtenOS},
			{"adopted", null, verbUndeploy, available, noData},
			{"adopted", cleaningOff, verbUndeploy, available, strangersData},
			{"deploying", null, verbUndeploy, available, noData},
			{"quarantined", cleaningOn, verbProvide, available, noData},
			{"quarantined", null, verbProvide, cleanFailed, strangersData},
			{"quarantined", cleaningOff, verbProvide, cleanFailed, strangersData},
		} {
			m := r.stage(c.scene, c.automatedClean)
			r.move(m.name, c.verb, c.end, stepsFor[c.verb]...)
			expect.Equal(t, string(c.verb)+" from "+c.scene+" with "+c.automatedClean, m.disk, c.disk)
		}
	})
}

func TestProvideWipesInTheHostsModeAndOnlyOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("manageable")
		expect.NoError(r.t, r.editHost(m.name, `{"spec": {"cleaning": "full"}}`))
		r.check(r.set(m.name, "/automated_clean", `"True"`), http.StatusOK)
		r.check(r.ask(m.name, verbProvide), http.StatusAccepted)
		expect.Equal(r.t, "the target", state(r.node(m.name).text("target_provision_state")), available)
		r.await(m.name, available)
		r.move(m.name, verbManage, manageable)
		r.move(m.name, verbProvide, available)
		expect.Equal(r.t, "erases", m.count(callErase), 1)
	})
}

func TestAnUndeployWithNoWipe(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("active", cleaningOff, `"instance_uuid": "6f1d2c3b-0000-4000-8000-000000000001"`)
		m.fail[callUndeploy] = api.CodeBMCBusy
		r.check(r.ask(m.name, verbUndeploy), http.StatusAccepted)
		expect.Equal(r.t, "the state", r.stateOf(m.name), deleting)
		r.check(r.ask(m.name, verbAbort), http.StatusBadRequest)
		clear(m.fail)
		n := r.await(m.name, available)
		expect.Equal(r.t, "the instance", string(n["instance_uuid"])+string(n["instance_info"]), "null{}")
	})
}

func TestAnUndeployThatBeganWithNoWipeDoesNotPassForOneWithIt(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("stopped undeploy", cleaningOff)
		r.check(r.set(m.name, "/automated_clean", "null"), http.StatusOK)
		r.lastError(r.move(m.name, verbUndeploy, cleanFailed), "has not been done")
		r.move(m.name, verbManage, manageable)
		r.lastError(r.move(m.name, verbProvide, cleanFailed), "only a wipe makes it available")
		expect.Equal(r.t, "the disk", m.disk, writtenOS)
		r.move(m.name, verbManage, manageable)
		r.move(m.name, verbClean, manageable, metadataStep)
		r.move(m.name, verbProvide, available)
	})
}

func TestAWipeThatAnOperatorCallsOffDoesNotMakeTheNodeAvailable(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("manageable", cleaningOn)
		r.check(r.ask(m.name, verbProvide), http.StatusAccepted)
		expect.NoError(r.t, r.tell(m.name, api.VerbAbort))
		r.lastError(r.await(m.name, cleanFailed), "aborted")
		_, err := r.p.Clean(r.t.Context(), byOperator, r.scope.Ref(m.name), api.Clean{})
		expect.NoError(r.t, err)
		r.await(m.name, available)
		expect.Equal(r.t, "the disk", m.disk, noData)
	})
}

func TestManageCallsOffAStoppedWipe(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("stopped wipe", cleaningOff)
		m.password = "another"
		r.move(m.name, verbManage, manageable)
		r.move(m.name, verbProvide, cleanFailed)
		r.move(m.name, verbManage, manageable)
		r.check(r.set(m.name, "/driver_info", m.driverInfo()), http.StatusOK)
		r.await(m.name, manageable)
		expect.Equal(r.t, "the host", r.host(m.name).Status.State, api.StateQuarantined)
		expect.Equal(r.t, "wipes", m.count(callWipe), 0)
	})
}

func TestAbortingAgainDoesNotDelayTheEnd(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("cleaning")
		m.fail[anyCall] = api.CodeBMCUnreachable
		for start := time.Now(); r.stateOf(m.name) == cleanWait && time.Since(start) < time.Hour; r.pass(time.Minute) {
			r.check(r.ask(m.name, verbAbort), http.StatusAccepted)
		}
		expect.Equal(r.t, "the state", r.stateOf(m.name), cleanFailed)
	})
}

func TestAnUnknownCleanStepRunsNone(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("manageable")
		steps := `"clean_steps": [{"interface": "deploy", "step": "erase_devices"}, {"interface": "vendor", "step": "polish"}]`
		r.lastError(r.move(m.name, verbClean, cleanFailed, steps), "polish")
		r.move(m.name, verbManage, manageable)
		r.move(m.name, verbProvide, available)
		expect.Equal(r.t, "changes to the machine", m.changes(), 0)
	})
}

func TestARetiredNodeDoesNotBecomeAvailable(t *testing.T) {
	withRig(t, func(r *rig) {
		r.check(r.set(r.stage("available").name, "/retired", "true"), http.StatusConflict, "make it manageable first")

		m := r.stage("active")
		r.check(r.set(m.name, "/retired", "true"), http.StatusOK)
		r.move(m.name, verbUndeploy, manageable)
		expect.Equal(r.t, "the disk", m.disk, noData)
		r.check(r.ask(m.name, verbProvide), http.StatusBadRequest, "retired")

		id := r.stage("undeploying").name
		r.check(r.set(id, "/retired", "true"), http.StatusOK)
		r.await(id, manageable)
		r.check(r.set(id, "/retired", "false"), http.StatusOK)
		r.move(id, verbProvide, available)
	})
}

func TestAnUndeployWithCleaningOffDoesNotResumeAWipe(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("half an undeploy")
		r.check(r.set(m.name, "/automated_clean", "false"), http.StatusOK)
		r.move(m.name, verbUndeploy, deleteFailed) // since only a retry tries a rejected password again
		r.move(m.name, verbUndeploy, cleanFailed)
		expect.Equal(r.t, "wipes", m.count(callWipe), 1)
	})
}
