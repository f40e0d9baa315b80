package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/api/client"
)

var killRounds = flag.Int("kill.rounds", 10, "how often the daemon is killed under load")

// receipt is what the daemon has acknowledged about one host.
type receipt struct {
	name, uid  string
	labelled   bool
	operations []api.Operation
	// deleteSent is set before the answer, as a request that gets none may still have been stored.
	deleteSent bool
}

// churn takes a host through its life, and calls acked after each answer.
func (r *receipt) churn(ctx context.Context, c *client.Client, stays bool, acked func()) error {
	var none api.Preconditions
	hosts := c.Hosts(home)
	finish := func(op api.Operation, err error) error {
		if err != nil {
			return err
		}
		r.operations = append(r.operations, op)
		acked()
		_, err = c.Wait(ctx, op.ID, nil)
		return err
	}
	h, err := hosts.Create(ctx, api.NewHost{NewMeta: api.NewMeta{Name: r.name}, Spec: api.HostSpec{BMC: api.BMC{Address: "fake://" + r.name}}}, none)
	r.uid = h.UID
	if err := finish(api.Operation{ID: h.Status.Operation, Verb: api.VerbRegister}, err); err != nil {
		return err
	}
	if _, err := hosts.Patch(ctx, r.name, client.Patch{Labels: map[string]*string{"owner": &r.name}}, none); err != nil {
		return err
	}
	r.labelled = true
	acked()
	order := api.Provision{Image: "http://127.0.0.1:1/never-fetched", Checksum: strings.Repeat("0", 64)}
	if err := finish(hosts.Provision(ctx, r.name, order, none)); err != nil || stays {
		return err
	}
	r.deleteSent = true
	return finish(hosts.Delete(ctx, r.name, api.DeleteOptions{}, none))
}

// loadAndKill kills the daemon as soon as it has acknowledged so many changes.
func loadAndKill(d *daemon, round, changes int) (receipts []*receipt) {
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	defer cancel()
	var (
		mu      sync.Mutex
		left    atomic.Int64
		clients sync.WaitGroup
	)
	left.Store(int64(changes))
	acked := func() {
		if left.Add(-1) == 0 {
			d.kill()
			cancel()
		}
	}
	for worker := range 16 {
		clients.Go(func() {
			for i := 0; ; i++ {
				r := &receipt{name: fmt.Sprintf("r%d-w%d-%d", round, worker, i)}
				err := r.churn(ctx, d.client, (worker+i)%2 == 0, acked)
				if r.uid != "" {
					mu.Lock()
					receipts = append(receipts, r)
					mu.Unlock()
				}
				if err != nil {
					if left.Load() > 0 {
						d.t.Errorf("%s, before the kill: %v", r.name, err)
					}
					return
				}
			}
		})
	}
	clients.Wait()
	d.client.Close()
	return receipts
}

// honour checks that what was acknowledged is there, and that the work it started ends well.
func honour(d *daemon, receipts []*receipt) {
	t := d.t
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, r := range receipts {
		var last api.Verb
		for _, op := range r.operations {
			if ended, err := d.client.Wait(ctx, op.ID, nil); err != nil || ended.State != api.OperationSucceeded {
				t.Fatalf("the %s of %s is %q: %v", op.Verb, r.name, ended.State, err)
			}
			last = op.Verb
		}
		h, err := d.client.Hosts(home).Get(ctx, r.name)
		switch {
		case r.deleteSent && api.HasCode(err, api.CodeNotFound):
			left := must(d.client.Tombstones(home).List(ctx, api.ListOptions{Selector: "owner=" + r.name}))(t).Items
			if len(left) != 1 || left[0].UID != r.uid {
				t.Fatalf("%s has gone and left %+v", r.name, left)
			}
		case err != nil || h.UID != r.uid || (r.labelled && h.Labels["owner"] != r.name),
			last == api.VerbDelete, last == api.VerbProvision && !r.deleteSent && h.Status.State != api.StateProvisioned:
			t.Fatalf("acknowledged: %+v\nfound: %+v, %v", r, h, err)
		}
	}
}

func TestKillsUnderLoadLoseNothingAcknowledged(t *testing.T) {
	t.Parallel()
	d := newDaemon(t, "--enable-fake-driver", "--log-level", "warn")
	d.start()
	random := rand.New(rand.NewPCG(1, 1))
	var all []*receipt
	for round := range *killRounds {
		receipts := loadAndKill(d, round, 1+random.IntN(150))
		if t.Failed() {
			return
		}
		d.start()
		honour(d, receipts)
		all = append(all, receipts...)
	}
	honour(d, all)
	operations := 0
	for _, r := range all {
		operations += len(r.operations)
	}
	t.Logf("%d kills, %d hosts, %d operations", *killRounds, len(all), operations)
}
