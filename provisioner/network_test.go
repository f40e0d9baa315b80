package provisioner_test

import (
	"fmt"
	"testing"

	"github.com/hostd-project/hostd/api"
)

func addressPatch(field, address string) string {
	return `{"spec":{"mac":"52:54:00:00:00:01","` + field + `":{"interfaces":[{"addresses":["` + address + `"]}]}}}`
}

func TestBackendGetsTheNetworkUnlessTheRequestHasItsOwn(t *testing.T) {
	onSite(t, func(s *site) {
		ref := lab.Ref("h1")
		m := s.enrol(ref)
		s.setHost(ref, addressPatch("network", "192.0.2.5/24"))
		s.setHost(ref, addressPatch("agentNetwork", "192.0.2.99/24"))
		s.provision(ref)
		s.says(string(m.os().FirstBoot.NetworkData), `"192.0.2.5"`, "52:54:00:00:00:01")

		s.setHost(ref, addressPatch("network", "192.0.2.6/24"))
		s.restart()
		want(s, "the addresses before a rebuild", s.host(ref).Deployment.Addresses, []string{"192.0.2.5/24"})
		must(s.Rebuild(s.t.Context(), admin, ref, api.Provision{}))(s)
		s.says(string(m.os().FirstBoot.NetworkData), `"192.0.2.6"`)
		want(s, "the addresses after it", s.host(ref).Deployment.Addresses, []string{"192.0.2.6/24"})

		own := []byte(`{ "links": [] }`)
		for _, data := range [][]byte{own, nil} {
			must(s.Rebuild(s.t.Context(), admin, ref, api.Provision{FirstBoot: api.FirstBoot{NetworkData: data}}))(s)
			want(s, "the network data", m.os().FirstBoot.NetworkData, own)
			want(s, "the addresses", s.host(ref).Deployment.Addresses, nil)
		}
	})
}

func TestClaimThatWaitedGetsItsHostsNetwork(t *testing.T) {
	onSite(t, func(s *site) {
		s.stock(0)
		s.addClaim(red.Ref("web"), api.ClaimSpec{})
		m := s.enrol(lab.Ref("h1"))
		s.setHost(lab.Ref("h1"), addressPatch("network", "192.0.2.5/24"))
		s.clean(lab.Ref("h1"), api.CleanFull)
		s.says(string(m.os().FirstBoot.NetworkData), `"192.0.2.5"`)
		want(s, "the addresses", s.claim(red.Ref("web")).Deployment.Addresses, []string{"192.0.2.5/24"})
	})
}

func TestNetworkEditsThatAreRefused(t *testing.T) {
	onSite(t, func(s *site) {
		ref, ctx := lab.Ref("h1"), s.t.Context()
		s.enrol(ref)
		s.setHost(ref, addressPatch("network", "192.0.2.5/24"))
		for _, patch := range []string{
			addressPatch("network", "192.0.2.6/24"), `{"spec":{"network":null}}`, `{"spec":{"agentNetwork":{}}}`,
		} {
			refused(s.Hosts().Patch(ctx, confined, ref, []byte(patch)))(s, api.CodeForbidden, "network settings")
		}
		must(s.Hosts().Patch(ctx, confined, ref, []byte(`{"spec":{"maintenance":"fans"}}`)))(s)
		must(s.Hosts().Patch(ctx, admin, ref, []byte(`{"spec":{"agentNetwork":{"interfaces":[{"dhcp6":true}]}}}`)))(s)

		for patch, words := range map[string]string{
			`{"spec":{"mac":null}}`:                   "network.interfaces[0]: it names no NIC",
			`{"spec":{"network":{"interfaces":[]}}}`:  "give at least one",
			addressPatch("agentNetwork", "192.0.2.6"): "agentNetwork.interfaces[0].addresses",
		} {
			refused(s.Hosts().Patch(ctx, admin, ref, []byte(patch)))(s, api.CodeInvalid, words)
		}
	})
}

func TestAnAddressIsOneHosts(t *testing.T) {
	onSite(t, func(s *site) {
		a, b, ctx := lab.Ref("secret-name"), red.Ref("b"), s.t.Context()
		patch := func(mac, field, link string) []byte {
			return fmt.Appendf(nil, `{"spec":{"mac":"52:54:00:00:00:0%s","%s":{"interfaces":[%s]}}}`, mac, field, link)
		}
		s.enrol(a)
		s.enrol(b)
		must(s.Hosts().Patch(ctx, admin, a, patch("1", "network",
			`{"addresses":["192.0.2.5/24","2001:db8::5/64","fe80::5/64"],"vlans":[{"id":7,"addresses":["10.0.0.5/8"]}]}`)))(s)
		for _, field := range []string{"network", "agentNetwork"} {
			for _, link := range []string{
				`{"addresses":["192.0.2.5/25"]}`, `{"addresses":["2001:DB8:0::5/64"]}`, `{"addresses":["10.0.0.5/8"]}`,
				`{"vlans":[{"id":7,"addresses":["10.0.0.5/8"]}]}`, `{"vlans":[{"id":8,"addresses":["192.0.2.5/24"]}]}`,
			} {
				refused(s.Hosts().Patch(ctx, admin, b, patch("2", field, link)))(s, api.CodeInUse, a.Name)
			}
		}
		request := newMachine("new").enrolment("new")
		request.Spec.MAC, request.Spec.Network = "52:54:00:00:00:03", must(s.Hosts().Get(a))(s).Spec.Network
		refused(s.Hosts().Create(ctx, admin, lab, request))(s, api.CodeInUse, a.Name)
		must(s.Hosts().Patch(ctx, admin, b, patch("2", "network", `{"addresses":["fe80::5/64"],"vlans":[{"id":8,"addresses":["10.0.0.5/8"]}]}`)))(s)
		want(s, "the warning", s.host(b).Warning, "")

		// A tenant cannot ask whose an address is, and is told no name when it is in doubt.
		taken := patch("2", "network", `{"addresses":["192.0.2.5/24"]}`)
		refused(s.Hosts().Patch(ctx, confined, b, taken))(s, api.CodeForbidden)
		s.provision(a)
		s.setHost(a, addressPatch("network", "192.0.2.6/24"))
		must(s.Hosts().Patch(ctx, admin, b, taken))(s)
		want(s, "the warning", s.host(b).Warning, "another host has the address 192.0.2.5, or has it until its next rebuild")
		must(s.Rebuild(ctx, admin, a, api.Provision{}))(s)
		want(s, "the warning after the rebuild", s.host(b).Warning, "")
	})
}
