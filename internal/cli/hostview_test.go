package cli

import (
	"regexp"
	"testing"

	"github.com/hostd-project/hostd/api"
)

func TestAHostShowsItsNode(t *testing.T) {
	h := api.Host{Spec: api.HostSpec{Held: true}, Status: api.HostStatus{Adopted: true, Node: &api.Node{UUID: "0b1f", Name: "metal3~web"}}}
	if cells := new(app).hostCells(h); cells[len(cells)-1] != "node metal3~web, adopted" {
		t.Errorf("the row is %q", cells)
	}
	if text := render(func(t *table) { describeHost(t, h) }); !regexp.MustCompile(`Ironic node: +metal3~web, 0b1f\n`).Match(text) {
		t.Errorf("the summary is:\n%s", text)
	}
}
