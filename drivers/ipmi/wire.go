package ipmi

import (
	"bytes"

	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/protocol"
	"github.com/bougou/go-ipmi/pkg/types"
)

const (
	rmcpHeader    = 4
	sessionHeader = 12
	formatRMCPP   = 0x06
	aesBlock      = 16
	protected     = types.PayloadFlagEncrypted | types.PayloadFlagAuthenticated
)

// packet is the payload of one datagram.
type packet struct {
	kind types.PayloadType
	data []byte
}

// keys protects the packets of a session.
type keys struct {
	integrity types.IntegrityAlg
	k1, k2    []byte
}

func (k *keys) seal(p packet, sessionID, sequence uint32) ([]byte, error) {
	hidden, err := crypto.EncryptAESPayload(p.data, k.k2, crypto.RandomBytes(aesBlock))
	if err != nil {
		return nil, err
	}
	datagram := protocol.BuildRMCPPlusPacket(uint8(p.kind), protected, sessionID, sequence, hidden)
	pad := types.IntegrityPadLen(sessionHeader, len(hidden))
	datagram = append(append(datagram, bytes.Repeat([]byte{0xff}, pad)...), byte(pad), 0x07)
	code, err := crypto.SessionIntegrityAuthCode(k.integrity, datagram[rmcpHeader:], k.k1, "")
	return append(datagram, code...), err
}

// open accepts only what the holder of the keys has signed. The keys are new in
// every session, so the session id adds nothing.
func (k *keys) open(datagram []byte) (packet, bool) {
	_, _, kind, flags, data, ok := protocol.ParseRMCPPlusHeader(datagram)
	size, _ := crypto.IntegrityAuthCodeLen(k.integrity)
	signed := len(datagram) - size
	if !ok || signed < rmcpHeader+sessionHeader+len(data) {
		return packet{}, false
	}
	code, err := crypto.SessionIntegrityAuthCode(k.integrity, datagram[rmcpHeader:signed], k.k1, "")
	if err != nil || !crypto.Equal(code, datagram[signed:]) {
		return packet{}, false
	}
	if flags&types.PayloadFlagEncrypted != 0 {
		if len(data)%aesBlock != 0 { // which would panic
			return packet{}, false
		}
		data, err = crypto.DecryptAESPayload(data, k.k2)
	}
	return packet{types.PayloadType(kind), data}, err == nil
}

// request frames a command from remote software to the BMC.
func request(c types.Command, sequence uint8, data []byte) []byte {
	head := []byte{0x20, uint8(c.NetFn) << 2}
	body := append([]byte{0x81, sequence << 2, c.ID}, data...)
	return append(append(append(head, protocol.Checksum(head)), body...), protocol.Checksum(body))
}

// response returns the completion code and data, if p answers that request. It
// ignores the checksums, which Supermicro X9 gets wrong and the signature covers.
func response(p packet, c types.Command, sequence uint8) ([]byte, bool) {
	if p.kind != types.PayloadTypeIPMI || len(p.data) < 8 || p.data[4]>>2 != sequence || p.data[5] != c.ID {
		return nil, false
	}
	return p.data[6 : len(p.data)-1], true
}

// greeting is Get Channel Authentication Capabilities, framed for IPMI 1.5 as
// every BMC expects a first request to be.
func greeting(privilege types.PrivilegeLevel) []byte {
	const thisChannelV2 = 0x8e
	message := request(types.CommandGetChannelAuthCapabilities, 0, []byte{thisChannelV2, byte(privilege)})
	return append([]byte{0x06, 0, 0xff, 0x07, 0, 0, 0, 0, 0, 0, 0, 0, 0, byte(len(message))}, message...)
}
