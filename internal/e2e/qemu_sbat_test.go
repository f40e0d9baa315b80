//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
)

// The image has a current shim, and Debian 11's GRUB with its valid signature.
func TestQEMUSlowRevokedGRUB(t *testing.T) {
	t.Parallel()
	g := startGuest(t, sim.Config{SecureBoot: true, Disks: []int64{5 << 30}})
	image := g.publish("HOSTD_TEST_OS_OLD")
	g.enrol()

	g.daemon.expect(1, "grubx64.efi` is SBAT generation `grub,4`",
		slices.Concat([]string{"host", "provision", g.Name, "--wait"}, g.imageFlags(image))...)
	checkBlank(t, g.Disks[0], []int64{0})

	// Shim must agree with hostd.
	g.work("abort")
	g.provision(image, "--allow-unbootable")
	g.awaitConsole(`BdsDxe: starting Boot\w{4} "hostd"(?s:.*)Security (Policy )?Violation`)
}
