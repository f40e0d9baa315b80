//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func TestNetnsLifecycleOverIPv6(t *testing.T) {
	if !insideNewNetns(t) {
		return
	}
	netnsShell(t, "ip link set lo up; ip address add fd77::1/64 dev lo nodad")
	// OpenBMC takes its ISO only over HTTPS.
	for _, rack := range []sim.Config{{Hosts: 4}, {Hosts: 1, Profile: "openbmc"}, {Hosts: 1, BMC: sim.IPMI}} {
		rack.Listen = "[::1]:0"
		s := newSite(t, rack)
		s.boot, s.agent = "[fd77::1]:8080", "[::]:8443"
		s.rack.SetBootURL("http://" + s.boot)
		s.start()
		hosts := s.rack.Hosts
		if len(hosts) == 4 {
			hosts[1].BMC, hosts[2].BMC, hosts[3].BMC = hosts[1].NetworkBMC, hosts[2].HTTPBMC, strings.TrimPrefix(hosts[3].URL, "https://")
		}
		for _, h := range hosts {
			s.ctl(s.add(h, "--mac", h.MAC)...)
			s.ctl(s.provision(h, "--wait")...)
			if !strings.Contains(h.BMC, "[::1]:") || !s.holdsImage(h.Disks[0]) {
				t.Errorf("%s after provisioning: %+v", h.BMC, h.Status())
			}
			s.ctl("host", "delete", h.Name, "--wait", "--yes")
			if !s.wiped(h.Disks[0]) {
				t.Errorf("%s after deletion: %+v", h.BMC, h.Status())
			}
		}
		s.stop()
		if !strings.Contains(s.log(), "advertised=[fd77::1]:8443") {
			t.Error("the agent listener does not advertise the machine's one address")
		}
	}
}

func TestNetnsDHCPv6AndRouterAdvertisements(t *testing.T) {
	dhclient, curl := testtool.Need(t, "dhclient"), testtool.Need(t, "curl")
	if !insideNewNetns(t) {
		return
	}
	const mac = "52:54:00:00:00:01"
	machine, dir := machineNetns(t), t.TempDir()
	enter := fmt.Sprintf("nsenter -n -t %d ", machine)
	run := func(command string) string {
		out, _ := exec.Command("sh", "-c", enter+command).CombinedOutput()
		return string(out)
	}
	// Neither the machine's link-local address nor its DUID holds its MAC.
	netnsShell(t, fmt.Sprintf(`ip link set lo up; ip link add s0 type veth peer name c0 address %s netns %d
		ip address add fd77::1/64 dev s0 nodad; ip link set s0 up
		%[3]s ip link set c0 addrgenmode none; %[3]s ip address add fe80::77/64 dev c0 nodad; %[3]s ip link set c0 up`, mac, machine, enter))
	check(t, os.WriteFile(dir+"/hook", []byte(`#!/bin/sh
[ "$reason" = BOUND6 ] || exit 0
echo "got $new_ip6_address $new_dhcp6_name_servers $new_dhcp6_bootfile_url"
ip address add "$new_ip6_address" dev c0 nodad
kill $PPID
`), 0o700))
	check(t, os.WriteFile(dir+"/conf", []byte(`send dhcp6.client-id 0:2:0:0:0:9:1:2:3; send dhcp6.client-arch-type 7;
also request dhcp6.bootfile-url;`), 0o600))

	d := newDaemon(t, "--dhcp", "full", "--dhcp-interface", "s0", "--dhcp-range", "fd77::100-fd77::110", "--dhcp-dns", "fd77::53", "--dhcp-ra")
	out, _ := exec.Command(filepath.Join(d.bin, "hostd"), append([]string{"check", "--data-dir", d.dir, "--boot-listen", d.boot}, d.flags...)...).CombinedOutput()
	if !strings.Contains(string(out), "cannot reach the boot listener at 127.0.0.1") {
		t.Errorf("an IPv4 boot listener passes:\n%s", out)
	}
	d.boot = "[fd77::1]:8080"
	ramdisk := filepath.Join(d.dir, "ramdisks", "default")
	check(t, sim.BuildRamdisk(ramdisk))
	d.start()
	d.ctl("host", "add", "a", "--bmc", "manual://a", "--mac", mac)
	eventually(t, "a boot is prepared", func() bool { return d.host("a").Status.Boot != "" })

	eventually(t, "the prefix is on the link", func() bool { return strings.Contains(run("ip -6 route"), "fd77::/64 dev c0") })
	if got := run("ip -6 route show default") + run("ip -6 address show scope global"); got != "" {
		t.Errorf("the advertisement gave a default route or an address:\n%s", got)
	}
	const url = "tftp://[fd77::1]/52-54-00-00-00-01/amd64/ipxe.efi"
	got := run(fmt.Sprintf("timeout 90 %s -6 -d --no-pid -cf %[2]s/conf -sf %[2]s/hook -lf %[2]s/leases c0", dhclient, dir))
	if !strings.Contains(got, "got fd77::100 fd77::53 "+url) {
		t.Fatalf("dhclient:\n%s", got)
	}
	loader := string(must(os.ReadFile(filepath.Join(ramdisk, "ipxe.efi")))(t))
	if got := run(curl + " -gsSv -m 30 --tftp-blksize 1468 " + url); !strings.Contains(got, loader) || !strings.Contains(got, "value=(1448)") {
		t.Errorf("TFTP must send the loader in blocks that fit a frame, and gave %q", got)
	}
	eventually(t, "the fetch is noted", func() bool { return d.host("a").Status.Boot == "loader-fetched" })

	// Beside a site's own server, TFTP serves both families.
	d.stop()
	netnsShell(t, "ip address add 10.9.0.1/24 dev s0; "+enter+"ip address add 10.9.0.2/24 dev c0")
	d.flags = []string{"--dhcp", "tftp", "--dhcp-interface", "s0"}
	d.start()
	for _, host := range []string{"[fd77::1]", "10.9.0.1"} {
		if got := run(curl + " -gsS -m 30 tftp://" + host + "/02-00-00-00-00-00/amd64/ipxe.efi"); got != loader {
			t.Errorf("TFTP from %s gave %q", host, got)
		}
	}
}
