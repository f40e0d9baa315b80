package catalog

import (
	"cmp"
	"crypto/rand"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/validate"
)

const (
	usualTokenLife = 90 * 24 * time.Hour
	maxTokenLife   = 3660 * 24 * time.Hour
)

// CreateToken stores a token's hash, and returns a copy that has its secret.
func CreateToken(tx *rules.Tx, _ rules.Call, _ api.Scope, request api.NewToken) (*record.Token, error) {
	meta, err := tx.Admit(api.KindToken, api.Scope{}, request.NewMeta)
	if err != nil {
		return nil, err
	}
	spec := request.Spec
	if spec.ExpiresAt = spec.ExpiresAt.UTC(); spec.ExpiresAt.IsZero() {
		spec.ExpiresAt = tx.Now.Add(usualTokenLife).Truncate(time.Second)
	}
	switch life := spec.ExpiresAt.Sub(tx.Now); {
	case life <= 0 || life > maxTokenLife:
		return nil, api.Errorf(api.CodeInvalid, "a token must expire in the future, and within ten years")
	case spec.Role == api.RoleAdmin && spec.Tenant != "":
		return nil, api.Errorf(api.CodeInvalid, "an admin belongs to no tenant; the role that runs one tenant is operator")
	case (spec.Role == api.RoleOperator || spec.Role == api.RoleUser) && spec.Tenant == "":
		return nil, api.Errorf(api.CodeInvalid, "a token with the role %s needs a tenant", spec.Role)
	}
	if err := cmp.Or(validate.OneOf("role", spec.Role, api.RoleAdmin, api.RoleOperator, api.RoleUser, api.RoleViewer), tx.CheckActive(api.Scope{Tenant: spec.Tenant})); err != nil {
		return nil, err
	}
	secret := api.Secret("hostd_" + rand.Text())
	t := &record.Token{Meta: meta, Spec: spec, Hash: record.HashToken(secret)}
	rules.Put(tx, t)
	t = record.Edit(t)
	t.Secret = secret
	return t, nil
}

// PatchToken edits a token's labels and annotations.
func PatchToken(tx *rules.Tx, _ rules.Call, t *record.Token, patch rules.Patch) error {
	return rules.PatchMeta(tx, record.Edit(t), patch, t.Spec)
}

// Authenticate says whose a token is.
func Authenticate(s rules.Snapshot, secret api.Secret) (api.Caller, error) {
	t := s.Token(secret)
	switch {
	case secret == "":
		return api.Caller{}, api.Errorf(api.CodeUnauthenticated, "this listener needs a token; an administrator makes one with `hostctl token create`")
	case t == nil:
		return api.Caller{}, api.Errorf(api.CodeUnauthenticated, "the token is not known, or has been revoked")
	case t.Expired(s.Now):
		return api.Caller{}, api.Errorf(api.CodeUnauthenticated, "the token expired at %s", t.Spec.ExpiresAt.Format(time.RFC3339))
	}
	return api.Caller{Actor: "token:" + t.Name, Role: t.Spec.Role, Tenant: t.Spec.Tenant}, nil
}
