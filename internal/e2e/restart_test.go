package e2e

import (
	"io"
	"net"
	"slices"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

// gatedProxy forwards TCP to target, and holds what target answers while the gate is shut.
func gatedProxy(t *testing.T, target string, g *gate) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = l.Close() })
	forward := func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		}()
		for buffer := make([]byte, 64<<10); ; {
			n, err := far.Read(buffer)
			if err != nil || !g.pass(t.Context().Done()) {
				return
			}
			_, _ = near.Write(buffer[:n])
		}
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			go forward(near)
		}
	}()
	return l.Addr().String()
}

// hold is a way to stop a provision at a step. With after set, it is applied
// once the provision has been stopped at that earlier step.
type hold struct {
	step, after     string
	faults          sim.Faults
	agent, download bool
}

func hangBMC(call bmc.Call) sim.Faults { return sim.Faults{BMC: sim.BMCFaults{Hang: call}} }

var holds = []hold{
	{step: "power-off-for-agent", faults: hangBMC("all")},
	{step: "insert-media", faults: hangBMC("insert")},
	{step: "boot-agent", faults: hangBMC("power")},
	{step: "wait-for-agent", agent: true},
	{step: "fetch-image", download: true},
	{step: "select-disk", after: "fetch-image", agent: true},
	{step: "write-image", faults: sim.Faults{Machine: sim.MachineFaults{HangWrite: true}}},
	{step: "power-off", after: "write-image", faults: hangBMC("power")},
	{step: "eject", faults: hangBMC("eject")},
	{step: "boot-os", after: "write-image", faults: hangBMC("boot")},
}

func TestKillAtEveryStepOfAProvision(t *testing.T) {
	t.Parallel()
	for _, at := range holds {
		t.Run(at.step, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, sim.Config{})
			var agent gate
			s.flags = []string{"--agent-advertise", gatedProxy(t, s.agent, &agent)}
			s.start()
			h := s.rack.Hosts[0]
			apply := func(o hold) {
				if o.agent {
					agent.shut()
				}
				if o.download {
					s.download.shut()
				}
				s.fault(h, o.faults)
				if !o.agent {
					agent.open()
				}
				if !o.download {
					s.download.open()
				}
			}
			reach := func(o hold) {
				eventually(t, "the provision is held at "+o.step, func() bool {
					got := h.Counters()
					return s.host(h.Name).Status.Step == o.step && (o.faults == sim.Faults{} || got.HungCalls+got.HungWrites > 0)
				})
			}
			s.ctl(s.add(h, "--inspect", "none")...)
			first := at
			if at.after != "" {
				first = holds[slices.IndexFunc(holds, func(o hold) bool { return o.step == at.after })]
			}
			apply(first)
			s.ctl(s.provision(h)...)
			reach(first)
			apply(at)
			reach(at)

			s.kill()
			apply(hold{})
			s.start()
			s.ctl("host", "wait", h.Name, "--for", "provisioned", "--wait-timeout", patience.String())

			eventually(t, "the OS boots", func() bool { return h.Counters().DiskBoots == 1 })
			if got := h.Counters(); !s.holdsImage(h.Disks[0]) || got.ImagesWritten != 1 || got.AgentBoots != 1 || h.Media() != "" {
				t.Errorf("want the image written once in one boot, and no media; got %+v", got)
			}
			for _, e := range s.events(h.Name) {
				covered := slices.ContainsFunc(holds, func(o hold) bool { return o.step == e.Step })
				if e.Type == api.EventStep && e.State == api.StateProvisioning && !covered {
					t.Errorf("this test does not kill hostd at step %s", e.Step)
				}
			}
		})
	}
}
