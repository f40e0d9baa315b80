package redfish

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/hostd-project/hostd/api"
)

type sessionKey struct {
	origin string
	login  api.Login
	basic  bool
}

// session is a login at a BMC. Each handle brings its own wire, so sharing a
// session never widens what a handle trusts.
type session struct {
	key sessionKey

	// turn is held for each request, and guards what follows.
	turn      *semaphore.Weighted
	basic     bool
	tableFull bool // which is why basic is set
	// basicRefused is set once basic auth has failed in place of a session. It may be
	// turned off, or the password may be wrong, and then more tries would lock the account.
	basicRefused bool
	ended        bool
	token        string
	collection   string // where the session was made
	location     string
	mustChange   *failure // what the login said about the password
	lastWire     *wire    // the latest that worked, to log out through

	mu     sync.Mutex
	hidden []string // the latest tokens and new passwords, to keep out of errors
}

func newSession(key sessionKey) *session {
	return &session{key: key, turn: semaphore.NewWeighted(1), basic: key.basic}
}

// send makes a request with credentials. It logs in at most once.
func (s *session) send(ctx context.Context, w *wire, r request) (reply, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return reply{}, err
	}
	defer s.turn.Release(1)
	if s.ended {
		return reply{}, context.Canceled
	}

	if s.key.login.Username == "" {
		rep, err := w.send(ctx, r)
		if refusal(err, http.StatusUnauthorized, http.StatusForbidden) != nil && classify(err).code == api.CodeBMCRefused {
			err = failf(api.CodeCredentialsRejected, "the BMC needs a username and password")
		}
		return rep, err
	}

	if s.token != "" {
		rep, err := s.sendAuthorised(ctx, w, r)
		if unauthorised(err) == nil {
			return rep, err
		}
		// Most likely it has expired. If only this request was refused, it would leak.
		if _ = s.discard(ctx, w); ctx.Err() != nil {
			return reply{}, ctx.Err()
		}
		s.token, s.location = "", ""
	}
	if !s.basic {
		if err := s.logIn(ctx, w); err != nil {
			return reply{}, err
		}
	}
	rep, err := s.sendAuthorised(ctx, w, r)
	switch f := unauthorised(err); {
	case f == nil:
		return rep, err
	case s.tableFull:
		s.basic, s.tableFull, s.basicRefused = false, false, true
		return rep, noSessionToSpare(f)
	case s.basic:
		return rep, rejected(f)
	default:
		return rep, &failure{
			code: api.CodeBMCRefused, quote: f.quote,
			what: "the BMC accepted the login and then refused its session; try ?auth=basic in the address",
		}
	}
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
	if f := refusal(err, http.StatusUnauthorized); f != nil && !f.hasID(mustChangeID, tokenRequiredID) && f.code != api.CodeBMCBusy {
		return f
	}
	return nil
}

func noSessionToSpare(f *failure) *failure {
	return &failure{code: api.CodeBMCBusy, quote: f.quote, what: "the BMC has no session to spare and refused basic auth; close some of its sessions"}
}

func rejected(f *failure) *failure {
	if f.code == api.CodeCredentialsRejected {
		return f
	}
	return &failure{
		code: api.CodeCredentialsRejected, badLogin: true, quote: f.quote,
		what: "the BMC rejected the username or password, or has locked the account; correct the host's credential",
	}
}

func (s *session) basicToken() string {
	return base64.StdEncoding.EncodeToString([]byte(s.key.login.Username + ":" + s.key.login.Password.Reveal()))
}

func (s *session) secrets() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]string{s.key.login.Password.Reveal(), s.basicToken()}, s.hidden...)
}

func (s *session) hide(secret string) {
	const keep = 4
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hidden = append(s.hidden[max(0, len(s.hidden)+1-keep):], secret)
}
