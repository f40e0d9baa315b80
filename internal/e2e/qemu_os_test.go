//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestQEMUSlowLiveISO(t *testing.T) {
	t.Parallel()
	g := startGuest(t, sim.Config{Disks: []int64{1 << 30}})
	g.enrol("--inspect", "bmc")

	g.provision(g.publish("HOSTD_TEST_LIVE"), "--live-iso")
	// Until it has started in full, the OS ignores the power button.
	g.awaitConsole(`live OS is up from /dev/sr0(?s:.*)Reached target .*Multi-User System`)
	g.wantAgentBoots(0)
	if got := signaturesAt(t, g.Disks[0], []int64{0}); !slices.Equal(got, []string{"swap"}) {
		t.Fatalf("blkid finds %q, want the swap space that the live OS made", got)
	}

	g.work("deprovision")
	if status := g.daemon.host(g.Name).Status; status.State != api.StateAvailable || status.Disks != api.DisksCleared {
		t.Errorf("the host is %s and its disks are %s, want available and cleared", status.State, status.Disks)
	}
	checkBlank(t, g.Disks[0], []int64{0})
}

func TestQEMUSlowNoCloud(t *testing.T) {
	t.Parallel()
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA tenant"
	const userData = `#cloud-config
runcmd:
  - exec >/dev/console
  - echo "user data ran on $(hostname) $((6 * 7))"
  - echo "authorized $(cat /home/debian/.ssh/authorized_keys)"
  - ip address show net0
  - ip route
`
	g := startGuest(t, sim.Config{Disks: []int64{4 << 30}})
	// QEMU's DHCP server would give 10.0.2.15.
	g.enrol("--mac", g.MAC, "--address", "10.0.2.77/24", "--gateway", "10.0.2.2", "--mtu", "1400")

	g.provision(g.publish("HOSTD_TEST_IMAGE"), "--config-drive", "nocloud", "--hostname", "web-17",
		"--user-data", saved(t, []byte(userData)), "--ssh-key", saved(t, []byte(key)))
	g.awaitConsole(`Cloud-init .* finished `)
	console := g.console()
	for _, want := range []string{
		"DataSourceNoCloud [seed=/dev/sda3]", "user data ran on web-17 42", "authorized " + key,
		"mtu 1400", "link/ether " + g.MAC, "inet 10.0.2.77/24", "default via 10.0.2.2 dev net0",
	} {
		if !strings.Contains(console, want) {
			t.Errorf("the console does not show %q", want)
		}
	}
}
