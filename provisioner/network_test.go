package provisioner_test

import (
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

		for patch, words := range map[string]string{
			`{"spec":{"mac":null}}`:                                     "network.interfaces[0]: it names no NIC",
			`{"spec":{"network":{"interfaces":[]}}}`:                    "give at least one",
			`{"spec":{"agentNetwork":{"interfaces":[{"dhcp6":true}]}}}`: "no DHCPv6 client",
			addressPatch("agentNetwork", "192.0.2.6"):                   "agentNetwork.interfaces[0].addresses",
		} {
			refused(s.Hosts().Patch(ctx, admin, ref, []byte(patch)))(s, api.CodeInvalid, words)
		}
	})
}
