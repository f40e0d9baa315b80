//go:build peers

package images_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

const twoMembers = `"members":["52:54:00:00:00:01","52:54:00:00:00:02"]`

// networkShapes has settings, and pieces of the netplan and the ENI that they must become.
var networkShapes = map[string]struct {
	network      string
	netplan, eni []string
}{
	"IPv4": {
		`{"interfaces":[{"addresses":["192.0.2.5/24"],"gateways":["192.0.2.1"]}],"dns":["192.0.2.53"],"search":["lab.example"]}`,
		[]string{"eth0:{addresses:[192.0.2.5/24],match:{macaddress:52:54:00:00:00:01}", "routes:[{to:0.0.0.0/0,via:192.0.2.1}]",
			"nameservers:{addresses:[192.0.2.53],search:[lab.example]}"},
		[]string{"iface eth0 inet static address 192.0.2.5/24 dns-nameservers 192.0.2.53 dns-search lab.example", "route add default gw 192.0.2.1"},
	},
	"IPv6": {
		`{"interfaces":[{"addresses":["2001:db8::5/64"],"gateways":["fe80::1"]}],"dns":["2001:db8::53"]}`,
		[]string{"accept-ra:false,addresses:[2001:db8::5/64]", "routes:[{to:::/0,via:fe80::1}]", "nameservers:{addresses:[2001:db8::53]"},
		[]string{"iface eth0 inet6 static address 2001:db8::5/64", "route add -A inet6 default gw fe80::1"},
	},
	"DHCP and SLAAC": {
		`{"interfaces":[{"dhcp4":true,"slaac":true},{"mac":"52:54:00:00:00:02","dhcp6":true,"addresses":["2001:db8::5/64"]}]}`,
		[]string{"dhcp4:true,dhcp6:true,match:{macaddress:52:54:00:00:00:01}", "eth1:{accept-ra:true,addresses:[2001:db8::5/64],dhcp6:true,"},
		[]string{"iface eth0 inet dhcp", "iface eth0 inet6 auto", "iface eth1 inet6 dhcp"},
	},
	"MTU": {
		`{"interfaces":[{"dhcp4":true,"mtu":9000}]}`,
		[]string{"mtu:9000,set-name:eth0"},
		[]string{"iface eth0 inet dhcp mtu 9000"},
	},
	"routes": {
		`{"interfaces":[{"addresses":["192.0.2.5/24","10.0.0.5/16","2001:db8::5/64"],"routes":[
			{"to":"198.51.100.0/25","via":"10.0.0.1","metric":7},{"to":"2001:db8:7::/48","via":"2001:db8::1"}]}]}`,
		[]string{"addresses:[192.0.2.5/24,10.0.0.5/16,2001:db8::5/64]",
			"routes:[{metric:7,to:198.51.100.0/25,via:10.0.0.1},{to:2001:db8:7::/48,via:2001:db8::1}]"},
		[]string{"address 10.0.0.5/16 post-up route add -net 198.51.100.0/25 gw 10.0.0.1 metric 7", "route add -A inet6 2001:db8:7::/48 gw 2001:db8::1"},
	},
	"bond": {
		`{"interfaces":[{"bond":{"mode":"active-backup",` + twoMembers + `},"addresses":["192.0.2.5/24"]}]}`,
		[]string{"bond0:{addresses:[192.0.2.5/24],interfaces:[eth0,eth1],macaddress:52:54:00:00:00:01,",
			"parameters:{mii-monitor-interval:100,mode:active-backup}"},
		[]string{"iface eth1 inet manual bond-master bond0", "iface bond0 inet static address 192.0.2.5/24", "mode active-backup", "miimon 100"},
	},
	"hash policy and LACP rate": {
		`{"interfaces":[{"bond":{"mode":"802.3ad","hashPolicy":"layer3+4","lacpRate":"fast",` + twoMembers + `},"dhcp4":true}]}`,
		[]string{"parameters:{lacp-rate:fast,mii-monitor-interval:100,mode:802.3ad,transmit-hash-policy:layer3+4}"},
		[]string{"rate fast", "policy layer3+4"},
	},
	"VLAN": {
		`{"interfaces":[{"vlans":[{"id":40,"dhcp4":true}]}]}`,
		[]string{"vlans:{eth0.40:{dhcp4:true,id:40,link:eth0,macaddress:52:54:00:00:00:01}}"},
		[]string{"iface eth0.40 inet dhcp", "vlan-raw-device eth0"},
	},
	"VLAN on a bond": {
		`{"interfaces":[{"bond":{"mode":"802.3ad",` + twoMembers + `},"mtu":9000,
			"vlans":[{"id":40,"mtu":1500,"addresses":["192.0.2.5/24"],"gateways":["192.0.2.1"]}]}]}`,
		[]string{"mtu:9000,parameters:{mii-monitor-interval:100,mode:802.3ad}", "mtu:9000,set-name:eth1",
			"bond0.40:{addresses:[192.0.2.5/24],id:40,link:bond0,macaddress:52:54:00:00:00:01,mtu:1500,routes:[{to:0.0.0.0/0,via:192.0.2.1}]}"},
		[]string{"iface bond0.40 inet static address 192.0.2.5/24", "vlan-raw-device bond0", "mode 802.3ad", "mtu 9000", "default gw 192.0.2.1"},
	},
}

func TestPeerCloudInitRendersOurNetworkData(t *testing.T) {
	testtool.Need(t, "apt-get")
	python := testtool.Need(t, "/usr/bin/python3") // Debian's, which has Debian's libraries
	run := func(t *testing.T, cmd *exec.Cmd) string {
		t.Helper()
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil || (cmd.Path == python && stderr.Len() > 0) {
			t.Fatalf("%s failed or warned: %v\n%s", cmd, err, &stderr)
		}
		return strings.TrimSpace(string(out))
	}
	modules := run(t, exec.CommandContext(t.Context(), "../scripts/cloud-init.sh"))
	for name, shape := range networkShapes {
		t.Run(name, func(t *testing.T) {
			var given api.Network
			expect.NoError(t, json.Unmarshal([]byte(shape.network), &given))
			network, err := given.Resolve("52:54:00:00:00:01")
			expect.NoError(t, err)
			// A NoCloud drive must give the same network, but for the names of the NICs.
			rename := strings.NewReplacer("net0", "eth0", "net1", "eth1")
			for form, render := range map[string]func(*api.Network) ([]byte, error){"config-2": images.NetworkData, "nocloud": images.NetworkConfig} {
				data, err := render(network)
				expect.NoError(t, err)
				cmd := exec.CommandContext(t.Context(), python, "testdata/render_network.py")
				cmd.Env, cmd.Stdin = append(os.Environ(), "PYTHONPATH="+modules), bytes.NewReader(data)
				netplan, eni, _ := strings.Cut(rename.Replace(run(t, cmd)), "\n")
				for got, wants := range map[string][]string{netplan: shape.netplan, strings.Join(strings.Fields(eni), " "): shape.eni} {
					for _, want := range wants {
						if !strings.Contains(got, want) {
							t.Errorf("%s: want %s\nin %s", form, want, got)
						}
					}
				}
			}
		})
	}
}
