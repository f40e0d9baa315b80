//go:build peers

package sim_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testtool"
)

func run(t *testing.T, tool string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testtool.Need(t, tool), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", tool, err, out)
	}
	return string(out)
}

func TestPeerSampleImageSuitsOtherTools(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sample.raw")
	must(t, sim.SampleImage(path, 16<<20))
	if out := run(t, "sgdisk", "--verify", "--print", path); !strings.Contains(out, "No problems found") || !strings.Contains(out, "EF00") {
		t.Error(out)
	}
	if out := run(t, "mtype", "-i", path+"@@1M", "::/EFI/BOOT/BOOTX64.EFI"); !strings.Contains(out, "placeholder") {
		t.Error(out)
	}
}

func TestPeerRedfishtoolDrivesTheBMC(t *testing.T) {
	h := startRack(t, sim.Config{}).Hosts[0]
	tool := func(auth string, args ...string) {
		run(t, "redfishtool", append([]string{
			"-r", strings.TrimPrefix(h.URL, "https://"), "-S", "Always", "-u", sim.Username, "-p", h.Login().Password.Reveal(), "-A", auth,
		}, args...)...)
	}
	tool("Session", "Systems", "-1", "setBootOverride", "Continuous", "Hdd")
	tool("Basic", "Systems", "-1", "reset", "On")
	equal(t, "boot device", h.Override().Device, drivers.DeviceDisk)
	equal(t, "power", h.Power(), api.PowerOn)
	equal(t, "logins", h.Counters().Logins, 1)
	equal(t, "open sessions", h.Counters().OpenSessions, 0)
}
