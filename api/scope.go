package api

// Tenant owns namespaces.
type Tenant struct {
	Meta
	Spec   struct{}    `json:"spec"`
	Status ScopeStatus `json:"status"`
}

// Namespace holds hosts, credentials, images, pools and claims.
type Namespace Tenant

// NewScope is a request to make a tenant or a namespace. A new tenant gets a
// namespace called default.
type NewScope struct {
	NewMeta
	Spec struct{} `json:"spec,omitzero"`
}

// Phase is whether a tenant, namespace or pool takes anything new.
type Phase string

// The phases.
const (
	Active      Phase = "active"
	Terminating Phase = "terminating"
)

// ScopeStatus is the state of a tenant or a namespace.
type ScopeStatus struct {
	State     Phase       `json:"state"`
	Hosts     int         `json:"hosts"`
	Claims    int         `json:"claims"`
	Deletion  *Deletion   `json:"deletion,omitempty"`
	Remaining []Remaining `json:"remaining,omitempty" doc:"While it is terminating, the first 100 objects that are left."`
}

// Remaining is an object that a delete is waiting for.
type Remaining struct {
	Kind Kind `json:"kind"`
	Ref
	Waiting string `json:"waiting"`
}

// Move asks for a host to be put in another namespace.
type Move struct {
	Tenant    string `json:"tenant,omitempty" doc:"The default is the host's own."`
	Namespace string `json:"namespace"`
}
