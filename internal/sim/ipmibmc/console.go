package ipmibmc

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/bougou/go-ipmi/pkg/hal"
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
