package ironic

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestEachJobRunsOnceFromEveryStateAcrossRestartsAndLocks(t *testing.T) {
	idle := map[string]string{"inspect": "inspect", "deploy": "active", "undeploy": "", "metadata": "erase_devices_metadata", "full": "erase_devices"}
	redeploy := map[string]string{"deploy": "rebuild", "undeploy": "deleted", "full": "deleted,erase_devices"}
	midway := map[string]string{"deploy": "deleted,active", "undeploy": "deleted", "full": "deleted,erase_devices"}
	for state, works := range map[string]map[string]string{
		"enroll": idle, "manageable": idle, "available": idle, "clean failed": idle, "inspect failed": idle,
		"active": redeploy, "deploy failed": redeploy, "error": redeploy, "wait call-back": midway, "rescue": midway,
	} {
		for work, want := range works {
			t.Run(state+"/"+work, func(t *testing.T) {
				m := newMock(t, "available")
				if works["undeploy"] != "" {
					wantCode(t, m.run(t, nil, "deploy", "earlier"), "")
				}
				m.with(func(n object) { n["provision_state"], m.did, m.locked = state, nil, 3 })
				wantCode(t, m.run(t, nil, work, "job"), "")
				wantCode(t, m.run(t, nil, work, "job"), "")
				m.wantDid(t, want)
			})
		}
	}
}

func TestOthersNodesAreLeftAlone(t *testing.T) {
	for _, found := range [][2]string{{"active", ""}, {"active", "theirs"}, {"available", "theirs"}, {"wait call-back", ""}, {"error", ""}, {"servicing", ""}} {
		m := newMock(t, found[0])
		m.with(func(n object) { n["instance_uuid"], n["power_state"] = found[1], "power on" })
		for _, work := range []string{"inspect", "deploy", "undeploy", "full"} {
			wantCode(t, m.run(t, nil, work, "job"), api.CodeInUse)
		}
		h := m.open(t)
		wantCode(t, h.SetPower(t.Context(), api.PowerOff), api.CodeInUse)
		wantCode(t, h.Leave(t.Context()), "")
		expect.Equal(t, fmt.Sprint(found, ": writes"), m.writes, 0)
	}
}

func TestAdoptionCoversOneInstance(t *testing.T) {
	for _, instance := range []string{"", "first"} {
		m := newMock(t, "active")
		m.with(func(n object) { n["instance_uuid"] = instance })
		h := openAt(t, New(), m.address(), drivers.Target{Adopted: true})
		id, err := h.Identify(t.Context())
		wantCode(t, err, "")
		if id.Address != "" {
			h = openAt(t, New(), id.Address, drivers.Target{Adopted: true})
		}
		wantCode(t, m.run(t, h, "deploy", "1"), api.CodeInUse)
		m.with(func(n object) { n["instance_uuid"] = "second" })
		wantCode(t, m.run(t, h, "undeploy", "2"), api.CodeInUse)
		expect.Equal(t, "writes", m.writes, 0)
		m.with(func(n object) { n["instance_uuid"] = instance })
		wantCode(t, m.run(t, h, "undeploy", "3"), "")
		m.with(func(n object) { n["instance_uuid"], n["provision_state"] = instance, "active" })
		wantCode(t, m.run(t, h, "undeploy", "4"), api.CodeInUse)
		m.wantDid(t, "deleted")
	}
}

func TestLeaveGivesBackAllButDirtyDisks(t *testing.T) {
	for works, state := range map[string]string{
		"inspect": "available", "deploy": "active", "deploy undeploy": "manageable", "deploy undeploy metadata": "available",
	} {
		for _, automated := range []any{nil, true, false} {
			m := newMock(t, "available")
			m.with(func(n object) { n["automated_clean"] = automated })
			for work := range strings.FieldsSeq(works) {
				wantCode(t, m.run(t, nil, work, "job"), "")
			}
			wantCode(t, m.open(t).Leave(t.Context()), "")
			m.with(func(n object) {
				if n["provision_state"] != state || n["automated_clean"] != automated || fmt.Sprint(n["extra"]) != "map[rack:r1]" ||
					strings.Contains(fmt.Sprint(m.did), "automated") {
					t.Errorf("after %s Ironic did %v and the node is %v", works, m.did, n)
				}
			})
		}
	}
}

func TestFailureIsReportedWithoutSecretsAndCanBeRetried(t *testing.T) {
	for work, state := range map[string]string{"deploy": "available", "full": "available", "inspect": "manageable", "metadata": "enroll"} {
		m := newMock(t, state)
		m.with(func(n object) {
			n["driver_info"], n["instance_info"] = object{"ipmi_password": "hunter22"}, object{"image_source": deployment.ImageURL}
			m.fail = "disk on fire\x1b[2J at " + deployment.ImageURL + " with 5be1c0ffee42 and hunter22"
		})
		for range 2 {
			err := m.run(t, nil, work, "first")
			wantCode(t, err, api.CodeBMCRefused)
			if text := err.Error(); !strings.Contains(text, "disk on fire") || strings.Contains(text, "c0ffee") || strings.Contains(text, "hunter") || strings.Contains(text, "\x1b") {
				t.Errorf("%s: %q", work, text)
			}
		}
		wantCode(t, m.run(t, nil, work, "second"), "")
	}
}

func TestOnlyAnEraseThatRanCounts(t *testing.T) {
	t.Run("a failure that someone moved on", func(t *testing.T) {
		m := newMock(t, "manageable")
		m.fail = "broken"
		wantCode(t, m.run(t, nil, "full", "job"), api.CodeBMCRefused)
		m.with(func(n object) { n["provision_state"], n["maintenance"] = "manageable", false })
		wantCode(t, m.run(t, nil, "full", "job"), api.CodeBMCRefused)
		m.with(func(n object) { n["last_error"], n["driver_internal_info"] = nil, object{"clean_steps": []object{{}}} })
		wantCode(t, m.run(t, nil, "full", "job"), api.CodeBMCRefused)
	})
	t.Run("someone else's change after a lock", func(t *testing.T) {
		m := newMock(t, "manageable")
		m.hook = func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPut {
				m.hook, m.locked, m.nodes[nodeID]["provision_updated_at"] = nil, 2, "theirs"
			}
			return false
		}
		wantCode(t, m.run(t, m.open(t), "full", "job"), "")
		m.wantDid(t, "erase_devices")
	})
	t.Run("a request that was lost", func(t *testing.T) {
		m := newMock(t, "manageable")
		m.hook = func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPut {
				m.hook = nil
				w.WriteHeader(http.StatusBadGateway)
			}
			return m.hook == nil
		}
		wantCode(t, m.run(t, nil, "full", "job"), api.CodeBMCUnreachable)
		wantCode(t, m.run(t, nil, "full", "job"), "")
		m.wantDid(t, "erase_devices")
	})
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("someone else's change after a lost request, restart ", restart), func(t *testing.T) {
			m := newMock(t, "manageable")
			m.hook = func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodPut {
					m.hook, m.nodes[nodeID]["provision_updated_at"] = nil, "theirs"
					w.WriteHeader(http.StatusBadGateway)
				}
				return m.hook == nil
			}
			h := m.open(t)
			wantCode(t, m.run(t, h, "full", "job"), api.CodeBMCUnreachable)
			if restart {
				h = m.open(t)
			}
			wantCode(t, m.run(t, h, "full", "job"), "")
			m.wantDid(t, "erase_devices")
		})
	}
	t.Run("the operator's maintenance", func(t *testing.T) {
		m := newMock(t, "manageable")
		m.with(func(n object) { n["maintenance"] = true })
		wantCode(t, m.run(t, nil, "full", "job"), api.CodeWrongState)
	})
}

func TestOnlyIronicCanSayThatANodeIsGone(t *testing.T) {
	m := newMock(t, "active")
	h := m.open(t)
	m.with(func(object) { clear(m.nodes) })
	wantCode(t, m.run(t, h, "undeploy", "job"), "")
	wantCode(t, h.Leave(t.Context()), "")
	wantCode(t, m.run(t, h, "full", "job"), api.CodeGone)

	m.with(func(object) {
		m.hook = func(w http.ResponseWriter, r *http.Request) bool { http.NotFound(w, r); return true }
	})
	wantCode(t, m.run(t, h, "undeploy", "job"), api.CodeBMCUnreachable)
	wantCode(t, m.open(t).Leave(t.Context()), api.CodeBMCUnreachable)
}

func TestDeployWithAnotherFormOfConfigDrive(t *testing.T) {
	m, d := newMock(t, "available"), deployment
	d.FirstBoot = api.FirstBoot{ConfigDrive: api.ConfigDriveNoCloud}
	_, err := m.open(t).Deploy(t.Context(), "job", d)
	wantCode(t, err, api.CodeUnsupported)
	d.FirstBoot.ConfigDrive = api.ConfigDriveNone
	_, err = m.open(t).Deploy(t.Context(), "job", d)
	wantCode(t, err, "")
	m.with(func(n object) {
		if m.drive != "" || n["automated_clean"] != false {
			t.Errorf("the drive is %.20q, and automated cleaning %v", m.drive, n["automated_clean"])
		}
	})
}

func TestDeployPassesTheDeployment(t *testing.T) {
	m := newMock(t, "available")
	m.with(func(n object) { n["instance_info"] = object{"traits": "kept", "image_checksum": "stale"} })
	d := deployment
	d.RootDisk = api.DiskHints{DevicePath: "/dev/disk/by-path/pci-1", ModelContains: "Evo", MinSizeGiB: 100, Rotational: new(false)}
	d.FirstBoot.UserData = []byte("\x1f\x8b\xff not text")
	d.FirstBoot.VendorData = []byte("#cloud-config")
	_, err := m.open(t).Deploy(t.Context(), "job", d)
	wantCode(t, err, "")

	var want object
	_ = json.Unmarshal(fmt.Appendf(nil, `{"traits":"kept","image_source":%q,"image_os_hash_algo":"sha256","image_os_hash_value":%q,
		"root_device":{"by_path":"s== /dev/disk/by-path/pci-1","model":"<in> Evo","size":">= 100","rotational":false}}`, d.ImageURL, d.Checksum[7:]), &want)
	m.with(func(n object) {
		expect.Equal(t, "instance_info", fmt.Sprint(n["instance_info"]), fmt.Sprint(want))
	})
	packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(m.drive)))
	wantCode(t, err, "")
	if iso, _ := io.ReadAll(packed); !bytes.Contains(iso, d.FirstBoot.UserData) || !bytes.Contains(iso, []byte(`"uuid":"i-1"`)) {
		t.Error("the config drive lacks the user data or the instance id")
	} else if !bytes.Contains(iso, []byte(`{"cloud-init":"#cloud-config"}`)) {
		t.Error("the config drive lacks the vendor data")
	}

	m.with(func(object) { m.newest = hintsVersion - 1; m.add(nodeID, "available"); clear(m.pending) })
	_, err = m.open(t).Deploy(t.Context(), "job", d)
	wantCode(t, err, api.CodeUnsupported)
	d.ImageURL = "file:///image"
	_, err = m.open(t).Deploy(t.Context(), "job", d)
	wantCode(t, err, api.CodeInvalid)
}
