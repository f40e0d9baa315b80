package record

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/ipmikey"
)

// Credential is a BMC account.
type Credential struct {
	api.Meta
	Username string             `json:"username"`
	Password Sealed[api.Secret] `json:"password"`
	IPMIKey  Sealed[api.Secret] `json:"ipmiKey,omitempty"`
	// Owned is set on one that was made with a host. It is removed with the last host that uses it.
	Owned bool `json:"owned,omitempty"`
}

// Metadata implements Object.
func (c *Credential) Metadata() *api.Meta { return &c.Meta }

// Key implements Record.
func (c *Credential) Key() string { return Credentials.Key(c.Ref) }

// IndexKeys implements Record.
func (c *Credential) IndexKeys() []string { return []string{ByUID(c.UID)} }

// OpenIPMIKey returns "" if there is no key, or no credential.
func (c *Credential) OpenIPMIKey(key Key) (api.Secret, error) {
	if c == nil || c.IPMIKey == nil {
		return "", nil
	}
	return c.IPMIKey.Open(key, c.UID)
}

// SetIPMIKey keeps the key that there is if text is empty, and removes it if text stands for all zeros.
func (c *Credential) SetIPMIKey(key Key, text api.Secret) error {
	switch parsed, err := ipmikey.Parse(text.Reveal()); {
	case err != nil:
		return api.Errorf(api.CodeInvalid, "%v", err)
	case parsed != nil:
		c.IPMIKey = Seal(key, c.UID, text)
	case text != "":
		c.IPMIKey = nil
	}
	return nil
}

// Credential returns the credential with a uid, or nil.
func (s *State) Credential(uid string) *Credential { return Find[*Credential](s, ByUID(uid)) }

// Rejection is a login that a BMC has refused. BMCs lock accounts, so it is not
// tried again, by any host and across restarts, until someone asks for that.
type Rejection struct {
	Endpoint string `json:"endpoint"`
	// Login is a keyed hash of the username and password.
	Login string    `json:"login"`
	Error api.Error `json:"error"`
}

func rejectionPrefix(endpoint string) string { return string(Rejections) + endpoint + "\x00" }

// Key implements Record.
func (r *Rejection) Key() string { return rejectionPrefix(r.Endpoint) + r.Login }

// IndexKeys implements Record.
func (*Rejection) IndexKeys() []string { return nil }

// Rejections yields the logins that a BMC has refused.
func (s *State) Rejections(endpoint string) iter.Seq[*Rejection] {
	return Scan[*Rejection](s, rejectionPrefix(endpoint), "")
}

// Token is a token of the API's TCP listener.
type Token struct {
	api.Meta
	Spec api.TokenSpec `json:"spec"`
	Hash string        `json:"hash"`
	// Secret is never stored. It is set only in the copy that answers the request to make the token.
	Secret api.Secret `json:"-"`
}

// Metadata implements Object.
func (t *Token) Metadata() *api.Meta { return &t.Meta }

// Key implements Record.
func (t *Token) Key() string { return Tokens.Key(t.Ref) }

// IndexKeys implements Record.
func (t *Token) IndexKeys() []string { return []string{"token/" + t.Hash, ByUID(t.UID)} }

// Expired reports whether the token's time is over.
func (t *Token) Expired(now time.Time) bool { return !now.Before(t.Spec.ExpiresAt) }

// HashToken needs no salt or stretching, since a token is random.
func HashToken(secret api.Secret) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// Token returns the token that has a secret, or nil.
func (s *State) Token(secret api.Secret) *Token { return Find[*Token](s, "token/"+HashToken(secret)) }
