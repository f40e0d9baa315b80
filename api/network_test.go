package api_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
)

const ownMAC = "52:54:00:00:00:01"

func resolve(t *testing.T, text, mac string) (*api.Network, error) {
	t.Helper()
	var given api.Network
	if err := json.Unmarshal([]byte(strings.ReplaceAll(text, "'", `"`)), &given); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	before, _ := json.Marshal(given)
	resolved, err := given.Resolve(mac)
	if after, _ := json.Marshal(given); string(after) != string(before) {
		t.Errorf("Resolve changed %s to %s", before, after)
	}
	return resolved, err
}

func TestNetworkResolves(t *testing.T) {
	text := `{'dns':['2001:DB8:0::53'],'interfaces':[
		{'addresses':['192.0.2.0/31','2001:DB8::5/64'],'gateways':['192.0.2.1','FE80::1']},
		{'bond':{'mode':'802.3ad','members':['52-54-00-00-00-0A']},'vlans':[{'id':4094,'dhcp4':true}]}]}`
	const want = `{"interfaces":[{"mac":"52:54:00:00:00:01","addresses":["192.0.2.0/31","2001:db8::5/64"],` +
		`"routes":[{"to":"0.0.0.0/0","via":"192.0.2.1"},{"to":"::/0","via":"fe80::1"}]},` +
		`{"bond":{"mode":"802.3ad","members":["52:54:00:00:00:0a"]},"vlans":[{"id":4094,"dhcp4":true}]}],"dns":["2001:db8::53"]}`
	// The agent resolves again what it is given, with no MAC address of its own.
	for _, mac := range []string{ownMAC, ""} {
		resolved, err := resolve(t, text, mac)
		got, _ := json.Marshal(resolved)
		if text = string(got); err != nil || text != want {
			t.Fatalf("got %s, %v", got, err)
		}
	}
}

func TestNetworkRefusals(t *testing.T) {
	nic := func(fields string) string { return "{'interfaces':[{" + fields + "}]}" }
	v4 := func(fields string) string { return nic("'addresses':['192.0.2.5/24']," + fields) }
	many := func(count int, item string) string { return "[" + strings.Repeat(item+",", count-1) + item + "]" }
	for _, c := range [][2]string{
		{nic(`'mac':'eth0'`), `interfaces[0].mac: MAC address "eth0"`},
		{nic(`'mac':'52:54:00:00:00:02','bond':{}`), "a mac or a bond, not both"},
		{`{'interfaces':[{},{'mac':'525400000001'}]}`, "interfaces[1].mac: the NIC 52:54:00:00:00:01 is already given in interfaces[0].mac"},
		{`{'interfaces':[{},{'bond':{'mode':'802.3ad','members':['525400000001']}}]}`, "bond.members: the NIC"},
		{nic(`'bond':{'mode':'lacp'}`), `bond.mode: "lacp" is not one of [active-backup 802.3ad`},
		{nic(`'bond':{'mode':'802.3ad'}`), "give the MAC address of each NIC"},
		{nic(`'addresses':['192.0.2.5']`), "with its prefix length"},
		{nic(`'addresses':['192.0.2.5/0']`), "with its prefix length"},
		{nic(`'addresses':['192.0.2.0/24']`), "first or last address"},
		{nic(`'addresses':['192.0.2.255/24']`), "first or last address"},
		{nic(`'addresses':['127.0.0.2/8']`), "cannot belong to a NIC"},
		{nic(`'addresses':['::ffff:192.0.2.5/120']`), "cannot belong to a NIC"},
		{v4(`'vlans':[{'id':2,'addresses':['192.0.2.5/25']}]`), "vlans[0].addresses: the address 192.0.2.5 is already given"},
		{v4(`'gateways':['192.0.3.1']`), "not in the subnet"},
		{v4(`'gateways':['fe80::1']`), "not in the subnet"},
		{v4(`'gateways':['192.0.2.5']`), "the machine's own address"},
		{v4(`'gateways':['192.0.2.1/24']`), "not the IP address"},
		{v4(`'gateways':['192.0.2.1','192.0.2.2']`), "a route to 0.0.0.0/0 with metric 0 is already given"},
		{nic(`'dhcp4':true,'gateways':['192.0.2.1']`), "any static address"},
		{v4(`'routes':[{'to':'default','via':'192.0.2.1'}]`), `routes[0]: "default" is not a subnet`},
		{v4(`'routes':[{'to':'10.0.0.1/8','via':'192.0.2.1'}]`), "its subnet is 10.0.0.0/8"},
		{v4(`'routes':[{'to':'::/0','via':'192.0.2.1'}]`), "not both IPv4 or both IPv6"},
		{v4(`'routes':[{'to':'10.0.0.0/8','via':'192.0.2.1','metric':-1}]`), "not from 0 to 65535"},
		{nic(`'mtu':575`), "not from 576 to 16000"},
		{nic(`'mtu':16001`), "not from 576 to 16000"},
		{nic(`'mtu':1000,'vlans':[{'id':2,'slaac':true}]`), "the 1280 that IPv6 needs"},
		{nic(`'vlans':[{'id':2,'mtu':9000}]`), "more than the 1500 of its interface"},
		{nic(`'vlans':[{}]`), "0 is not from 1 to 4094"},
		{nic(`'vlans':[{'id':4095}]`), "4095 is not from 1 to 4094"},
		{nic(`'vlans':[{'id':2},{'id':2}]`), "VLAN 2 of interfaces[0] is already given"},
		{nic(`'slaac':true,'dhcp6':true`), "slaac or dhcp6"},
		{nic(`'slaac':true,'addresses':['2001:db8::5/64']`), "slaac or a static IPv6 address"},
		{`{'dns':['ns1']}`, `dns: "ns1" is not the IP address`},
		{`{'dns':['fe80::1%\nx']}`, `dns: "fe80::1%\nx" is not the IP address`},
		{`{'search':['a\nnameserver']}`, `"a\nnameserver" is not a domain name`},
		{`{'dns':['192.0.2.53'],'interfaces':[{'dhcp4':true}]}`, "need a static address"},
		{`{'interfaces':` + many(17, "{}") + `}`, "there are 17, and the limit is 16"},
		{`{'dns':` + many(7, "''") + `}`, "dns: there are 7"},
		{`{'search':` + many(7, "''") + `}`, "search: there are 7"},
		{nic(`'vlans':` + many(65, "{}")), "vlans: there are 65"},
		{nic(`'addresses':` + many(17, "''")), "addresses: there are 17"},
		{nic(`'routes':` + many(65, "{}")), "routes: there are 65"},
		{nic(`'bond':{'mode':'802.3ad','members':` + many(9, "''") + `}`), "members: there are 9"},
		{nic(fmt.Sprintf(`'mac':'%40000d'`, 1)), "the limit is 32 KiB"},
	} {
		if _, err := resolve(t, c[0], ownMAC); !api.HasCode(err, api.CodeInvalid) || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.200s: got %v, want %q", c[0], err, c[1])
		}
	}
	if _, err := resolve(t, nic(""), ""); err == nil || !strings.Contains(err.Error(), "--mac") {
		t.Errorf("with no MAC address at all: %v", err)
	}
}
