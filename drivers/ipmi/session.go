package ipmi

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/bougou/go-ipmi/pkg/protocol"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/fence"
	"github.com/hostd-project/hostd/internal/base/backoff"
)

const (
	maxDatagram = 1500
	// logoutWait is all that a caller whose time is up waits for the logout.
	logoutWait = 100 * time.Millisecond
)

// session is one socket to a BMC, with one request under way at a time.
type session struct {
	limits
	address address
	bmcKey  []byte
	conn    net.Conn
	// inbox is closed, with readErr set, when the socket fails.
	inbox   chan []byte
	readErr error
	reading sync.WaitGroup

	// id is the BMC's name for the session, from when it has set one aside.
	id uint32
	// keys is set once the BMC may count the session as active.
	keys           *keys
	packets        uint32
	commands       uint8
	stoppedTalking bool
}

func dial(ctx context.Context, a address, l limits, permit fence.Permit) (*session, error) {
	s := &session{limits: l, address: a, inbox: make(chan []byte, 64)}
	dialer := net.Dialer{Timeout: l.reply * time.Duration(l.tries)}
	var err error
	if s.conn, err = permit.Guard(dialer.DialContext)(ctx, "udp", a.hostPort()); err != nil {
		return nil, s.silence(err.Error())
	}
	s.reading.Go(s.read)
	return s, nil
}

func (s *session) read() {
	defer close(s.inbox)
	for {
		datagram := make([]byte, maxDatagram)
		n, err := s.conn.Read(datagram)
		if err != nil {
			s.readErr = err
			return
		}
		select {
		case s.inbox <- datagram[:n]:
		default: // as the network might; the sender repeats it
		}
	}
}

// close gives the BMC its session back, even when ctx has ended.
func (s *session) close(ctx context.Context) {
	if s.keys != nil {
		wait := 2 * s.reply
		if ctx.Err() != nil || s.stoppedTalking {
			wait = logoutWait
		}
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), wait)
		defer cancel()
		_, _ = s.call(closing, types.CommandCloseSession, 0, binary.LittleEndian.AppendUint32(nil, s.id)...)
	} else {
		s.abandon(statusNoResources)
	}
	_ = s.conn.Close()
	s.reading.Wait()
}

func (s *session) write(datagram []byte) error {
	if _, err := s.conn.Write(datagram); err != nil {
		return s.silence(err.Error())
	}
	return nil
}

// send sends a packet of the active session.
func (s *session) send(p packet) error {
	s.packets++
	datagram, err := s.keys.seal(p, s.id, s.packets)
	if err != nil {
		return api.Errorf(api.CodeInternal, "cannot encrypt an IPMI packet: %v", err)
	}
	return s.write(datagram)
}

// sendClear sends a packet of the handshake.
func (s *session) sendClear(p packet) error {
	return s.write(protocol.BuildRMCPPlusPacket(uint8(p.kind), 0, 0, 0, p.data))
}

// exchange repeats send until a datagram is accepted.
func (s *session) exchange(ctx context.Context, tries int, send func() error, accept func(datagram []byte) bool) error {
	s.stoppedTalking = true
	for range tries {
		if ctx.Err() != nil {
			return s.silence(ctx.Err().Error())
		}
		if err := send(); err != nil {
			return err
		}
		if answered, err := s.await(ctx, accept); answered || err != nil {
			s.stoppedTalking = !answered
			return err
		}
	}
	return s.silence(fmt.Sprintf("waited %s", time.Duration(tries)*s.reply))
}

func (s *session) await(ctx context.Context, accept func([]byte) bool) (bool, error) {
	timeout := time.After(s.reply)
	for {
		select {
		case datagram, ok := <-s.inbox:
			if !ok {
				return false, s.silence(s.readErr.Error())
			}
			if accept(datagram) {
				return true, nil
			}
		case <-timeout:
			return false, nil
		case <-ctx.Done():
			return false, s.silence(ctx.Err().Error())
		}
	}
}

func (s *session) rest(ctx context.Context) error {
	if err := backoff.Sleep(ctx, s.pause); err != nil {
		return api.Errorf(api.CodeBMCBusy, "stopped waiting for the BMC: %v", err)
	}
	return nil
}

// call runs a command whose answer has at least size bytes, and waits out a busy BMC.
func (s *session) call(ctx context.Context, c types.Command, size int, data ...byte) ([]byte, error) {
	for try := 1; ; try++ {
		answer, err := s.ask(ctx, s.tries, c, data)
		if err == nil && len(answer) < size {
			return nil, api.Errorf(api.CodeBMCRefused, "the BMC answered %s with %d bytes, and %d are needed", c.Name, len(answer), size)
		}
		if r, ok := errors.AsType[refusal](err); !ok || !r.busy() || try == s.tries {
			return answer, err
		}
		if err := s.rest(ctx); err != nil {
			return nil, err
		}
	}
}

func (s *session) ask(ctx context.Context, tries int, c types.Command, data []byte) ([]byte, error) {
	p := s.command(c, data)
	var answer []byte
	err := s.exchange(ctx, tries, func() error { return s.send(p) }, func(datagram []byte) bool {
		got, ok := s.keys.open(datagram)
		if ok {
			answer, ok = response(got, c, s.commands)
		}
		return ok
	})
	switch {
	case err != nil:
		return nil, err
	case answer[0] != 0:
		return nil, refusal{c, types.CompletionCode(answer[0])}
	}
	return answer[1:], nil
}

// command numbers a new request.
func (s *session) command(c types.Command, data []byte) packet {
	s.commands = s.commands%63 + 1
	return packet{types.PayloadTypeIPMI, request(c, s.commands, data)}
}
