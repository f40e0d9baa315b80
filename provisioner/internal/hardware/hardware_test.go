package hardware

import (
	"cmp"
	"reflect"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

const (
	uuid, swappedUUID, otherUUID = "00112233-4455-6677-8899-aabbccddeeff", "33221100-5544-7766-8899-aabbccddeeff", "99112233-4455-6677-8899-aabbccddeeff"
	mac1, mac2, mac3, usb        = "02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:00:03", "be:3a:f2:b6:05:9f"
)

var chassis = api.System{UUID: uuid, Serial: "CHASSIS"}

// sled is a host whose BMC lists some MAC addresses. The zero system is the chassis's.
type sled struct {
	system api.System
	given  string
	listed []string
}

func (s sled) host(name string) *record.Host {
	system := cmp.Or(s.system, chassis)
	return &record.Host{
		Meta: api.Meta{Ref: api.Ref{Name: name}, UID: name}, Spec: api.HostSpec{MAC: s.given}, Link: record.Link{Endpoint: name},
		Identity: system, BMCMACs: s.listed, Hardware: &api.Hardware{System: system, MACs: s.listed},
	}
}

func stateOf(hosts ...*record.Host) *record.State {
	s := record.NewState()
	for _, h := range hosts {
		s.Replace(h.Key(), h)
	}
	return s
}

func macs(all ...string) []string { return all }

func TestTwinOrTheSameMachine(t *testing.T) {
	const twin, same, unrelated = "twin", "same", "unrelated"
	for name, test := range map[string]struct {
		first, second sled
		want          string
	}{
		"the BMCs list other MACs":  {sled{listed: macs(mac1)}, sled{listed: macs(mac2)}, twin},
		"IPMI, with MACs given":     {sled{given: mac1}, sled{given: mac2}, twin},
		"a USB NIC, and MACs given": {sled{given: mac1, listed: macs(mac1, usb)}, sled{given: mac2, listed: macs(mac2, usb)}, twin},
		"only the UUID is shared":   {sled{}, sled{system: api.System{UUID: uuid, Serial: "S2"}}, twin},
		"only the serial is shared": {sled{}, sled{system: api.System{UUID: otherUUID, Serial: "CHASSIS"}}, unrelated},
		"placeholders":              {sled{system: api.System{Serial: "N/A"}}, sled{system: api.System{Serial: "N/A"}}, unrelated},

		"no MACs":                   {sled{}, sled{}, same},
		"MACs for one only":         {sled{listed: macs(mac1)}, sled{}, same},
		"one MAC in common":         {sled{listed: macs(mac1, mac2)}, sled{listed: macs(mac2, mac3)}, same},
		"each given one of its two": {sled{given: mac1, listed: macs(mac1, mac2)}, sled{given: mac2, listed: macs(mac1, mac2)}, same},
		"given a MAC that it lacks": {sled{listed: macs(mac1)}, sled{given: mac2, listed: macs(mac1)}, same},
		"a Dell stored under its board's serial, and then by IPMI": {
			sled{system: api.System{Manufacturer: "Dell Inc.", UUID: uuid, Serial: "CN7016331B00TC"}, listed: macs(mac1)},
			sled{system: api.System{UUID: uuid, Serial: "7XK2PQ3"}}, same,
		},
		"another byte order":        {sled{}, sled{system: api.System{UUID: swappedUUID}}, same},
		"another serial, same NICs": {sled{listed: macs(mac1)}, sled{system: api.System{UUID: uuid, Serial: "S2"}, listed: macs(mac1)}, same},
	} {
		twins, err := Twins(stateOf(test.first.host("a")), test.second.host("b"))
		got := unrelated
		if api.HasCode(err, api.CodeDuplicateMachine) {
			got = same
		} else if len(twins) == 1 {
			got = twin
		}
		expect.Equal(t, name, got, test.want)
	}
}

func TestWhatIsSharedIsNoProofToTheAgent(t *testing.T) {
	type identity = agentapi.Identity
	other := api.System{UUID: otherUUID, Serial: "S2"}
	for name, test := range map[string]struct {
		host, other sled
		want        identity
	}{
		"nothing is shared": {sled{listed: macs(mac1)}, sled{system: other}, identity{UUID: uuid, Serial: "CHASSIS", MACs: macs(mac1)}},
		"the serial": {
			sled{given: mac1}, sled{system: api.System{UUID: otherUUID, Serial: "chassis"}}, identity{UUID: uuid, SharedSerial: "CHASSIS", MACs: macs(mac1)},
		},
		"both": {sled{given: mac1}, sled{given: mac2}, identity{SharedUUID: uuid, SharedSerial: "CHASSIS", MACs: macs(mac1), NotMACs: macs(mac2)}},
		"a MAC too, and the one given is a third sled's": {
			sled{given: mac3, listed: macs(mac1, usb)}, sled{listed: macs(mac2, usb)}, identity{SharedUUID: uuid, SharedSerial: "CHASSIS", MACs: macs(mac1)},
		},
		"a MAC, beside a placeholder": {
			sled{system: api.System{Serial: "None"}, listed: macs(mac1, usb)}, sled{system: other, listed: macs(usb)}, identity{Serial: "None", MACs: macs(mac1)},
		},
	} {
		h := test.host.host("a")
		if got := Expected(stateOf(h, test.other.host("b")), h); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestAMachineThatBootsIsAStrangerOnlyBeyondDoubt(t *testing.T) {
	for name, test := range map[string]struct {
		change   func(*record.Host)
		boots    string
		stranger bool
	}{
		"a twin":                          {func(h *record.Host) { h.Twin = true }, mac2, true},
		"a twin's own NIC":                {func(h *record.Host) { h.Twin = true }, mac1, false},
		"a twin with only the BMC's list": {func(h *record.Host) { h.Twin, h.AllNICs = true, false }, mac2, false},
		"enrolled":                        {func(*record.Host) {}, mac2, false},
		"discovered":                      {func(h *record.Host) { h.Life.State, h.Discoverer = api.StateDiscovered, "key" }, mac2, true},
	} {
		h := sled{listed: macs(mac1)}.host("a")
		h.AllNICs = true
		test.change(h)
		expect.Equal(t, name, len(Like(stateOf(h), chassis, macs(test.boots))) == 0, test.stranger)
	}
}

func TestPickNIC(t *testing.T) {
	own := api.Interface{LinkSettings: api.LinkSettings{Addresses: []string{"192.0.2.5/24"}}}
	bond := api.Interface{Bond: &api.Bond{Mode: api.BondLACP, Members: macs(strings.ReplaceAll(mac1, ":", "-"), mac2)}}
	for name, test := range map[string]struct {
		interfaces  []api.Interface
		has, linked []string
		want, says  string
	}{
		"the only one":           {[]api.Interface{own}, macs(mac1), nil, mac1, ""},
		"the one with a link":    {[]api.Interface{own}, macs(mac1, mac2, usb), macs(mac2, usb), mac2, ""},
		"the one not in a bond":  {[]api.Interface{bond, own}, macs(mac1, mac2, mac3), macs(mac1, mac2, mac3), mac3, ""},
		"none is needed":         {[]api.Interface{bond}, macs(mac1, mac2, mac3), nil, "", ""},
		"two have a link":        {[]api.Interface{own}, macs(mac1, mac2, mac3), macs(mac1, mac3), "", "it could be " + mac1 + ", " + mac3},
		"the machine shows none": {[]api.Interface{own}, nil, nil, "", "give the host one with --mac"},
	} {
		h := sled{listed: test.has}.host("a")
		h.Spec.Network, h.LinkedMACs = &api.Network{Interfaces: test.interfaces}, test.linked
		err := PickNIC(stateOf(h, sled{listed: macs(usb)}.host("b")), h, api.CodeInvalid)
		if h.Spec.MAC != test.want || (err == nil) != (test.says == "") || (err != nil && !strings.Contains(err.Error(), test.says)) {
			t.Errorf("%s: picked %q, %v", name, h.Spec.MAC, err)
		}
	}
}

func TestADellThatWasStoredUnderItsBoardTakesItsServiceTag(t *testing.T) {
	for stored, refused := range map[string]bool{"CN7016331B00TC": false, "7xk2pq3": false, "8XK2PQ3": true} {
		old := sled{system: api.System{Manufacturer: "Dell Inc.", Serial: stored}}.host("a")
		h := record.Edit(old)
		h.Spec.Serial = "7XK2PQ3"
		expect.Equal(t, stored, CheckEdit(old, h) != nil, refused)
	}
	rebranded := sled{system: api.System{Manufacturer: "Acme", Serial: "CN7016331B00TC"}}.host("a")
	rebranded.Link.System = "/redfish/v1/Systems/System.Embedded.1"
	expect.Equal(t, "a rebranded one's serial", storedSerial(rebranded), "")
}
