package e2e

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

// networkDataOn finds network_data.json on a disk's config drive.
func networkDataOn(t *testing.T, disk string) (data struct {
	Links    []map[string]json.RawMessage
	Networks []struct {
		Address string `json:"ip_address"`
		Routes  []struct{ Gateway string }
	}
},
) {
	t.Helper()
	content := readDisk(t, disk, smallDisk)
	at := bytes.Index(content, []byte(`{"links"`))
	if at < 0 || !bytes.Contains(content, []byte("network_data.json")) {
		t.Fatal("the disk has no network_data.json")
	}
	check(t, json.NewDecoder(bytes.NewReader(content[at:])).Decode(&data))
	return data
}

func TestClaimGetsItsHostsAddresses(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{Disks: []int64{smallDisk}})
	h, claims := s.rack.Hosts[0], s.client.Claims(home)
	s.ctl(s.add(h, "--inspect", "none", "--mac", h.MAC, "--address", "192.0.2.5/24", "--gateway", "192.0.2.1", "--vlan", "40")...)
	s.ctl("host", "clean", h.Name, "--wait")
	must(s.client.Pools(home).Create(t.Context(), api.NewPool{NewMeta: called(poolName)}, anyway))(t)
	s.ctl("claim", "create", "web", "--image", s.imageURL, "--checksum", s.checksum, "--root-disk", "path=/dev/sda", "--wait")
	wantAddress := func(address string) {
		t.Helper()
		data := networkDataOn(t, h.Disks[0])
		if len(data.Links) != 2 || string(data.Links[0]["ethernet_mac_address"]) != `"`+h.MAC+`"` || string(data.Links[1]["vlan_id"]) != "40" ||
			len(data.Networks) != 1 || data.Networks[0].Address != address || data.Networks[0].Routes[0].Gateway != "192.0.2.1" {
			t.Errorf("want %s on VLAN 40, got %s", address, data)
		}
		s.expect(0, address+"/24", "claim", "get", "web")
	}
	wantAddress("192.0.2.5")

	s.ctl("host", "set", h.Name, "--address", "192.0.2.6/24")
	wantAddress("192.0.2.5")
	s.finish(claims.Rebuild(t.Context(), "web", api.Provision{}, anyway))
	wantAddress("192.0.2.6")
}

func TestOneBootKeepsItsNetworkAcrossAnEditAndARestart(t *testing.T) {
	t.Parallel()
	s := startSite(t, sim.Config{})
	h := s.rack.Hosts[0]
	s.ctl(s.add(h, "--inspect", "none", "--mac", h.MAC, "--address", "192.0.2.5/24")...)
	// boot starts a boot, and holds it once its ISO is inserted.
	boot := func() (iso []byte, network *api.Network) {
		hung := h.Counters().HungCalls
		s.fault(h, hangBMC(bmc.CallBoot))
		s.ctl("host", "clean", h.Name, "--mode", "metadata")
		eventually(t, "the boot is held", func() bool { return h.Counters().HungCalls > hung })
		_, iso = fetch(t, h.Media())
		var config agentapi.BootConfig
		check(t, json.Unmarshal(must(images.ReadBootConfig(bytes.NewReader(iso)))(t), &config))
		return iso, config.Network
	}
	first, network := boot()
	if !slices.Equal(network.Addresses(), []string{"192.0.2.5/24"}) || network.Interfaces[0].MAC != h.MAC {
		t.Errorf("the agent must get spec.network, and got %+v", network)
	}

	own := &api.Network{Interfaces: []api.Interface{{MAC: h.MAC, LinkSettings: api.LinkSettings{DHCP4: true}}}}
	must(s.client.Hosts(home).Patch(t.Context(), h.Name, client.Patch{Spec: map[string]any{"agentNetwork": own}}, anyway))(t)
	s.kill()
	s.start()
	if _, again := fetch(t, h.Media()); !bytes.Equal(again, first) {
		t.Error("the ISO changed during its boot")
	}

	s.fault(h, sim.Faults{})
	s.ctl("host", "wait", h.Name, "--for", "available", "--wait-timeout", patience.String())
	s.ctl("host", "power", h.Name, "off", "--hard", "--wait")
	if _, network := boot(); !reflect.DeepEqual(network, own) {
		t.Errorf("the next boot must get spec.agentNetwork, and got %+v", network)
	}
	s.fault(h, sim.Faults{})
}
