package nodeapi

import (
	"encoding/json"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// Node is a host as it was last stored. All that it points to is shared, and must not be changed.
type Node struct {
	*api.Meta
	Spec   *api.HostSpec
	Life   *statemachine.Host
	Driver api.Capabilities
	// DriverName and Address are what the BMC's address resolved to.
	DriverName, Address string
	// Operation is the id of the host's latest operation.
	Operation string
	// Cancelled is set if the operation that the last Change left was cut short by another.
	Cancelled bool
	// Username is that of the BMC's login.
	Username string
	Claimed  bool
	// Record is nil until the host is first changed as a node. Sealed has its other fields, for the provisioner to open.
	Record *Record
	Sealed []byte
	// Conformed is nil until a conform has read the machine of a host that has a Record.
	Conformed *Conformed
	// PlainName and PlainMAC are the keys of a host that has no record: its name and its spec's MAC address. One that a record has is left out.
	PlainName, PlainMAC string
}

// Record is what is kept with a host for Ironic's clients. The node's other fields are beside it, sealed.
type Record struct {
	api.Node
	Instance  string    `json:"instance,omitempty"`
	Ports     []Port    `json:"ports,omitempty"`
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
	Progress  Progress  `json:"progress,omitzero"`

	// Operation and Since are the host's as the last Change left them, and are set by the provisioner.
	// They show whether someone has asked the host for something else since.
	Operation string    `json:"operation,omitempty"`
	Since     time.Time `json:"since"`
}

// Port is one of a node's NICs.
type Port struct {
	UUID      string    `json:"uuid"`
	MAC       string    `json:"mac"`
	PXE       bool      `json:"pxe,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
	// Fields has the rest, which is only read back.
	Fields json.RawMessage `json:"fields,omitempty"`
}

// State is a provision state, as Ironic spells it.
type State string

// Verb is a request for a provision state.
type Verb string

// Progress is what Ironic's states tell apart and a host's do not.
type Progress struct {
	// Asked is the request that started the host's operation, and At when a provision state was last asked for.
	Asked Verb      `json:"asked,omitempty"`
	At    time.Time `json:"at,omitzero"`
	// Provided is set if the node is to be available, and not manageable, while its host is available.
	Provided bool `json:"provided,omitempty"`
	// OwesWipe is set from a request that is to wipe the disks and make the node available. The provisioner clears it once they are wiped.
	OwesWipe bool `json:"owesWipe,omitempty"`
	// Shown, if it is set, is the node's state until its host moves on, and Error is its last error.
	Shown State      `json:"shown,omitempty"`
	Error *api.Error `json:"error,omitempty"`
	// NewBMC is set while the node has BMC details that its host has yet to be given.
	NewBMC bool `json:"newBMC,omitempty"`

	InspectionStarted  time.Time `json:"inspectionStarted,omitzero"`
	InspectionFinished time.Time `json:"inspectionFinished,omitzero"`
}

// Key finds a node. No two nodes of a namespace have the same one.
type Key struct {
	Kind  KeyKind
	Value string
}

// KeyKind says what a key is. Its value is used in messages.
type KeyKind string

// The kinds of key.
const (
	ByUUID     KeyKind = "UUID"
	ByName     KeyKind = "name"
	ByInstance KeyKind = "instance"
	ByPort     KeyKind = "port"
	ByMAC      KeyKind = "MAC address"
)

// Keys lists the record's keys.
func (r *Record) Keys() []Key {
	keys := []Key{{ByUUID, r.UUID}}
	if r.Name != "" {
		keys = append(keys, Key{ByName, r.Name})
	}
	if r.Instance != "" {
		keys = append(keys, Key{ByInstance, r.Instance})
	}
	for _, port := range r.Ports {
		keys = append(keys, Key{ByPort, port.UUID}, Key{ByMAC, port.MAC})
	}
	return keys
}

// Change is one transaction on a host. Its parts are made in the order of its fields.
type Change struct {
	// Of is the node as it was read. If the host has changed since, the change is refused
	// with ErrStale. With nil a host is made, and its uid is the node's UUID unless the record has one.
	Of *Node
	// Spec replaces the host's.
	Spec api.HostSpec
	// Login, if it is set, is for the BMC. The one that the host has already changes nothing.
	Login    *api.Login
	Requests []Request
	// Record, if it is set, replaces the host's, which is held from then on. Fields does the same for the sealed fields.
	Record *Record
	Fields json.RawMessage
	// Detail is for the audit trail.
	Detail string
	// DryRun stores nothing, and only reports a refusal.
	DryRun bool
}

// ErrStale refuses a change that was worked out from an older version of its host.
var ErrStale = api.Errorf(api.CodeConflict, "the node was changed meanwhile; try again")

// Request is one of a host's verbs, with the options of that verb.
type Request struct {
	Verb api.Verb
	// IfStopped leaves the request out if the change's edit has let the host go on already.
	IfStopped bool

	Provision api.Provision
	Clean     api.Clean
	Power     api.SetPower
	BootOnce  api.BootOnce
	Steps     Steps
}
