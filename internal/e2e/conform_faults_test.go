package e2e

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/redfish"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

// startByHand starts the machine as a person at the rack would, which makes whatever is staged.
func (s *conformSite) startByHand() {
	s.t.Helper()
	boots := s.machine.Counters().Boots
	check(s.t, s.machine.SetPower(api.PowerOff))
	check(s.t, s.machine.SetPower(api.PowerOn))
	eventually(s.t, "the POST ends", func() bool { return s.machine.Counters().Boots > boots })
}

func TestConformThatCannotBeDoneChangesNothing(t *testing.T) {
	t.Parallel()
	for says, flags := range map[string]func(*conformSite) []string{
		"did you mean LogicalProc": func(*conformSite) []string { return []string{"--bios", "LogicalPrc=Disabled"} },
		"raid":                     func(*conformSite) []string { return []string{"--volume", "level=6"} },
		"the firmware of BIOS": func(s *conformSite) []string {
			return []string{"--firmware", "BIOS=1,url=" + s.files + "/BIOS.bin,checksum=" + s.checksum}
		},
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			s := startConformSite(t, sim.Config{Profile: "dell"})
			s.enrol(api.InspectNone)
			s.declare(s.settings(), secureBootOn, oneMirror, s.firmware(sim.PartBMC), flags(s))
			s.withoutWrites(func() { s.expect(1, says, s.conform()...) })
		})
	}
}

func TestChangeThatIsAcceptedAndNotMadeFailsTheConform(t *testing.T) {
	t.Parallel()
	ignoreBIOS, ignoreRAID := sim.BMCFaults{BIOSFaults: bmc.BIOSFaults{IgnoreBIOS: true}}, sim.BMCFaults{RAIDFaults: bmc.RAIDFaults{RAIDIgnored: true}}
	failJobs := sim.BMCFaults{FailJobs: true}
	settings, mirror := (*conformSite).settings, func(*conformSite) []string { return oneMirror }
	newBIOS := func(s *conformSite) []string { return s.firmware(sim.PartBIOS) }
	for name, c := range map[string]struct {
		vendor sim.Profile
		faults sim.BMCFaults
		flags  func(*conformSite) []string
	}{
		"F5 settings that iDRAC drops": {"dell", ignoreBIOS, settings},
		"settings that iLO drops":      {"hpe", ignoreBIOS, settings},
		"a staged volume":              {"dell", ignoreRAID, mirror},
		"a volume made at once":        {"supermicro", ignoreRAID, mirror},
		"a failed BIOS job":            {"dell", failJobs, settings},
		"a failed RAID job":            {"", failJobs, mirror},
		"F27 an update with no task":   {"dell", failJobs, newBIOS},
		"F28 an update that stalls":    {"dell", sim.BMCFaults{FirmwareFaults: bmc.FirmwareFaults{FlashTimesOut: true}}, newBIOS},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startConformSite(t, sim.Config{Profile: c.vendor})
			s.enrol(api.InspectNone)
			s.declare(c.flags(s))
			before := s.hardware()
			s.breakBMC(c.faults)
			r := s.expect(1, "", s.conform()...)
			if failure := s.host(s.machine.Name).Status.Error; failure == nil || failure.Code != api.CodeChangeFailed || s.machine.Counters().POSTs > 2 {
				t.Fatalf("want ChangeFailed and no loop of starts, got %+v after %d:\n%s", failure, s.machine.Counters().POSTs, r.stderr)
			}
			s.wantHardware(before)

			s.breakBMC(sim.BMCFaults{})
			s.ctl(s.conform()...)
			s.wantNoDrift()
		})
	}
}

func TestAbortedConformLeavesNothingStaged(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		vendor sim.Profile
		flags  func(*conformSite) []string
	}{
		"settings and a volume": {"dell", func(s *conformSite) []string { return slices.Concat(s.settings(), secureBootOn, oneMirror) }},
		"firmware":              {"supermicro", func(s *conformSite) []string { return s.firmware(sim.PartBIOS) }},
		"settings behind a password": {"hpe", func(s *conformSite) []string {
			file := filepath.Join(s.t.TempDir(), "password")
			check(s.t, os.WriteFile(file, []byte("set-up"), 0o600))
			check(s.t, s.machine.ChangeBIOS(sim.BIOSChange{Password: new(api.Secret("set-up"))}))
			return slices.Concat(s.settings(), secureBootOn, []string{"--password-file", file})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startConformSite(t, sim.Config{Profile: c.vendor})
			s.enrol(api.InspectNone)
			s.declare(c.flags(s))
			before := s.hardware()
			s.breakBMC(sim.BMCFaults{Hang: bmc.CallPower})
			s.ctl(s.verb("conform", "--yes")...)
			s.awaitStep("start-machine")
			s.kill() // so that the driver remembers nothing
			s.start()
			s.ctl(s.verb("abort", "--yes", "--wait-timeout", patience.String())...)

			s.startByHand()
			s.wantHardware(before)
		})
	}
}

// stageVolume has the BMC make a volume of the last two drives at the next start, as a tenant with the vendor's tool can.
func (s *conformSite) stageVolume() {
	t, ctx := s.t, s.t.Context()
	m := must(redfish.New().Open(drivers.Target{Address: must(url.Parse(s.machine.BMC))(t), Login: s.machine.Login(), Trust: drivers.Trust{FirstContact: true}}))(t)
	defer m.Close(context.WithoutCancel(ctx))
	c := must(m.(drivers.RAIDReader).Controllers(ctx))(t)[0]
	change := must(m.(drivers.RAIDWriter).CreateVolume(ctx, c.ID, drivers.NewVolume{Level: api.RAID0, Drives: []string{c.Drives[2].ID, c.Drives[3].ID}}))(t)
	eventually(t, "the job is staged", func() bool { return must(m.(drivers.Follower).Follow(ctx, change))(t) == drivers.ChangeStaged })
}

func (s *conformSite) stageSetting() {
	setting := changedSettings[s.vendor]
	check(s.t, s.machine.ChangeBIOS(sim.BIOSChange{Attributes: map[string]string{setting[0]: setting[1]}, Staged: true}))
}

func TestConformMakesNoChangeThatSomeoneElseHasStaged(t *testing.T) {
	t.Parallel()
	for _, vendor := range []sim.Profile{"", "dell"} {
		for says, stage := range map[string]func(*conformSite){changedSettings[vendor][0]: (*conformSite).stageSetting, "the RAID volumes": (*conformSite).stageVolume} {
			t.Run(vendorName(vendor)+" "+says, func(t *testing.T) {
				t.Parallel()
				s := startConformSite(t, sim.Config{Profile: vendor, PlainHTTP: true})
				s.enrol(api.InspectNone)
				s.declare()
				stage(s)
				for _, flags := range [][]string{{"--bios", "smt=off"}, secureBootOn, oneMirror, s.firmware(sim.PartBIOS)} {
					s.ctl("profile", "delete", "wanted", "--force")
					s.declare(flags)
					s.withoutWrites(func() {
						s.expect(1, "someone else has staged a change of "+says, s.conform()...)
						// A client need not ask for the plan first.
						op := must(s.client.Hosts(home).Conform(t.Context(), s.machine.Name, api.Conform{AllowDataLoss: true}, api.Preconditions{}))(t)
						if op, _ = s.client.Wait(t.Context(), op.ID, nil); op.Error == nil || !strings.Contains(op.Error.Message, says) {
							t.Errorf("with %v the conform ended as %+v", flags, op)
						}
					})
				}
				s.startByHand()
				s.ctl(s.conform()...)
				s.wantNoDrift()
			})
		}
	}
}

func TestConformNamesASettingThatIsStagedAfterItsPlan(t *testing.T) {
	t.Parallel()
	s := startConformSite(t, sim.Config{})
	s.enrol(api.InspectNone)
	s.declare([]string{"--bios", "smt=off"})
	s.machine.Observe(func(r *http.Request) {
		if isWrite(r) { // the first is the boot override
			s.stageSetting()
		}
	})
	s.expect(1, "someone else has staged a change of TpmVisibility", s.conform()...)
	if s.startByHand(); s.hardware().setting != "Hidden" || s.machine.BIOSSetting("ProcHyperthreading") != "Enabled" {
		t.Error("the other's setting was taken back, or the conform's was staged")
	}
}

func TestDeleteDuringAFlashEndsByItsDeadlineAndCutsNoPower(t *testing.T) {
	t.Parallel()
	const deadline = 2 * time.Second
	for name, c := range map[string]struct {
		vendor sim.Profile
		part   sim.Part
		faults sim.BMCFaults
	}{
		"written at once":     {"hpe", sim.PartBIOS, sim.BMCFaults{HoldJobs: true}},
		"written in the POST": {"dell", sim.PartBIOS, sim.BMCFaults{HoldPOST: true}},
		// No task runs any more, and yet the update is not over.
		"before the BMC restarts": {"lenovo", sim.PartBMC, sim.BMCFaults{FirmwareFaults: bmc.FirmwareFaults{HoldRestart: bmc.RestartSoon}}},
		"while the BMC restarts":  {"supermicro", sim.PartBMC, sim.BMCFaults{FirmwareFaults: bmc.FirmwareFaults{HoldRestart: bmc.Restart401}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startConformSite(t, sim.Config{Profile: c.vendor})
			h := s.machine
			check(t, h.SetRAID(raid.Layout{Volumes: []raid.Spec{{Level: api.RAID1, Drives: []int{0, 1}}}}))
			s.enrol(api.InspectNone)
			s.provisionVolume()
			s.declare(s.firmware(c.part))
			s.breakBMC(c.faults)
			s.ctl(s.verb("conform", "--yes", "--allow-reboot")...)
			if c.faults.HoldPOST {
				s.awaitStep("read-back")
				s.breakBMC(sim.BMCFaults{HoldJobs: true})
			} else {
				s.awaitStep("wait-for-change")
				eventually(t, "the restart is held", func() bool { return h.RestartStage() == c.faults.HoldRestart })
			}
			before := h.Counters()

			s.expect(3, "a firmware update may be running", s.verb("delete", "--yes", "--wait", "--deadline", deadline.String())...)
			left := must(s.client.Tombstones(home).List(t.Context(), api.ListOptions{}))(t).Items[0].Status
			if !slices.ContainsFunc(left.Cleanup, func(step api.CleanupStep) bool {
				return step.Step == "power-off" && step.Outcome == api.OutcomeSkipped && strings.Contains(step.Reason, "firmware update")
			}) || left.RemovedAt.Sub(left.RequestedAt) > 2*deadline || left.Disks != api.DisksDirty {
				t.Errorf("the tombstone is %+v", left)
			}
			s.breakBMC(sim.BMCFaults{})
			if got := h.Counters(); got.PowerOffs != before.PowerOffs || got.DisturbedFlashes+got.Resets > 0 || h.Power() != api.PowerOn {
				t.Errorf("the update was disturbed: %+v", got)
			}
			if c.vendor != "hpe" { // whose new BIOS runs from the next start
				eventually(t, "the update ends well", func() bool { return h.FirmwareVersion(c.part) == newVersion })
			}
		})
	}
}
