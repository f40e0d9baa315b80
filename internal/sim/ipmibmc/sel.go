package ipmibmc

import (
	"encoding/binary"
	"slices"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
)

const (
	reservationLost types.CompletionCode = 0xc5
	notPresent      types.CompletionCode = 0xcb
)

// selEvents has the sensor's type and number and the event's type and data for each severity, since a record holds
// no text. They are: the log was cleared, a temperature is above its non-critical limit, and an uncorrectable ECC error.
var selEvents = map[string][]byte{
	api.HealthOK:       {0x10, 0x01, 0x6f, 0x02, 0xff, 0xff},
	api.HealthWarning:  {0x01, 0x02, 0x01, 0x07, 0xff, 0xff},
	api.HealthCritical: {0x0c, 0x03, 0x6f, 0x01, 0xff, 0xff},
}

// reservation holds until the next one, or until the log has another newest entry.
type reservation struct {
	id     uint16
	newest int
}

func newest(events []bmc.LoggedEvent) int {
	if len(events) == 0 {
		return 0
	}
	return events[len(events)-1].ID
}

func (s *Server) selInfo([]byte) ([]byte, types.CompletionCode) {
	const version, canReserve = 0x51, 0x02
	n := len(s.BMC.Events())
	return []byte{version, byte(n), byte(n >> 8), 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, canReserve}, done
}

func (s *Server) reserveSEL([]byte) ([]byte, types.CompletionCode) {
	s.reserved = reservation{max(1, s.reserved.id+1), newest(s.BMC.Events())}
	return binary.LittleEndian.AppendUint16(nil, s.reserved.id), done
}

func (s *Server) selEntry(request []byte) ([]byte, types.CompletionCode) {
	const first, last, systemEvent, fromBMC, revision = 0, 0xffff, 0x02, 0x20, 0x04
	events, held, id := s.BMC.Events(), binary.LittleEndian.Uint16(request), int(binary.LittleEndian.Uint16(request[2:]))
	if held != 0 && s.reserved != (reservation{held, newest(events)}) {
		return nil, reservationLost
	}
	if id == last {
		id = newest(events)
	}
	i := slices.IndexFunc(events, func(e bmc.LoggedEvent) bool { return e.ID == id || id == first })
	if i < 0 {
		return nil, notPresent
	}
	e, next, stamp := events[i], last, uint32(events[i].Created.Unix()) //nolint:gosec // IPMI's time has 32 bits
	if i+1 < len(events) {
		next = events[i+1].ID
	}
	if e.ClockUnset {
		stamp = 9 // seconds since the BMC started
	}
	answer := binary.LittleEndian.AppendUint32([]byte{byte(next), byte(next >> 8), byte(e.ID), byte(e.ID >> 8), systemEvent}, stamp)
	return append(append(answer, fromBMC, 0, revision), selEvents[e.Severity]...), done
}

// identify keeps the light on until it is told otherwise, whatever the interval.
func (s *Server) identify(request []byte) ([]byte, types.CompletionCode) {
	s.BMC.SetLocator(len(request) == 0 || request[0] != 0 || (len(request) > 1 && request[1]&1 != 0))
	return nil, done
}
