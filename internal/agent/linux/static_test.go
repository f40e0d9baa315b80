//go:build linux

package linux

import "testing"

func TestBondMemberIsKnownByItsOwnMAC(t *testing.T) {
	sys := tree(t.TempDir())
	files{
		"type": "1", "device/vendor": "", "address": "52:54:00:00:00:01", "bonding_slave/perm_hwaddr": "52:54:00:00:00:02",
	}.write(t, sys, "sys/class/net/eth1")
	if nics := sys.nics(); len(nics) != 1 || nics[0].MAC != "52:54:00:00:00:02" {
		t.Errorf("the inventory has %+v", nics)
	}
}
