package ironic

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

const callReadBIOS, callReadFirmware bmcCall = "read-bios", "read-firmware"

// BIOS gives a password's value away, as a careless plugin might.
func (h *modelHandle) BIOS(context.Context) ([]api.BIOSAttribute, error) {
	return []api.BIOSAttribute{
		{Name: "Cores", Value: "8", Type: api.AttributeInteger, Min: new(int64(1)), Max: new(int64(64))},
		{Name: "LogicalProc", Value: "Enabled", Type: api.AttributeEnumeration, Allowed: []string{"Enabled", "Disabled"}},
		{Name: "SetupPassword", Value: "bios-s3cret", Type: api.AttributeSecret},
		{Name: "Tag", Value: "rack-7", Type: api.AttributeString, Max: new(int64(63)), ReadOnly: true, Unique: true},
	}, h.reach(func(*model) error { return nil }, callReadBIOS)
}

func (h *modelHandle) Firmware(context.Context) ([]api.Component, error) {
	return []api.Component{{Name: "BIOS", Version: "1"}, {Name: "BMC", Version: "2"}, {Name: "NIC.Slot.2-1-1", Version: "3"}, {Name: "CPLD", Version: "4"}},
		h.reach(func(*model) error { return nil }, callReadFirmware)
}

// decodeListing reads a listing into gophercloud's type, as Metal3 does.
func decodeListing[T any](r *rig, id, key, query string) (items []T) {
	r.t.Helper()
	expect.NoError(r.t, json.Unmarshal(r.must(http.StatusOK, "GET", "/nodes/"+id+"/"+key+query, "")[key], &items))
	if items == nil {
		r.t.Fatalf("the list of %s is null", key)
	}
	return items
}

func sameJSON[T any](t *testing.T, got, want T) {
	t.Helper()
	expect.Equal(t, "the reply", string(encode(got)), string(encode(want)))
}

func (r *rig) biosOf(id string) string {
	r.t.Helper()
	var pairs []string
	for _, s := range decodeListing[nodes.BIOSSetting](r, id, "bios", "") {
		pairs = append(pairs, s.Name+"="+s.Value)
	}
	return strings.Join(pairs, " ")
}

// firmwareOf has each component's initial, last flashed and current version.
func (r *rig) firmwareOf(id string) string {
	r.t.Helper()
	var parts []string
	for _, c := range decodeListing[nodes.FirmwareComponent](r, id, "firmware", "") {
		parts = append(parts, c.Component+"="+c.InitialVersion+"/"+c.LastVersionFlashed+"/"+c.CurrentVersion)
	}
	return strings.Join(parts, " ")
}

// addFake makes a manageable node whose machine is a fake:// one.
func (r *rig) addFake(name string, more ...string) {
	r.t.Helper()
	r.must(http.StatusCreated, "POST", "/nodes", members(`"driver": "fake-hardware", "name": "`+name+`"`, more))
	r.move(name, verbManage, manageable)
}

const (
	modelBIOS     = "Cores=8 LogicalProc=Enabled SetupPassword= Tag=rack-7"
	modelFirmware = "bios=1//1 bmc=2//2 nic:NIC.Slot.2-1-1=3//3"
)

func TestListingsHaveIronicsShapes(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add("a")
		r.move("a", verbManage, manageable)
		expect.Equal(t, "the firmware", r.firmwareOf("a"), modelFirmware)
		expect.Equal(t, "the BIOS", r.biosOf("a"), modelBIOS)
		sameJSON(t, decodeListing[nodes.BIOSSetting](r, "a", "bios", "?detail=true"), []nodes.BIOSSetting{
			{Name: "Cores", Value: "8", AttributeType: "Integer", LowerBound: new(1), UpperBound: new(64), ReadOnly: new(false), Unique: new(false)},
			{Name: "LogicalProc", Value: "Enabled", AttributeType: "Enumeration", AllowableValues: []string{"Enabled", "Disabled"}, ReadOnly: new(false), Unique: new(false)},
			{Name: "SetupPassword", AttributeType: "Password", ReadOnly: new(false), Unique: new(false)},
			{Name: "Tag", Value: "rack-7", AttributeType: "String", MaxLength: new(63), ReadOnly: new(true), Unique: new(true)},
		})
		sameJSON(t, decodeListing[nodes.BIOSSetting](r, "a", "bios", "")[0], nodes.BIOSSetting{Name: "Cores", Value: "8"})
		sameJSON(t, decodeListing[nodes.BIOSSetting](r, "a", "bios", "?fields=name,upper_bound")[0], nodes.BIOSSetting{Name: "Cores", UpperBound: new(64)})
		r.check(r.send("GET", "/nodes/a/bios/Cores", ""), http.StatusOK, `{"Cores":{"name":"Cores","value":"8","attribute_type":"Integer"`, "/bios/Cores")
		r.check(r.send("GET", "/nodes/a/bios/SetupPassword", ""), http.StatusOK, `"value":null`)
		r.check(r.send("GET", "/nodes/a/bios/Other", ""), http.StatusNotFound, "no BIOS setting")
		r.check(r.send("GET", "/nodes/a/bios?fields=colour", ""), http.StatusBadRequest, "colour")
		r.check(r.send("GET", "/nodes/a/bios?fields=name&detail=true", ""), http.StatusBadRequest, "together")
		r.check(r.send("GET", "/nodes/b/firmware", ""), http.StatusNotFound)
		expect.Equal(t, "whether the password was given away", strings.Contains(r.said.text.String(), "bios-s3cret"), false)

		r.check(r.set("a", "/bios_interface", `"no-bios"`), http.StatusOK)
		expect.Equal(t, "the BIOS", r.biosOf("a"), "")
		r.check(r.set("a", "/bios_interface", `"redfish"`), http.StatusOK)
		r.who.Tenant, r.who.Role = api.Default, api.RoleOperator
		expect.Equal(t, "the BIOS", r.biosOf("a"), "Cores=8 LogicalProc=Enabled SetupPassword=")
		r.check(r.send("GET", "/nodes/a/bios/Tag", ""), http.StatusNotFound)
	})
}

func TestListingsSpareTheBMC(t *testing.T) {
	withRig(t, func(r *rig) {
		m := r.add("a")
		poll := func(bios, firmware string, reads int) {
			t.Helper()
			for range 5 {
				expect.Equal(t, "the BIOS", r.biosOf("a"), bios)
				expect.Equal(t, "the firmware", r.firmwareOf("a"), firmware)
				r.pass(time.Minute)
			}
			expect.Equal(t, "the number of reads", m.count(callReadBIOS, callReadFirmware), reads)
		}
		poll("", "", 0)
		r.move("a", verbManage, manageable)
		r.must(http.StatusAccepted, "PUT", "/nodes/a/maintenance", "")
		poll("", "", 0)
		r.must(http.StatusAccepted, "DELETE", "/nodes/a/maintenance", "")
		poll(modelBIOS, modelFirmware, 2)
		r.restart()
		poll(modelBIOS, modelFirmware, 2)
		r.move("a", verbInspect, manageable)
		poll(modelBIOS, modelFirmware, 4)

		r.pass(25 * time.Hour)
		m.fail[anyCall] = api.CodeBMCUnreachable
		poll(modelBIOS, modelFirmware, 6)
		delete(m.fail, anyCall)
		r.pass(10 * time.Minute)
		poll(modelBIOS, modelFirmware, 8)

		r.pass(25 * time.Hour)
		m.password = "changed"
		poll(modelBIOS, modelFirmware, 9)
		r.pass(time.Hour)
		poll(modelBIOS, modelFirmware, 9)
	})
}

func TestListingsDoNotWaitForAHungBMC(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addFake("a")
		r.breakFake("a", "hang=read")
		began := time.Now()
		for range 20 {
			expect.Equal(t, "the firmware", r.firmwareOf("a"), "")
		}
		expect.Equal(t, "the wait", time.Since(began), 3*time.Second)
		r.must(http.StatusNoContent, "DELETE", "/nodes/a", "")
		r.pass(30 * time.Second)
		_, err := r.p.Hosts().Get(r.scope.Ref("a"))
		expect.Equal(t, "whether the host is gone", api.HasCode(err, api.CodeNotFound), true)
	})
}
