package provisioner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

type credentialRecord struct {
	api.Meta
	Username string             `json:"username"`
	Password sealed[api.Secret] `json:"password"`
	// Owned is set on one that was made with a host, and goes with its last user.
	Owned bool `json:"owned,omitempty"`
}

func (c *credentialRecord) meta() *api.Meta     { return &c.Meta }
func (c *credentialRecord) key() string         { return credentials.key(c.Ref) }
func (c *credentialRecord) indexKeys() []string { return []string{byUID(c.UID)} }

func (s *state) credential(uid string) *credentialRecord {
	return find[*credentialRecord](s, byUID(uid))
}

// Credentials returns the BMC accounts.
func (p *Provisioner) Credentials() Collection[api.Credential, api.NewCredential] {
	return Collection[api.Credential, api.NewCredential]{
		Reader: Reader[api.Credential]{p, credentials, viewCredential},
		create: (*txn).createCredential,
		patch:  (*txn).patchCredential,
		remove: (*txn).deleteCredential,
	}
}

func viewCredential(s *state, o object) api.Credential {
	c := o.(*credentialRecord)
	return api.Credential{
		Meta:   viewMeta(c.Meta),
		Spec:   api.CredentialSpec{Username: c.Username},
		Status: api.CredentialStatus{Hosts: s.countIndex(byCredential(c.UID)), Owned: c.Owned},
	}
}

func (tx *txn) createCredential(_ Call, scope api.Scope, request api.NewCredential) (object, error) {
	meta, err := tx.admit(credentials, api.KindCredential, scope, request.NewMeta)
	if err != nil {
		return nil, err
	}
	c := &credentialRecord{Meta: meta}
	return c, tx.putCredential(c, api.Login(request.Spec))
}

func (tx *txn) putCredential(c *credentialRecord, login api.Login) error {
	if login.Username == "" || login.Password == "" {
		return api.Errorf(api.CodeInvalid, "a login needs both a username and a password")
	}
	if err := cmp.Or(shortText("the username", login.Username), shortText("the password", login.Password.Reveal())); err != nil {
		return err
	}
	c.Username, c.Password = login.Username, seal(tx.p.key, c.UID, login.Password)
	tx.put(c)
	return nil
}

func (tx *txn) patchCredential(call Call, o object, patch mergePatch) error {
	c := edit(o.(*credentialRecord))
	spec, changed, err := applyPatch(patch, &c.Meta, api.CredentialSpec{Username: c.Username})
	if err != nil || !changed {
		return err
	}
	if spec.Password == "" && spec.Username == c.Username {
		tx.put(c)
		return nil
	}
	if spec.Password == "" {
		if spec.Password, err = c.Password.open(tx.p.key, c.UID); err != nil {
			return err
		}
	}
	if err := tx.putCredential(c, api.Login(spec)); err != nil {
		return err
	}
	for _, h := range slices.Collect(scanIndex[*hostRecord](tx.state, byCredential(c.UID))) {
		tx.forgetRejections(h.Link.Endpoint)
		if h = tx.host(h.UID); h != nil && h.Life.Error != nil {
			if err := tx.mend(call, edit(h)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (tx *txn) deleteCredential(_ Call, o object, opts api.DeleteOptions) (*operationRecord, error) {
	users := slices.Collect(scanIndex[*hostRecord](tx.state, byCredential(o.meta().UID)))
	if len(users) > 0 && !opts.Force {
		return nil, api.Errorf(api.CodeInUse, "credential %q is needed to wipe and power off %s; "+
			"delete those first, or force the delete to leave them without it", o.meta().Name, names(users))
	}
	op := tx.removeAtOnce(o)
	// They are told at once, or a claim could be bound to one before its next poll.
	_, missing := tx.p.login(tx.state, o.meta().UID)
	for _, h := range users {
		if err := tx.advance(edit(h), statemachine.Poll{Run: h.Life.Run, Err: api.AsError(missing)}); err != nil {
			return nil, err
		}
	}
	return op, nil
}

// linkCredential points h at the credential that its spec names, or at one of its own that holds login.
func (tx *txn) linkCredential(h *hostRecord, oldName string, login *api.Login) error {
	name := h.Spec.BMC.Credential
	switch {
	case login != nil:
		return tx.ownCredential(h, *login)
	case name == "" && oldName != "":
		return api.Errorf(api.CodeInvalid, "a host's credential can be replaced, but not removed")
	case name == "" || (name == oldName && tx.credential(h.Link.Credential) != nil):
		return nil
	}
	c, err := lookup[*credentialRecord](tx.state, credentials, h.Scope.Ref(name), "")
	switch {
	case err == nil:
		h.Link.Credential = c.UID
	case name != oldName: // a host whose credential is gone can still be edited
		return api.Errorf(api.CodeInvalid, "%v", err)
	}
	return nil
}

// ownCredential also works in a terminating scope, where a password may have to be mended.
func (tx *txn) ownCredential(h *hostRecord, login api.Login) error {
	c := tx.credential(h.Link.Credential)
	if c != nil && c.Owned && c.Scope == h.Scope && tx.otherHost(h, byCredential(c.UID)) == nil {
		c = edit(c)
	} else {
		c = tx.newOwnedCredential(h)
	}
	h.Spec.BMC.Credential, h.Link.Credential = c.Name, c.UID
	return tx.putCredential(c, login)
}

func (tx *txn) newOwnedCredential(h *hostRecord) *credentialRecord {
	base := fmt.Sprintf("%.*s-bmc", api.MaxNameLength-16, h.Name)
	name := base
	for n := 2; get[record](tx.state, credentials.key(h.Scope.Ref(name))) != nil; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return &credentialRecord{Meta: tx.newMeta(api.KindCredential, h.Scope, api.NewMeta{Name: name}), Owned: true}
}

// dropCredential removes one that was made with a host, if no host needs it any more.
func (tx *txn) dropCredential(uid string) {
	if c := tx.credential(uid); c != nil && c.Owned && !tx.anyIndex(byCredential(uid)) {
		tx.remove(c)
	}
}

// login unseals a credential.
func (p *Provisioner) login(s *state, uid string) (api.Login, error) {
	c := s.credential(uid)
	if c == nil {
		return api.Login{}, api.Errorf(api.CodeMissing, "the host's credential has been deleted; "+
			"give it another with `hostctl host set NAME --username U --password-file F`")
	}
	password, err := c.Password.open(p.key, c.UID)
	if err != nil {
		return api.Login{}, api.Errorf(api.CodeMissing, "%v", err)
	}
	return api.Login{Username: c.Username, Password: password}, nil
}

// names lists objects in a message, up to a length that stays readable.
func names[O object](objects []O) string {
	const most = 20
	var list []string
	for _, o := range objects {
		list = append(list, o.meta().Name)
	}
	slices.Sort(list)
	text := strings.Join(list[:min(len(list), most)], ", ")
	if len(objects) > most {
		text += fmt.Sprintf(" and %d more", len(objects)-most)
	}
	return text
}
