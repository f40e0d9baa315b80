package ipmibmc

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"

	"github.com/bougou/go-ipmi/pkg/hal"
	"github.com/bougou/go-ipmi/pkg/handlers"
	"github.com/bougou/go-ipmi/pkg/types"
)

// consoleFile is a serial port that shows what is appended to the file. The
// machines have no keyboard, so keys are appended too, as a terminal echoes them.
type consoleFile string

func (path consoleFile) Open(context.Context) (hal.ConsoleConn, error) {
	f, err := os.OpenFile(string(path), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &serialPort{f, end}, nil
}

type serialPort struct {
	*os.File
	shown int64
}

func (p *serialPort) ReadAvailable(into []byte) (int, error) {
	n, err := p.ReadAt(into, p.shown)
	p.shown += int64(n)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (*serialPort) SendBreak(context.Context) error { return hal.ErrNotSupported }

// startConsoleServer starts a second server, on a free port of the first one's address.
func (s *Server) startConsoleServer(first net.Addr) error {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: first.(*net.UDPAddr).IP})
	if err != nil {
		return err
	}
	c := s.Config
	c.Quirks = slices.DeleteFunc(slices.Clone(c.Quirks), func(q Quirk) bool { return q == ConsolePort })
	if s.console, err = Start(c, conn); err != nil {
		return errors.Join(err, conn.Close())
	}
	s.consolePort = conn.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	return nil
}

// moveConsole changes the port in the answer to Activate Payload. With ConsolePort, this server's own console stays shut.
func (s *Server) moveConsole(next handlers.Handler) handlers.Handler {
	const answerSize, portAt, standardPort = 12, 8, 623
	return handlers.HandlerFunc(func(ctx context.Context, c *handlers.HandlerContext, request []byte) ([]byte, types.CompletionCode, error) {
		activates := is(c.Command, types.CommandActivatePayload)
		if activates && s.has(ConsolePort) {
			answer := make([]byte, answerSize)
			binary.LittleEndian.PutUint16(answer[portAt:], s.consolePort)
			return answer, done, nil
		}
		answer, code, err := next.Handle(ctx, c, request)
		if activates && s.has(Forwarded) && code == done {
			binary.LittleEndian.PutUint16(answer[portAt:], standardPort)
		}
		return answer, code, err
	})
}
