package ipmi

import (
	"fmt"
	"testing"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

func TestEventLogAndLocator(t *testing.T) {
	h := host(t)
	m := connect(t, h)
	log, err := m.EventLog(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "entries at first", len(log), 0)
	events := []bmc.Event{{Severity: api.HealthOK, ClockUnset: true}, {Severity: api.HealthWarning}, {Severity: api.HealthCritical}}
	for _, e := range events {
		e.Message = "not in a record"
		expect.NoError(t, h.AddEvent(e))
	}
	log, err = m.EventLog(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "entries", len(log), len(events))
	for i, e := range events {
		expect.Equal(t, "severity of "+log[i].Message, log[i].Severity, e.Severity)
		expect.Equal(t, "has no date", log[i].At.IsZero(), e.ClockUnset)
	}
	expect.Text(t, log[2].Message, "Memory sensor 0x03", "Uncorrectable ECC")
	for _, on := range []bool{true, false} {
		expect.NoError(t, m.SetLocator(t.Context(), on))
		expect.Equal(t, "the light", h.Locator(), on)
	}
	noSessionLeft(t, h)
}

func TestANewEventCancelsTheReservation(t *testing.T) {
	h := host(t)
	expect.NoError(t, connect(t, h).with(t.Context(), func(s *session) error {
		reader := selReader{session: s, reserves: true}
		for id := uint16(1); id <= 2; id++ {
			expect.NoError(t, h.AddEvent(bmc.Event{Message: "hot"}))
			_, err := reader.read(t.Context(), id)
			expect.NoError(t, err)
			expect.Equal(t, "reservation", reader.reservation, id)
		}
		return nil
	}))
}

func TestEveryRecordHasAMessage(t *testing.T) {
	for kind := range 256 {
		for _, record := range [][]byte{
			{1, 0, byte(kind), 0xff, 0xff, 0xff, 0xff, 0, 0, 4, 1, 2, 3, 4, 5, 6},
			{1, 0, 2, 0, 0, 0, 0, 0, 0, 4, byte(kind), 2, 0x6f, 0x0f, 5, 6},
			{1, 0, 2, 0, 0, 0, 0, 0, 0, 4, 1, 2, byte(kind), 0x0f, 5, 6},
		} {
			entry := showRecord(record)
			expect.Equal(t, fmt.Sprint(entry), entry.Message != "" && entry.At.IsZero(), true)
		}
	}
}
