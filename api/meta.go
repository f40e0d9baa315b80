package api

import (
	"time"
)

// Kind names a type of resource.
type Kind string

// The kinds of resource.
const (
	KindTenant     Kind = "Tenant"
	KindNamespace  Kind = "Namespace"
	KindHost       Kind = "Host"
	KindCredential Kind = "Credential"
	KindImage      Kind = "Image"
	KindPool       Kind = "Pool"
	KindClaim      Kind = "Claim"
	KindClaimBatch Kind = "ClaimBatch"
	KindProfile    Kind = "Profile"
	KindRollout    Kind = "Rollout"
	KindToken      Kind = "Token"
	KindTombstone  Kind = "Tombstone"
	// KindDatabase is the target of a backup or a restore in the audit trail.
	KindDatabase Kind = "Database"
)

// Default names the tenant and the namespace that exist from the start.
const Default = "default"

// Scope is a namespace of a tenant. In a list or watch, an empty Namespace
// means all of the tenant's, and an empty Tenant means every tenant.
type Scope struct {
	Tenant    string `json:"tenant,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// Ref returns the reference to the object called name in the scope.
func (s Scope) Ref(name string) Ref { return Ref{Scope: s, Name: name} }

// Ref names one object. A tenant has an empty scope, and a namespace only a Tenant.
type Ref struct {
	Scope
	Name string `json:"name"`
}

// String returns tenant/namespace/name, without the parts that are empty.
func (r Ref) String() string {
	s := r.Name
	if r.Namespace != "" {
		s = r.Namespace + "/" + s
	}
	if r.Tenant != "" {
		s = r.Tenant + "/" + s
	}
	return s
}

// Meta is what every resource has.
type Meta struct {
	Kind Kind `json:"kind"`
	Ref
	UID         string            `json:"uid" doc:"Never reused, unlike the name."`
	Version     uint64            `json:"version" doc:"The store-wide revision of the last change."`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	CreatedAt   time.Time         `json:"createdAt"`
}

// NewMeta is the part of Meta that whoever creates a resource chooses.
type NewMeta struct {
	Kind        Kind              `json:"kind,omitempty" doc:"If given, it must match the route."`
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// List is one page of resources.
type List[T any] struct {
	Items   []T    `json:"items" nullable:"false"`
	Next    string `json:"next" doc:"Pass as after to get the next page. Empty on the last one."`
	Version uint64 `json:"version,omitempty" doc:"The revision of the page, to start a watch from."`
}

// ListOptions selects and pages a list.
type ListOptions struct {
	// Selector is a label selector; see ParseSelector.
	Selector string
	// Find keeps the hosts that have this name, serial number, UUID, MAC, IP address or BMC address, or whose node has this name or UUID.
	Find string
	// Limit is the page size, up to MaxPageSize. Zero means MaxPageSize.
	Limit int
	// After is the Next of the previous page.
	After string
}

// ChangeType says what happened to a watched resource.
type ChangeType string

// The types of change. A resource that starts or stops matching a watch's
// selector is reported as added or deleted.
const (
	Added    ChangeType = "added"
	Modified ChangeType = "modified"
	Deleted  ChangeType = "deleted"
)

// Change is one message of a watch.
type Change[T any] struct {
	Type    ChangeType `json:"type"`
	Version uint64     `json:"version" doc:"Resume the watch from here."`
	Object  T          `json:"object"`
}
