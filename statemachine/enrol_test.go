package statemachine

import (
	"testing"
	"time"

	"github.com/hostd-project/hostd/api"
)

// A disk that a wipe missed can be an earlier user's, though it counts as unknown and not as dirty.
func TestAdoptionDoubtsDisksThatWerePartlyWiped(t *testing.T) {
	const unknown, erased = api.DisksUnknown, api.DisksErased
	for disks, want := range map[[2]api.DiskState]bool{{unknown, unknown}: false, {erased, erased}: false, {erased, unknown}: true} {
		seen := &api.SeenDisks{Disks: []api.SeenDisk{{State: disks[0]}, {State: disks[1]}}}
		h := Host{State: api.StateAvailable, Registered: true, Disks: worse(disks[0], disks[1]), Seen: seen}
		if d, err := Next(h, Env{}, Request{Verb: api.VerbAdopt}, time.Now()); err != nil || d.Host.Doubted != want {
			t.Errorf("with the disks %v: doubted is %t, and the error %v", disks, d.Host.Doubted, err)
		}
	}
}
