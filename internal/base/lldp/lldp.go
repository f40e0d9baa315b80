package lldp

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hostd-project/hostd/api"
)

// The types of field.
const typeEnd, typeChassis, typePort, typeTTL, typePortName, typeSystemName, typeOrganisation = 0, 1, 2, 3, 4, 5, 127

// maxText is the standard's limit on an id or a name.
const maxText = 255

// portVLAN starts IEEE 802.1's field for the untagged VLAN.
var portVLAN = []byte{0x00, 0x80, 0xc2, 1}

// Parse reads the payload of a frame. The neighbour is good for ttl, and with none it is saying goodbye.
func Parse(payload []byte) (n api.Neighbour, ttl time.Duration, ok bool) {
	for field := 1; len(payload) >= 2; field++ {
		header := binary.BigEndian.Uint16(payload)
		kind, end := int(header>>9), 2+int(header&0x1ff)
		// Chassis, port and time to live come first, in that order, and once.
		if end > len(payload) || (field <= typeTTL && (kind != field || end < 4)) || (field > typeTTL && kind >= typeChassis && kind <= typeTTL) {
			return api.Neighbour{}, 0, false
		}
		value := payload[2:end]
		switch payload = payload[end:]; kind {
		case typeEnd:
			payload = nil
		case typeChassis:
			n.Chassis = typedID(value, 4)
		case typePort:
			n.Port = typedID(value, 3)
		case typeTTL:
			ttl, ok = time.Duration(binary.BigEndian.Uint16(value))*time.Second, true
		case typePortName:
			n.PortName = Text(value)
		case typeSystemName:
			n.SystemName = Text(value)
		case typeOrganisation:
			if id, is := bytes.CutPrefix(value, portVLAN); is && len(id) == 2 && binary.BigEndian.Uint16(id) < 4095 {
				n.VLAN = int(binary.BigEndian.Uint16(id))
			}
		}
	}
	return n, ttl, ok
}

// typedID spells an id that starts with its subtype. The subtype after that of a MAC address is a network address.
func typedID(value []byte, macSubtype byte) string {
	subtype, id := value[0], value[1:]
	if subtype == macSubtype && len(id) == 6 {
		return net.HardwareAddr(id).String()
	}
	if address, ok := netip.AddrFromSlice(id[1:]); ok && subtype == macSubtype+1 { // its family comes first
		return address.String()
	}
	return Text(id)
}

// Text spells a name that is safe to print as it is, and any other in hexadecimal.
func Text(value []byte) string {
	value = value[:min(len(value), maxText)]
	text := strings.TrimRight(string(value), "\x00\r\n")
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return net.HardwareAddr(value[:min(len(value), maxText/3)]).String()
	}
	return strings.TrimSpace(text)
}
