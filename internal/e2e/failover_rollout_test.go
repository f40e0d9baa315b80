//go:build peers

package e2e

import (
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/etcdtest"
)

func TestPeerARolloutSurvivesAFailover(t *testing.T) {
	t.Parallel()
	g := startGroup(t, etcdtest.Start(t, 1), sim.Config{Hosts: 4, PlainHTTP: true})
	g.bringUpFleet()
	g.holdWrites(true)
	g.ctl(append([]string{"rollout", "create", "next", "-l", "role=web", "--yes"}, g.nextImage()...)...)
	g.heldWrites(1)
	old := g.floating.Load()
	old.kill()
	g.leader(g.others(old)...)
	g.holdWrites(false)
	g.expect(0, "4 of 4 done", "rollout", "wait", "next")
	for _, h := range g.rack.Hosts {
		if rebuilds := len(g.outages(h.Name, "next")); rebuilds != 1 || !g.holdsImage(h.Disks[0]) {
			t.Errorf("%s was rebuilt %d times, and is %+v", h.Name, rebuilds, g.host(h.Name).Status)
		}
	}
}
