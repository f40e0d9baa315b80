package ipmibmc

import (
	"maps"
	"net"
	"time"

	ipmi "github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/protocol"
	"github.com/bougou/go-ipmi/pkg/rmcpplus"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/internal/sim/bmc"
)

// Statuses of the handshake.
const (
	noResources  = 0x01
	badAlgorithm = 0x04
	invalidRole  = 0x09
	unknownName  = 0x0d
	badProof     = 0x0f
	noSuiteMatch = 0x11
)

const (
	formatAt, formatRMCPP = 4, 0x06
	// legacyCommandAt is where the command is in an IPMI 1.5 datagram with no session.
	legacyCommandAt = 19
	// flagsAt is the flags byte of an RMCP+ datagram.
	flagsAt = 5
)

// wire applies the faults and quirks that go-ipmi's handlers cannot reach.
type wire struct {
	net.PacketConn
	s *Server
}

func (w wire) ReadFrom(buf []byte) (int, net.Addr, error) {
	for {
		n, from, err := w.PacketConn.ReadFrom(buf)
		if err != nil || w.admit(buf[:n], from) {
			return n, from, err
		}
	}
}

func (w wire) admit(datagram []byte, from net.Addr) bool {
	s := w.s
	s.mu.Lock()
	s.counters.Packets++
	s.mu.Unlock()
	faults := s.BMC.Faults()
	if len(datagram) <= formatAt || datagram[formatAt] != formatRMCPP {
		listing := len(datagram) > legacyCommandAt && datagram[legacyCommandAt] == types.CommandGetChannelCipherSuites.ID
		return !faults.Ignores(bmc.CallLogin) && (!listing || !s.has(NoSuiteList))
	}
	id, _, kind, flags, payload, ok := protocol.ParseRMCPPlusHeader(datagram)
	switch kind := types.PayloadType(kind); {
	case !ok:
		return false
	case kind == types.PayloadTypeSOL:
		return !faults.Ignores(bmc.CallAll)
	case kind != types.PayloadTypeIPMI:
		return !faults.Ignores(bmc.CallLogin) && w.admitHandshake(kind, payload, from)
	}
	netFn, command, _, _, ok := protocol.ParseIPMIRequest(s.decrypt(id, flags, payload))
	c := types.Command{NetFn: types.NetFn(netFn), ID: command}
	return ok && !faults.Ignores(callOf(c)) && (!s.has(NoSuiteList) || !is(c, types.CommandGetChannelCipherSuites))
}

// decrypt returns nil for what go-ipmi could not decrypt either.
func (s *Server) decrypt(id uint32, flags uint8, payload []byte) []byte {
	if flags&types.PayloadFlagEncrypted == 0 {
		return payload
	}
	session, err := s.core.Sessions.Get(id)
	if err != nil || len(payload)%16 != 0 {
		return nil
	}
	session.ProcMu.Lock()
	plain, _ := crypto.DecryptAESPayload(payload, session.K2)
	session.ProcMu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.sessions, func(_ uint32, old *ipmi.Session) bool {
		_, err := s.core.Sessions.Get(old.BMCID)
		return err != nil
	})
	s.sessions[session.ConsoleID] = session
	return plain
}

func (w wire) admitHandshake(kind types.PayloadType, payload []byte, from net.Addr) bool {
	s := w.s
	refuse := func(tag, status uint8, client uint32) bool {
		answer := rmcpplus.RAKPMessage2{MessageTag: tag, RmcpStatusCode: types.RmcpStatusCode(status), RemoteConsoleSessionID: client}
		_, _ = w.WriteTo(protocol.BuildRMCPPlusPacket(uint8(kind+1), 0, 0, 0, answer.Pack()), from) // every refusal has this form
		return false
	}
	var open rmcpplus.OpenSessionRequest
	var first rmcpplus.RAKPMessage1
	switch {
	case kind == types.PayloadTypeRmcpOpenSessionRequest && open.Unpack(payload) == nil:
		s.mu.Lock()
		s.counters.Handshakes++
		full := s.has(NoSessions) || s.has(Busy) && s.busyLogin.comes()
		s.mu.Unlock()
		if full || s.BMC.Faults().Fails(bmc.CallLogin) {
			return refuse(open.MessageTag, noResources, open.RemoteConsoleSessionID)
		}
	case kind == types.PayloadTypeRAKPMessage1 && first.Unpack(payload) == nil:
		session, err := s.core.Sessions.Get(first.ManagedSystemSessionID)
		switch {
		case err != nil:
		case s.has(NameOnly) && !first.NameOnlyLookup:
			_ = s.core.Sessions.Close(session.BMCID)
			return refuse(first.MessageTag, unknownName, session.ConsoleID)
		case s.has(SamePrivilege) && uint8(session.MaxPrivilege) != uint8(first.RequestedMaximumPrivilegeLevel):
			payload[8] ^= 1 // the client's nonce, so the keys will differ
		}
		return s.copyLogin() == nil
	}
	return true
}

func (w wire) WriteTo(datagram []byte, to net.Addr) (int, error) {
	client, _, kind, _, payload, ok := protocol.ParseRMCPPlusHeader(datagram)
	if ok && datagram[formatAt] == formatRMCPP && len(payload) >= 2 && !w.s.alter(types.PayloadType(kind), to, client, datagram, payload) {
		return len(datagram), nil
	}
	return w.PacketConn.WriteTo(datagram, to)
}

// alter counts an answer and changes it in place. It returns false to drop it.
func (s *Server) alter(kind types.PayloadType, to net.Addr, client uint32, datagram, payload []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch status := &payload[1]; kind {
	case types.PayloadTypeRmcpOpenSessionResponse:
		switch {
		case *status != badAlgorithm && *status != noSuiteMatch:
		case s.has(SuiteIgnored):
			return false
		case s.has(SuiteAsRole):
			*status = invalidRole
		case s.has(OnlySuite3):
			*status = noSuiteMatch
		}
	case types.PayloadTypeRAKPMessage2, types.PayloadTypeRAKPMessage4:
		if s.has(ZeroTag) {
			payload[0] = 0
		}
		delete(s.challenged, to.String())
		switch {
		case *status == unknownName || *status == badProof:
			s.counters.FailedLogins++
		case *status != 0:
		case kind == types.PayloadTypeRAKPMessage2:
			s.challenged[to.String()] = time.Now()
		default:
			s.counters.Logins++
		}
	case types.PayloadTypeIPMI:
		if session := s.sessions[client]; session != nil && datagram[flagsAt]&types.PayloadFlagEncrypted != 0 {
			return s.alterResponse(session, datagram, payload)
		}
	}
	return true
}

// alterResponse runs with the session's lock held by go-ipmi.
func (s *Server) alterResponse(session *ipmi.Session, datagram, payload []byte) bool {
	plain, err := crypto.DecryptAESPayload(payload, session.K2)
	if err != nil {
		return true
	}
	if s.has(SilentReset) && is(types.Command{NetFn: types.NetFn(plain[1]>>2) &^ 1, ID: plain[5]}, types.CommandColdReset) {
		return false
	}
	if s.has(BadChecksums) {
		plain[len(plain)-1]++
		hidden, _ := crypto.EncryptAESPayload(plain, session.K2, payload[:16]) // with the key that has just worked
		copy(payload, hidden)
		size, _ := crypto.IntegrityAuthCodeLen(session.IntegrityAlg)
		code, _ := crypto.SessionIntegrityAuthCode(session.IntegrityAlg, datagram[formatAt:len(datagram)-size], session.K1, "")
		copy(datagram[len(datagram)-size:], code)
	}
	return true
}
