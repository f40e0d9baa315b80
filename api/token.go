package api

import "time"

// Role is what a token may do.
type Role string

// The roles.
const (
	// RoleAdmin may do everything, in every tenant.
	RoleAdmin Role = "admin"
	// RoleOperator runs one tenant's namespaces, hosts, pools and images, but not their BMCs.
	RoleOperator Role = "operator"
	// RoleUser makes and uses one tenant's claims.
	RoleUser Role = "user"
	// RoleViewer reads one tenant, or with no tenant all of them.
	RoleViewer Role = "viewer"
)

// Token lets a client use the TCP listener. Only a hash of its secret is stored.
type Token struct {
	Meta
	Spec   TokenSpec   `json:"spec"`
	Status TokenStatus `json:"status"`
}

// NewToken is a request for a token.
type NewToken struct {
	NewMeta
	Spec TokenSpec `json:"spec"`
}

// TokenSpec is what a token may do, and until when. It cannot be edited.
type TokenSpec struct {
	Role      Role      `json:"role" enum:"admin,operator,user,viewer"`
	Tenant    string    `json:"tenant,omitempty" doc:"Required for an operator or a user, and refused for an admin."`
	ExpiresAt time.Time `json:"expiresAt,omitzero" doc:"The default is in 90 days, and the limit ten years."`
}

// TokenStatus is the state of a token.
type TokenStatus struct {
	Expired bool   `json:"expired"`
	Secret  Secret `json:"secret,omitempty" doc:"Only in the reply that makes the token."`
}

// Caller is who the API takes a client to be.
type Caller struct {
	// Actor is the name in the audit trail: "socket", or "token:" and the token's name.
	Actor  string `json:"actor"`
	Role   Role   `json:"role"`
	Tenant string `json:"tenant,omitempty"`
}

// AuditEntry records one change that a client made.
type AuditEntry struct {
	Seq        uint64    `json:"seq"`
	At         time.Time `json:"at"`
	Actor      string    `json:"actor"`
	Verb       Verb      `json:"verb"`
	TargetKind Kind      `json:"targetKind"`
	Target     Ref       `json:"target"`
	TargetUID  string    `json:"targetUID"`
	Operation  string    `json:"operation,omitempty"`
	Detail     string    `json:"detail,omitempty" doc:"The fields that an edit named, or the options of a delete."`
}
