//go:build linux

package linux

import (
	"testing"

	"github.com/hostd-project/hostd/api"
)

func TestBondMemberIsKnownByItsOwnMAC(t *testing.T) {
	sys := tree(t.TempDir())
	files{
		"type": "1", "device/vendor": "", "address": "52:54:00:00:00:01", "bonding_slave/perm_hwaddr": "52:54:00:00:00:02",
	}.write(t, sys, "sys/class/net/eth1")
	if nics := sys.nics(); len(nics) != 1 || nics[0].MAC != "52:54:00:00:00:02" {
		t.Errorf("the inventory has %+v", nics)
	}
}

// The numbers are those of linux/if_bonding.h and net/bond_3ad.h. With -1 the kernel is sent nothing.
func TestBondOptionsHaveTheKernelsNumbers(t *testing.T) {
	for _, test := range []struct {
		policy api.HashPolicy
		rate   api.LACPRate
		want   [2]int
	}{
		{"", "", [2]int{-1, -1}},
		{api.HashLayer2, api.LACPSlow, [2]int{0, 0}},
		{api.HashLayer34, api.LACPFast, [2]int{1, 1}},
		{api.HashLayer23, "", [2]int{2, -1}},
		{api.HashEncap23, "", [2]int{3, -1}},
		{api.HashEncap34, "", [2]int{4, -1}},
	} {
		link := bondLink("bond1", api.Bond{Mode: api.BondLACP, Members: []string{"52:54:00:00:00:01"}, HashPolicy: test.policy, LACPRate: test.rate})
		if got := [2]int{int(link.XmitHashPolicy), int(link.LacpRate)}; got != test.want {
			t.Errorf("%q and %q are %v, want %v", test.policy, test.rate, got, test.want)
		}
	}
}
