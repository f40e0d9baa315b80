package console

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// steady is how long a session has to last for the back-off to start over.
const steady = time.Minute

// Config is what a Port works with.
type Config struct {
	// Open holds a session with the BMC until ctx or the session ends.
	Open func(ctx context.Context, to bmc.Terminal) error
	// Host returns the host as it is stored now, or nil.
	Host func() *record.Host
	// Go starts the goroutine that holds the session.
	Go  func(func())
	Log *slog.Logger
	// LongestPause is the most time between two tries of the recorder.
	LongestPause time.Duration
}

// Port is one host's serial console. It keeps a session open while that is wanted.
type Port struct {
	cfg Config
	// ctx ends with the port.
	ctx   context.Context
	close context.CancelCauseFunc
	// wake cuts the pause between two tries short.
	wake chan struct{}
	keys chan keystrokes

	mu sync.Mutex
	// log is nil unless recording is on.
	log    *log
	paused bool
	bmc    api.BMC
	link   record.Link
	viewer *viewer
	// hangUp ends the try or the pause that is under way. It is nil while no session is wanted.
	hangUp  context.CancelFunc
	opened  time.Time
	failure *api.Error
	retryAt time.Time
}

// New returns a port that works until ctx ends or it is closed.
func New(ctx context.Context, cfg Config) *Port {
	p := &Port{cfg: cfg, wake: make(chan struct{}, 1), keys: make(chan keystrokes)}
	p.ctx, p.close = context.WithCancelCause(ctx)
	return p
}

// Close ends the session, and gives whoever is attached the cause. It does not wait.
func (p *Port) Close(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.close(cause)
}

// Sync starts, pauses or ends the recording to match the stored host. It does not wait.
func (p *Port) Sync(h *record.Host) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !h.Spec.RecordConsole || !h.Link.Capabilities.Console {
		p.log, p.failure = nil, nil
	} else if p.log == nil {
		p.log = &log{}
	}
	p.paused = !h.Life.Registered || h.Spec.Maintenance != "" || (h.Repair != nil && !h.Repair.Refreshes())
	if p.hangUp != nil && h.Spec.BMC.Address != p.bmc.Address {
		p.hangUp()
	}
	if h.Spec.BMC != p.bmc || h.Link != p.link {
		p.Wake()
	}
	p.bmc, p.link = h.Spec.BMC, h.Link
	p.adjust()
}

// Wake makes a recorder that has failed try again now.
func (p *Port) Wake() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Read returns the lines that a reader may see, or false if recording is off.
func (p *Port) Read(reader Reader) (api.ConsoleLog, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.log == nil {
		return api.ConsoleLog{}, false
	}
	out := api.ConsoleLog{Lines: p.log.read(reader)}
	switch {
	case !p.opened.IsZero():
		out.State = api.RecordingActive
	case p.paused:
		out.State = api.RecordingPaused
	default:
		out.State, out.Error, out.RetryAt = api.RecordingConnecting, p.failure, p.retryAt
	}
	return out, true
}

func (p *Port) wanted() bool {
	return p.ctx.Err() == nil && (p.viewer != nil || (p.log != nil && !p.paused))
}

// adjust opens or ends the session. The caller holds p.mu.
func (p *Port) adjust() {
	switch wanted := p.wanted(); {
	case wanted && p.hangUp == nil:
		ctx := p.nextTry()
		p.cfg.Go(func() { p.run(ctx) })
	case !wanted && p.hangUp != nil:
		p.hangUp()
	}
}

// nextTry returns the context of one more try, or nil if no session is wanted. The caller holds p.mu.
func (p *Port) nextTry() (ctx context.Context) {
	if p.hangUp != nil {
		p.hangUp()
	}
	if p.hangUp, p.retryAt = nil, (time.Time{}); p.wanted() {
		ctx, p.hangUp = context.WithCancel(p.ctx) //nolint:gosec // the next try cancels it
	}
	select {
	case <-p.wake: // this try is what was asked for
	default:
	}
	return ctx
}

// run opens one session after another, so that the last has been given back before the next is asked for.
func (p *Port) run(ctx context.Context) {
	pauses := backoff.Pauses{First: time.Second, Longest: p.cfg.LongestPause}
	for ctx != nil {
		session, end := context.WithCancel(ctx)
		err := p.cfg.Open(session, func(shell bool) (io.Reader, io.Writer) {
			return &keyboard{ctx: session, keys: p.keys, shell: shell}, screen{session, p}
		})
		end()
		select {
		case <-time.After(p.ended(ctx, err, &pauses)):
		case <-p.wake:
		case <-ctx.Done():
		}
		p.mu.Lock()
		ctx = p.nextTry()
		p.mu.Unlock()
	}
}

// ended notes that a try is over, and returns how long to wait before the next.
func (p *Port) ended(ctx context.Context, err error, pauses *backoff.Pauses) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.opened.IsZero() && time.Since(p.opened) >= steady {
		pauses.Reset()
	}
	if p.opened = (time.Time{}); p.log != nil {
		p.log.endLine()
	}
	h := p.cfg.Host()
	if ctx.Err() != nil || h == nil {
		return pauses.First
	}
	failure := cmp.Or(api.AsError(err), api.Errorf(api.CodeBMCBusy, "the BMC ended the console's session"))
	failure.Message = h.FillName(failure.Message)
	if v := p.viewer; v != nil {
		if err != nil {
			v.err = failure
		}
		close(v.ended)
		p.viewer = nil
		p.adjust()
	}
	if p.log != nil && (p.failure == nil || p.failure.Code != failure.Code) {
		p.cfg.Log.Warn("cannot record a console, and will try again", "host", h.String(), "code", failure.Code, "error", failure.Message)
	}
	pause := pauses.Next()
	p.failure, p.retryAt = failure, database.Now().Add(pause)
	return pause
}

// screen takes the output of one session. The first write, which can be empty, shows that it is open.
type screen struct {
	ctx context.Context
	*Port
}

func (s screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	if err := s.ctx.Err(); err != nil {
		s.mu.Unlock()
		return 0, err
	}
	h, now, v := s.cfg.Host(), database.Now(), s.viewer
	s.opened, s.failure = cmp.Or(s.opened, now), nil
	if s.log != nil {
		s.log.write(data, holderOf(h), now)
	}
	s.mu.Unlock()
	if v != nil && h != nil && v.Allowed(h) {
		v.show(s.ctx, data)
	}
	return len(data), nil
}
