//go:build peers

package sim_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/raid"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func TestPeerSushyReadsAndMakesVolumes(t *testing.T) {
	for _, profile := range append(sim.Profiles(), "") {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			h := startRack(t, sim.Config{Profile: profile, RAID: raid.Usual, PlainHTTP: true, PoweredOn: true}).Hosts[0]
			v := setRAID(t, h, mirrored).Volumes[0]
			out := testtool.Run(t, "/usr/bin/python3", "testdata/raid_with_sushy.py", h.URL, sim.Username, h.Login().Password.Reveal(), h.SystemPath())
			wwn := strings.ToUpper(v.WWN)
			if profile == "dell" {
				wwn = ""
			}
			expect.Text(t, out, "RAID0 RAID1 RAID5", "4 drives", fmt.Sprintf("volume %s RAID1 %d [%s]", v.ID, v.SizeBytes, wwn))
			expect.Eventually(t, "sushy's volume", func() bool {
				volumes := h.Status().RAID.Volumes
				return len(volumes) == 2 && volumes[1].Level == api.RAID0
			})
		})
	}
}
