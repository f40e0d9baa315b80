package console

import (
	"bytes"
	"context"
	"io"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// backlog is how many writes a person's connection can be behind before the session waits for it.
const backlog = 64

const keysDropped = "\r\n[hostd: your keys are dropped. This console runs inside the BMC's command line, so only an " +
	"administrator can type. With IPMI over LAN turned on, an operator can too.]\r\n"

// Person is someone who attaches to a console.
type Person struct {
	Keys   io.Reader
	Screen io.Writer
	// Admin lets the keys through to a session that has the BMC's command line behind it. No filter could do in its
	// place: the keys that leave the serial session can be set on the BMC, and the session can end by itself.
	Admin bool
	// Allowed is asked before each piece of output is shown.
	Allowed func(*record.Host) bool
}

type viewer struct {
	Person
	output chan []byte
	// dropped has a value once some keys were not let through.
	dropped chan struct{}
	// left is closed when the person has gone, and ended when the session has, with err.
	left, ended chan struct{}
	err         error
}

// Attach joins the recorder's session or opens one, and returns why that ended.
func (p *Port) Attach(ctx context.Context, person Person) error {
	v := &viewer{Person: person, output: make(chan []byte, backlog), dropped: make(chan struct{}, 1), left: make(chan struct{}), ended: make(chan struct{})}
	if err := p.join(v); err != nil {
		return err
	}
	defer p.leave(v)
	go v.readKeys(p.keys)

	for dropped := v.dropped; ; {
		var data []byte
		select {
		case data = <-v.output:
		case <-dropped:
			data, dropped = []byte(keysDropped), nil
		case <-v.ended:
			if len(v.output) == 0 {
				return v.err
			}
			data = <-v.output
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		}
		if _, err := v.Screen.Write(data); err != nil {
			return err
		}
	}
}

func (p *Port) join(v *viewer) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.viewer != nil {
		return api.Errorf(api.CodeInUse, "someone else is attached to the console")
	}
	if p.viewer = v; p.opened.IsZero() {
		p.Wake()
	} else {
		v.output <- nil // it tells the person that the console is open, though the machine may be silent
	}
	p.adjust()
	return nil
}

func (p *Port) leave(v *viewer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if close(v.left); p.viewer == v {
		p.viewer = nil
		p.adjust()
	}
}

func (v *viewer) show(ctx context.Context, data []byte) {
	select {
	case v.output <- bytes.Clone(data):
	case <-v.left:
	case <-ctx.Done():
	}
}

type keystrokes struct {
	data []byte
	from *viewer
}

// readKeys stays in Read until the caller of Attach closes the keys.
func (v *viewer) readKeys(to chan<- keystrokes) {
	buffer := make([]byte, 1024)
	for err := error(nil); err == nil; {
		var n int
		if n, err = v.Keys.Read(buffer); n == 0 {
			continue
		}
		select {
		case to <- keystrokes{bytes.Clone(buffer[:n]), v}:
		case <-v.left:
			return
		}
	}
}

// keyboard gives one session the keys of whoever is attached.
type keyboard struct {
	ctx    context.Context
	keys   <-chan keystrokes
	shell  bool
	unread []byte
}

func (k *keyboard) Read(p []byte) (int, error) {
	for len(k.unread) == 0 {
		if k.ctx.Err() != nil {
			return 0, io.EOF
		}
		select {
		case typed := <-k.keys:
			k.unread = typed.admitted(k.shell)
		case <-k.ctx.Done():
		}
	}
	n := copy(p, k.unread)
	k.unread = k.unread[n:]
	return n, nil
}

func (k keystrokes) admitted(shell bool) []byte {
	if !shell || k.from.Admin {
		return k.data
	}
	select {
	case k.from.dropped <- struct{}{}:
	default:
	}
	return nil
}
