package redfish

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// loginGrace lets a login that is under way finish after its call is cancelled.
// Otherwise the BMC would keep a session that nobody can delete.
const loginGrace = 250 * time.Millisecond

// logIn gets a token, or turns to basic auth if the BMC has no sessions, or none to spare.
func (s *session) logIn(ctx context.Context, w *wire) error {
	root, err := readRoot(ctx, w)
	if err != nil {
		return err
	}
	if s.collection = root.Links.Sessions.Path; s.collection == "" && root.SessionService.Path != "" {
		s.collection = rootPath + "/SessionService/Sessions"
	}
	if s.collection == "" {
		s.basic = true
		return nil
	}

	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(loginGrace, cancel) })()
	rep, err := w.send(lingering, request{method: http.MethodPost, link: s.collection, body: map[string]string{
		"UserName": s.key.login.Username,
		"Password": s.key.login.Password.Reveal(),
	}})
	// Sessions that a crash left open fill the table for up to half an hour. RAC0218 is Dell's word for it.
	f, _ := errors.AsType[*failure](err)
	s.tableFull = f != nil && f.hasID("SessionLimitExceeded", "CreateLimitReachedForResource", "RAC0218")
	switch {
	case s.tableFull && s.basicRefused:
		return noSessionToSpare(f)
	case s.tableFull, absent(err):
		s.basic = true
		return nil
	case f != nil && f.blamesLogin():
		return rejected(f)
	case refusal(err, http.StatusForbidden, http.StatusBadRequest) != nil && f.code == api.CodeBMCRefused:
		f.what += " to the login, and did not say that the password is wrong"
		return f
	case err != nil:
		return cmp.Or(ctx.Err(), err)
	}

	var created struct {
		Self string `json:"@odata.id"`
		ID   string
		Info messages `json:"@Message.ExtendedInfo"`
	}
	_ = decode(rep.body, &created) // the headers can be enough
	s.token, s.location, s.lastWire = rep.header.Get("X-Auth-Token"), cmp.Or(rep.header.Get("Location"), created.Self), w
	if s.location == "" && created.ID != "" {
		s.location = strings.TrimRight(s.collection, "/") + "/" + url.PathEscape(created.ID)
	}
	s.basic, s.basicRefused = s.token == "", false
	s.hide(s.token)

	s.mustChange = failf(api.CodeCredentialsRejected, mustChangeText)
	if s.mustChange.add(created.Info); !s.mustChange.hasID(mustChangeID) {
		s.mustChange = nil
	}
	return nil
}

// wrongLoginIDs and wrongLoginText are how a BMC says with 400 or 403, as iLO does, that a login is wrong.
var (
	wrongLoginIDs  = []string{"UnauthorizedLoginAttempt", "LoginFailed", "ResourceAtUriUnauthorized", "AccessUnauthorized", "NoValidSession", "AuthorizationFailed", mustChangeID}
	wrongLoginText = regexp.MustCompile(`(?i)\b(invalid|incorrect|wrong|bad) (user|password|credential|login)|` +
		`(password|credentials?) (is |are )?(invalid|incorrect|wrong)|authentication fail|account (is |has been )?locked`)
)

// blamesLogin reports whether the answer to a login shows that the username or the password is at fault.
func (f *failure) blamesLogin() bool {
	if f.code == api.CodeBMCBusy || f.code == api.CodeUnsupported {
		return false
	}
	return f.status == http.StatusUnauthorized || f.hasID(wrongLoginIDs...) || wrongLoginText.MatchString(f.hints)
}

// readRoot reads the service root without credentials, so that a web server
// that is something else is never sent the password.
func readRoot(ctx context.Context, w *wire) (serviceRoot, error) {
	var root serviceRoot
	rep, err := w.send(ctx, request{method: http.MethodGet, link: rootPath + "/"})
	if refusal(err, http.StatusNotFound) != nil {
		rep, err = w.send(ctx, request{method: http.MethodGet, link: rootPath})
	}
	switch {
	case refusal(err, http.StatusUnauthorized, http.StatusForbidden) != nil && classify(err).code == api.CodeBMCRefused:
		root.SessionService.Path = rootPath + "/SessionService" // some BMCs guard even the root
		return root, nil
	case refusal(err, http.StatusNotFound, http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusGone) != nil && classify(err).code != api.CodeBMCBusy:
	case err != nil:
		return root, err
	case decode(rep.body, &root) == nil && cmp.Or(root.Self, root.RedfishVersion, root.Systems.Path) != "":
		return root, nil
	}
	f := failf(api.CodeUnsupported, "there is no Redfish service at %s; check the address, and that Redfish is enabled", rootPath)
	f.noService = true
	return root, f
}

// renew logs in afresh, after it has logged out so as to hold one session at most.
func (s *session) renew(ctx context.Context, w *wire) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	if s.ended {
		return context.Canceled
	}
	if err := s.discard(ctx, w); err != nil && !declined(err) {
		return err
	}
	s.token, s.location, s.basic = "", "", s.key.basic
	if s.basic || s.key.login.Username == "" {
		return nil
	}
	if err := s.logIn(ctx, w); err != nil || s.mustChange == nil {
		return err
	}
	return s.mustChange
}

func (s *session) logOut(ctx context.Context) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	s.ended = true
	if s.lastWire == nil {
		return nil
	}
	defer s.lastWire.hangUp()
	return withBudget(ctx, func(ctx context.Context) error { return s.discard(ctx, s.lastWire) })
}

// discard deletes the BMC's session, if there is one. It needs the turn.
func (s *session) discard(ctx context.Context, w *wire) error {
	var err error
	if s.token != "" && s.location == "" {
		s.location, err = s.findOwn(ctx, w)
	}
	if s.location != "" {
		_, err = s.sendAuthorised(ctx, w, request{method: http.MethodDelete, link: s.location})
	}
	if unauthorised(err) != nil || refusal(err, http.StatusNotFound) != nil {
		return nil //nolint:nilerr // it had expired
	}
	return err
}

// findOwn looks for a session that came with no address. Of two under the same
// username, either could be somebody else's, so it returns neither.
func (s *session) findOwn(ctx context.Context, w *wire) (string, error) {
	const maxSessions = 64
	type resource struct {
		Members  []link
		UserName string
	}
	read := func(path string) (r resource, err error) {
		rep, err := s.sendAuthorised(ctx, w, request{method: http.MethodGet, link: path})
		if err == nil {
			err = decode(rep.body, &r)
		}
		return r, err
	}
	list, err := read(s.collection)
	if err != nil || len(list.Members) > maxSessions {
		return "", err
	}
	var own string
	for _, l := range list.Members {
		switch r, err := read(l.Path); {
		case err != nil:
			return "", err
		case r.UserName != s.key.login.Username:
		case own != "":
			return "", nil
		default:
			own = l.Path
		}
	}
	return own, nil
}
