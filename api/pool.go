package api

// Pool offers hosts of its namespace to tenants.
type Pool struct {
	Meta
	Spec   PoolSpec   `json:"spec"`
	Status PoolStatus `json:"status"`
}

// NewPool is a request to make a pool.
type NewPool struct {
	NewMeta
	Spec PoolSpec `json:"spec"`
}

// PoolSpec says which hosts are offered, and to whom.
type PoolSpec struct {
	Selector string           `json:"selector,omitempty" doc:"Picks hosts by label. Empty is every host of the namespace."`
	Tenants  map[string]Grant `json:"tenants,omitempty" doc:"Who may claim, by name; * is every tenant not named. The pool's own tenant always may."`
	Level    DiskState        `json:"level,omitempty" enum:"erased,cleared" doc:"How clean a host must be to be claimed, and is made on release. The default is erased."`
	Warm     int              `json:"warm,omitempty" doc:"How many free hosts to keep powered on and waiting in the agent, up to 10,000. Claims take those first."`
	Conform  bool             `json:"conform,omitempty" doc:"A host is free only if it has conformed to its profile since it was last used. This is consent for the pool to conform its wiped hosts, and to wipe the volumes that it makes."`
}

// Grant is a tenant's share of a pool.
type Grant struct {
	Quota *int `json:"quota,omitempty" doc:"The most hosts that it may hold. Without one there is no limit."`
}

// PoolStatus counts a pool's hosts.
type PoolStatus struct {
	State          Phase     `json:"state"`
	Hosts          int       `json:"hosts"`
	Free           int       `json:"free"`
	Claimed        int       `json:"claimed"`
	Quarantined    int       `json:"quarantined"`
	Unclean        int       `json:"unclean" doc:"Available, but not wiped to the pool's level."`
	Unhealthy      int       `json:"unhealthy,omitempty" doc:"Available, but with critical health or a failed burn-in."`
	Warm           int       `json:"warm,omitempty" doc:"Of the free hosts, those that wait in the agent. Counted only if spec.warm is set."`
	Warming        int       `json:"warming,omitempty" doc:"Those that are on their way there."`
	Unconfirmed    int       `json:"unconfirmed,omitempty" doc:"With spec.conform, the hosts that are being checked or conformed, or that wait for that."`
	Nonconforming  int       `json:"nonconforming,omitempty" doc:"With spec.conform, the hosts that have no profile or could not be made to conform."`
	ConformStopped bool      `json:"conformStopped,omitempty" doc:"Three hosts have failed in a change, so the pool changes no more."`
	Holders        []Holder  `json:"holders,omitempty"`
	Deletion       *Deletion `json:"deletion,omitempty"`
}

// Warmth is what a pool that keeps hosts warm has made of a host.
type Warmth string

// The kinds of warmth.
const (
	// Warming is an available host whose agent is being booted for a pool.
	Warming Warmth = "warming"
	// Warm is an available host that waits in the agent.
	Warm Warmth = "warm"
	// WarmSuspended is a host that no pool warms, because that has failed or someone has stopped it.
	WarmSuspended Warmth = "suspended"
)

// Holder is a claim that has a host from a pool.
type Holder struct {
	Host  string `json:"host"`
	Claim Ref    `json:"claim"`
}

// Offer is a pool or an image that a tenant may use, as that tenant sees it.
type Offer struct {
	Kind Kind `json:"kind"`
	Ref
	Level DiskState `json:"level,omitempty"`
	Free  int       `json:"free,omitempty"`
	Held  int       `json:"held,omitempty"`
	Quota *int      `json:"quota,omitempty"`

	ImageKind ImageKind `json:"imageKind,omitempty" doc:"Of an image. A netboot image is only for a rescue, and a disk image cannot be used for one."`
}
