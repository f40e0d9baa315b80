package redfish

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
)

const accountsPath = rootPath + "/AccountService/Accounts"

type account struct {
	path string

	UserName string
	Actions  struct {
		Change action `json:"#ManagerAccount.ChangePassword"`
	}
}

// CheckLogin logs in afresh.
func (h *handle) CheckLogin(ctx context.Context) error {
	return h.call(ctx, "log in", h.checkLogin)
}

func (h *handle) checkLogin(ctx context.Context) error {
	if err := h.session.renew(ctx, h.wire); err != nil {
		return err
	}
	// With basic auth only a guarded resource proves anything.
	_, err := h.send(ctx, request{method: http.MethodGet, link: systemsPath})
	return err
}

// with runs work under a login of its own, which it ends.
func (h *handle) with(ctx context.Context, key sessionKey, work func(*handle) error) error {
	other := &handle{driver: h.driver, wire: h.wire, session: newSession(key)}
	defer func() { _ = other.session.logOut(ctx) }()
	return work(other)
}

// ChangePassword sets the account's password. The handle keeps the old one, so the caller opens another.
func (h *handle) ChangePassword(ctx context.Context, password api.Secret) error {
	if password == "" || h.session.key.login.Username == "" {
		return api.Errorf(api.CodeInvalid, "a change of password needs a login and a new password")
	}
	h.session.hide(password.Reveal())
	return h.call(ctx, "change the password", func(ctx context.Context) error {
		rep, err := h.setPassword(ctx, password)
		if key := h.session.key; err != nil && classify(err).hasID(mustChangeID) && !key.basic {
			key.basic = true // some BMCs give no session until the change is made
			err = h.with(ctx, key, func(h *handle) (err error) {
				rep, err = h.setPassword(ctx, password)
				return err
			})
		}
		if err != nil || !rep.lost {
			return err
		}
		// A BMC may cut every connection as the password changes.
		key := h.session.key
		key.login.Password = password
		if h.with(ctx, key, func(h *handle) error { return h.checkLogin(ctx) }) != nil {
			return failf(api.CodeBMCUnreachable, "the BMC did not answer the request, and does not take the new password yet")
		}
		return nil
	})
}

func (h *handle) setPassword(ctx context.Context, password api.Secret) (reply, error) {
	a, err := h.ownAccount(ctx)
	if err != nil {
		return reply{}, err
	}
	body := map[string]string{"Password": password.Reveal()}
	rep, err := h.patch(ctx, a.path, body)
	switch {
	case err != nil && classify(err).hasID(mustChangeID): // even the read for an ETag is barred
		return h.send(ctx, request{method: http.MethodPatch, link: a.path, body: body})
	case declined(err) && a.Actions.Change.Target != "":
		return h.post(ctx, a.Actions.Change, map[string]string{
			"NewPassword": password.Reveal(), "SessionAccountPassword": h.session.key.login.Password.Reveal(),
		})
	}
	return rep, err
}

// ownAccount finds the account that the handle logs in with, and never another.
func (h *handle) ownAccount(ctx context.Context) (account, error) {
	username := h.session.key.login.Username
	links, err := h.accounts(ctx)
	named := "" // by a BMC that wants its password changed
	if err != nil {
		f := classify(err)
		if !declined(err) && !f.hasID(mustChangeID) {
			return account{}, err
		}
		if strings.Contains(f.account, "/Accounts/") {
			named = f.account
		}
		// OpenBMC names an account after its user.
		links = []link{{cmp.Or(named, accountsPath+"/"+url.PathEscape(username))}}
	}
	var alike []account // some BMCs ignore case at login
	for _, l := range links {
		a, readErr := get[account](ctx, h, l.Path)
		a.path = l.Path
		switch {
		case a.UserName == username, readErr != nil && named != "" && classify(readErr).hasID(mustChangeID):
			return a, nil
		case readErr != nil && !declined(readErr):
			return account{}, readErr
		case strings.EqualFold(a.UserName, username):
			alike = append(alike, a)
		}
	}
	if len(alike) == 1 {
		return alike[0], nil
	}
	return account{}, cmp.Or[error](err, failf(api.CodeUnsupported, "the BMC shows no local account with this username; if it is a directory's, change it there"))
}

func (h *handle) accounts(ctx context.Context) ([]link, error) {
	root, err := get[serviceRoot](ctx, h, rootPath+"/")
	if err != nil {
		return nil, err
	}
	service, err := get[struct{ Accounts link }](ctx, h, cmp.Or(root.AccountService.Path, rootPath+"/AccountService"))
	if err != nil {
		return nil, err
	}
	return h.members(ctx, link{cmp.Or(service.Accounts.Path, accountsPath)})
}
