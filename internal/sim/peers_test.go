//go:build peers

package sim_test

import (
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func TestPeerSampleImageSuitsOtherTools(t *testing.T) {
	file := filepath.Join(t.TempDir(), "sample.raw")
	expect.NoError(t, sim.SampleImage(file, 16<<20))
	if out := testtool.Run(t, "sgdisk", "--verify", "--print", file); !strings.Contains(out, "No problems found") || !strings.Contains(out, "EF00") {
		t.Error(out)
	}
	expect.Text(t, testtool.Run(t, "mtype", "-i", file+"@@1M", "::/EFI/BOOT/BOOTX64.EFI"), "placeholder")
}

// peerISO is by HTTPS, since OpenBMC takes no HTTP.
const peerISO = "https://127.0.0.1:1/boot.iso"

// wantDriven checks what each client is asked to leave behind.
func wantDriven(t *testing.T, h *sim.Host, iso string) {
	t.Helper()
	expect.Equal(t, "media", h.Media(), iso)
	expect.Equal(t, "power", h.Power(), api.PowerOn)
	expect.Equal(t, "open sessions", h.Counters().OpenSessions, 0)
}

func systemPath(t *testing.T, h *sim.Host) string {
	id, err := connect(t, h).Identify(t.Context())
	expect.NoError(t, err)
	h.ExpireSessions()
	return id.System
}

// Of the other profiles, Dell's and AMI's want the override on a settings object, which redfishtool does not know.
func TestPeerRedfishtoolDrivesTheBMC(t *testing.T) {
	for profile, drive := range map[sim.Profile]string{
		"": "1/VirtualMedia/CD", "supermicro": "1/VirtualMedia/VirtualMedia1", "openbmc": "bmc/VirtualMedia/Slot_2", "cisco": "CIMC/VirtualMedia/3",
	} {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			h := startRack(t, sim.Config{Profile: profile}).Hosts[0]
			tool := func(auth string, args ...string) string {
				return testtool.Run(t, "redfishtool", append([]string{
					"-r", strings.TrimPrefix(h.URL, "https://"), "-S", "Always", "-u", sim.Username, "-p", h.Login().Password.Reveal(), "-A", auth,
				}, args...)...)
			}
			id := path.Base(systemPath(t, h))
			expect.Text(t, tool("Basic", "Systems", "-I", id, "get"), h.Hardware().System.Serial)
			tool("Basic", "raw", "POST", "/redfish/v1/Managers/"+drive+"/Actions/VirtualMedia.InsertMedia", "-d", `{"Image":"`+peerISO+`"}`)
			tool("Session", "Systems", "-I", id, "setBootOverride", "Continuous", "Hdd")
			tool("Basic", "Systems", "-I", id, "reset", "On")
			expect.Equal(t, "boot device", h.Override().Device, drivers.DeviceDisk)
			wantDriven(t, h, peerISO)
		})
	}
}

// This inserts media only where the first CD drive boots. Debian's sushy has no ETag that AMI's settings object takes.
func TestPeerSushyDrivesTheBMC(t *testing.T) {
	for profile, iso := range map[sim.Profile]string{"": peerISO, "supermicro": peerISO, "hpe": "", "lenovo": "", "openbmc": "", "cisco": "", "dell": ""} {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			h := startRack(t, sim.Config{Profile: profile, PlainHTTP: true}).Hosts[0]
			out := testtool.Run(t, "/usr/bin/python3", "testdata/drive_with_sushy.py", h.URL, sim.Username, h.Login().Password.Reveal(), systemPath(t, h), iso)
			field := "serial "
			if profile == "dell" { // the service tag
				field = "sku "
			}
			if !strings.Contains(out, field+h.Hardware().System.Serial+" ") || !strings.Contains(out, "power Off") || !strings.Contains(out, "boot Hdd") {
				t.Error(out)
			}
			wantDriven(t, h, iso)
		})
	}
}

// sushy does not know that Supermicro takes a PATCH on Bios itself, where
// AMI's settings object is, or how to assert presence on Lenovo, so those three are only read.
func TestPeerSushyReadsAndSetsTheBIOS(t *testing.T) {
	for profile, c := range map[sim.Profile]struct{ name, current, value, registry string }{
		"":           {"Sriov", "Disabled", "Enabled", "['Disabled', 'Enabled']"},
		"dell":       {"LogicalProc", "Enabled", "Disabled", "['Enabled', 'Disabled']"},
		"hpe":        {"Sriov", "Disabled", "Enabled", "['Disabled', 'Enabled']"},
		"lenovo":     {"DevicesandIOPorts_SRIOV", "Disabled", "", "['Disabled', 'Enabled']"},
		"supermicro": {"SR_IOVSupport_0047", "Disabled", "", "['0', '1']"},
		"openbmc":    {"TPM", "Enabled", "Disabled", "['Enabled', 'Disabled']"},
		"ami":        {"SR_IOVSupport", "Disabled", "", "['Disabled', 'Enabled']"},
		"cisco":      {"SrIov", "Disabled", "Enabled", "['Disabled', 'Enabled']"},
	} {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			h := startRack(t, sim.Config{Profile: profile, PlainHTTP: true}).Hosts[0]
			out := testtool.Run(t, "/usr/bin/python3", "testdata/bios_with_sushy.py", h.URL, sim.Username, h.Login().Password.Reveal(), h.SystemPath(), c.name, c.value)
			expect.Text(t, out, "current "+c.current, "registry Enumeration "+c.registry, "secure boot False Disabled UserMode")
			if c.value != "" {
				expect.Text(t, out, "pending "+c.value)
				expect.NoError(t, h.SetPower(api.PowerOn))
				expect.Eventually(t, "the new settings", func() bool { return h.BIOSSetting(c.name) == c.value && h.SecureBoot() })
			}
		})
	}
}
