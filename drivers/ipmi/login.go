package ipmi

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/protocol"
	"github.com/bougou/go-ipmi/pkg/rmcpplus"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
)

// The protocol's limits, in bytes.
const (
	maxUsername = 16
	maxPassword = 20
)

// Handshake statuses that change what the driver does.
const (
	statusNoResources  types.RmcpStatusCode = 0x01
	statusInvalidRole  types.RmcpStatusCode = 0x09
	statusNoSuchRole   types.RmcpStatusCode = 0x0a
	statusNoRoomInRole types.RmcpStatusCode = 0x0b
	statusBadNameSize  types.RmcpStatusCode = 0x0c
	statusUnknownName  types.RmcpStatusCode = 0x0d
	statusBadProof     types.RmcpStatusCode = 0x0f
)

// declined is a handshake that ended before the login was judged, so that
// another cannot bring the account closer to being locked.
type declined struct{ status types.RmcpStatusCode }

func (d declined) Error() string {
	if d.status == 0 {
		return "no usable answer"
	}
	return fmt.Sprintf("status %#02x (%s)", uint8(d.status), d.status.String())
}

func rejected(why string) error { return api.Errorf(api.CodeCredentialsRejected, "%s", why) }

// logIn tries the cipher suites in turn. It never asks which the BMC has: some
// do not answer, and some list suites that are turned off.
func (m *machine) logIn(ctx context.Context, s *session) error {
	if len(m.login.Username) > maxUsername || len(m.login.Password.Reveal()) > maxPassword {
		return rejected(fmt.Sprintf("IPMI takes a username of at most %d bytes and a password of at most %d", maxUsername, maxPassword))
	}
	// The answer shows that a BMC is there. What it says is wrong on some Asus, Intel and Sun boards.
	hello := func() error { return s.write(greeting(m.address.privilege)) }
	if err := s.exchange(ctx, s.tries, hello, func(d []byte) bool { return len(d) > rmcpHeader && d[0] == 0x06 }); err != nil {
		return err
	}
	for try := 1; ; try++ {
		err := m.negotiate(ctx, s)
		if err == nil {
			break
		}
		if !api.HasCode(err, api.CodeBMCBusy) || try == s.tries || s.rest(ctx) != nil {
			return err
		}
	}
	_, err := s.call(ctx, types.CommandSetSessionPrivilegeLevel, 0, byte(m.address.privilege))
	if refused(err) != 0 {
		return api.Errorf(api.CodeBMCRefused, "%v; %s", err, privilegeHint)
	}
	return explain(err)
}

const privilegeHint = "if the account is not an administrator, add ?privilegelevel=OPERATOR to the address"

func (m *machine) negotiate(ctx context.Context, s *session) error {
	suites := slices.Clone(m.address.suites)
	if uint32(suites[len(suites)-1]) == m.suite.Load() {
		slices.Reverse(suites)
	}

	var statuses []types.RmcpStatusCode
	var told []string
	for _, suite := range suites {
		err := s.handshake(ctx, suite, m.login)
		d, again := errors.AsType[declined](err)
		if err == nil {
			m.suite.Store(uint32(suite))
		}
		if !again {
			return err
		}
		s.abandon(statusNoResources)
		statuses, told = append(statuses, d.status), append(told, fmt.Sprintf("cipher suite %d got %v", suite, d))
	}
	detail := strings.Join(told, ", ")
	switch {
	case slices.Contains(statuses, statusNoResources) || slices.Contains(statuses, statusNoRoomInRole):
		return api.Errorf(api.CodeBMCBusy, "the BMC has no free IPMI session: %s; see what else uses it", detail)
	case slices.Contains(statuses, statusInvalidRole) || slices.Contains(statuses, statusNoSuchRole):
		return api.Errorf(api.CodeBMCRefused, "the BMC refused the privilege or the cipher suite: %s; %s", detail, privilegeHint)
	case slices.Contains(statuses, 0):
		return api.Errorf(api.CodeBMCUnreachable, "the BMC answers but opens no session: %s; check that it has IPMI 2.0", detail)
	}
	return api.Errorf(api.CodeBMCRefused, "the BMC opens no session: %s; turn on suite 17 or 3 in its settings, and check ?cipher= in the address", detail)
}

// step sends one message of the handshake and returns the next, which starts
// with a tag and a status. The tag is ignored, since OpenBMC does not echo it.
func (s *session) step(ctx context.Context, p packet, ours uint32) (answer []byte, err error) {
	err = s.exchange(ctx, s.tries, func() error { return s.sendClear(p) }, func(datagram []byte) bool {
		_, _, kind, _, data, ok := protocol.ParseRMCPPlusHeader(datagram)
		if !ok || datagram[rmcpHeader] != formatRMCPP || types.PayloadType(kind) != p.kind+1 || len(data) < 2 {
			return false
		}
		answer = data
		if len(data) < 8 {
			return data[1] != 0
		}
		// Not a late answer to an earlier handshake. A refusal may name no session.
		named := binary.LittleEndian.Uint32(data[4:])
		return named == ours || data[1] != 0 && (named == 0 || named == s.id)
	})
	if err != nil || answer[1] == 0 {
		return answer, err
	}
	s.id = 0 // the BMC has dropped it
	return nil, declined{types.RmcpStatusCode(answer[1])}
}

// abandon tells the BMC to drop a session that is half open.
func (s *session) abandon(why types.RmcpStatusCode) {
	if s.id != 0 {
		message := rmcpplus.RAKPMessage3{RmcpStatusCode: why, ManagedSystemSessionID: s.id}
		_ = s.sendClear(packet{types.PayloadTypeRAKPMessage3, message.Pack()})
	}
	s.id, s.keys = 0, nil
}

func (s *session) handshake(ctx context.Context, suite types.CipherSuiteID, login api.Login) error {
	auth, integrity, cipher, _ := types.GetCipherSuiteAlgorithms(suite)
	ours := binary.LittleEndian.Uint32(crypto.RandomBytes(4)) | 1

	// Older Supermicro, Intel and Quanta BMCs need the same privilege here and in the next message.
	open := rmcpplus.OpenSessionRequest{RequestedMaximumPrivilegeLevel: s.address.privilege, RemoteConsoleSessionID: ours}
	open.AuthenticationPayload, open.IntegrityPayload, open.ConfidentialityPayload = rmcpplus.NewAlgorithmPayloads(auth, integrity, cipher)
	answer, err := s.step(ctx, packet{types.PayloadTypeRmcpOpenSessionRequest, open.Pack()}, ours)
	var opened rmcpplus.OpenSessionResponse
	switch {
	case api.HasCode(err, api.CodeBMCUnreachable) && ctx.Err() == nil:
		return declined{} // some BMCs ignore a suite that they lack
	case err != nil:
		return err
	case opened.Unpack(answer) != nil:
		return declined{}
	}
	s.id = opened.ManagedSystemSessionID
	if types.AuthAlg(opened.AuthAlg) != auth || types.IntegrityAlg(opened.IntegrityAlg) != integrity || types.CryptAlg(opened.CryptAlg) != cipher {
		return declined{}
	}

	first := rmcpplus.RAKPMessage1{
		ManagedSystemSessionID: s.id, RemoteConsoleRandomNumber: [16]byte(crypto.RandomBytes(16)),
		RequestedMaximumPrivilegeLevel: s.address.privilege, NameOnlyLookup: true,
		UsernameLength: uint8(len(login.Username)), Username: []byte(login.Username),
	}
	answer, err = s.step(ctx, packet{types.PayloadTypeRAKPMessage1, first.Pack()}, ours)
	second := rmcpplus.RAKPMessage2{AuthAlg: auth}
	switch {
	case errors.Is(err, declined{statusUnknownName}) || errors.Is(err, declined{statusBadNameSize}):
		return rejected("the BMC rejected the username; check it, and that the account may use IPMI over LAN")
	case err != nil:
		return err
	case second.Unpack(answer) != nil:
		return api.Errorf(api.CodeBMCRefused, "the BMC's answer to the login is cut short")
	}
	return s.prove(ctx, auth, integrity, ours, &first, &second, login)
}

// prove checks that the BMC knows the password, and then shows that we do.
func (s *session) prove(ctx context.Context, auth types.AuthAlg, integrity types.IntegrityAlg, ours uint32,
	first *rmcpplus.RAKPMessage1, second *rmcpplus.RAKPMessage2, login api.Login,
) error {
	key, role := crypto.PadPassword20([]byte(login.Password.Reveal())), first.Role()
	ourNonce, itsNonce, guid := first.RemoteConsoleRandomNumber[:], second.ManagedSystemRandomNumber[:], second.ManagedSystemGUID[:]
	itsProof, err1 := crypto.RAKP2AuthCode(auth, ours, s.id, ourNonce, itsNonce, guid, role, login.Username, key)
	ourProof, err2 := crypto.RAKP3AuthCode(auth, itsNonce, ours, role, login.Username, key)
	if s.bmcKey != nil { // it takes the password's place in the session's keys, and not in the proofs
		key = s.bmcKey
	}
	sik, k1, k2, err3 := crypto.DeriveSessionKeys(auth, ourNonce, itsNonce, role, login.Username, key)
	keyProof, err4 := crypto.RAKP4ICV(auth, ourNonce, s.id, guid, sik)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return api.Errorf(api.CodeInternal, "cannot derive the IPMI session's keys: %v", err)
	}
	if !crypto.Equal(itsProof, second.KeyExchangeAuthenticationCode) {
		s.abandon(statusBadProof)
		return rejected("the BMC rejected the username or password")
	}

	s.keys = &keys{integrity, k1, k2}
	third := rmcpplus.RAKPMessage3{ManagedSystemSessionID: s.id, KeyExchangeAuthenticationCode: ourProof}
	answer, err := s.step(ctx, packet{types.PayloadTypeRAKPMessage3, third.Pack()}, ours)
	if d, ok := errors.AsType[declined](err); ok {
		s.keys = nil
		if d.status == statusUnknownName || d.status == statusBadProof {
			return rejected("the BMC knows the password and still rejected the login; check that the account is enabled and not locked")
		}
	}
	if err != nil {
		return err
	}
	if fourth := (rmcpplus.RAKPMessage4{AuthAlg: auth}); fourth.Unpack(answer) != nil || !crypto.Equal(keyProof, fourth.IntegrityCheckValue) {
		s.abandon(statusBadProof)
		return api.Errorf(api.CodeBMCRefused, "the login is right, but the BMC's IPMI encryption key (Kg) is not the credential's; "+
			"give it with --ipmi-key-file, as in `hostctl credential set`").Because(api.ReasonWrongIPMIKey)
	}
	return nil
}
