package explain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// run drives a host whose BMC does all that it is asked and whose agent never calls, until it stops.
func run(t *testing.T, each func(Facts)) {
	t.Helper()
	f := Facts{Now: time.Unix(1e9, 0), Env: statemachine.Env{
		Spec:   api.HostSpec{BMC: api.BMC{Address: "redfish://bmc"}, Inspect: api.InspectAgent},
		Driver: api.Capabilities{Power: true, Boot: api.BootByNetwork}, BootStage: api.BootFileFetched,
	}}
	var in statemachine.Input
	for !f.Life.Task.Halted {
		d, err := statemachine.Next(f.Life, f.Env, in, f.Now)
		if err != nil || (d.Step == "" && !d.Host.Task.Halted) {
			t.Fatalf("%v at %+v", err, d)
		}
		f.Life, in = d.Host, statemachine.Result{Run: d.Host.Run, Power: api.PowerOff}
		f.Host.Status = api.HostStatus{State: f.Life.State, Step: string(f.Life.Task.Step), Error: f.Life.Failure()}
		if d.Step == statemachine.StepWaitAgent {
			f.Host.Status.Boot = f.Env.BootStage
			each(f)
			f.Now, in = d.WakeAt, nil
			each(f)
		}
	}
	each(f)
}

func TestABootKeepsItsCauseAndGrowsWorse(t *testing.T) {
	var got []string
	run(t, func(f Facts) {
		e := Host(f)
		got = append(got, string(e.Severity))
		if e.Cause != api.CauseAgentNeverCalled || e.Boot != api.BootFileFetched || e.Deadline.IsZero() != f.Life.Task.Halted {
			t.Errorf("got %+v", e)
		}
	})
	if want := "[working warning warning warning blocked]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestATenantLearnsNoAddress(t *testing.T) {
	for _, code := range []api.Code{api.CodeBMCUnreachable, api.CodeBMCRefused, api.CodeCertificateChanged, api.CodeTimeout} {
		f := Facts{Confined: true, BootURL: "http://secret", AgentURL: "https://secret"}
		f.Host.Spec.BMC.Address = "ipmi://secret"
		f.Host.Status.Error = &api.Failure{Error: api.Error{Code: code, Message: "secret", FromBMC: true}, Step: string(statemachine.StepWaitAgent)}
		for _, f.Claim = range []*api.Claim{nil, {}} {
			e := Host(f)
			if words := fmt.Sprint(e.Summary, e.Details, e.Try); strings.Contains(words, "secret") || len(e.Try) == 0 {
				t.Errorf("%s: %s", code, words)
			}
		}
	}
}

func TestATenantInARescueIsSentToTheOperatorAndKeepsItsData(t *testing.T) {
	f := Facts{Confined: true, Claim: &api.Claim{}, Life: statemachine.Host{State: api.StateProvisioned, Rescue: statemachine.Rescue{ID: "a"}}}
	f.Host.Status = api.HostStatus{State: api.StateProvisioned, Claim: &api.Ref{Name: "web"}, Rescue: &api.RescueStatus{}, Error: &api.Failure{
		Error: api.Error{Code: api.CodeBMCRefused, FromBMC: true}, Step: string(statemachine.StepBootRescue),
	}}
	advice := fmt.Sprint(Host(f).Try)
	if !strings.Contains(advice, "operator") || !strings.Contains(advice, "claim unrescue") || strings.Contains(advice, "release") {
		t.Errorf("got %s", advice)
	}
}

func TestARefusedChangeIsNotBlamedOnAStuckBMC(t *testing.T) {
	for code, want := range map[api.Code]string{api.CodeBMCRefused: "host conform", api.CodeChecksumMismatch: "profile get compute"} {
		failure := &api.Failure{Error: api.Error{Code: code, FromBMC: code == api.CodeBMCRefused}, Step: string(statemachine.StepChangeSettings)}
		f := Facts{Life: statemachine.Host{State: api.StateAvailable, Error: failure}, Env: statemachine.Env{Driver: api.Capabilities{Reset: true}}}
		f.Host.Spec.Profile, f.Host.Status.Error = "compute", failure
		if advice := Host(f).Try; !strings.Contains(advice[0].Command, want) || strings.Contains(fmt.Sprint(advice), "bmc reset") {
			t.Errorf("%s: got %v", code, advice)
		}
	}
}

func TestAVolumeIsSuggestedOnlyIfTheAgentSawNoDisk(t *testing.T) {
	for _, code := range []api.Code{api.CodeNoRootDisk, api.CodeDiskFailed} {
		for _, disks := range [][]api.SeenDisk{nil, {{Disk: api.Disk{Name: "/dev/sda"}}}} {
			failure := &api.Failure{Error: api.Error{Code: code}}
			f := Facts{Life: statemachine.Host{State: api.StateQuarantined, Error: failure}, Env: statemachine.Env{Driver: api.Capabilities{RAID: true}}}
			// The host was never inspected, so its summary has no disk.
			f.Host.Status = api.HostStatus{State: api.StateQuarantined, Error: failure, Hardware: &api.Hardware{}, SeenDisks: &api.SeenDisks{Disks: disks}}
			if advice := fmt.Sprint(Host(f).Try); strings.Contains(advice, "host conform") != (len(disks) == 0) {
				t.Errorf("%s with %d disks: got %s", code, len(disks), advice)
			}
		}
	}
}
