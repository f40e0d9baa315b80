package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
)

func TestSledsWithOneIdentity(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 2, Sleds: true, SecondNIC: true, Disks: []int64{smallDisk}})
	first, second := s.rack.Hosts[0], s.rack.Hosts[1]
	s.ctl(s.add(first, "--inspect", "none")...)
	s.ctl(s.add(second)...)
	s.ctl("host", "clean", second.Name, "--wait")
	s.expect(1, `) already belongs to host "host-1"`, s.add(&sim.Host{Name: "again", BMC: strings.Replace(first.BMC, "127.0.0.1", "localhost", 1)})...)
	s.ctl("host", "delete", "again", second.Name, "--wait")

	// The other sled is still in the chassis, so the identity still proves nothing.
	s.fault(first, sim.Faults{Machine: sim.MachineFaults{WrongSled: true}})
	s.expect(1, "a machine with MACs", "host", "clean", first.Name, "--wait")
	if writes := first.Counters().DiskWrites; writes != 0 {
		t.Errorf("the wrong sled had %d writes", writes)
	}
}

func TestSledsAreDiscoveredOneByOne(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 2, Sleds: true}, "--discovery")
	first, second := s.rack.Hosts[0], s.rack.Hosts[1]
	s.discover(first)
	s.discover(second)
	s.expect(1, "WrongMachine", s.giveBMC(discoveredName(first), second)...)
	s.ctl(s.giveBMC(discoveredName(first), first)...)
	s.ctl(s.giveBMC(discoveredName(second), second)...)
}

func TestAMACThatTheMachineLacks(t *testing.T) {
	t.Parallel()
	const typo = "52:54:00:00:00:99"
	s := startSite(t, sim.Config{Hosts: 2})
	h, uninspected := s.rack.Hosts[0], s.rack.Hosts[1]
	s.expect(1, "no NIC with the MAC address "+typo+", only "+h.MAC, s.add(h, "--mac", typo)...)
	s.ctl("host", "set", h.Name, "--mac", h.MAC)
	s.ctl("host", "retry", h.Name, "--wait")
	s.expect(1, "no NIC with the MAC address", "host", "set", h.Name, "--mac", typo)
	s.expect(0, "warning: the machine has shown no NIC with the MAC address "+typo, "host", "set", h.Name, "--bond", "802.3ad="+h.MAC+","+typo)
	s.expect(0, "warning: the machine has shown no NIC", s.add(uninspected, "--inspect", "none", "--mac", typo)...)
}

func TestAServiceTagThatIsAnotherMachines(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Profile: "dell"})
	h, sheet := s.rack.Hosts[0], filepath.Join(t.TempDir(), "rack.csv")
	apply := func(tag string) []string {
		check(t, os.WriteFile(sheet, fmt.Appendf(nil, "Name,iDRAC,Service Tag\n%s,%s,%s\n", h.Name, h.BMC, tag), 0o600))
		return []string{"apply", "-f", sheet, "--username", sim.Username, "--password-file", s.rack.PasswordFile, "--wait"}
	}
	serial := h.Hardware().System.Serial
	s.expect(1, fmt.Sprintf(`the serial number %q, and not "7XK2PQ3"`, serial), apply("7XK2PQ3")...)
	if h.Counters().Boots != 0 {
		t.Error("the wrong machine was booted")
	}
	s.ctl(apply(serial)...)
	s.ctl("host", "wait", h.Name, "--for", "available")
	s.expect(1, "nothing was changed", apply("7XK2PQ3")...)
}

func TestAnAddressGoesOnTheInspectedNIC(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Hosts: 2, Disks: []int64{smallDisk}})
	early, late := s.rack.Hosts[0], s.rack.Hosts[1]
	s.ctl(s.add(early, "--address", "192.0.2.5/24")...)
	s.ctl(s.add(late)...)
	s.ctl("host", "set", late.Name, "--address", "192.0.2.6/24")
	for _, h := range s.rack.Hosts {
		s.ctl(s.provision(h, "--root-disk", "path=/dev/sda", "--wait")...)
		if data := networkDataOn(t, h.Disks[0]); string(data.Links[0]["ethernet_mac_address"]) != `"`+h.MAC+`"` {
			t.Errorf("%s has the NIC %s, and its OS was given %s", h.Name, h.MAC, data)
		}
	}
}

func TestARowWithAnAddressAndNoBMCSaysSo(t *testing.T) {
	t.Parallel()
	d, sheet := newDaemon(t), filepath.Join(t.TempDir(), "netbox.csv")
	d.start()
	check(t, os.WriteFile(sheet, []byte("Name,IP Address,OOB IP\nswitch-1,192.0.2.2/24,\n"), 0o600))
	d.expect(1, "no BMC address", "apply", "-f", sheet, "--dry-run")
}

func TestAnAddressWaitsForOneOfTwoNICs(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{SecondNIC: true, Disks: []int64{smallDisk}})
	h := s.rack.Hosts[0]
	s.expect(1, "it could be "+h.MAC+", ", s.add(h, "--address", "192.0.2.5/24")...)
	s.ctl("host", "abort", h.Name, "--wait")
	if state := s.host(h.Name).Status.State; state != api.StateAvailable {
		t.Fatalf("the host is %s", state)
	}
	s.expect(1, "it names no NIC", s.provision(h)...)
	s.ctl("host", "clean", h.Name, "--wait")
	s.ctl("pool", "create", "p")
	s.expect(0, "pending", "claim", "create", "c", "--image", s.imageURL, "--checksum", s.checksum, "--root-disk", "path=/dev/sda")
	s.ctl("host", "set", h.Name, "--mac", h.MAC)
	s.ctl("claim", "wait", "c")
}
