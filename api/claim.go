package api

// Claim is a tenant's hold on one host, with the image to run.
type Claim struct {
	Meta
	Spec   ClaimSpec   `json:"spec"`
	Status ClaimStatus `json:"status"`
}

// NewClaim is a request for a host.
type NewClaim struct {
	NewMeta
	Spec      ClaimSpec `json:"spec"`
	FirstBoot FirstBoot `json:"firstBoot,omitzero" doc:"The default host name is the claim's name."`
}

// NewClaimBatch is a request for several hosts, all or none. The claims are
// called NAME-1, NAME-2 and so on, and a host name with no placeholder gets the same endings.
type NewClaimBatch struct {
	NewClaim
	Count int `json:"count"`
}

// MaxBatch is the most claims in a batch.
const MaxBatch = 1000

// ClaimSpec is what a claim asked for. It cannot be edited.
type ClaimSpec struct {
	Pool           string    `json:"pool,omitempty" doc:"NAME or TENANT/NAMESPACE/NAME. It can be left out if the tenant is offered only one."`
	Selector       string    `json:"selector,omitempty" doc:"Labels that the host must have."`
	MinCPUs        int       `json:"minCPUs,omitempty"`
	MinMemoryBytes int64     `json:"minMemoryBytes,omitempty"`
	MinDiskBytes   int64     `json:"minDiskBytes,omitempty" doc:"The host must have one disk of this size."`
	MinGPUs        int       `json:"minGPUs,omitempty"`
	Host           string    `json:"host,omitempty" doc:"One host of the pool. With adopt, NAME or TENANT/NAMESPACE/NAME."`
	Adopt          bool      `json:"adopt,omitempty" doc:"Hand over a running, adopted host as it is. For administrators."`
	Image          string    `json:"image,omitempty" doc:"An http(s) URL, or an image as NAME or TENANT/NAMESPACE/NAME."`
	Checksum       string    `json:"checksum,omitempty"`
	RootDisk       DiskHints `json:"rootDisk,omitzero"`

	Mirroring

	AllowUnbootable bool `json:"allowUnbootable,omitempty" doc:"Accept an image that firmware would not boot."`

	Startup
}

// ClaimState is a claim's place in its lifecycle.
type ClaimState string

// The states of a claim.
const (
	// ClaimPending has no host yet. Its status says why.
	ClaimPending      ClaimState = "pending"
	ClaimProvisioning ClaimState = "provisioning"
	ClaimProvisioned  ClaimState = "provisioned"
	// ClaimFailed has a host that did not get the image. It can be rebuilt or released.
	ClaimFailed ClaimState = "failed"
	// ClaimLost had a host that is no longer there.
	ClaimLost      ClaimState = "lost"
	ClaimReleasing ClaimState = "releasing"
)

// ClaimStatus is all that a tenant sees of the host.
type ClaimStatus struct {
	State      ClaimState  `json:"state"`
	Host       string      `json:"host,omitempty"`
	Batch      string      `json:"batch,omitempty"`
	Step       string      `json:"step,omitempty"`
	Waiting    string      `json:"waiting,omitempty"`
	Progress   *Progress   `json:"progress,omitempty"`
	Operation  string      `json:"operation,omitempty"`
	Error      *Failure    `json:"error,omitempty"`
	Power      Power       `json:"power,omitempty"`
	Hardware   *Hardware   `json:"hardware,omitempty"`
	Deployment *Deployment `json:"deployment,omitempty"`
	OS         *OS         `json:"os,omitempty"`
	Running    *Deployment `json:"running,omitempty" doc:"During a rebuild, the deployment that is being replaced."`
	Rollout    *Upcoming   `json:"rollout,omitempty" doc:"The rollout in which it waits for its turn."`
	Deletion   *Deletion   `json:"deletion,omitempty"`

	Rescue *RescueStatus `json:"rescue,omitempty" doc:"Set while the host boots a live system in place of its OS."`
}
