package ironic

import (
	"net/http"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func leased(t *testing.T, state string, automatedClean any) *mock {
	m := newMock(t, state)
	m.with(func(n object) { m.lessee, n["automated_clean"] = true, automatedClean })
	return m
}

func TestLesseeDoesEverythingOnceCleaningIsOff(t *testing.T) {
	m := leased(t, "available", false)
	h := m.open(t)
	for _, work := range []string{"inspect", "deploy", "undeploy", "metadata"} {
		expect.NoError(t, m.run(t, h, work, "job"))
	}
	expect.NoError(t, h.SetPower(t.Context(), api.PowerOff))
	expect.NoError(t, m.open(t).Leave(t.Context()))
	m.wantDid(t, "inspect,active,deleted,erase_devices_metadata")
	m.with(func(n object) { expect.Equal(t, "the record", n["extra"].(object)["hostd"], nil) })
}

func TestLesseeLetsIronicCleanOnlyWhatIsGivenUp(t *testing.T) {
	m := leased(t, "available", nil)
	expect.NoError(t, m.run(t, nil, "deploy", "1"))
	expect.Code(t, m.run(t, nil, "undeploy", "2"), api.CodeForbidden, "--no-automated-clean "+nodeID)
	m.wantDid(t, "active")
	expect.NoError(t, m.run(t, m.open(t), "metadata", "3"))
	expect.NoError(t, m.run(t, nil, "deploy", "4"))
	m.wantDid(t, "active,deleted,automated cleaning,erase_devices_metadata,automated cleaning,active")
	expect.NoError(t, m.open(t).Leave(t.Context()))

	// Nothing says what the disks of a node that was never offered hold.
	m = leased(t, "manageable", nil)
	expect.Code(t, m.run(t, nil, "deploy", "1"), api.CodeForbidden, "would wipe")
	m.wantDid(t, "")
}

func TestLesseeStopsADeployOnlyByAWipe(t *testing.T) {
	m := leased(t, "available", nil)
	expect.NoError(t, m.run(t, nil, "deploy", "1"))
	m.with(func(n object) { n["provision_state"], n["target_provision_state"] = "wait call-back", "active" })
	wantCode(t, m.run(t, nil, "undeploy", "2"), api.CodeForbidden)
	expect.NoError(t, m.run(t, m.open(t), "metadata", "3"))
	m.wantDid(t, "active,deleted,automated cleaning,erase_devices_metadata")
}

func TestLeaveKeepsWhatAnAdministratorTurnedOff(t *testing.T) {
	for _, state := range []string{"available", "manageable"} {
		m := leased(t, state, nil)
		expect.NoError(t, m.run(t, nil, "inspect", "1"))
		m.with(func(n object) { n["provision_state"] = state })
		if err := m.run(t, nil, "deploy", "2"); state == "manageable" {
			wantCode(t, err, api.CodeForbidden)
		}
		m.with(func(n object) { n["automated_clean"] = false })
		expect.NoError(t, m.open(t).Leave(t.Context()))
		m.with(func(n object) { expect.Equal(t, "automated_clean", n["automated_clean"], any(false)) })
	}
}

func TestLesseeSeesAFailureWithoutItsReason(t *testing.T) {
	for _, work := range []string{"inspect", "full"} {
		m := leased(t, "manageable", false)
		m.with(func(object) { m.fail = "broken" })
		expect.Code(t, m.run(t, nil, work, "job"), api.CodeBMCRefused, "failed", "hides the reason")
	}
}

func TestLesseeDoesNotCountAFailedWipeThatSomeoneHasMovedOn(t *testing.T) {
	m := leased(t, "manageable", false)
	m.with(func(object) { m.fail = "broken" })
	h := m.open(t)
	wantCode(t, m.run(t, h, "metadata", "job"), api.CodeBMCRefused)
	m.with(func(n object) { n["provision_state"], n["provision_updated_at"] = "manageable", "later" })
	expect.NoError(t, m.run(t, h, "metadata", "job"))
	m.wantDid(t, "erase_devices_metadata,erase_devices_metadata")
}

func TestConductorThatRestartsIsWaitedFor(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusNotFound} {
		m := newMock(t, "available")
		expect.NoError(t, m.run(t, nil, "deploy", "1"))
		m.with(func(object) {
			m.hook = func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method != http.MethodGet {
					fault(w, status, "No valid host was found. Reason: No conductor service registered which supports driver ipmi.")
				}
				return r.Method != http.MethodGet
			}
		})
		wantCode(t, m.run(t, nil, "undeploy", "2"), api.CodeBMCBusy)
	}
}
