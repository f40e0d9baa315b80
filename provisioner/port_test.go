package provisioner

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/fake"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// realBackend is the fake driver under another name, so that its hosts are not up at once.
type realBackend struct{ drivers.Driver }

func (realBackend) Name() string { return "backend" }

func TestAPortIsTriedOnlyAtAddressesThatHostdKnows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const mac, static, leased, expired, foreign = "52:54:00:00:00:01", "192.0.2.5", "192.0.2.100", "192.0.2.101", "192.0.2.102"
		var mu sync.Mutex
		dialled, open := map[string]bool{}, ""
		registry, err := drivers.NewRegistry(realBackend{fake.New()})
		expect.NoError(t, err)
		p, err := Open(Config{DataDir: t.TempDir(), Drivers: registry, DialOS: func(_ context.Context, _, address string) (net.Conn, error) {
			mu.Lock()
			defer mu.Unlock()
			if dialled[address] = true; address != open {
				return nil, errors.New("refused")
			}
			conn, _ := net.Pipe()
			return conn, nil
		}})
		expect.NoError(t, err)
		defer p.Close()
		ctx, ref := t.Context(), api.Scope{Tenant: api.Default, Namespace: api.Default}.Ref("a")
		after := func(d time.Duration) api.Host {
			time.Sleep(d)
			synctest.Wait()
			h, err := p.Hosts().Get(ref)
			expect.NoError(t, err)
			return h
		}
		_, err = p.Hosts().Create(ctx, Call{}, ref.Scope, api.NewHost{NewMeta: api.NewMeta{Name: "a"}, Spec: api.HostSpec{
			BMC: api.BMC{Address: "fake://a"}, MAC: mac, Inspect: api.InspectNone,
			Network: &api.Network{Interfaces: []api.Interface{{LinkSettings: api.LinkSettings{Addresses: []string{static + "/24"}}}}},
		}})
		expect.NoError(t, err)
		after(time.Second)
		op, err := p.Provision(ctx, Call{}, ref, api.Provision{
			Image: "http://localhost/never-fetched", Checksum: "sha256:" + strings.Repeat("ab", 32), Startup: api.Startup{Ready: "tcp:22"},
			FirstBoot: api.FirstBoot{NetworkData: []byte(`{"links":[],"networks":[{"ip_address":"198.51.100.9"}]}`)},
		})
		expect.NoError(t, err)
		before := after(time.Minute)
		for address, l := range map[string]DHCPLease{
			leased: {MAC: mac, Expires: time.Now().Add(day)}, expired: {MAC: mac, Expires: time.Now().Add(-time.Hour)},
			foreign: {MAC: "52:54:00:00:00:02", Expires: time.Now().Add(time.Hour)},
		} {
			l.Address = netip.MustParseAddr(address)
			expect.NoError(t, p.Boots().SaveDHCPLease(ctx, l))
		}
		if h := after(time.Minute); h.Version == before.Version || !slices.Equal(h.Status.OS.Addresses, []string{leased}) {
			t.Errorf("a new lease must show, in a new version: %+v", h.Status.OS)
		}

		expect.NoError(t, p.db.Store(ctx, func(*rules.Tx) { time.Sleep(30 * time.Minute) }))
		if h := after(time.Minute); h.Status.OS.State != api.OSBooting {
			t.Errorf("a stall has counted against the OS: %+v", h.Status.OS)
		}
		h := after(api.DefaultReadyTimeout)
		op, _ = p.Operation(ctx, op.ID, 0)
		e, _ := p.ExplainHost(Call{}, ref)
		if h.Status.OS.State != api.OSTimeout || op.State != api.OperationFailed || e.Cause != api.CauseOSNotUp {
			t.Errorf("after the timeout: %+v, %+v, %+v", h.Status.OS, op, e)
		}
		mu.Lock()
		if open = leased + ":22"; len(dialled) != 2 || !dialled[open] || !dialled[static+":22"] {
			t.Errorf("dialled %v", dialled)
		}
		mu.Unlock()
		if h := after(2 * time.Minute); h.Status.OS.State != api.OSUp || h.Status.Error != nil {
			t.Errorf("after the port has opened: %+v", h.Status)
		}

		// A tenant finds the host by the address that its status shows, and by no other lease.
		for address, want := range map[string]int{leased: 1, expired: 0} {
			if list, err := p.Hosts().ListFor(Call{Confined: true}, ref.Scope, api.ListOptions{Find: address}); err != nil || len(list.Items) != want {
				t.Errorf("%s finds %d hosts, and %v", address, len(list.Items), err)
			}
		}
		first, _ := p.Leases("", 2)
		rest, _ := p.Leases(first.Next, 2)
		if len(first.Items) != 2 || *first.Items[0].Host != ref || len(rest.Items) != 1 || rest.Items[0].Address != foreign || rest.Items[0].Host != nil || rest.Next != "" {
			t.Errorf("the pages of leases are %+v and %+v", first, rest)
		}
	})
}
