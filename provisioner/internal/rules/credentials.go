package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/merge"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
	"github.com/hostd-project/hostd/statemachine"
)

// CreateCredential stores a BMC account.
func (tx *Tx) CreateCredential(_ Call, scope api.Scope, request api.NewCredential) (*record.Credential, error) {
	meta, err := tx.Admit(api.KindCredential, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	c := &record.Credential{Meta: meta}
	return c, tx.putCredential(c, request.Spec)
}

func (tx *Tx) putCredential(c *record.Credential, login api.CredentialSpec) error {
	if login.Username == "" || login.Password == "" {
		return api.Errorf(api.CodeInvalid, "a login needs both a username and a password")
	}
	if err := cmp.Or(validate.ShortText("the username", login.Username), validate.ShortText("the password", login.Password.Reveal()),
		c.SetIPMIKey(tx.Key, login.IPMIKey)); err != nil {
		return err
	}
	c.Username, c.Password = login.Username, record.Seal(tx.Key, c.UID, login.Password)
	tx.put(c)
	return nil
}

// PatchCredential edits a credential. A new login lets the hosts go on that had stopped on the old one.
func (tx *Tx) PatchCredential(call Call, c *record.Credential, patch Patch) error {
	c = record.Edit(c)
	spec, changed, err := merge.Apply(patch, &c.Meta, api.CredentialSpec{Username: c.Username})
	if err != nil || !changed {
		return err
	}
	if spec == (api.CredentialSpec{Username: c.Username}) {
		tx.put(c)
		return nil
	}
	if spec.Password == "" {
		if spec.Password, err = c.Password.Open(tx.Key, c.UID); err != nil {
			return err
		}
	}
	if err := tx.putCredential(c, spec); err != nil {
		return err
	}
	for _, h := range slices.Collect(record.Hosts.Indexed(tx.State, record.ByCredential(c.UID))) {
		tx.forgetRejections(h.Link.Endpoint)
		if h = tx.Host(h.UID); h != nil && h.Life.Error != nil {
			if err := tx.resume(call, record.Edit(h), statemachine.Mended{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// DeleteCredential removes a credential that no host uses, or with force any.
func (tx *Tx) DeleteCredential(call Call, c *record.Credential, opts api.DeleteOptions) (*record.Operation, error) {
	users := slices.Collect(record.Hosts.Indexed(tx.State, record.ByCredential(c.UID)))
	if len(users) > 0 && !opts.Force {
		return nil, api.Errorf(api.CodeInUse, "credential %q is needed to wipe and power off %s; "+
			"delete those first, or force the delete to leave them without it", c.Name, HostNames(users))
	}
	op, err := DeleteAtOnce(tx, call, c, opts)
	// The hosts get their error now, or a claim could be bound to one before its next poll finds out.
	_, missing := tx.Login(c.UID)
	for _, h := range users {
		err = cmp.Or(err, tx.advance(record.Edit(h), statemachine.Poll{Run: h.Life.Run, Err: api.AsError(missing)}))
	}
	return op, err
}

// linkCredential points h at the credential that its spec names or, given a
// login, at one of its own that holds it. oldName is what the spec named before.
func (tx *Tx) linkCredential(h *record.Host, oldName string, login *api.Login) error {
	name := h.Spec.BMC.Credential
	switch {
	case login != nil:
		return tx.ownCredential(h, *login)
	case name == "" && oldName != "":
		return api.Errorf(api.CodeInvalid, "a host's credential can be replaced, but not removed")
	case name == "" || (name == oldName && tx.Credential(h.Link.Credential) != nil):
		return nil
	}
	switch c, err := record.Credentials.Lookup(tx.State, h.Scope.Ref(name), ""); {
	case err == nil:
		h.Link.Credential = c.UID
	case name != oldName: // a host whose credential is gone can still be edited
		return api.Errorf(api.CodeInvalid, "%v", err)
	}
	return nil
}

// ownCredential stores a login in a credential that only h uses. It works in a
// terminating scope too, where cleanup may be waiting for the right password.
func (tx *Tx) ownCredential(h *record.Host, login api.Login) error {
	c := tx.Credential(h.Link.Credential)
	if c != nil && c.Owned && c.Scope == h.Scope && tx.OtherHost(h, record.ByCredential(c.UID)) == nil {
		c = record.Edit(c)
	} else {
		c = tx.newOwnedCredential(h)
	}
	h.Spec.BMC.Credential, h.Link.Credential = c.Name, c.UID
	return tx.putCredential(c, api.CredentialSpec{Username: login.Username, Password: login.Password})
}

// newOwnedCredential inherits the IPMI key, which belongs to the BMC and outlasts a password.
func (tx *Tx) newOwnedCredential(h *record.Host) *record.Credential {
	base := fmt.Sprintf("%.*s-bmc", api.MaxNameLength-16, h.Name)
	name := base
	for n := 2; record.Credentials.Get(tx.State, h.Scope.Ref(name)) != nil; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	c := &record.Credential{Meta: tx.newMeta(api.KindCredential, h.Scope, api.NewMeta{Name: name}), Owned: true}
	if key, _ := tx.Credential(h.Link.Credential).OpenIPMIKey(tx.Key); key != "" {
		c.IPMIKey = record.Seal(tx.Key, c.UID, key)
	}
	return c
}

// dropCredential removes a credential that was made with a host, if no host needs it any more.
func (tx *Tx) dropCredential(uid string) {
	if c := tx.Credential(uid); c != nil && c.Owned && !tx.AnyIndex(record.ByCredential(uid)) {
		tx.remove(c)
	}
}

// Login unseals the credential with a uid.
func (s Snapshot) Login(uid string) (api.Login, error) {
	c := s.Credential(uid)
	if c == nil {
		return api.Login{}, api.Errorf(api.CodeMissing, "the host's credential has been deleted; "+
			"give it another with `hostctl host set NAME --username U --password-file F`")
	}
	password, err := c.Password.Open(s.Key, c.UID)
	if err != nil {
		return api.Login{}, api.Errorf(api.CodeMissing, "%v", err)
	}
	return api.Login{Username: c.Username, Password: password}, nil
}

// HostLogin is the login for a host's BMC. It is empty if the driver needs none.
func (s Snapshot) HostLogin(h *record.Host) (api.Login, error) {
	if h.Link.Credential == "" {
		return api.Login{}, nil
	}
	return s.Login(h.Link.Credential)
}

func (s *Site) loginDigest(login api.Login) string {
	return record.Digest(s.Key, "login", login.Username, login.Password.Reveal())
}

// Rejected returns the error with which a BMC has refused a login, or nil if the login may be tried.
func (s Snapshot) Rejected(endpoint string, login api.Login) *api.Error {
	for r := range s.Rejections(endpoint) {
		if r.Login == s.loginDigest(login) {
			return record.Edit(&r.Error)
		}
	}
	return nil
}

// Reject remembers that a BMC has refused the login of the host with a uid.
func (tx *Tx) Reject(uid, endpoint string, login api.Login, cause *api.Error) {
	// If the last host has left the BMC meanwhile, nothing would ever remove the record.
	if tx.Host(uid) != nil && tx.AnyIndex(record.ByEndpoint(endpoint)) {
		tx.put(&record.Rejection{Endpoint: endpoint, Login: tx.loginDigest(login), Error: *cause})
	}
}

// StillRejected is the finding of a step whose login was refused. If the password was
// changed meanwhile, it makes the step try again in place of stopping.
func StillRejected(tx *Tx, h *record.Host) error {
	if login, err := tx.HostLogin(h); err == nil && tx.Rejected(h.Link.Endpoint, login) == nil {
		return api.Errorf(api.CodeUnavailable, "the BMC rejected a login that has since been changed")
	}
	return nil
}

func (tx *Tx) forgetRejections(endpoint string) {
	for _, r := range slices.Collect(tx.Rejections(endpoint)) {
		tx.remove(r)
	}
}
