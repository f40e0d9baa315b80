package ipmi

import (
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/ipmibmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	// quick never pauses, and is patient enough not to repeat a packet on a loaded machine.
	quick = limits{reply: 5 * time.Second, tries: 5, pause: time.Millisecond, nudge: time.Minute, settle: time.Minute, keepalive: time.Second}
	// hasty is for tests that wait for a packet that never comes.
	hasty = limits{reply: 400 * time.Millisecond, tries: 4, pause: time.Millisecond, nudge: 20 * time.Millisecond, settle: time.Minute, keepalive: 400 * time.Millisecond}
)

func host(t *testing.T, quirks ...ipmibmc.Quirk) *sim.Host {
	t.Helper()
	return hostWith(t, sim.Config{IPMIQuirks: quirks})
}

func hostWith(t *testing.T, c sim.Config) *sim.Host {
	t.Helper()
	c.Dir, c.Hosts, c.BMC, c.PlainHTTP = t.TempDir(), 1, sim.IPMI, true
	rack, err := sim.Start(c)
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, rack.Close()) })
	return rack.Hosts[0]
}

func noSessionLeft(t *testing.T, h *sim.Host) {
	t.Helper()
	expect.Eventually(t, "every session is closed", func() bool { return h.Counters().OpenSessions == 0 })
}

func open(t testing.TB, l limits, address string, login api.Login) *machine {
	t.Helper()
	u, err := url.Parse(address)
	expect.NoError(t, err)
	m, err := driver{l}.Open(drivers.Target{Address: u, Login: login})
	expect.NoError(t, err)
	return m.(*machine)
}

func openWithKey(t testing.TB, address string, login api.Login, key api.Secret) *machine {
	t.Helper()
	u, err := url.Parse(address)
	expect.NoError(t, err)
	m, err := driver{quick}.Open(drivers.Target{Address: u, Login: login, IPMIKey: key})
	expect.NoError(t, err)
	return m.(*machine)
}

func connect(t testing.TB, h *sim.Host) *machine {
	t.Helper()
	return open(t, quick, h.IPMI, h.Login())
}

func listen(t testing.TB) net.PacketConn {
	t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// relay returns an address for h at which change makes each of the BMC's datagrams into any number.
func relay(t *testing.T, h *sim.Host, change func(datagram []byte) [][]byte) string {
	t.Helper()
	conn := listen(t)
	bmc, err := net.ResolveUDPAddr("udp", strings.TrimPrefix(h.IPMI, "ipmi://"))
	expect.NoError(t, err)
	go func() {
		var client net.Addr
		for buf := make([]byte, maxDatagram); ; {
			n, from, err := conn.ReadFrom(buf)
			switch {
			case err != nil:
				return
			case from.String() != bmc.String():
				client = from
				_, _ = conn.WriteTo(buf[:n], bmc)
			default:
				for _, datagram := range change(buf[:n]) {
					_, _ = conn.WriteTo(datagram, client)
				}
			}
		}
	}()
	return "ipmi://" + conn.LocalAddr().String()
}
