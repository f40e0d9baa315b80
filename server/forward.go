package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/hostd-project/hostd/api"
)

const (
	// followInterval is the time between looks at who leads, which need no I/O.
	followInterval = 50 * time.Millisecond
	peerTimeout    = 5 * time.Second
)

var errOtherProcess = errors.New("another process answers at its address; it has been restarted, or its --advertise is wrong")

// link is the way to another daemon, for as long as that leads.
type link struct {
	card
	transport *http.Transport
	log       *slog.Logger
	// ctx ends with its term, and frees the requests that wait on a frozen leader.
	ctx  context.Context
	stop context.CancelFunc
}

// follow keeps m.leader up to date.
func (m *member) follow() {
	var known []byte
	for tick := time.Tick(followInterval); m.ctx.Err() == nil; {
		if now := m.cluster.Leader(); !bytes.Equal(now, known) {
			known = now
			if old := m.leader.Swap(m.linkTo(now)); old != nil {
				old.stop()
			}
		}
		select {
		case <-tick:
		case <-m.ctx.Done():
		}
	}
}

// linkTo returns nil unless another daemon wrote the card.
func (m *member) linkTo(written []byte) *link {
	l := &link{log: m.log}
	if json.Unmarshal(written, &l.card) != nil || l.card == m.self {
		return nil
	}
	l.ctx, l.stop = context.WithCancel(m.ctx)
	l.transport = &http.Transport{
		DialContext: (&net.Dialer{Timeout: peerTimeout}).DialContext, TLSHandshakeTimeout: peerTimeout,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: idleTimeout / 4, ExpectContinueTimeout: peerTimeout, DisableCompression: true,
		TLSClientConfig: &tls.Config{
			ServerName: peerName, MinVersion: tls.VersionTLS13,
			InsecureSkipVerify: true, //nolint:gosec // the pin takes the place of names and dates
			VerifyConnection: func(state tls.ConnectionState) error {
				if fingerprint(tls.Certificate{Certificate: [][]byte{state.PeerCertificates[0].Raw}}) != l.Fingerprint {
					return errOtherProcess
				}
				return nil
			},
		},
	}
	context.AfterFunc(l.ctx, l.transport.CloseIdleConnections)
	m.log.Info("following", "leader", l.Address)
	if l.BootURL != m.self.BootURL || l.AgentURL != m.self.AgentURL {
		m.log.Warn("--boot-advertise or --agent-advertise differs from the leader's, so a boot would not survive a failover",
			"leaderBoot", l.BootURL, "leaderAgent", l.AgentURL)
	}
	m.running.Go(func() { m.compareKeys(l) })
	return l
}

// compareKeys stops a daemon with the wrong key now, and not on the day that it is needed.
// A leader answers only once the store has vouched for its own.
func (m *member) compareKeys(l *link) {
	for pause := followInterval; l.ctx.Err() == nil; pause = min(2*pause, time.Minute) {
		switch err := l.ask(l.ctx, sitePath+"/whoami", m.doorHeaders(l, doorSocket)); {
		case err == nil:
			return
		case api.HasCode(err, api.CodeUnauthenticated):
			m.fail(m.standby.KeyRefusal())
			return
		case pause > peerTimeout:
			m.log.Warn("the leader does not answer", "error", err)
		}
		select {
		case <-time.After(pause):
		case <-l.ctx.Done():
		}
	}
}

// ask returns the leader's refusal of a GET, if it has one.
func (l *link) ask(ctx context.Context, path string, header http.Header) error {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+l.Address+path, nil)
	if err != nil {
		return l.unreachable(err)
	}
	r.Header = header
	resp, err := l.transport.RoundTrip(r)
	if err != nil {
		return l.unreachable(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	refusal := api.Problem{Code: api.CodeUnavailable, Detail: "the leader answered " + resp.Status}
	_ = json.NewDecoder(io.LimitReader(resp.Body, apiHeaderBytes)).Decode(&refusal) // or the status says it
	return api.Errorf(refusal.Code, "%s", refusal.Detail)
}

// forward passes a request on, with header in place of any that the client sent to pose as a daemon.
func (l *link) forward(header http.Header, w http.ResponseWriter, r *http.Request) {
	r, done := within(l.ctx, r)
	defer done()
	r.Body = &pacedBody{ReadCloser: r.Body, control: http.NewResponseController(w)}
	w.Header().Del("X-Content-Type-Options") // the leader sets it
	proxy := httputil.ReverseProxy{
		Transport: l.transport,
		ErrorLog:  slog.NewLogLogger(l.log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			// Host stays, for a WebSocket's check of its origin. So does the query:
			// the proxy would drop what it cannot parse, such as a mistyped keepRunning.
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "https", l.Address, p.In.URL.RawQuery
			p.Out.Header.Del(doorHeader)
			p.Out.Header.Del(peerHeader)
			maps.Copy(p.Out.Header, header)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { writeProblem(w, l.unreachable(err)) },
	}
	proxy.ServeHTTP(w, r)
}

// unreachable may answer anyone, so the cause, which names addresses, goes to the log.
func (l *link) unreachable(err error) error {
	l.log.Debug("cannot reach the leader", "leader", l.Address, "error", err)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" || errors.Is(err, errOtherProcess) {
		return api.Errorf(api.CodeUnavailable, "the leading daemon cannot be reached, so nothing was done; try again when another has taken over")
	}
	return api.Errorf(api.CodeUnavailable, "lost the connection to the leading daemon; a change may have taken effect, so look before repeating it")
}

// pacedBody gives each pause in an upload a deadline, and not the whole.
type pacedBody struct {
	io.ReadCloser
	control *http.ResponseController
	ended   bool
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if !b.ended { // a deadline after that would cut the wait for the reply short
		_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout))
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = b.ended || err != nil
	return n, err
}
