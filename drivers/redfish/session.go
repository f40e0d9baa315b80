package redfish

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/hostd-project/hostd/api"
)

// loginGrace lets a login that is under way finish after its call is cancelled.
// Otherwise the BMC would keep a session that nobody can delete.
const loginGrace = 250 * time.Millisecond

type sessionKey struct {
	origin string
	login  api.Login
	basic  bool
}

// sessionPool shares sessions between handles, as BMCs allow only a few.
type sessionPool struct {
	mu       sync.Mutex
	sessions map[sessionKey]*session
}

func (p *sessionPool) acquire(key sessionKey) *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.sessions[key]
	if s == nil {
		s = &session{key: key, turn: make(chan struct{}, 1), basic: key.basic}
		if p.sessions == nil {
			p.sessions = map[sessionKey]*session{}
		}
		p.sessions[key] = s
	}
	s.handles++
	return s
}

// release reports whether the caller was the session's last user.
func (p *sessionPool) release(s *session) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.handles--; s.handles > 0 {
		return false
	}
	delete(p.sessions, s.key)
	return true
}

// session is a login at a BMC. Each handle brings its own wire, so sharing a
// session never widens what a handle trusts.
type session struct {
	key     sessionKey
	handles int // guarded by the pool

	// turn is held for each request, and guards what follows.
	turn     chan struct{}
	basic    bool
	ended    bool
	token    string
	location string
	lastWire *wire // the latest that worked, to log out through

	mu     sync.Mutex
	issued [2]string // the two latest tokens, to keep out of errors
}

func (s *session) takeTurn(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// send makes a request with credentials. It logs in at most once.
func (s *session) send(ctx context.Context, w *wire, r request) (reply, error) {
	if err := s.takeTurn(ctx); err != nil {
		return reply{}, err
	}
	defer func() { <-s.turn }()
	if s.ended {
		return reply{}, context.Canceled
	}

	if s.token != "" {
		rep, err := s.sendAuthorised(ctx, w, r)
		if unauthorised(err) == nil {
			return rep, err
		}
		s.token, s.location = "", "" // it has expired
	}
	if !s.basic {
		if err := s.logIn(ctx, w); err != nil {
			return reply{}, err
		}
	}
	rep, err := s.sendAuthorised(ctx, w, r)
	if f := unauthorised(err); f != nil {
		if s.basic {
			return rep, rejected(f)
		}
		return rep, &failure{
			code: api.CodeCredentialsRejected, quote: f.quote,
			what: "the BMC accepted the login and then refused its session; try ?auth=basic in the address",
		}
	}
	return rep, err
}

func (s *session) sendAuthorised(ctx context.Context, w *wire, r request) (reply, error) {
	header := map[string]string{"X-Auth-Token": s.token}
	if s.basic {
		header = map[string]string{"Authorization": "Basic " + s.basicToken()}
	}
	maps.Copy(header, r.header)
	r.header = header
	rep, err := w.send(ctx, r)
	if err == nil {
		s.lastWire = w
	}
	return rep, err
}

// unauthorised leaves out a plain 403, which on Supermicro means a missing licence.
func unauthorised(err error) *failure {
	if f := refusal(err, http.StatusForbidden); f != nil && f.hasID("NoValidSession") {
		return f
	}
	return refusal(err, http.StatusUnauthorized)
}

func rejected(f *failure) *failure {
	if f.code == api.CodeCredentialsRejected {
		return f
	}
	return &failure{code: api.CodeCredentialsRejected, what: "the BMC rejected the username or password; correct the host's credential", quote: f.quote}
}

// logIn gets a token, or turns to basic auth if the BMC has no sessions, or none to spare.
func (s *session) logIn(ctx context.Context, w *wire) error {
	sessions, err := findSessions(ctx, w)
	if err != nil {
		return err
	}
	if sessions == "" {
		s.basic = true
		return nil
	}

	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(loginGrace, cancel) })()
	rep, err := w.send(lingering, request{method: http.MethodPost, link: sessions, body: map[string]string{
		"UserName": s.key.login.Username,
		"Password": s.key.login.Password.Reveal(),
	}})
	if f := refusal(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusBadRequest); f != nil && f.code != api.CodeBMCBusy {
		return rejected(f) // iLO says so with 400
	}
	// Sessions that a crash left open fill the table for up to half an hour. RAC0218 is Dell's word for it.
	f, _ := errors.AsType[*failure](err)
	full := f != nil && f.hasID("SessionLimitExceeded", "CreateLimitReachedForResource", "RAC0218")
	switch {
	case full, refusal(err, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented) != nil:
		s.basic = true
		return nil
	case err != nil:
		return cmp.Or(ctx.Err(), err)
	}

	var created link
	_ = decode(rep.body, &created) // only a stand-in for the Location header
	s.token, s.location, s.lastWire = rep.header.Get("X-Auth-Token"), cmp.Or(rep.header.Get("Location"), created.Path), w
	s.basic = s.token == ""
	s.mu.Lock()
	defer s.mu.Unlock()
	s.issued = [2]string{s.token, s.issued[0]}
	return nil
}

// findSessions returns where to log in, or "" if there is no such place.
func findSessions(ctx context.Context, w *wire) (string, error) {
	const usual = rootPath + "/SessionService/Sessions"
	rep, err := w.send(ctx, request{method: http.MethodGet, link: rootPath + "/"})
	switch {
	case refusal(err, http.StatusUnauthorized, http.StatusForbidden) != nil:
		return usual, nil //nolint:nilerr // some BMCs guard even the root
	case refusal(err, http.StatusNotFound) != nil:
		return "", failf(api.CodeBMCRefused, "there is no Redfish service at %s; check the address, and that Redfish is enabled", rootPath)
	case err != nil:
		return "", err
	}
	var root serviceRoot
	if err := decode(rep.body, &root); err != nil {
		return "", err
	}
	if root.Links.Sessions.Path == "" && root.SessionService.Path != "" {
		return usual, nil
	}
	return root.Links.Sessions.Path, nil
}

func (s *session) logOut(ctx context.Context) error {
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-s.turn }()
	s.ended = true
	if s.token == "" || s.location == "" {
		return nil
	}
	defer s.lastWire.hangUp()
	_, err := s.sendAuthorised(ctx, s.lastWire, request{method: http.MethodDelete, link: s.location})
	if unauthorised(err) != nil || refusal(err, http.StatusNotFound) != nil {
		return nil // it had expired
	}
	return err
}

func (s *session) basicToken() string {
	return base64.StdEncoding.EncodeToString([]byte(s.key.login.Username + ":" + s.key.login.Password.Reveal()))
}

func (s *session) secrets() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return []string{s.key.login.Password.Reveal(), s.basicToken(), s.issued[0], s.issued[1]}
}
