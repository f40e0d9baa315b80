package record

import (
	"cmp"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// Host is a host as it is stored.
type Host struct {
	api.Meta
	Spec api.HostSpec `json:"spec"`
	// Life is changed only by storing what the state machine returns.
	Life statemachine.Host `json:"life"`
	Link Link              `json:"link,omitzero"`

	// Identity and BMCMACs are who the BMC says that the machine is.
	Identity api.System    `json:"identity,omitzero"`
	BMCMACs  []string      `json:"bmcMACs,omitempty"`
	Hardware *api.Hardware `json:"hardware,omitempty"`
	// AcceptedFault is Hardware.Critical as it was when a retry let the host back into pools. It lasts until that changes.
	AcceptedFault string `json:"acceptedFault,omitempty"`
	// Parts is a digest of what the inventory says that the machine is made of, so that a fleet is grouped without reading each.
	Parts uint64 `json:"parts,omitempty,string"`
	// AllNICs says that Hardware has every NIC that the agent found, and LinkedMACs are those that had a link.
	AllNICs    bool     `json:"allNICs,omitempty"`
	LinkedMACs []string `json:"linkedMACs,omitempty"`
	// Twin says that another machine has reported the same identity. That machine is still there when its host is deleted.
	Twin bool `json:"twin,omitempty"`

	// Verdict is how the host last compared with a profile. State.Conformance says whether that still counts.
	Verdict *Verdict `json:"verdict,omitempty"`
	// Upkeep is set once a pool has begun to make sure that the host conforms, and until the host is next used.
	Upkeep *Upkeep `json:"upkeep,omitempty"`

	// Node is set if the host is managed through Ironic's API.
	Node *Node `json:"node,omitempty"`

	// Discoverer is the key of the agent that reported the host. It is kept until the host is registered.
	Discoverer string `json:"discoverer,omitempty"`

	// Running is the OS on the disk, and Pending the one being written.
	Running *Deployment `json:"running,omitempty"`
	Pending *Deployment `json:"pending,omitempty"`
	// Rescue is the live system that the host boots in place of its OS, and NextRescue the one that is being fetched.
	Rescue     *Rescue `json:"rescue,omitempty"`
	NextRescue *Rescue `json:"nextRescue,omitempty"`
	// Conform is the conform that is under way or unsettled, and Destroyed the disks that conforms have done away with since the last wipe.
	Conform   *Conform       `json:"conform,omitempty"`
	Destroyed []api.DataLoss `json:"destroyed,omitempty"`
	// Extents are what is known of the drives behind RAID controllers. NoRAID says that the BMC has shown none, so that only an inspection asks again.
	Extents []Extent `json:"extents,omitempty"`
	NoRAID  bool     `json:"noRAID,omitempty"`
	// Written is the last disk that an image was written to. A wipe that misses it does not count.
	Written *api.Disk `json:"written,omitempty"`
	// Halves are the disks that have been picked for a mirror since the last wipe. They count as Written does.
	Halves []api.Disk `json:"halves,omitempty"`
	// AcceptMissingDisks and WipeShared are the options of the clean that is under way.
	AcceptMissingDisks bool `json:"acceptMissingDisks,omitempty"`
	WipeShared         bool `json:"wipeShared,omitempty"`
	// Wipe is the agent's report on the latest wipe.
	Wipe *api.WipeReport `json:"wipe,omitempty"`
	// Asker is who asked for the wipe that is under way, and WipeFor is the claim whose data it is to remove.
	Asker   *Asker            `json:"asker,omitempty"`
	WipeFor *api.ErasureClaim `json:"wipeFor,omitempty"`
	// Released is set from a claim's release until the host is available again.
	Released bool `json:"released,omitempty"`
	// EmptyControllers are storage that the agent cannot reach, such as controllers with no driver, and that an operator has said holds no data.
	EmptyControllers []string `json:"emptyControllers,omitempty"`

	Binding *Binding `json:"hold,omitempty"`
	// QuotaKey is the index key that still counts the host against a tenant's quota,
	// while it is being wiped for a claim that has already been removed.
	QuotaKey  string   `json:"debt,omitempty"`
	Arrived   Arrival  `json:"arrived,omitzero"`
	Repair    *Repair  `json:"errand,omitempty"`
	Boot      BootSeen `json:"boot,omitzero"`
	Operation string   `json:"operation,omitempty"`
	// Events is the sequence number of the host's last event.
	Events uint64 `json:"events"`
}

// Link is what the BMC address resolved to.
type Link struct {
	Driver string `json:"driver"`
	// Capabilities is the driver's latest answer. It is asked again all the time, and this
	// copy is stored so that a host keeps its plans, and can be deleted, when its driver is gone.
	Capabilities api.Capabilities `json:"capabilities"`
	Endpoint     string           `json:"endpoint"`
	System       string           `json:"system,omitempty"`
	// Address replaces a spec's address that has no scheme, once the BMC has shown which protocol it speaks.
	Address string `json:"address,omitempty"`
	// Credential is a uid, so that a name that is used again is not trusted.
	Credential string `json:"credential,omitempty"`
	// Pin is the fingerprint of the certificate that was accepted on first contact.
	Pin string `json:"pin,omitempty"`
	// Verified is set once the machine at this address has been identified.
	Verified bool `json:"verified,omitempty"`
}

// Repair is work on a host's BMC, such as a reset. It runs beside the host's task, since it
// is most wanted when that is stuck, and it is stored so that a restart finishes it.
type Repair struct {
	Verb      api.Verb `json:"verb"`
	Operation string   `json:"operation"`
	// Credential is the uid of the credential that the BMC's password is being changed to.
	Credential string `json:"credential,omitempty"`
	// Fingerprint is what a replace-hardware puts in the host's spec when it starts.
	Fingerprint string `json:"fingerprint,omitempty"`
	// WaitUntil is set while a repair that was asked for during maintenance has not started. It lapses at that time.
	WaitUntil time.Time `json:"waitUntil,omitzero"`
}

// Waiting reports whether there is a repair, and it has done nothing yet because of maintenance.
func (r *Repair) Waiting() bool { return r != nil && !r.WaitUntil.IsZero() }

// Refreshes reports whether there is a repair, and it is an inspection in service, which only reads the BMC.
func (r *Repair) Refreshes() bool { return r != nil && r.Verb == api.VerbInspect }

// Unhealthy reports whether the hardware has a fault that nobody has accepted, which keeps the host out of pools.
func (h *Host) Unhealthy() bool {
	return h.Hardware.Critical() != h.AcceptedFault || h.Life.FailedBurnIn != nil
}

// InService reports whether the host rests in someone's use, so that an inspection must not boot it.
func (h *Host) InService() bool {
	claimed := h.Life.State == api.StateAvailable && h.Binding != nil && !h.Binding.Releasing
	return (h.Life.State == api.StateProvisioned || claimed) && !h.Life.Deleting()
}

// Arrival is when a host was moved here from another tenant, and its last event
// there. The new tenant is shown nothing older.
type Arrival struct {
	At     time.Time `json:"at"`
	Events uint64    `json:"events"`
}

// The prefixes of the index keys of the hosts that hold a deploy slot, that
// wait for one (both by tenant, and these oldest first), and that were discovered and are not yet registered.
const (
	Deploying  = "deploying/"
	Queued     = "queued/"
	Discovered = "discovered/"
)

// Timed starts the index keys of the hosts that Host.Timed is true of.
const Timed = "timed/"

// Timed reports whether the host has a step, a delete or a wait for its OS that can run out of time.
func (h *Host) Timed() bool {
	task := h.Life.Task
	return h.Life.Deleting() || h.Life.AwaitsOS() || (task.Step != "" && !task.Halted && !task.Paused)
}

// Working reports whether a registered host has a task that will go on without a person's help.
func (h *Host) Working() bool {
	return h.Life.Registered && h.Life.Busy() && h.Life.Phase() != statemachine.PhaseHalted
}

// PlanEnv is the part of its lifecycle's environment that decides a host's plan. It is much quicker to work out than the whole.
func (h *Host) PlanEnv() statemachine.Env {
	env := statemachine.Env{Spec: h.Spec, Driver: h.Link.Capabilities, Drives: h.worstExtent(), Live: h.Pending.Live()}
	if h.Running != nil {
		env.Startup = h.Running.Startup
	}
	if h.Pending != nil {
		env.Startup.Handover = h.Pending.Startup.Handover
	}
	if h.Binding != nil {
		env.Claim = h.Binding.Wipe
	}
	return env
}

// MayRunRescue reports whether the host is in a rescue, or has not been restarted since one ended, as after a restore.
func (h *Host) MayRunRescue() bool { return h.Rescue != nil || h.Life.Rescue.Ended }

// ByEndpoint finds the hosts of a BMC.
func ByEndpoint(endpoint string) string { return "endpoint/" + endpoint + "\x00" }

// BySystem finds the host of one of a BMC's systems.
func BySystem(endpoint, system string) string { return ByEndpoint(endpoint) + system + "\x00" }

// ByCredential finds the hosts that use a credential.
func ByCredential(uid string) string { return "credential/" + uid + "/" }

// ByMAC finds the hosts that have a MAC address.
func ByMAC(mac string) string { return "mac/" + mac + "/" }

// ByDiscoverer finds the host that an agent reported.
func ByDiscoverer(agentKey string) string { return Discovered + agentKey + "/" }

// Metadata implements Object.
func (h *Host) Metadata() *api.Meta { return &h.Meta }

// Key implements Record.
func (h *Host) Key() string { return Hosts.Key(h.Ref) }

// IndexKeys implements Record.
func (h *Host) IndexKeys() []string {
	keys := []string{ByUID(h.UID)}
	add := func(prefix string) { keys = append(keys, prefix+h.UID) }
	if h.Link.Endpoint != "" {
		add(BySystem(h.Link.Endpoint, h.Link.System))
	}
	if h.Link.Credential != "" {
		add(ByCredential(h.Link.Credential))
	}
	if h.Spec.Profile != "" {
		add(ByProfile(h.Scope.Ref(h.Spec.Profile)))
	}
	if h.QuotaKey != "" {
		add(h.QuotaKey)
	}
	if h.Repair != nil && h.Repair.Credential != "" {
		add(ByCredential(h.Repair.Credential))
	}
	for _, prefix := range h.addressPrefixes() {
		add(prefix)
	}
	for _, prefix := range systemPrefixes(h.KnownHardware().System) {
		add(prefix)
	}
	if h.Discoverer != "" {
		add(ByDiscoverer(h.Discoverer))
	}
	for _, mac := range h.MACs() {
		add(ByMAC(mac))
	}
	if h.Node != nil {
		for _, key := range h.Node.Keys() {
			keys = append(keys, ByNodeKey(h.Scope, key))
		}
		for _, port := range h.Node.Ports {
			add(ByPort(port.MAC))
		}
	}
	if h.Timed() {
		add(Timed)
	}
	switch {
	case h.Life.Task.Admitted:
		add(Deploying + h.user() + "/")
	case h.Life.Queued():
		add(Queued + h.user() + "/" + sortable(h.Life.Task.At))
	}
	return keys
}

// user is the tenant that the host works for.
func (h *Host) user() string {
	if h.Binding != nil {
		return h.Binding.Claim.Tenant
	}
	return h.Tenant
}

// Host returns the host with a uid, or nil.
func (s *State) Host(uid string) *Host { return Find[*Host](s, ByUID(uid)) }

// OtherHost returns a host other than h that has an index key with the prefix, or nil.
func (s *State) OtherHost(h *Host, prefix string) *Host {
	for other := range Hosts.Indexed(s, prefix) {
		if other.UID != h.UID {
			return other
		}
	}
	return nil
}

// Address is the one to reach the BMC by.
func (h *Host) Address() string { return cmp.Or(h.Link.Address, h.Spec.BMC.Address) }

// KnownHardware is Hardware, or an empty one if nothing is known.
func (h *Host) KnownHardware() *api.Hardware { return cmp.Or(h.Hardware, &api.Hardware{}) }

// MACs is every MAC address that is known to be the host's.
func (h *Host) MACs() []string {
	macs := slices.Concat(h.BMCMACs, h.KnownHardware().MACs)
	if h.Spec.MAC != "" {
		macs = append(macs, h.Spec.MAC)
	}
	slices.Sort(macs)
	return slices.Compact(macs)
}

// HasClaimData reports whether the disks may hold a claim's data, which was promised a wipe of every disk.
func (h *Host) HasClaimData() bool { return h.Binding != nil || h.Released }
