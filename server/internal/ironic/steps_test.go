package ironic

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

const (
	noSMT        = `{"interface": "bios", "step": "apply_configuration", "args": {"settings": [{"name": "LogicalProc", "value": "Disabled"}]}}`
	deleteRAID   = `{"interface": "raid", "step": "delete_configuration"}`
	createRAID   = `{"interface": "raid", "step": "create_configuration"}`
	mirrorOfTwo  = `{"raid_level": "1", "size_gb": "MAX", "volume_name": "os"}`
	stripeOfTwo  = `{"raid_level": "0", "size_gb": 100, "number_of_physical_disks": 2}`
	urlSignature = "signed-s3cret"
)

func cleanWith(steps ...string) string { return `"clean_steps": [` + strings.Join(steps, ", ") + `]` }
func serviceWith(steps ...string) string {
	return `"service_steps": [` + strings.Join(steps, ", ") + `]`
}

func stepOf(name, args string) string {
	of, step, _ := strings.Cut(name, ".")
	return fmt.Sprintf(`{"interface": %q, "step": %q, "args": {%s}}`, of, step, args)
}

func raidOf(disks ...string) string { return `{"logical_disks": [` + strings.Join(disks, ", ") + `]}` }

func applyRAID(disks ...string) string {
	return stepOf("raid.apply_configuration", `"raid_config": `+raidOf(disks...))
}

// flashing is a step with a file for each COMPONENT=FILE.
func flashing(updates ...string) string {
	var settings []string
	for _, update := range updates {
		component, file, _ := strings.Cut(update, "=")
		settings = append(settings, fmt.Sprintf(`{"component": %q, "url": "http://files.invalid/%s?sig=%s"}`, component, file, urlSignature))
	}
	return stepOf("firmware.update", `"settings": [`+strings.Join(settings, ", ")+`]`)
}

// serveFirmware gives the daemon a server, with no socket, of files that hold their own names.
// The one called latest has a new version each time, and the one called missing is not there.
func (r *rig) serveFirmware() {
	var latest atomic.Int32
	r.cfg.Images.Dial = func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			request, err := http.ReadRequest(bufio.NewReader(server))
			if err != nil {
				return
			}
			w := httptest.NewRecorder()
			switch name := path.Base(request.URL.Path); name {
			case "missing":
				w.WriteHeader(http.StatusNotFound)
			case "latest":
				fmt.Fprintf(w, "latest-%d\n", latest.Add(1))
			default:
				fmt.Fprintln(w, name)
			}
			response := w.Result()
			defer response.Body.Close()
			response.ContentLength, response.Close = int64(w.Body.Len()), true
			_ = response.Write(server)
		}()
		return client, nil
	}
	r.restart()
}

// changes lists the changes that have been handed to a host's BMC.
func (r *rig) changes(name string) (all []string) {
	r.t.Helper()
	events, err := r.p.Events(r.t.Context(), r.scope.Ref(name), 0, api.MaxPageSize)
	expect.NoError(r.t, err)
	for _, e := range events.Items {
		if change, ok := strings.CutPrefix(e.Message, "changing "); ok {
			all = append(all, change)
		}
	}
	return all
}

// giveProfile gives a host a profile that is called own.
func (r *rig) giveProfile(name string, spec api.ProfileSpec) {
	r.t.Helper()
	_, err := r.p.Profiles().Create(r.t.Context(), byOperator, r.scope, api.NewProfile{NewMeta: api.NewMeta{Name: "own"}, Spec: spec})
	expect.NoError(r.t, err)
	expect.NoError(r.t, r.editHost(name, `{"spec": {"profile": "own"}}`))
}

// breakFake gives a fake machine just these faults.
func (r *rig) breakFake(name, faults string) {
	r.t.Helper()
	address, _, _ := strings.Cut(r.host(name).Spec.BMC.Address, "?")
	expect.NoError(r.t, r.editHost(name, `{"spec": {"bmc": {"address": "`+strings.TrimSuffix(address+"?"+faults, "?")+`"}}}`))
}

// flashByHand gives a fake machine another BIOS behind hostd's back.
func (r *rig) flashByHand(name, version string) {
	r.t.Helper()
	driver, address, err := r.cfg.Drivers.Lookup(r.host(name).Spec.BMC.Address)
	expect.NoError(r.t, err)
	m, err := driver.Open(drivers.Target{Address: address})
	expect.NoError(r.t, err)
	file := io.NewSectionReader(strings.NewReader(version), 0, int64(len(version)))
	_, err = m.(drivers.Flasher).Flash(r.t.Context(), drivers.FirmwareFile{Component: api.ComponentBIOS, Contents: file})
	expect.NoError(r.t, err)
}

// volumesOf returns the ids of a node's volumes, and their levels and drives.
func (r *rig) volumesOf(id string) (ids []string, layout string) {
	r.t.Helper()
	var config struct {
		Disks []struct {
			ID     string   `json:"id"`
			Level  string   `json:"raid_level"`
			Drives []string `json:"physical_disks"`
		} `json:"logical_disks"`
	}
	expect.NoError(r.t, json.Unmarshal(r.node(id)["raid_config"], &config))
	for _, disk := range config.Disks {
		ids, layout = append(ids, disk.ID), layout+fmt.Sprint(disk.Level, disk.Drives)
	}
	return ids, layout
}

func (r *rig) wantVolumes(id, want string) []string {
	r.t.Helper()
	ids, layout := r.volumesOf(id)
	expect.Equal(r.t, "the volumes", layout, want)
	return ids
}

func TestCleanChangesHardwareAndLeavesTheHostsProfileAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serveFirmware()
		r.addFake("a")
		r.giveProfile("a", api.ProfileSpec{BIOS: map[string]string{"LogicalProc": "Enabled"}})
		_, err := r.p.Drift(r.t.Context(), r.scope.Ref("a"))
		expect.NoError(r.t, err)
		expect.Equal(t, "the verdict", r.host("a").Status.Conformance.State, api.Conforms)
		expect.Text(t, r.biosOf("a"), "LogicalProc=Enabled")
		expect.Equal(t, "the firmware", r.firmwareOf("a"), "bios=1.0//1.0 bmc=1.0//1.0")

		r.must(http.StatusNoContent, "PUT", "/nodes/a/states/raid", raidOf(`{"raid_level": "1+0", "size_gb": 0, "is_root_volume": true, "disk_type": "ssd"}`))
		n := r.move("a", verbClean, manageable, cleanWith(deleteRAID, createRAID, noSMT, flashing("bios=2.0", "bmc=3.0")))
		expect.Equal(t, "the last error", n.text("last_error"), "")
		r.must(http.StatusAccepted, "PUT", "/nodes/a/maintenance", "") // so the listings are the conform's own
		expect.Text(t, r.biosOf("a"), "LogicalProc=Disabled")
		expect.Equal(t, "the firmware", r.firmwareOf("a"), "bios=1.0/2.0/2.0 bmc=1.0/3.0/3.0")
		r.wantVolumes("a", "1+0[d0 d1 d2 d3]")

		h := r.host("a")
		expect.Equal(t, "the profile", h.Spec.Profile, "own")
		expect.Equal(t, "the verdict", h.Status.Conformance.State, api.ConformanceUnknown)
		expect.Equal(t, "whether the URL's signature shows", strings.Contains(r.said.text.String()+string(r.backup()), urlSignature), false)
	})
}

func TestCleanThatCannotBeHonouredRunsNoStep(t *testing.T) {
	disk := func(more string) string { return applyRAID(`{"raid_level": "1", "size_gb": 10, ` + more + `}`) }
	bios := func(setting string) string { return stepOf("bios.apply_configuration", `"settings": [`+setting+`]`) }
	firmware := func(setting string) string { return stepOf("firmware.update", `"settings": [`+setting+`]`) }
	withRig(t, func(r *rig) {
		r.serveFirmware()
		r.addFake("a")
		for says, step := range map[string]string{
			"name the values that you want":   stepOf("bios.factory_reset", ""),
			"use firmware.update":             stepOf("management.update_firmware", ""),
			"it has bios.apply_configuration": stepOf("deploy.burnin_cpu", ""),
			"in a clean of its own":           stepOf("deploy.erase_devices_metadata", ""),
			"no target_raid_config":           createRAID,
			"software RAID":                   disk(`"controller": "software"`),
			"interface_type":                  disk(`"interface_type": "sas"`),
			"not by hints":                    disk(`"controller": "raid0", "physical_disks": [{"size": 1}, {"size": 1}]`),
			"has no drive d9":                 disk(`"controller": "raid0", "physical_disks": ["d0", "d9"]`),
			"rotational drives":               disk(`"disk_type": "hdd"`),
			"level JBOD":                      applyRAID(`{"raid_level": "JBOD", "size_gb": 1}`),
			"put it first":                    applyRAID(mirrorOfTwo) + ", " + deleteRAID,
			"put them all in one":             applyRAID(mirrorOfTwo) + ", " + applyRAID(stripeOfTwo),
			"leave out every logical disk":    stepOf("raid.apply_configuration", `"create_nonroot_volumes": false, "raid_config": `+raidOf(mirrorOfTwo)),
			`unknown field "controller"`:      stepOf("raid.delete_configuration", `"controller": "raid0"`),
			"it needs settings":               bios(""),
			"needs just a name":               bios(`{"name": "SysProfile", "value": null}`),
			"did you mean SysProfile":         bios(`{"name": "SysProfil", "value": "Custom"}`),
			"that value is not allowed":       bios(`{"name": "SysProfile", "value": 7}`),
			"hostd sets no BIOS password":     bios(`{"name": "SetupPassword", "value": "` + urlSignature + `"}`),
			"none of bios, bmc and nic:ID":    flashing("cpld=2"),
			"has no such component":           flashing("nic:7=2"),
			"is given twice":                  flashing("bios=2", "bios=3"),
			"404":                             flashing("bmc=2", "bios=missing"),
			"must be http or https":           firmware(`{"component": "bios", "url": "file:///etc/passwd"}`),
			"no username or password":         firmware(`{"component": "bios", "url": "http://me:` + urlSignature + `@files.invalid/2"}`),
			"the checksum of":                 firmware(`{"component": "bios", "url": "http://files.invalid/2", "checksum": "` + modelChecksum + `"}`),
		} {
			n := r.move("a", verbClean, cleanFailed, cleanWith(noSMT, step))
			expect.Text(t, n.text("last_error"), says)
			expect.Equal(t, "the host's state", r.host("a").Status.State, api.StateAvailable)
			r.move("a", verbManage, manageable)
		}
		for field, c := range map[string]struct{ value, step, says string }{
			"raid_interface":     {"agent", deleteRAID, "software RAID"},
			"bios_interface":     {"no-bios", noSMT, "set another"},
			"firmware_interface": {"no-firmware", flashing("bios=2"), "set another"},
		} {
			r.check(r.set("a", "/"+field, `"`+c.value+`"`), http.StatusOK)
			expect.Text(t, r.move("a", verbClean, cleanFailed, cleanWith(c.step)).text("last_error"), c.says)
			r.move("a", verbManage, manageable)
		}
		r.who.Role = api.RoleOperator
		r.check(r.ask("a", verbClean, cleanWith(noSMT)), http.StatusForbidden, "administrator")
		expect.Equal(t, "the changes", strings.Join(r.changes("a"), "; "), "")
		expect.Equal(t, "whether a secret shows", strings.Contains(r.said.text.String(), urlSignature), false)
		r.move("a", verbProvide, available)
	})
}

func TestVolumesGoOnlyByADelete(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addFake("a")
		r.move("a", verbClean, manageable, cleanWith(applyRAID(mirrorOfTwo)))
		first := r.wantVolumes("a", "1[d0 d1]")[0]
		r.move("a", verbClean, manageable, cleanWith(applyRAID(mirrorOfTwo)))
		r.wantVolumes("a", "1[d0 d1]")
		for says, disk := range map[string]string{
			"at most 2 are left":      `{"raid_level": "5", "size_gb": "MAX"}`,
			"drive d1 is in a volume": `{"raid_level": "0", "size_gb": "MAX", "controller": "raid0", "physical_disks": ["d2", "d1"]}`,
		} {
			expect.Text(t, r.move("a", verbClean, cleanFailed, cleanWith(applyRAID(disk))).text("last_error"), says)
			r.move("a", verbManage, manageable)
		}
		// The delete is not made either, if what follows it cannot be.
		r.move("a", verbClean, cleanFailed, cleanWith(deleteRAID, applyRAID(`{"raid_level": "1", "size_gb": 9000}`)))
		r.move("a", verbManage, manageable)
		r.move("a", verbClean, manageable, cleanWith(noSMT))
		r.move("a", verbClean, manageable, cleanWith(applyRAID(stripeOfTwo)))
		expect.Equal(t, "the first volume", r.wantVolumes("a", "1[d0 d1]0[d2 d3]")[0], first)

		for _, steps := range []string{deleteRAID + ", " + applyRAID(mirrorOfTwo), stepOf("raid.apply_configuration", `"delete_existing": true, "raid_config": `+raidOf(mirrorOfTwo))} {
			before, _ := r.volumesOf("a")
			r.move("a", verbClean, manageable, cleanWith(steps))
			expect.Equal(t, "whether a volume outlived its delete", slices.Contains(before, r.wantVolumes("a", "1[d0 d1]")[0]), false)
		}
		r.move("a", verbClean, manageable, cleanWith(stepOf("deploy.erase_devices_metadata", "")))
		wiped := r.host("a").Status.Disks
		r.move("a", verbClean, manageable, cleanWith(deleteRAID))
		r.wantVolumes("a", "")
		expect.Equal(t, "whether the disks count as wiped", r.host("a").Status.Disks == wiped, false)
	})
}

func TestNodeWithNewVolumesIsAvailableOnlyAfterAnotherWipe(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addFake("a", `"automated_clean": true`)
		r.move("a", verbProvide, available)
		wiped := r.host("a").Status.Disks
		r.giveProfile("a", api.ProfileSpec{RAID: &api.RAID{Volumes: []api.VolumeSpec{{Level: api.RAID1}}}})
		_, err := r.p.Conform(r.t.Context(), byOperator, r.scope.Ref("a"), api.Conform{AllowDataLoss: true})
		expect.NoError(r.t, err)
		r.await("a", manageable)
		expect.Equal(t, "whether the disks count as wiped", r.host("a").Status.Disks == wiped, false)
		r.move("a", verbProvide, available)
		expect.Equal(t, "the disks", r.host("a").Status.Disks, wiped)
	})
}

func TestTargetRAIDIsCheckedAndStored(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add("a")
		const root = `{"raid_level": "1", "size_gb": 1, "is_root_volume": true}`
		valid := raidOf(`{"raid_level":"JBOD","size_gb":"MAX","controller":"software","physical_disks":[{"size":"> 1"},{"size":"> 1"}]}`)
		r.must(http.StatusNoContent, "PUT", "/nodes/a/states/raid", valid)
		for says, config := range map[string]string{
			"needs logical_disks":      raidOf(),
			"colour":                   raidOf(`{"raid_level": "1", "size_gb": 1, "colour": "red"}`),
			"raid_level of":            raidOf(`{"raid_level": "10", "size_gb": 1}`),
			"/raid_level":              raidOf(`{"raid_level": 1, "size_gb": 1}`),
			"size_gb":                  raidOf(`{"raid_level": "1"}`),
			"whole number":             raidOf(`{"raid_level": "1", "size_gb": -1}`),
			"disk_type":                raidOf(`{"raid_level": "1", "size_gb": 1, "disk_type": "tape"}`),
			"interface_type":           raidOf(`{"raid_level": "1", "size_gb": 1, "interface_type": "ide"}`),
			"number_of_physical_disks": raidOf(`{"raid_level": "1", "size_gb": 1, "number_of_physical_disks": 0}`),
			"needs a controller":       raidOf(`{"raid_level": "1", "size_gb": 1, "physical_disks": ["a"]}`),
			"all ids":                  raidOf(`{"raid_level": "1", "size_gb": 1, "controller": "c", "physical_disks": ["a", {}]}`),
			"second root":              raidOf(root, root),
		} {
			r.check(r.send("PUT", "/nodes/a/states/raid", config), http.StatusBadRequest, says)
		}
		expect.Equal(t, "the target", r.node("a").text("target_raid_config"), string(encode(json.RawMessage(valid))))
		r.must(http.StatusNoContent, "PUT", "/nodes/a/states/raid", "{}")
		expect.Equal(t, "the target", r.node("a").text("target_raid_config"), "{}")
	})
}

func TestFirmwareWithNoVersionIsFlashedOnceAndReadBack(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serveFirmware()
		r.addFake("a")
		want := func(firmware string, flashes int) {
			t.Helper()
			expect.Equal(t, "the firmware", r.firmwareOf("a"), firmware)
			expect.Equal(t, "the number of updates", len(r.changes("a")), flashes)
		}
		// The file has the version that runs, which looks just like an update that was dropped.
		n := r.move("a", verbClean, cleanFailed, cleanWith(flashing("bios=1.0")))
		expect.Text(t, n.text("last_error"), "did not make them", "leave its component out")
		r.move("a", verbManage, manageable)
		want("bios=1.0//1.0 bmc=1.0//1.0", 1)

		// Metal3 sends every update again when one of them changes.
		r.move("a", verbClean, manageable, cleanWith(flashing("bios=2.0")))
		r.move("a", verbClean, manageable, cleanWith(flashing("bios=2.0", "bmc=3.0")))
		r.move("a", verbClean, manageable, cleanWith(flashing("bios=2.0", "bmc=3.0")))
		want("bios=1.0/2.0/2.0 bmc=1.0/3.0/3.0", 3)

		// The same URL has another file each time, and each clean downloads it once.
		r.move("a", verbClean, manageable, cleanWith(flashing("bios=latest")))
		r.move("a", verbClean, manageable, cleanWith(flashing("bios=latest")))
		want("bios=1.0/latest-2/latest-2 bmc=1.0/3.0/3.0", 5)

		checked := fmt.Sprintf(`"settings": [{"component": "bios", "url": "http://files.invalid/1.0", "wait": 60, "checksum": "%x"}]`, sha256.Sum256([]byte("1.0\n")))
		r.move("a", verbClean, manageable, cleanWith(stepOf("firmware.update", checked)))
		want("bios=1.0/1.0/1.0 bmc=1.0/3.0/3.0", 6)

		// By now the file is known to have the version that a new machine runs.
		r.addFake("b")
		r.move("b", verbClean, manageable, cleanWith(flashing("bios=1.0")))
		expect.Equal(t, "the number of updates", len(r.changes("b")), 0)
	})
}

func TestFirmwareThatShowedIsNotFlashedAgainAfterAFailure(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serveFirmware()
		r.addFake("a")
		r.breakFake("a", "fail=set-power:"+string(api.CodeBMCRefused)) // so the round of the BIOS is never read back
		r.move("a", verbClean, cleanFailed, cleanWith(flashing("bmc=2.0", "bios=2.0")))
		r.breakFake("a", "")
		expect.Equal(t, "the firmware", r.firmwareOf("a"), "bios=1.0/2.0/2.0 bmc=1.0/2.0/2.0")
		r.move("a", verbClean, manageable, cleanWith(flashing("bmc=2.0", "bios=2.0")))
		expect.Equal(t, "the number of updates", len(r.changes("a")), 2)
	})
}

func TestAVersionFlashedByHandDoesNotPassForThatOfAFile(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serveFirmware()
		r.addFake("a")
		r.move("a", verbClean, cleanFailed, cleanWith(flashing("bios=1.0")))
		r.move("a", verbManage, manageable)
		r.flashByHand("a", "9.9")
		r.move("a", verbClean, manageable, cleanWith(flashing("bios=1.0")))
		expect.Text(t, r.firmwareOf("a"), "/1.0/1.0 bmc")
	})
}

func TestService(t *testing.T) {
	withRig(t, func(r *rig) {
		r.serveFirmware()
		r.addFake("a")
		r.move("a", verbClean, manageable, cleanWith(applyRAID(mirrorOfTwo)))
		r.move("a", verbAdopt, active)
		for says, step := range map[string]string{
			`no service step "raid.delete_configuration"`: deleteRAID,
			`no service step "deploy.erase_devices"`:      stepOf("deploy.erase_devices", ""),
			"404":                                         flashing("bios=missing"),
		} {
			expect.Text(t, r.move("a", verbService, serviceFailed, serviceWith(noSMT, step)).text("last_error"), says)
			expect.Equal(t, "the last error", r.move("a", verbAbort, active).text("last_error"), "")
		}
		expect.Equal(t, "the number of changes", len(r.changes("a")), 1)

		r.breakFake("a", "hang=change")
		r.check(r.ask("a", verbService, serviceWith(noSMT)), http.StatusAccepted)
		expect.Equal(t, "the state", r.stateOf("a"), serviceWait)
		expect.Text(t, r.move("a", verbAbort, serviceFailed).text("last_error"), "aborted")
		r.breakFake("a", "")
		expect.Text(t, r.biosOf("a"), "LogicalProc=Enabled")

		n := r.move("a", verbService, active, serviceWith(noSMT, flashing("bios=2.0")))
		expect.Equal(t, "the last error and the power", n.text("last_error")+n.text("power_state"), "power on")
		expect.Text(t, r.biosOf("a"), "LogicalProc=Disabled")
		expect.Text(t, r.firmwareOf("a"), "bios=1.0/2.0/2.0")
	})
}
