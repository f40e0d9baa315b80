package ironic

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestTheBMCsAddress(t *testing.T) {
	withRig(t, func(r *rig) {
		for i, c := range []struct{ driver, boot, info, address, refusal string }{
			{"ipmi", "", `"ipmi_address": "a.invalid"`, "ipmi://a.invalid:623", ""},
			{"ipmi", "pxe", `"ipmi_address": "b.invalid", "ipmi_port": 6230, "ipmi_priv_level": "OPERATOR"`, "ipmi://b.invalid:6230?privilegelevel=OPERATOR", ""},
			{"ipmi", "", `"ipmi_address": "::1", "ipmi_port": "624", "ipmi_cipher_suite": 17`, "ipmi://[::1]:624?cipher=17", ""},
			{"ipmi", "", `"ipmi_address": "[::1]", "ipmi_port": null`, "ipmi://[::1]:623", ""},
			{"redfish", "", `"redfish_address": "c.invalid"`, "redfish://c.invalid", ""},
			{"redfish", "", `"redfish_address": "https://d.invalid/", "redfish_verify_ca": "False"`, "redfish://d.invalid/", ""},
			{"redfish", "", `"redfish_address": "https://e.invalid/redfish/v1", "redfish_auth_type": "basic"`, "redfish://e.invalid/redfish/v1?auth=basic", ""},
			{"redfish", "redfish-https", `"redfish_address": "https://f.invalid:8443"`, "redfish-uefihttp://f.invalid:8443", ""},
			{
				"redfish", "redfish-virtual-media", `"redfish_address": "http://g.invalid", "redfish_system_id": "/redfish/v1/Systems/1"`,
				"redfish-virtualmedia+http://g.invalid/redfish/v1/Systems/1", "",
			},
			{"idrac", "idrac-redfish-virtual-media", `"redfish_address": "https://h.invalid"`, "redfish-virtualmedia://h.invalid", ""},

			{"ipmi", "", `"ipmi_port": 623`, "", "lacks ipmi_address"},
			{"ipmi", "", `"ipmi_address": "i.invalid", "ipmi_bridging": "single"`, "", "does not bridge"},
			{"ipmi", "", `"ipmi_address": "i.invalid", "ipmi_protocol_version": "1.5"`, "", "only IPMI 2.0"},
			{"ipmi", "", `"ipmi_address": "i.invalid", "ipmi_hex_kg_key": "00"`, "", "ipmi_hex_kg_key"},
			{"ipmi", "", `"ipmi_address": "i.invalid", "ipmi_password": ""`, "", "needs ipmi_username and ipmi_password"},
			{"ipmi", "", `"ipmi_address": "a.invalid"`, "", "node-0"},
			{"redfish", "", `"redfish_address": "ftp://i.invalid"`, "", "must be http(s)"},
			{"redfish", "", `"redfish_address": "i.invalid", "redfish_verify_ca": "/etc/ca.pem"`, "", "reads no path"},
		} {
			name, scheme := fmt.Sprint("node-", i), hardwareTypes[c.driver].scheme
			r.must(http.StatusCreated, "POST", "/nodes", fmt.Sprintf(`{"name": %q, "driver": %q, "boot_interface": %q, "driver_info": {"%[4]s_username": "u", "%[4]s_password": "p", %s}}`,
				name, c.driver, c.boot, scheme, c.info))
			expect.Equal(t, "the address before manage", r.host(name).Spec.BMC.Address, "")
			r.check(r.ask(name, verbManage), http.StatusAccepted)
			expect.Equal(t, "the address from "+c.info, r.host(name).Spec.BMC.Address, c.address)
			expect.Text(t, r.node(name).text("last_error"), c.refusal)
		}
	})
}

func TestEachManageLogsInOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.add("n")
		m.password, m.power = "another", api.PowerOn
		r.pass(time.Hour)
		expect.Equal(r.t, "calls before manage", len(m.calls), 0)
		for tries := 1; tries <= 2; tries++ {
			r.lastError(r.move("n", verbManage, enroll), "rejected")
			r.pass(time.Hour)
			expect.Equal(r.t, "logins", m.count(callLogin), tries)
		}
		r.check(r.set("n", "/driver_info", m.driverInfo()), http.StatusOK)
		expect.Equal(r.t, "logins after the patch", m.count(callLogin), 2)
		expect.Equal(r.t, "the power", r.move("n", verbManage, manageable).text("power_state"), "power on")
		r.check(r.set("n", "/driver_info", m.driverInfo()), http.StatusOK)
		r.pass(time.Hour)
		expect.Equal(r.t, "logins after the same password again", m.count(callLogin), 3)
		expect.Equal(r.t, "changes to the machine", m.changes(), 0)
	})
}

func TestAStoredPasswordGoesToNoOtherAddress(t *testing.T) {
	withRig(t, func(r *rig) {
		other := r.newModel("other")
		const elsewhere = `{"redfish_address": "other.invalid", "redfish_username": "admin", "redfish_password": "` + mask + `"}`
		id := r.stage("manageable").name
		r.check(r.set(id, "/driver_info", elsewhere), http.StatusBadRequest, "password again")
		r.check(r.set(id, "/driver_info/redfish_username", `"root"`), http.StatusBadRequest, "needs its password")

		id = r.stage("rejected password").name
		r.check(r.set(id, "/driver_info", elsewhere), http.StatusOK)
		r.lastError(r.move(id, verbManage, enroll), "password again")

		r.add("unmanaged")
		r.check(r.set("unmanaged", "/driver_info", elsewhere), http.StatusBadRequest, "password again")
		r.check(r.set("unmanaged", "/driver_info/redfish_address", `"other.invalid"`), http.StatusBadRequest, "password again")
		r.check(r.set("unmanaged", "/driver_info/redfish_address", `"https://admin:secret@other.invalid"`), http.StatusBadRequest)
		r.check(r.send("POST", "/nodes", `{"driver": "redfish", "driver_info": {"redfish_address": "u:p@other.invalid"}}`), http.StatusBadRequest, "no login")
		r.check(r.set("unmanaged", "/description", `"the password that waits is kept"`), http.StatusOK)
		r.move("unmanaged", verbManage, manageable)
		expect.Equal(r.t, "calls to the other address", len(other.calls), 0)
	})
}

func TestABMCThatAnswersAfterItWasReplacedIsNotTheNodes(t *testing.T) {
	withRig(t, func(r *rig) {
		wrong, right := r.stage("dead BMC", cleaningOn), r.newModel("right")
		r.check(r.set(wrong.name, "/driver_info", right.driverInfo()), http.StatusOK)
		r.pass(time.Hour) // in which hostd tries the first address again
		r.await(wrong.name, enroll)
		r.check(r.ask(wrong.name, verbProvide), http.StatusBadRequest)
		r.move(wrong.name, verbManage, manageable)
		r.lastError(r.move(wrong.name, verbProvide, cleanFailed), "check the address")
		expect.Equal(r.t, "changes to the machines", wrong.changes()+right.changes(), 0)
	})
}

func TestTheSpecFollowsTheFields(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add("n")
		for _, c := range []struct{ path, value, want string }{
			{"/properties/capabilities", `"cpu_vt:true, boot_mode:bios"`, "legacy false agent metadata"},
			{"/instance_info/capabilities", `{"boot_mode": "uefi", "secure_boot": "true"}`, "uefi true agent metadata"},
			{"/instance_info/capabilities", `{}`, "legacy false agent metadata"},
			{"/inspect_interface", `"redfish"`, "legacy false bmc metadata"},
			{"/automated_clean", `"False"`, "legacy false bmc none"},
			{"/automated_clean", `null`, "legacy false bmc metadata"},
		} {
			r.check(r.set("n", c.path, c.value), http.StatusOK)
			s := r.host("n").Spec
			expect.Equal(t, c.path+" "+c.value, fmt.Sprintf("%s %t %s %s", s.BootMode, s.SecureBoot, s.Inspect, s.Cleaning), c.want)
		}
	})
}

func TestTheNodesRootDeviceIsTheHosts(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add("n", `"properties": {"root_device": {"name": "/dev/sdb"}}`)
		want := func(path string) { expect.Equal(t, "the host's root disk", r.host("n").Spec.RootDisk.DevicePath, path) }
		want("/dev/sdb")
		r.check(r.set("n", "/instance_info/root_device", `{"name": "/dev/sdc"}`), http.StatusOK)
		want("/dev/sdb")
		r.check(r.set("n", "/properties", `{}`), http.StatusOK)
		want("")

		r.check(r.set("n", "/properties/root_device", `{"name": "/dev/sdb"}`), http.StatusOK)
		expect.NoError(t, r.editHost("n", `{"spec": {"rootDisk": {"devicePath": "/dev/sdd"}}}`))
		r.check(r.set("n", "/properties", `{}`), http.StatusOK)
		want("/dev/sdd") // an operator's hint is not the client's to remove
	})
}

func TestARefusalSaysWhatToDo(t *testing.T) {
	withRig(t, func(r *rig) {
		id := r.stage("failed write").name
		for range 2 {
			r.must(http.StatusAccepted, "PUT", "/nodes/"+id+"/states/power", `{"target": "power off"}`)
			why := r.node(id).text("last_error")
			if !strings.Contains(why, "DiskFailed") || strings.Count(why, "the power cannot be switched") != 1 {
				t.Errorf("last_error is %q", why)
			}
		}
		r.check(r.ask(id, verbProvide), http.StatusBadRequest, "it can be asked for active, deleted, rebuild")
		r.check(r.ask(id, verbDeploy, `"configdrive": {"user_data": 5}`), http.StatusBadRequest, "user_data")

		r.must(http.StatusCreated, "POST", "/nodes", `{"name": "bare", "driver": "redfish"}`)
		r.move("bare", verbManage, enroll)
		told, err := r.p.ExplainHost(byOperator, r.host("bare").Ref)
		expect.NoError(t, err)
		expect.Text(t, string(encode(told)), "driver_info lacks redfish_address")
		expect.Code(t, r.tell("bare", api.VerbRegister), api.CodeWrongState, "baremetal node manage")
	})
}

func TestNoSecretIsShown(t *testing.T) {
	const secret = modelPassword
	withRig(t, func(r *rig) {
		m := r.stage("failed write")
		id := m.name
		r.check(r.set(id, "/driver_info/agent", `{"logins": [{"Password": "`+secret+`", "user": "shown"}]}`), http.StatusOK, "shown")
		r.check(r.set(id, "/driver_info/redfish_password/a", `"`+secret+`"`), http.StatusBadRequest)
		r.check(r.set(id, "/driver_info", `"`+secret+`"`), http.StatusBadRequest)
		r.move(id, verbDeploy, active, `"configdrive": {"user_data": "`+secret+`"}`)
		r.check(r.set(id, "/instance_info/image_pull_secret", `"user:`+secret+`"`), http.StatusOK)
		r.check(r.ask(id, verbRebuild), http.StatusBadRequest)
		r.add("new")
		for _, path := range []string{"/nodes/detail", "/nodes?fields=driver_info,instance_info", "/nodes/" + id + "/validate", "/nodes/new/validate"} {
			r.must(http.StatusOK, "GET", path, "")
		}
		trail, err := r.p.Audit(r.t.Context(), 0, 100)
		expect.NoError(r.t, err)
		events, err := r.p.Events(r.t.Context(), r.scope.Ref(id), 0, 100)
		expect.NoError(r.t, err)
		for what, text := range map[string]string{
			"a reply or the log": r.said.text.String(), "the audit trail": string(encode(trail)), "an event": string(encode(events)),
			"the host": string(encode(r.host(id))), "a backup": string(r.backup()),
		} {
			expect.Equal(r.t, "whether "+what+" has a secret", strings.Contains(text, secret), false)
		}
	})
}

func TestANodesNameAndItsHosts(t *testing.T) {
	withRig(t, func(r *rig) {
		create := func(name string) reply {
			return r.send("POST", "/nodes", fmt.Sprintf(`{"driver": "fake-hardware", "name": %q}`, name))
		}
		long := strings.Repeat("a", 255)
		for _, name := range []string{"metal~n", "metal-n", "~", "", long} {
			expect.Equal(t, "the name", r.check(create(name), http.StatusCreated).text("name"), name)
		}
		for _, name := range []string{"a b", "detail", long + "a", "6f1d2c3b-0000-4000-8000-000000000001"} {
			r.check(create(name), http.StatusBadRequest, "the name")
		}
		r.check(create("metal~n"), http.StatusConflict, "in use")
		r.check(r.set("metal-n", "/name", `"metal~n"`), http.StatusConflict, "in use")
		expect.Equal(t, "the second host", r.host("metal-n-2").UID, r.node("metal-n").text("uuid"))

		first := r.check(r.set("metal~n", "/name", `"renamed"`), http.StatusOK).text("uuid")
		expect.Equal(t, "the host after a rename", r.host("metal-n").UID, first)
		r.must(http.StatusNoContent, "DELETE", "/nodes/renamed", "")
		expect.Equal(t, "whether a new node has the UUID of the deleted one", r.check(create("renamed"), http.StatusCreated).text("uuid") == first, false)
	})
}

func TestANodeHoldsOnlySoMuch(t *testing.T) {
	withRig(t, func(r *rig) {
		half := string(encode(strings.Repeat("a", maxStoredBytes/2)))
		id := r.stage("manageable").name
		r.check(r.set(id, "/extra/a", half), http.StatusOK)
		r.check(r.set(id, "/extra/b", half), http.StatusRequestEntityTooLarge, "128 KiB")
		var extra object
		expect.NoError(r.t, json.Unmarshal(r.node(id)["extra"], &extra))
		expect.Equal(r.t, "keys", len(extra), 1)
		r.check(r.send("PUT", "/nodes/"+id+"/maintenance", `{"reason": `+half+`}`), http.StatusBadRequest, "maintenance")
	})
}

func TestManageTriesARejectedLoginAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.stage("manageable")
		for _, v := range []verb{verbInspect, verbClean} {
			m.fail[anyCall] = api.CodeCredentialsRejected
			r.move(m.name, v, verbs[v].failed, stepsFor[v]...)
			clear(m.fail)
			r.move(m.name, verbManage, manageable)
			r.lastError(r.move(m.name, v, manageable, stepsFor[v]...), "")
		}
	})
}
