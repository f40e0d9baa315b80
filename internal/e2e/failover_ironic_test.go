//go:build peers

package e2e

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/etcdtest"
)

func TestPeerAFollowerServesIronicsAPIOnlyAsTheLeaderDoes(t *testing.T) {
	t.Parallel()
	g := startGroup(t, etcdtest.Start(t, 1), sim.Config{Hosts: 1}, "--enable-fake-driver", "--ironic-listen", "127.0.0.1:0", "--ironic-auth", "none")
	leader := g.floating.Load()
	follower, address := g.follower(leader), freePort(t)
	restart := func(flags ...string) {
		follower.kill()
		follower.flags = append(follower.flags, flags...)
		follower.start()
		g.leader(g.peers...)
	}
	restart("--ironic-listen", address)
	nodes := "http://" + address + "/v1/nodes"
	made := must(http.DefaultClient.Post(nodes, "application/json", strings.NewReader(`{"name":"n","driver":"fake-hardware"}`)))(t) //nolint:bodyclose // closed below
	check(t, made.Body.Close())
	if status, reply := fetch(t, nodes+"/n"); status != http.StatusOK || !bytes.Contains(reply, []byte(nodes+"/")) {
		t.Errorf("a follower answers %d, with links that are not to itself: %s", status, reply)
	}

	restart("--ironic-namespace", "other")
	if status, reply := fetch(t, nodes+"/n"); status != http.StatusServiceUnavailable || !bytes.Contains(reply, []byte("--ironic-namespace")) {
		t.Errorf("a follower with another namespace answers %d: %s", status, reply)
	}
}
