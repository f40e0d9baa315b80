package provisioner

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/hostd-project/hostd/api"
)

const (
	usualTokenLife = 90 * 24 * time.Hour
	maxTokenLife   = 3660 * 24 * time.Hour
)

type tokenRecord struct {
	api.Meta
	Spec api.TokenSpec `json:"spec"`
	Hash string        `json:"hash"`
	// secret is set only in the copy that answers the request to make the token.
	secret api.Secret
}

func (t *tokenRecord) meta() *api.Meta     { return &t.Meta }
func (t *tokenRecord) key() string         { return tokens.key(t.Ref) }
func (t *tokenRecord) indexKeys() []string { return []string{byTokenHash(t.Hash)} }

func byTokenHash(hash string) string { return "token/" + hash }

// hashToken needs no salt or stretching, since a token is random.
func hashToken(secret api.Secret) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// Tokens returns the tokens of the TCP listener.
func (p *Provisioner) Tokens() Collection[api.Token, api.NewToken] {
	return Collection[api.Token, api.NewToken]{
		Reader: Reader[api.Token]{p, tokens, func(_ *state, o object) api.Token {
			t := o.(*tokenRecord)
			return api.Token{Meta: viewMeta(t.Meta), Spec: t.Spec, Status: api.TokenStatus{Expired: t.expired(), Secret: t.secret}}
		}},
		create: (*txn).createToken,
		patch: func(tx *txn, _ Call, o object, patch mergePatch) error {
			t := edit(o.(*tokenRecord))
			return patchMeta(tx, t, patch, t.Spec)
		},
		remove: func(tx *txn, _ Call, o object, _ api.DeleteOptions) (*operationRecord, error) {
			return tx.removeAtOnce(o), nil
		},
	}
}

func (t *tokenRecord) expired() bool { return !now().Before(t.Spec.ExpiresAt) }

func (tx *txn) createToken(_ Call, _ api.Scope, request api.NewToken) (object, error) {
	meta, err := tx.admit(tokens, api.KindToken, api.Scope{}, request.NewMeta)
	if err != nil {
		return nil, err
	}
	spec := request.Spec
	if spec.ExpiresAt = spec.ExpiresAt.UTC(); spec.ExpiresAt.IsZero() {
		spec.ExpiresAt = tx.now.Add(usualTokenLife).Truncate(time.Second)
	}
	switch life := spec.ExpiresAt.Sub(tx.now); {
	case life <= 0 || life > maxTokenLife:
		return nil, api.Errorf(api.CodeInvalid, "a token must expire in the future, and within ten years")
	case spec.Role == api.RoleAdmin && spec.Tenant != "":
		return nil, api.Errorf(api.CodeInvalid, "an admin belongs to no tenant; the role that runs one tenant is operator")
	case (spec.Role == api.RoleOperator || spec.Role == api.RoleUser) && spec.Tenant == "":
		return nil, api.Errorf(api.CodeInvalid, "a token with the role %s needs a tenant", spec.Role)
	}
	if err := oneOf("role", spec.Role, api.RoleAdmin, api.RoleOperator, api.RoleUser, api.RoleViewer); err != nil {
		return nil, err
	}
	if err := tx.checkActive(api.Scope{Tenant: spec.Tenant}); err != nil {
		return nil, err
	}
	secret := api.Secret("hostd_" + rand.Text())
	t := &tokenRecord{Meta: meta, Spec: spec, Hash: hashToken(secret)}
	tx.put(t)
	t = edit(t)
	t.secret = secret
	return t, nil
}

// Authenticate says whose a token is.
func (p *Provisioner) Authenticate(secret api.Secret) (api.Caller, error) {
	t := find[*tokenRecord](p.live.Load(), byTokenHash(hashToken(secret)))
	switch {
	case secret == "":
		return api.Caller{}, api.Errorf(api.CodeUnauthenticated, "this listener needs a token; an administrator makes one with `hostctl token create`")
	case t == nil:
		return api.Caller{}, api.Errorf(api.CodeUnauthenticated, "the token is not known, or has been revoked")
	case t.expired():
		return api.Caller{}, api.Errorf(api.CodeUnauthenticated, "the token expired at %s", t.Spec.ExpiresAt.Format(time.RFC3339))
	}
	return api.Caller{Actor: "token:" + t.Name, Role: t.Spec.Role, Tenant: t.Spec.Tenant}, nil
}

// TenantSince returns when the tenant that now has a name was made. What is
// older under that name was another tenant's.
func (p *Provisioner) TenantSince(name string) time.Time {
	if t := p.live.Load().tenant(name); t != nil {
		return t.CreatedAt
	}
	return now()
}
