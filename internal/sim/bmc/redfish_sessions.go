package bmc

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// lockTime is how long an account stays locked.
const lockTime = 30 * time.Second

type session struct {
	id, token string
	used      time.Time
}

// ExpireSessions ends every session.
func (b *BMC) ExpireSessions() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sessions = nil
}

// dropIdleSessions needs b.mu.
func (b *BMC) dropIdleSessions() {
	b.sessions = slices.DeleteFunc(b.sessions, func(s *session) bool { return time.Since(s.used) > b.profile.sessionTimeout })
}

func (b *BMC) checkPassword(username, password string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	ok := username == b.login.Username && subtle.ConstantTimeCompare([]byte(password), []byte(b.login.Password)) == 1
	if !ok {
		b.counters.FailedLogins++
		if b.failedInARow++; b.failedInARow == b.profile.lockAfter {
			b.failedInARow, b.lockedUntil = 0, time.Now().Add(lockTime)
		}
		return false
	}
	b.failedInARow = 0
	return time.Now().After(b.lockedUntil)
}

func (b *BMC) checkToken(token string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropIdleSessions()
	for _, s := range b.sessions {
		if subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) == 1 {
			s.used = time.Now()
			return true
		}
	}
	return false
}

// openSession returns nil if the table is full.
func (b *BMC) openSession() *session {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dropIdleSessions(); len(b.sessions) == b.profile.maxSessions {
		return nil
	}
	b.counters.Logins++
	s := &session{id: strconv.Itoa(b.counters.Logins), token: rand.Text(), used: time.Now()}
	b.sessions = append(b.sessions, s)
	return s
}

func (b *BMC) closeSession(id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := len(b.sessions)
	b.sessions = slices.DeleteFunc(b.sessions, func(s *session) bool { return s.id == id })
	return len(b.sessions) < before
}

func (b *BMC) sessionResources() []object {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropIdleSessions()
	var all []object
	for _, s := range b.sessions {
		all = append(all, s.resource(b.login.Username))
	}
	return all
}

func (s *session) resource(username string) object {
	return resource(sessionsPath+"/"+s.id, "Session.v1_3_0", "User session", object{"UserName": username})
}

func (x exchange) authorise() bool {
	username, password, basic := x.r.BasicAuth()
	if x.checkToken(x.r.Header.Get("X-Auth-Token")) || basic && x.checkPassword(username, password) {
		return !x.Faults().PasswordChangeRequired || strings.HasPrefix(x.r.URL.Path, path.Dir(accountsPath)) || x.r.Method == http.MethodDelete ||
			!x.refuseWith(refusal{http.StatusForbidden, "PasswordChangeRequired", "Change the password at " + x.profile.accountPath() + " first."})
	}
	x.refuse(http.StatusUnauthorized, "NoValidSession", "The request has no valid session or password.")
	return false
}

func (x exchange) logIn() {
	var login struct{ UserName, Password, Context string }
	if !x.parse(&login) {
		return
	}
	if !x.checkPassword(login.UserName, login.Password) {
		time.Sleep(x.profile.loginDelay)
		x.refuseWith(x.profile.wrongLogin)
		return
	}
	s := x.openSession()
	if s == nil {
		x.refuseWith(x.profile.tableFull)
		return
	}
	x.w.Header().Set("X-Auth-Token", s.token)
	x.w.Header().Set("Location", sessionsPath+"/"+s.id)
	x.reply(http.StatusCreated, s.resource(login.UserName))
}

func (x exchange) logOut() {
	if !x.closeSession(x.r.PathValue("id")) {
		x.refuse(http.StatusNotFound, "ResourceMissingAtURI", "There is no such session.")
		return
	}
	x.reply(http.StatusNoContent, nil)
}
