package ipmi

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
)

const (
	codeReservationLost types.CompletionCode = 0xc5
	codeNotPresent      types.CompletionCode = 0xcb

	firstRecord, noMoreRecords = 0x0000, 0xffff
	recordBytes                = 16
	// canReserve is a flag in the log's description.
	canReserve = 0x02
	// A timestamp up to this one counts from the BMC's start, as its clock was not set.
	lastUptime = 0x20000000
)

// EventLog reads the SEL, whose records are chained from the oldest on.
func (m *machine) EventLog(ctx context.Context) (log []api.SELEntry, err error) {
	err = m.with(ctx, func(s *session) error {
		info, err := s.call(ctx, types.CommandGetSELInfo, 14)
		if err != nil || binary.LittleEndian.Uint16(info[1:]) == 0 {
			return err
		}
		reader := selReader{session: s, reserves: info[13]&canReserve != 0}
		seen := map[uint16]bool{noMoreRecords: true} // a damaged chain can be a loop
		for id := uint16(firstRecord); !seen[id]; {
			answer, err := reader.read(ctx, id)
			if id == firstRecord && refused(err) == codeNotPresent { // it has just been cleared
				return nil
			} else if err != nil {
				return err
			}
			record := answer[2 : 2+recordBytes]
			seen[id], seen[binary.LittleEndian.Uint16(record)] = true, true
			log, id = append(log, showRecord(record)), binary.LittleEndian.Uint16(answer)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return log[max(0, len(log)-api.MaxSELEntries):], nil
}

// selReader holds a reservation, which some BMCs want even for a whole record. A new event or another reader cancels it.
type selReader struct {
	*session
	reserves    bool
	reservation uint16
}

// read returns the id of the next record, and then this one.
func (r *selReader) read(ctx context.Context, id uint16) ([]byte, error) {
	const whole = 0xff
	for range r.tries {
		if r.reserves && r.reservation == 0 {
			answer, err := r.call(ctx, types.CommandReserveSEL, 2)
			if optional(err) != nil {
				return nil, err
			}
			if r.reserves = err == nil; r.reserves {
				r.reservation = binary.LittleEndian.Uint16(answer)
			}
		}
		request := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, r.reservation), id)
		answer, err := r.call(ctx, types.CommandGetSELEntry, 2+recordBytes, append(request, 0, whole)...)
		if refused(err) != codeReservationLost {
			return answer, err
		}
		r.reserves, r.reservation = true, 0
	}
	return nil, api.Errorf(api.CodeBMCBusy, "the event log keeps changing, or another program is reading it; try again")
}

var severities = map[types.EventSeverity]string{
	types.EventSeverityWarning: api.HealthWarning, types.EventSeverityDegraded: api.HealthWarning, types.EventSeverityNonFatal: api.HealthWarning,
	types.EventSeverityCritical: api.HealthCritical,
}

// showRecord puts a standard record in the specification's words, and a vendor's own in hex.
func showRecord(record []byte) api.SELEntry {
	const systemEvent, firstWithoutTime = 0x02, 0xe0
	kind := record[2]
	entry := api.SELEntry{
		ID: strconv.Itoa(int(binary.LittleEndian.Uint16(record))), Severity: api.HealthOK,
		Message: fmt.Sprintf("Vendor's record of type %#02x: % x", kind, record[3:]),
	}
	if stamp := binary.LittleEndian.Uint32(record[3:]); kind < firstWithoutTime && stamp > lastUptime && stamp != 0xffffffff {
		entry.At = time.Unix(int64(stamp), 0).UTC()
	}
	parsed, err := types.ParseSEL(record)
	if err != nil || kind != systemEvent || parsed.Standard == nil {
		return entry
	}
	event := parsed.Standard
	what := cmp.Or(event.EventString(), fmt.Sprintf("event of type %#02x with data % x", uint8(event.EventReadingType), record[13:]))
	entry.Message = fmt.Sprintf("%s sensor %#02x: %s", event.SensorType, uint8(event.SensorNumber), what)
	if event.EventDir {
		entry.Message += " (no longer)"
	} else {
		entry.Severity = cmp.Or(severities[event.EventSeverity()], api.HealthOK)
	}
	return entry
}

// SetLocator switches the chassis's light. A BMC that cannot keep it on lights it for 255 seconds.
func (m *machine) SetLocator(ctx context.Context, on bool) error {
	var forever, seconds byte
	if on {
		forever, seconds = 1, 255
	}
	return m.with(ctx, func(s *session) error {
		_, err := s.call(ctx, types.CommandChassisIdentify, 0, seconds, forever)
		if refused(err) != 0 {
			_, err = s.call(ctx, types.CommandChassisIdentify, 0, seconds)
		}
		return err
	})
}
