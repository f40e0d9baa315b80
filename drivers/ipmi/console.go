package ipmi

import (
	"context"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
)

const (
	solInstance = 1
	solProtect  = 0xc0 // encrypt and sign
	solHeader   = 4
	// solMaxKeys is the most that one packet carries.
	solMaxKeys = 64
	// solEnding is the status bit of a BMC that is ending the console.
	solEnding = 0x10
	// A repeat this soon is not acknowledged again, since a BMC that answers
	// every acknowledgement would turn duplicates into a flood.
	solEcho = 50 * time.Millisecond

	codeSOLInUse    types.CompletionCode = 0x80
	codeSOLDisabled types.CompletionCode = 0x81
)

// Console is Serial over LAN. It does not take the console from another user.
func (m *machine) Console(ctx context.Context, keys io.Reader, screen io.Writer) error {
	var elsewhere string
	err := m.with(ctx, func(s *session) error {
		return s.withSOL(ctx, func(room int, port uint16) error {
			if s.address.isOwnPort(port) {
				return s.attach(ctx, room, keys, screen)
			}
			elsewhere = strconv.Itoa(int(port))
			return nil
		})
	})
	if err != nil || elsewhere == "" {
		return err
	}
	// A BMC may serve the console on another port, which takes a session of its own.
	a := m.address
	a.port = elsewhere
	return m.at(ctx, a, func(s *session) error {
		return s.withSOL(ctx, func(room int, _ uint16) error { return s.attach(ctx, room, keys, screen) })
	})
}

// isOwnPort reports whether the port that a BMC names for its console is the one that the address leads to.
// Some name none or swap its bytes, and one behind a forwarded port names the standard one.
func (a address) isOwnPort(port uint16) bool {
	return slices.ContainsFunc([]uint16{port, bits.ReverseBytes16(port)}, func(p uint16) bool {
		return slices.Contains([]string{"0", a.port, standardPort}, strconv.Itoa(int(p)))
	})
}

// withSOL holds the console during work, which is told how many keys a packet can carry, and the console's port.
func (s *session) withSOL(ctx context.Context, work func(room int, port uint16) error) error {
	answer, err := s.call(ctx, types.CommandActivatePayload, 6, byte(types.PayloadTypeSOL), solInstance, solProtect, 0, 0, 0)
	switch {
	case refused(err) == codeSOLInUse:
		return api.Errorf(api.CodeInUse, "the serial console is in use; close it there, or run ipmitool sol deactivate")
	case refused(err) == codeSOLDisabled:
		return api.Errorf(api.CodeBMCRefused, "Serial over LAN is turned off for this BMC or account; turn it on in the BMC's settings")
	case err != nil:
		return err
	}
	// Not every BMC frees the console with the session.
	defer func() {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.reply)
		defer cancel()
		_, _ = s.call(closing, types.CommandDeactivatePayload, 0, byte(types.PayloadTypeSOL), solInstance, 0, 0, 0, 0)
	}()
	var port uint16
	if len(answer) >= 10 {
		port = binary.LittleEndian.Uint16(answer[8:])
	}
	return work(int(binary.LittleEndian.Uint16(answer[4:]))-solHeader, port)
}

func (s *session) attach(ctx context.Context, room int, keys io.Reader, screen io.Writer) error {
	// An empty write tells the user that the console is open, though the machine may be silent.
	if _, err := screen.Write(nil); err != nil {
		return err
	}
	attached, detach := context.WithCancel(ctx)
	defer detach()
	c := console{session: s, screen: screen}
	return c.run(attached, readKeys(attached, keys, min(max(room, 1), solMaxKeys)))
}

// readKeys leaves its goroutine in Read until the caller closes keys.
func readKeys(ctx context.Context, keys io.Reader, size int) <-chan []byte {
	typed := make(chan []byte)
	go func() {
		for err := error(nil); err == nil; {
			chunk := make([]byte, size)
			var n int
			n, err = keys.Read(chunk)
			select {
			case typed <- chunk[:n]:
			case <-ctx.Done():
				return
			}
		}
	}()
	return typed
}

// console has one packet under way in each direction, numbered from 1 to 15.
type console struct {
	*session
	screen io.Writer
	// unsent holds the keys of packet number sent, until the BMC takes them.
	unsent []byte
	sent   uint8
	// shown is how much of packet number seen is on the screen.
	seen  uint8
	shown int
	// acked is when a packet was last acknowledged.
	acked time.Time
}

func (c *console) run(ctx context.Context, typed <-chan []byte) (err error) {
	keepalive, resend := time.NewTicker(c.keepalive), time.NewTicker(c.reply/4)
	defer keepalive.Stop()
	defer resend.Stop()
	for unanswered, ended := 0, false; err == nil && !ended; {
		next := typed
		if len(c.unsent) > 0 {
			next = nil
		}
		select {
		case <-ctx.Done():
			return nil
		case c.unsent = <-next:
			c.sent = c.sent%15 + 1
			resend.Reset(c.reply / 4)
			err = c.sendKeys()
		case <-resend.C:
			err = c.sendKeys()
		case <-keepalive.C:
			if unanswered++; unanswered > c.tries {
				return c.silence("the console's session was lost")
			}
			err = c.send(c.command(types.CommandGetDeviceID, nil))
		case datagram, open := <-c.inbox:
			if !open {
				return c.silence(c.readErr.Error())
			}
			if p, ok := c.keys.open(datagram); ok {
				unanswered = 0
				ended, err = c.receive(p)
			}
		}
	}
	return err
}

func (c *console) sendKeys() error {
	if len(c.unsent) == 0 {
		return nil
	}
	p := types.SOLPayloadPacket{SequenceNumber: c.sent, CharacterData: c.unsent}
	return c.send(packet{types.PayloadTypeSOL, p.Pack()})
}

func (c *console) receive(p packet) (ended bool, err error) {
	var in types.SOLPayloadPacket
	if usable := p.kind == types.PayloadTypeSOL && in.Unpack(p.data) == nil; !usable {
		return false, nil
	}
	if len(c.unsent) > 0 && in.AckedSequenceNumber == c.sent {
		taken := min(int(in.AcceptedCharacterCount), len(c.unsent))
		if taken == 0 && !in.NACK { // some BMCs count only when they take a part
			taken = len(c.unsent)
		}
		if c.unsent = c.unsent[taken:]; len(c.unsent) > 0 {
			c.sent = c.sent%15 + 1 // the rest is a new packet
		}
	}
	ended = in.ControlByte&solEnding != 0
	if in.SequenceNumber == 0 {
		return ended, nil
	}
	if in.SequenceNumber != c.seen {
		c.seen, c.shown = in.SequenceNumber, 0
	} else if len(in.CharacterData) <= c.shown && time.Since(c.acked) < solEcho {
		return ended, nil
	}
	c.acked = time.Now()
	if len(in.CharacterData) > c.shown { // a repeated packet may have grown
		if _, err := c.screen.Write(in.CharacterData[c.shown:]); err != nil {
			return true, api.Errorf(api.CodeCancelled, "cannot show the console: %v", err)
		}
		c.shown = len(in.CharacterData)
	}
	ack := types.SOLPayloadPacket{AckedSequenceNumber: c.seen, AcceptedCharacterCount: uint8(len(in.CharacterData))}
	return ended, c.send(packet{types.PayloadTypeSOL, ack.Pack()})
}
