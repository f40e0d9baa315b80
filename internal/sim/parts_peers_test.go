//go:build peers

package sim_test

import (
	"testing"

	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/testkit/expect"
	"github.com/hostd-project/hostd/internal/testkit/testtool"
)

func TestPeerSushyReadsGPUsAndAFailingDrive(t *testing.T) {
	h := startRack(t, sim.Config{GPUs: 2, DIMMs: 4, PlainHTTP: true}).Hosts[0]
	serial := h.Hardware().Disks[0].Serial
	expect.NoError(t, h.SetFaults(sim.Faults{BMC: sim.BMCFaults{FailingDrive: serial}}))
	out := testtool.Run(t, "/usr/bin/python3", "testdata/parts_with_sushy.py", h.URL, sim.Username, h.Login().Password.Reveal(), h.SystemPath())
	expect.Text(t, out, "processors CPU GPU GPU", "threads 8", "drive "+serial+" Critical")
}
