package e2e

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

const newVersion = "9.9"

// changedSettings has an attribute of each vendor's BIOS, and the value that the tests' profile gives it by its portable name.
var changedSettings = map[sim.Profile][2]string{
	"": {"TpmVisibility", "Hidden"}, "dell": {"TpmSecurity", "Off"}, "hpe": {"TpmVisibility", "Hidden"}, "lenovo": {"Processors_HyperThreading", "Disabled"},
	"supermicro": {"SecurityDeviceSupport_005B", "Disable"}, "openbmc": {"TPM", "Disabled"}, "ami": {"SecurityDeviceSupport", "Disable"}, "cisco": {"TPMControl", "Disabled"},
}

// conformSite is a site with one machine that has a RAID controller, and a server of firmware files.
type conformSite struct {
	*site
	vendor  sim.Profile
	machine *sim.Host
	files   string
	// writes counts the requests to the BMC that can change something, other than a session.
	writes atomic.Int32
	// fetching, if it is set, sees each request for a firmware file.
	fetching func(*http.Request)
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && !strings.Contains(r.URL.Path, "/Sessions")
}

func firmwareFor(part sim.Part) []byte { return sim.FirmwareFile(part, newVersion, 4096) }

func startConformSite(t *testing.T, rack sim.Config, flags ...string) *conformSite {
	t.Helper()
	rack.RAID = cmp.Or(rack.RAID, raid.Usual)
	s := &conformSite{site: startSite(t, rack, flags...), vendor: rack.Profile}
	s.machine = s.rack.Hosts[0]
	s.machine.Observe(func(r *http.Request) {
		if isWrite(r) {
			s.writes.Add(1)
		}
	})
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.fetching != nil {
			s.fetching(r)
		}
		_, _ = w.Write(firmwareFor(sim.Part(strings.TrimSuffix(path.Base(r.URL.Path), ".bin"))))
	}))
	t.Cleanup(files.Close)
	s.files = files.URL
	return s
}

func vendorName(p sim.Profile) string { return cmp.Or(string(p), "standard") }

// These are the flags of a profile.
var secureBootOn, oneMirror = []string{"--secure-boot", "on"}, []string{"--volume", "level=1,name=os"}

func (s *conformSite) settings() []string {
	switch s.vendor {
	case "lenovo": // which has no switch for its TPM
		return []string{"--bios", "smt=off", "--bios", "sriov=on"}
	case "openbmc":
		return []string{"--bios", "tpm=off", "--bios", "UartBaudRate=57600"}
	}
	return []string{"--bios", "tpm=off", "--bios", "sriov=on"}
}

func (s *conformSite) firmware(part sim.Part) []string {
	return []string{"--firmware", fmt.Sprintf("%s=%s,url=%s/%[1]s.bin,checksum=sha256:%[4]x", part, newVersion, s.files, sha256.Sum256(firmwareFor(part)))}
}

func (s *conformSite) everything() []string {
	return slices.Concat(s.settings(), secureBootOn, oneMirror, s.firmware(sim.PartBMC), s.firmware(sim.PartBIOS))
}

func (s *conformSite) enrol(inspect api.InspectMode) {
	s.t.Helper()
	s.ctl(s.add(s.machine, "--mac", s.machine.MAC, "--inspect", string(inspect))...)
}

// declare gives the host a profile with these flags.
func (s *conformSite) declare(flags ...[]string) {
	s.t.Helper()
	s.ctl(append([]string{"profile", "add", "wanted"}, slices.Concat(flags...)...)...)
	s.ctl(s.verb("set", "--profile", "wanted")...)
}

// verb returns the arguments of a command about the host.
func (s *conformSite) verb(verb string, more ...string) []string {
	return append([]string{"host", verb, s.machine.Name}, more...)
}

func (s *conformSite) conform(more ...string) []string {
	return s.verb("conform", append(more, "--yes", "--wait-timeout", patience.String())...)
}

func (s *conformSite) plan(more ...string) (plan api.ConformPlan) {
	s.t.Helper()
	check(s.t, json.Unmarshal([]byte(s.ctl(s.verb("conform", append(more, "--dry-run", "-o", "json")...)...)), &plan))
	return plan
}

// conformAsPlanned conforms the host, which must start as often as its plan said.
func (s *conformSite) conformAsPlanned(more ...string) api.ConformPlan {
	s.t.Helper()
	plan, before := s.plan(more...), s.machine.Counters().POSTs
	s.ctl(s.conform(more...)...)
	if starts := s.machine.Counters().POSTs - before; starts != plan.Reboots {
		s.t.Errorf("the machine started %d times, and the plan was %+v", starts, plan)
	}
	return plan
}

func (s *conformSite) breakBMC(f sim.BMCFaults) {
	s.t.Helper()
	s.fault(s.machine, sim.Faults{BMC: f})
}

func (s *conformSite) awaitStep(step string) {
	s.t.Helper()
	eventually(s.t, "the host is at "+step, func() bool { return s.host(s.machine.Name).Status.Step == step })
}

func (s *conformSite) volumes() []raid.Volume { return must(s.machine.RAID())(s.t).Volumes }

// hardware is what the tests' profiles change, as the simulator has it.
type hardware struct {
	setting, bmc, bios, levels string
	secureBoot                 bool
}

func (s *conformSite) hardware() hardware {
	h := s.machine
	now := hardware{
		setting: h.BIOSSetting(changedSettings[s.vendor][0]), secureBoot: h.SecureBoot(),
		bmc: h.FirmwareVersion(sim.PartBMC), bios: h.FirmwareVersion(sim.PartBIOS),
	}
	for _, v := range s.volumes() {
		now.levels += string(v.Level)
	}
	return now
}

func (s *conformSite) wantHardware(want hardware) {
	s.t.Helper()
	if got := s.hardware(); got != want {
		s.t.Errorf("the machine has %+v, want %+v", got, want)
	}
}

// wantEverything checks the machine itself, and then that hostd agrees.
func (s *conformSite) wantEverything() {
	s.t.Helper()
	s.wantHardware(hardware{setting: changedSettings[s.vendor][1], bmc: newVersion, bios: newVersion, levels: "1", secureBoot: true})
	s.wantNoDrift()
}

func (s *conformSite) wantNoDrift() {
	s.t.Helper()
	var drift api.Drift
	check(s.t, json.Unmarshal([]byte(s.ctl(s.verb("drift", "-o", "json")...)), &drift))
	if got := s.machine.Counters(); drift.State != api.Conforms || len(drift.Items) > 0 || got.DisturbedFlashes+got.FailedLogins > 0 {
		s.t.Errorf("want no drift, no disturbed update and no failed login; got %+v and %+v", drift, got)
	}
}

// withoutWrites runs something that must neither write to the BMC nor start the machine.
func (s *conformSite) withoutWrites(run func()) {
	s.t.Helper()
	writes, starts := s.writes.Load(), s.machine.Counters().POSTs
	run()
	if writes, starts = s.writes.Load()-writes, s.machine.Counters().POSTs-starts; writes > 0 || starts > 0 {
		s.t.Errorf("%d writes and %d starts, want none", writes, starts)
	}
}

func (s *conformSite) provisionVolume() {
	s.t.Helper()
	s.ctl(s.provision(s.machine, "--wait")...)
	if !s.holdsImage(s.volumes()[0].File) {
		s.t.Error("the volume does not hold the image")
	}
	eventually(s.t, "the OS boots", func() bool { return s.machine.Counters().DiskBoots > 0 })
}

func TestConformOnEveryVendor(t *testing.T) {
	t.Parallel()
	for _, vendor := range append(sim.Profiles(), "") {
		t.Run(vendorName(vendor), func(t *testing.T) {
			t.Parallel()
			s := startConformSite(t, sim.Config{Profile: vendor})
			s.enrol(api.InspectAgent)
			s.declare(s.everything())
			s.expect(1, "", s.verb("drift")...)

			plan := s.conformAsPlanned()
			s.wantEverything()
			rounds := map[api.Area]int{}
			for _, change := range plan.Changes {
				rounds[change.Area] = change.Round
			}
			stagesVolumes := vendor == "" || vendor == "dell"
			if rounds[api.AreaSecureBoot] != rounds[api.AreaBIOS] || (rounds[api.AreaRAID] == rounds[api.AreaBIOS]) != stagesVolumes {
				t.Errorf("the rounds are %v", rounds)
			}
			// One start is for the BIOS's update, one for the settings and one for the agent.
			if flashes := s.machine.Counters().Flashes; plan.Reboots != 3 || flashes != 2 {
				t.Errorf("%d starts and %d updates, want 3 and 2", plan.Reboots, flashes)
			}

			s.withoutWrites(func() { s.expect(0, "nothing to change", s.conform()...) })
			s.provisionVolume()
		})
	}
}

func TestConformOnEveryKindOfController(t *testing.T) {
	t.Parallel()
	stripe := raid.Layout{Volumes: []raid.Spec{{Name: "old", Level: api.RAID0, Drives: []int{0, 1}}}}
	for name, c := range map[string]struct {
		vendor sim.Profile
		kind   raid.Kind
		layout raid.Layout
	}{
		"boss":                         {vendor: "dell", kind: raid.BOSS},
		"boss with another volume F16": {"dell", raid.BOSS, stripe},
		"old-idrac F15":                {"dell", raid.OldIDRAC, stripe},
		"perc with unready drives F17": {"dell", raid.Usual, raid.Layout{Uses: map[int]raid.Use{0: raid.Direct, 1: raid.Direct, 2: raid.Direct, 3: raid.Direct}}},
		"sr":                           {"hpe", raid.SR, stripe},
		"ns204i F23":                   {vendor: "hpe", kind: raid.NS204i},
		"lenovo with another volume":   {"lenovo", raid.Usual, stripe},
		"standard with another volume": {"", raid.Usual, stripe},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startConformSite(t, sim.Config{Profile: c.vendor, RAID: c.kind})
			if c.kind != raid.NS204i {
				check(t, s.machine.SetRAID(c.layout))
			}
			s.enrol(api.InspectAgent)
			s.declare(s.settings(), oneMirror)
			want, before := s.hardware(), s.volumes()
			want.setting, want.levels = changedSettings[c.vendor][1], "1"

			plan := s.conformAsPlanned()
			s.wantHardware(want)
			s.wantNoDrift()
			if len(c.layout.Volumes) > 0 && !slices.ContainsFunc(plan.Loses, func(loss api.DataLoss) bool { return loss.Volume != nil }) {
				t.Errorf("the plan did not name the old volume: %+v", plan)
			}
			if c.kind == raid.NS204i && s.volumes()[0].WWN != before[0].WWN {
				t.Error("the fixed mirror is another")
			}
			s.provisionVolume()
		})
	}
}

func TestF25OneConformResetsTheControllerAndMakesTheVolume(t *testing.T) {
	t.Parallel()
	s := startConformSite(t, sim.Config{Profile: "dell", RAID: raid.BOSS})
	var f sim.BMCFaults
	f.RAIDNeedsReset = true
	s.breakBMC(f)
	s.enrol(api.InspectNone)
	s.declare(oneMirror)
	s.ctl(s.conform()...)
	s.wantNoDrift()
	if got := s.hardware().levels; got != "1" || s.machine.Faults().BMC.RAIDNeedsReset {
		t.Errorf("the volumes have the levels %q, or the controller was not reset", got)
	}
}

func TestConformOfAProvisionedHost(t *testing.T) {
	t.Parallel()
	for _, vendor := range []sim.Profile{"dell", "hpe"} {
		t.Run(vendorName(vendor), func(t *testing.T) {
			t.Parallel()
			s := startConformSite(t, sim.Config{Profile: vendor})
			check(t, s.machine.SetRAID(raid.Layout{Volumes: []raid.Spec{{Level: api.RAID1, Drives: []int{0, 1}}}}))
			s.enrol(api.InspectNone)
			s.provisionVolume()
			s.declare(s.everything())
			s.withoutWrites(func() { s.expect(1, "--allow-reboot", s.conform()...) })

			before := s.machine.Counters()
			plan := s.conformAsPlanned("--allow-reboot")
			s.wantEverything()
			eventually(t, "each start has booted the OS", func() bool { return s.machine.Counters().DiskBoots == before.DiskBoots+plan.Reboots })
			got, status := s.machine.Counters(), s.host(s.machine.Name).Status
			if got.AgentBoots != before.AgentBoots || !s.holdsImage(s.volumes()[0].File) || status.State != api.StateProvisioned || s.machine.Power() != api.PowerOn {
				t.Errorf("want the OS whole and running, got %+v and %+v", got, status)
			}
		})
	}
}
