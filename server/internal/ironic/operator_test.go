package ironic

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

var operatorsImage = api.Provision{Image: modelImage, Checksum: modelChecksum}

// addHost adds a host as hostctl would, and waits until it has been inspected.
func (r *rig) addHost(name, address string) *model {
	r.t.Helper()
	m := r.newModel(name)
	_, err := r.p.Hosts().Create(r.t.Context(), byOperator, r.scope, api.NewHost{
		NewMeta: api.NewMeta{Name: name}, Spec: api.HostSpec{BMC: api.BMC{Address: address}}, Login: &api.Login{Username: "admin", Password: m.password},
	})
	expect.NoError(r.t, err)
	r.pass(2 * jobTime)
	return m
}

// started ends the test if an operator's request was refused.
func (r *rig) started(_ api.Operation, err error) {
	r.t.Helper()
	expect.NoError(r.t, err)
	r.pass(0)
}

func TestAnOperatorsRequestsShowOnTheNode(t *testing.T) {
	type request func(*rig, api.Ref) (api.Operation, error)
	do := func(v api.Verb) request {
		return func(r *rig, host api.Ref) (api.Operation, error) { return r.p.Do(r.t.Context(), byOperator, host, v) }
	}
	clean := func(r *rig, host api.Ref) (api.Operation, error) {
		return r.p.Clean(r.t.Context(), byOperator, host, api.Clean{})
	}
	provision := func(r *rig, host api.Ref) (api.Operation, error) {
		return r.p.Provision(r.t.Context(), byOperator, host, operatorsImage)
	}
	withRig(t, func(r *rig) {
		for _, c := range []struct {
			scene     string
			request   request
			end       state
			lastError string
		}{
			{"rejected password", do(api.VerbRetry), manageable, ""},
			{"failed inspection", do(api.VerbRetry), manageable, ""},
			{"failed write", do(api.VerbRetry), active, ""},
			{"failed wipe", do(api.VerbRetry), manageable, ""},
			{"failed undeploy", do(api.VerbRetry), available, ""},
			{"stopped undeploy", do(api.VerbRetry), available, ""},
			{"inspecting", do(api.VerbAbort), inspectFailed, "aborted"},
			{"cleaning", do(api.VerbAbort), cleanFailed, "aborted"},
			{"deploying", do(api.VerbAbort), deployFailed, "aborted"},
			{"rebuilding", do(api.VerbAbort), deployFailed, "aborted"},
			{"undeploying", do(api.VerbAbort), cleanFailed, "aborted"},
			{"quarantined", clean, manageable, ""},
			{"failed adopt", clean, manageable, ""},
			{"available", clean, available, ""},
			{"available", do(api.VerbInspect), available, ""},
			{"manageable", provision, active, ""},
			{"manageable", do(api.VerbAdopt), active, ""},
			{"active", do(api.VerbDeprovision), manageable, ""},
			{"failed service", do(api.VerbDeprovision), manageable, ""},
		} {
			id := r.stage(c.scene).name
			r.t.Log(c.scene)
			r.started(c.request(r, r.scope.Ref(id)))
			r.lastError(r.await(id, c.end), c.lastError)
		}
	})
}

func TestAnOperatorsFailureIsNotTheClients(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("active")
		m.fail[callPowerOff] = api.CodeBMCBusy
		r.started(r.p.SetPower(r.t.Context(), byOperator, r.scope.Ref(m.name), api.SetPower{Action: api.TurnOff, Hard: true}))
		expect.NoError(r.t, r.tell(m.name, api.VerbAbort))
		r.await(m.name, active)
	})
}

func TestAnOperatorsCleaningModeReadsBack(t *testing.T) {
	withRig(t, func(r *rig) {
		id := r.stage("manageable", cleaningOff).name
		for _, c := range []struct{ mode, want string }{{"full", "null"}, {"none", "false"}, {"metadata", "null"}} {
			expect.NoError(r.t, r.editHost(id, fmt.Sprintf(`{"spec": {"cleaning": %q}}`, c.mode)))
			expect.Equal(r.t, "automated_clean with "+c.mode, string(r.node(id)["automated_clean"]), c.want)
			r.check(r.set(id, "/description", `"another field"`), http.StatusOK)
			expect.Equal(r.t, "the mode", string(r.host(id).Spec.Cleaning), c.mode)
		}
	})
}

func TestAnOperatorsPasswordAndAddressStay(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("active")
		r.started(r.p.ChangePassword(r.t.Context(), byOperator, r.scope.Ref(m.name), api.ChangePassword{Password: "rotated-Pw1"}))
		r.pass(time.Minute)
		expect.Equal(r.t, "the BMC's password", m.password.Reveal(), "rotated-Pw1")
		r.check(r.set(m.name, "/driver_info", string(r.node(m.name)["driver_info"])), http.StatusOK) // with the mask
		r.move(m.name, verbUndeploy, available)

		const address = "ipmi://h.invalid:623?cipher=3"
		r.addHost("h", address)
		r.check(r.set("h", "/driver_info/ipmi_password", `"new"`), http.StatusOK)
		expect.Equal(r.t, "the address", r.host("h").Spec.BMC.Address, address)
	})
}

func TestANodeIsGoneOnceAnOperatorMovesOrDeletesItsHost(t *testing.T) {
	withRig(t, func(r *rig) {
		_, err := r.p.Namespaces().Create(r.t.Context(), byOperator, api.Scope{Tenant: api.Default}, api.NewScope{NewMeta: api.NewMeta{Name: "other"}})
		expect.NoError(r.t, err)
		moved := r.stage("manageable").name
		id := r.node(moved).text("uuid")
		r.started(r.p.Move(r.t.Context(), byOperator, r.scope.Ref(moved), api.Move{Namespace: "other"}))
		r.must(http.StatusNotFound, "GET", "/nodes/"+moved, "")
		r.must(http.StatusNotFound, "DELETE", "/nodes/"+id, "")
		r.check(r.send("GET", "/nodes", ""), http.StatusOK, `"nodes":[]`)

		m := r.stage("active")
		r.started(r.p.Hosts().Delete(r.t.Context(), byOperator, r.scope.Ref(m.name), api.DeleteOptions{}))
		r.check(r.ask(m.name, verbRebuild), http.StatusNotFound)
		r.check(r.send("POST", "/nodes", m.nodeJSON()), http.StatusConflict, "until its delete has finished")
		r.pass(time.Hour)
		r.must(http.StatusCreated, "POST", "/nodes", m.nodeJSON())
		r.move(m.name, verbManage, manageable)
	})
}

func TestANamespaceThatIsMissingOrTerminating(t *testing.T) {
	withRig(t, func(r *rig) {
		tenant := api.Scope{Tenant: api.Default}
		r.serve(api.Scope{Tenant: api.Default, Namespace: "metal"})
		r.check(r.send("GET", "/nodes", ""), http.StatusOK, `"nodes":[]`)
		r.check(r.send("POST", "/nodes", `{"driver": "redfish"}`), http.StatusNotFound, "metal")

		_, err := r.p.Namespaces().Create(r.t.Context(), byOperator, tenant, api.NewScope{NewMeta: api.NewMeta{Name: "metal"}})
		expect.NoError(r.t, err)
		m := r.stage("active")
		r.started(r.p.Namespaces().Delete(r.t.Context(), byOperator, tenant.Ref("metal"), api.DeleteOptions{}))
		r.must(http.StatusNotFound, "GET", "/nodes/"+m.name, "")
		r.check(r.send("POST", "/nodes", `{"driver": "redfish"}`), http.StatusBadRequest, "metal")
		r.pass(time.Hour)
		_, err = r.p.Namespaces().Get(tenant.Ref("metal"))
		expect.Code(r.t, err, api.CodeNotFound)
	})
}

func TestAHostThatHostctlMadeIsTakenOnlyByAChangeOfTheNode(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.addHost("h", "redfish-virtualmedia://h.invalid/redfish/v1/Systems/1")
		n := r.await(r.host("h").UID, manageable)
		expect.Equal(r.t, "the boot interface", n.text("boot_interface"), "redfish-virtual-media")
		expect.Text(r.t, string(n["driver_info"]), `"https://h.invalid"`, `"/redfish/v1/Systems/1"`, `"admin"`, mask)

		r.must(http.StatusOK, "GET", "/nodes/h/validate", "")
		r.check(r.switchPower("h", "power on"), http.StatusAccepted)
		r.must(http.StatusNoContent, "PUT", "/nodes/h/management/boot_device", `{"boot_device": "disk"}`)
		r.must(http.StatusAccepted, "PUT", "/nodes/h/maintenance", "")
		r.must(http.StatusAccepted, "DELETE", "/nodes/h/maintenance", "")
		expect.Equal(r.t, "the power", m.power, api.PowerOn)
		expect.Equal(r.t, "held", r.host("h").Spec.Held, false)

		r.move("h", verbProvide, available)
		expect.Equal(r.t, "held", r.host("h").Spec.Held, true)
		expect.Equal(r.t, "the UUID", r.node("h").text("uuid"), n.text("uuid"))
		expect.Code(r.t, r.editHost("h", `{"spec": {"held": false}}`), api.CodeInUse)
	})
}

func TestAClaimGetsNoNodeAndItsHostCannotBeChanged(t *testing.T) {
	withRig(t, func(r *rig) {
		ctx := r.t.Context()
		r.stage("available", cleaningOn)
		_, err := r.p.Pools().Create(ctx, byOperator, r.scope, api.NewPool{NewMeta: api.NewMeta{Name: "all"}, Spec: api.PoolSpec{Level: api.DisksCleared}})
		expect.NoError(r.t, err)
		_, err = r.p.Claims().Create(ctx, byOperator, r.scope, api.NewClaim{NewMeta: api.NewMeta{Name: "c"}, Spec: api.ClaimSpec{Image: modelImage, Checksum: modelChecksum}})
		expect.NoError(r.t, err)
		m := r.addHost("h", "redfish://h.invalid")
		r.started(r.p.Clean(ctx, byOperator, r.scope.Ref("h"), api.Clean{}))
		r.pass(time.Hour)
		r.await("node-0", available)
		r.await("h", active)

		changes := m.changes()
		for _, got := range []reply{
			r.ask("h", verbUndeploy), r.switchPower("h", "power off"), r.set("h", "/extra/a", "1"), r.send("PUT", "/nodes/h/maintenance", ""),
		} {
			r.check(got, http.StatusConflict, "held by a claim")
		}
		expect.NoError(r.t, r.editHost("h", `{"spec": {"maintenance": "a fan"}}`))
		r.check(r.send("DELETE", "/nodes/h", ""), http.StatusConflict, "held by a claim")
		expect.Equal(r.t, "changes to the machine", m.changes(), changes)
	})
}

func TestMaintenance(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("active")
		path, changes := "/nodes/"+m.name+"/maintenance", m.changes()
		r.must(http.StatusAccepted, "PUT", path, `{"reason": "a fan"}`)
		expect.Equal(r.t, "the reason", r.node(m.name).text("maintenance_reason"), "a fan")
		r.check(r.switchPower(m.name, "power off"), http.StatusConflict, "maintenance")
		r.check(r.ask(m.name, verbUndeploy), http.StatusBadRequest, "maintenance")
		r.check(r.set(m.name, "/maintenance", "false"), http.StatusOK, `"maintenance":false`, `"maintenance_reason":null`)
		r.check(r.set(m.name, "/maintenance", "true"), http.StatusOK, `"maintenance":true`, `"maintenance_reason":null`)
		r.must(http.StatusAccepted, "DELETE", path, "")
		r.pass(time.Hour)
		expect.Equal(r.t, "changes to the machine", m.changes(), changes)

		expect.NoError(r.t, r.editHost(m.name, `{"spec": {"maintenance": "a disk"}}`))
		r.must(http.StatusAccepted, "PUT", path, `{"reason": "mine now"}`)
		r.check(r.send("DELETE", path, ""), http.StatusConflict, "an operator")
		r.check(r.set(m.name, "/maintenance", "false"), http.StatusConflict, "an operator")
		expect.Equal(r.t, "the reason", r.node(m.name).text("maintenance_reason"), "a disk")
	})
}

func TestMaintenancePausesWork(t *testing.T) {
	withRig(t, func(r *rig) {
		id := r.stage("deploying").name
		r.must(http.StatusAccepted, "PUT", "/nodes/"+id+"/maintenance", "")
		r.pass(time.Hour)
		expect.Equal(r.t, "the state", r.stateOf(id), deployWait)
		r.must(http.StatusAccepted, "DELETE", "/nodes/"+id+"/maintenance", "")
		r.await(id, active)
	})
}

func TestAProtectedNode(t *testing.T) {
	withRig(t, func(r *rig) {
		r.check(r.set(r.stage("available").name, "/protected", "true"), http.StatusConflict, "only an active node")
		m := r.stage("active")
		r.check(r.set(m.name, "/protected", "true"), http.StatusOK)
		changes := m.changes()
		for _, got := range []reply{r.ask(m.name, verbUndeploy), r.ask(m.name, verbRebuild), r.switchPower(m.name, "power off"), r.send("DELETE", "/nodes/"+m.name, "")} {
			r.check(got, http.StatusForbidden, "protected")
		}
		r.lastError(r.await(m.name, active), "")
		expect.Equal(r.t, "changes to the machine", m.changes(), changes)
		r.check(r.set(m.name, "/protected", "false"), http.StatusOK)
		r.move(m.name, verbUndeploy, available)
	})
}

func TestTheAuditTrailNamesTheCallerOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		id := r.stage("active", cleaningOn).name
		r.must(http.StatusOK, "GET", "/nodes/"+id+"/validate", "")
		r.check(r.ask(id, verbManage), http.StatusBadRequest)
		r.check(r.switchPower(id, "power off"), http.StatusAccepted)
		r.check(r.set(id, "/extra/a", "1"), http.StatusOK)
		r.move(id, verbUndeploy, available)
		r.must(http.StatusNoContent, "DELETE", "/nodes/"+id, "")

		trail, err := r.p.Audit(r.t.Context(), 0, 100)
		expect.NoError(r.t, err)
		var got []api.Verb
		for _, entry := range trail.Items {
			expect.Equal(r.t, "who and what", entry.Actor+" "+entry.Target.Name, "client "+id)
			got = append(got, entry.Verb)
		}
		want := []api.Verb{
			api.VerbCreate, api.VerbRegister, api.VerbEdit, // manage also gives the host its BMC
			api.VerbClean, api.VerbProvision, api.VerbPower, api.VerbEdit, api.VerbDeprovision, api.VerbDelete,
		}
		if !slices.Equal(got, want) {
			r.t.Errorf("the trail has %v, want %v", got, want)
		}
	})
}
