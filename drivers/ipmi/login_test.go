package ipmi

import (
	"context"
	"slices"
	"testing"

	"github.com/bougou/go-ipmi/pkg/protocol"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/ipmibmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestOddHandshakes(t *testing.T) {
	t.Parallel()
	// The number is of handshakes for two logins: the suite that worked is remembered.
	for quirk, handshakes := range map[ipmibmc.Quirk]int{
		ipmibmc.OnlySuite17: 2, ipmibmc.OnlySuite3: 3, ipmibmc.SuiteAsRole: 3, ipmibmc.NoSuiteList: 2, ipmibmc.ZeroTag: 2,
		ipmibmc.NameOnly: 2, ipmibmc.SamePrivilege: 2, ipmibmc.BadChecksums: 2, ipmibmc.WrongAuthCaps: 2, ipmibmc.Busy: 4,
		ipmibmc.WordFRU: 2,
	} {
		t.Run(string(quirk), func(t *testing.T) {
			h := host(t, quirk)
			m := open(t, quick, h.IPMI+"?privilegelevel=OPERATOR", h.Login())
			expect.NoError(t, m.SetPower(t.Context(), api.PowerOn))
			id, err := m.Identify(t.Context())
			expect.NoError(t, err)
			expect.Equal(t, "identity", id.Hardware, h.Hardware().System)
			expect.Equal(t, "power", id.Power, api.PowerOn)
			got := h.IPMICounters()
			expect.Equal(t, "counters", got, ipmibmc.Counters{Packets: got.Packets, Handshakes: handshakes, Logins: 2})
		})
	}
}

func TestSuiteThatIsIgnored(t *testing.T) {
	t.Parallel()
	h := host(t, ipmibmc.SuiteIgnored)
	expect.NoError(t, open(t, hasty, h.IPMI, h.Login()).CheckLogin(t.Context()))
}

func TestNamedSuiteIsTheOnlyOneTried(t *testing.T) {
	t.Parallel()
	h := host(t, ipmibmc.OnlySuite3)
	expect.Code(t, open(t, quick, h.IPMI+"?cipher=17", h.Login()).CheckLogin(t.Context()), api.CodeBMCRefused, "suite 17 got status 0x11")
	expect.Equal(t, "handshakes", h.IPMICounters().Handshakes, 1)
}

func TestWrongLoginCostsOneTry(t *testing.T) {
	t.Parallel()
	for _, quirk := range []ipmibmc.Quirk{ipmibmc.ZeroTag, ipmibmc.OnlySuite17, ipmibmc.OnlySuite3, ipmibmc.Busy} {
		h := host(t, quirk)
		for i, login := range []api.Login{{Username: sim.Username, Password: "wrong"}, {Username: "nobody", Password: h.Login().Password}} {
			expect.Code(t, open(t, quick, h.IPMI, login).CheckLogin(t.Context()), api.CodeCredentialsRejected, "rejected")
			expect.Eventually(t, "the failure is counted", func() bool { return h.Counters().FailedLogins > i })
			noSessionLeft(t, h)
			expect.Equal(t, "failed logins", h.Counters().FailedLogins, i+1)
		}
	}
	h := host(t)
	long := api.Login{Username: sim.Username, Password: h.Login().Password + "x"}
	expect.Code(t, open(t, quick, h.IPMI, long).CheckLogin(t.Context()), api.CodeCredentialsRejected, "at most 20")
	expect.Equal(t, "packets", h.Counters().Requests, 0)
}

func TestBMCKey(t *testing.T) {
	t.Parallel()
	h := host(t, ipmibmc.HasKey)
	for _, suite := range []string{"?cipher=17", "?cipher=3"} {
		for _, key := range []api.Secret{"", "wrong"} {
			expect.Code(t, openWithKey(t, h.IPMI+suite, h.Login(), key).CheckLogin(t.Context()), api.CodeBMCRefused, "login is right", "--ipmi-key-file")
		}
		expect.NoError(t, openWithKey(t, h.IPMI+suite, h.Login(), ipmibmc.Key).SetPower(t.Context(), api.PowerOn))
	}
}

func TestOperatorAccount(t *testing.T) {
	t.Parallel()
	h := host(t, ipmibmc.Operator)
	expect.Code(t, connect(t, h).CheckLogin(t.Context()), api.CodeBMCRefused, "?privilegelevel=OPERATOR")
	m := open(t, quick, h.IPMI+"?privilegelevel=OPERATOR", h.Login())
	expect.NoError(t, m.SetPower(t.Context(), api.PowerOn))
	expect.Code(t, m.ResetBMC(t.Context()), api.CodeBMCRefused, "privilege")
	expect.Equal(t, "failed logins", h.Counters().FailedLogins, 0)
}

func TestFullSessionTableIsBusy(t *testing.T) {
	t.Parallel()
	expect.Code(t, connect(t, host(t, ipmibmc.NoSessions)).CheckLogin(t.Context()), api.CodeBMCBusy, "no free IPMI session")
}

func TestSilenceIsBoundedAndExplained(t *testing.T) {
	t.Parallel()
	for _, faults := range []sim.BMCFaults{{Dead: true}, {Hang: bmc.CallPower}} {
		h := host(t)
		expect.NoError(t, h.SetFaults(sim.Faults{BMC: faults}))
		expect.Code(t, open(t, hasty, h.IPMI, h.Login()).SetPower(t.Context(), api.PowerOn), api.CodeBMCUnreachable, "IPMI over LAN is turned on")
		noSessionLeft(t, h)
	}
}

func TestCancellingAtAnyPacketLeavesNoSession(t *testing.T) {
	t.Parallel()
	// The answers are: greeting, three of the handshake, privilege and status. Without
	// the second, the client has no session id to give back.
	for _, last := range []int{1, 3, 4, 5, 6} {
		h := host(t)
		ctx, cancel := context.WithCancel(t.Context())
		seen := 0
		address := relay(t, h, func(datagram []byte) [][]byte {
			if seen++; seen == last {
				cancel()
				return nil
			}
			return [][]byte{datagram}
		})
		_, err := open(t, quick, address, h.Login()).Power(ctx)
		expect.Code(t, err, api.CodeBMCUnreachable, "canceled")
		noSessionLeft(t, h)
		cancel()
	}
}

func TestOnlySignedAnswersAreBelieved(t *testing.T) {
	t.Parallel()
	h := host(t)
	expect.NoError(t, h.SetPower(api.PowerOn))
	address := relay(t, h, func(datagram []byte) [][]byte {
		id, sequence, kind, flags, _, ok := protocol.ParseRMCPPlusHeader(datagram)
		if !ok || flags&protected != protected {
			return [][]byte{datagram}
		}
		// The status is the second command of a session.
		off := protocol.BuildIPMIResponse(0, types.CommandGetChassisStatus.ID, 2, 0, []byte{0, 0, 0})
		damaged := slices.Clone(datagram)
		damaged[rmcpHeader+sessionHeader+7] ^= 1 // which turns the power bit
		return [][]byte{
			protocol.BuildRMCPPlusPacket(kind, 0, id, sequence, off), protocol.BuildRMCPPlusPacket(kind, protected, id, sequence, off),
			damaged, datagram[:len(datagram)/2], {}, datagram, datagram,
		}
	})
	power, err := open(t, quick, address, h.Login()).Power(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "power", power, api.PowerOn)
}
