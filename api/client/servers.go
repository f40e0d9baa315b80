package client

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/hostd-project/hostd/api"
)

const maxServers = 16

// servers is the transport to several daemons of one site. It stays with one for as long as that serves.
type servers struct {
	all     []server
	current atomic.Int64
}

type server struct {
	base      string
	transport *http.Transport
}

// anyServer is the base of a URL until a server has been picked for it.
const anyServer = "http://hostd"

// newServers is newTransport for a Config.Server that may be a list.
func newServers(config Config) (string, http.RoundTripper, error) {
	names := strings.Split(config.Server, ",")
	sockets := strings.HasPrefix(config.Server, "unix://")
	switch {
	case len(names) == 1 || sockets && strings.Count(config.Server, "://") == 1: // a path may hold a comma
		return newTransport(config)
	case len(names) > maxServers:
		return "", nil, api.Errorf(api.CodeInvalid, "there are %d servers, and the limit is %d", len(names), maxServers)
	}
	s := &servers{}
	for _, name := range names {
		config.Server = strings.TrimSpace(name)
		base, transport, err := newTransport(config)
		if err != nil {
			return "", nil, err
		}
		// Or who the caller is taken to be would depend on which one answers.
		if strings.HasPrefix(config.Server, "unix://") != sockets {
			return "", nil, api.Errorf(api.CodeInvalid, "the servers must be all https:// or all unix://")
		}
		s.all = append(s.all, server{base, transport})
	}
	return anyServer, s, nil
}

// RoundTrip offers a request to the next server only if no connection was made, so none arrives twice.
func (s *servers) RoundTrip(r *http.Request) (*http.Response, error) {
	var failure error
	first := int(s.current.Load())
	for i := range s.all {
		at := (first + i) % len(s.all)
		resp, connected, err := s.all[at].try(r)
		if err != nil || resp.StatusCode == http.StatusServiceUnavailable {
			s.current.CompareAndSwap(int64(at), int64((at+1)%len(s.all)))
		}
		if connected {
			return resp, err
		}
		// A server that is down says less than one whose certificate is wrong.
		if failure == nil || isDialError(failure) {
			failure = err
		}
		if r.Context().Err() != nil {
			break
		}
	}
	if r.Body != nil {
		_ = r.Body.Close()
	}
	return nil, failure
}

func (s server) try(r *http.Request) (_ *http.Response, connected bool, err error) {
	var got atomic.Bool
	r = r.Clone(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { got.Store(true) },
	}))
	if r.URL, err = url.Parse(s.base + r.URL.RequestURI()); err != nil {
		return nil, false, err
	}
	if r.Host = ""; r.Body != nil && r.Body != http.NoBody {
		r.Body = keptBody{r.Body, &got}
	}
	resp, err := s.transport.RoundTrip(r)
	return resp, err == nil || got.Load(), err
}

// keptBody stays open for the next server, unless this one was reached.
type keptBody struct {
	io.ReadCloser
	connected *atomic.Bool
}

func (b keptBody) Close() error {
	if !b.connected.Load() {
		return nil
	}
	return b.ReadCloser.Close()
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// CloseIdleConnections is called by http.Client's.
func (s *servers) CloseIdleConnections() {
	for _, one := range s.all {
		one.transport.CloseIdleConnections()
	}
}
