package provisioner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// simOS is what a write has left on a machine.
type simOS struct {
	hostname string
	// vendorData is its own, and stale is that of the OS before it, whose tenant can still call.
	vendorData, stale []byte
	// bootTakes is zero for an OS that never comes up.
	bootTakes  time.Duration
	up, called bool
	stop       context.CancelFunc
}

// simSign is a sign that some OS really gave: a call for a deployment's id, or an answer by the OS with a host name.
type simSign struct{ deployment, hostname string }

var simPhoneHome = regexp.MustCompile(`/phone-home/([^./]+\.([^/]+))/([^"]+)`)

// readiness asks for a check in some requests. It leaves the operator's dice alone.
func (s *simulation) readiness(hostname string) (ready api.Ready, timeoutSeconds int) {
	r := s.chance("ready "+hostname, 0)
	return anyOf(r, "", "", "", api.ReadyNone, api.ReadyPhoneHome, "tcp:22"), anyOf(r, 0, 20, 90)
}

// overwriteOS is for a job that begins to change the disks.
func (m *simMachine) overwriteOS() {
	m.stopOS()
	m.os = &simOS{stale: m.os.vendorData}
}

func (m *simMachine) installOS(job *simJob) {
	r := m.s.chance("boot of "+job.write, 0)
	m.os.hostname, m.os.vendorData = job.write, job.vendorData
	m.os.bootTakes = anyOf(r, 0, upTo(r, 200*time.Millisecond), upTo(r, 15*time.Second), upTo(r, 2*time.Minute))
}

func (m *simMachine) stopOS() {
	if m.os.up = false; m.os.stop != nil {
		m.os.stop()
	}
}

// startOS boots what is on the disk. It takes a lease, opens its port and, the first time, phones home.
func (m *simMachine) startOS() {
	m.stopOS()
	s, os := m.s, m.os
	if os.hostname == "" {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	os.stop = stop
	call := func(vendorData []byte) {
		if url := simPhoneHome.FindStringSubmatch(string(vendorData)); url != nil {
			m.reach(ctx, func(b Boots) (err error) {
				s.signs[simSign{deployment: url[2]}] = true
				s.unlocked(func() { err = b.PhoneHome(context.Background(), url[1], url[3], "203.0.113.1", nil) })
				s.reached["phone-home of an earlier OS refused"] = s.reached["phone-home of an earlier OS refused"] || api.HasCode(err, api.CodeGone)
				return err
			})
		}
	}
	go func() {
		booted := simSleep(ctx, max(os.bootTakes, upTo(s.chanceNow("OS of "+m.name), 100*time.Millisecond)))
		s.mu.Lock()
		defer s.mu.Unlock()
		if !booted || os.bootTakes == 0 {
			call(os.stale)
			return
		}
		lease := DHCPLease{Address: m.address(), MAC: m.mac, Expires: time.Now().Add(simDay)}
		os.up = m.reach(ctx, func(b Boots) (err error) {
			s.unlocked(func() { err = b.SaveDHCPLease(context.Background(), lease) })
			return err
		})
		if os.up && !os.called {
			os.called = true
			call(os.vendorData)
		}
	}()
}

func (m *simMachine) address() netip.Addr { return netip.MustParseAddr("192.0.2.1" + m.name[1:]) }

// dialOS opens no socket.
func (d *simDaemon) dialOS(_ context.Context, _, address string) (net.Conn, error) {
	s := d.s
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.machines, func(m *simMachine) bool { return address == fmt.Sprint(m.address(), ":22") })
	if i < 0 {
		s.failf("%s was dialled, which hostd did not lease", address)
	}
	if i < 0 || d.crashed || !s.machines[i].os.up {
		return nil, errors.New("simulated")
	}
	s.signs[simSign{hostname: s.machines[i].os.hostname}] = true
	conn, _ := net.Pipe()
	return conn, nil
}

// watchOS fails if an OS is shown as up that gave no sign, or if an operation does not follow the wait.
func (s *simulation) watchOS(o *simObject, h *record.Host) {
	life, was := h.Life, o.osState
	if o.osState = life.OS.State; life.Deleting() && was == api.OSBooting {
		s.reached["delete while the OS is awaited"] = true
	}
	if life.State != api.StateProvisioned || life.Busy() || h.Running == nil {
		return
	}
	ready, op := h.Running.Startup.Ready, s.daemon.p.db.State().Operation(h.Operation)
	switch life.OS.State {
	case api.OSUp:
		sign := simSign{deployment: h.Running.ID()}
		if ready != api.ReadyPhoneHome {
			sign = simSign{hostname: h.Running.Hostname}
		}
		// A backup can be of the time before the OS that answers was written.
		if !s.signs[sign] && (ready == api.ReadyPhoneHome || !s.reached["restore"]) {
			s.failf("%s is shown as up, and its OS %s gave no sign by %q", o.machine.name, h.Running.Hostname, ready)
		}
		if s.reached["up by "+string(ready)] = true; was == api.OSTimeout {
			s.reached["up after the timeout"] = true
		}
	case api.OSTimeout:
		s.reached["OS timed out"] = true
	case api.OSBooting:
		deploys := op != nil && slices.Contains([]api.Verb{api.VerbProvision, api.VerbRebuild, api.VerbClaim}, op.Verb)
		if deploys && op.State == api.OperationSucceeded && ready == api.ReadyPhoneHome {
			s.failf("the %s of %s has succeeded, and its OS is not up", op.Verb, o.machine.name)
		}
		return
	}
	if op.Running() && s.daemon.p.db.State().Host(h.UID) == h {
		s.failf("the %s of %s still runs, and nothing is awaited", op.Verb, o.machine.name)
	}
}
