package provisioner

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/rules/kinds"
)

// The last release took one address on two hosts, and any MAC address.
func TestStoredHostsThatBreakLaterRulesStillWork(t *testing.T) {
	withArchive(t, kinds.Limits{}, func(a *archive) {
		t, names := a.t, []string{"1", "2"}
		network := &api.Network{Interfaces: []api.Interface{{LinkSettings: api.LinkSettings{Addresses: []string{"192.0.2.5/24"}}}}}
		a.check(a.db.Update(t.Context(), func(tx *rules.Tx) (err error) {
			tx.Renumbering = true
			defer func() { tx.Renumbering = false }()
			for _, name := range names {
				spec := api.HostSpec{BMC: api.BMC{Address: "fake://" + name}, MAC: "02:00:00:00:00:0" + name, Network: network}
				if _, err := tx.CreateHost(rules.Call{}, a.scope, api.NewHost{NewMeta: api.NewMeta{Name: name}, Spec: spec}); err != nil {
					return err
				}
			}
			return nil
		}))
		synctest.Wait()
		// A wipe lists the NICs, and is not held up by a MAC address that is not among them.
		a.check(a.db.Update(t.Context(), func(tx *rules.Tx) error {
			h := a.hostNamed("1")
			found := &agentapi.Result{Inventory: &api.Inventory{NICs: []api.NIC{{MAC: "02:00:00:00:00:09"}}}, Wiped: []agentapi.WipedDisk{{}}}
			return tx.Advance(h.UID, &rules.Outcome{Run: h.Life.Run, Finding: rules.Wiped(api.CleanMetadata, found, nil)})
		}))
		a.restart()

		for _, name := range names {
			h, err := a.Hosts().Patch(t.Context(), Call{}, a.scope.Ref(name), []byte(`{"labels":{"a":"b"},"spec":{"network":{"dns":["192.0.2.53"]}}}`))
			a.check(err)
			expect.Equal(t, "a warning of the address", strings.Contains(h.Status.Warning, "192.0.2.5"), true)
			expect.Equal(t, "a warning of the MAC", strings.Contains(h.Status.Warning, h.Spec.MAC), name == "1")
		}
		for _, name := range names {
			_, err := a.Hosts().Delete(t.Context(), Call{}, a.scope.Ref(name), api.DeleteOptions{})
			a.check(err)
			synctest.Wait()
			expect.Equal(t, "the host is gone", a.hostNamed(name) == nil, true)
		}
	})
}
