package provisioner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/statemachine"
)

// hostRecord is a host as it is stored.
type hostRecord struct {
	api.Meta
	Spec api.HostSpec      `json:"spec"`
	Life statemachine.Host `json:"life"`
	Link link              `json:"link,omitzero"`

	// Identity and BMCMACs are who the BMC says that the machine is.
	Identity api.System    `json:"identity,omitzero"`
	BMCMACs  []string      `json:"bmcMACs,omitempty"`
	Hardware *api.Hardware `json:"hardware,omitempty"`

	// Discoverer is the key of the agent that reported the host, until it is registered.
	Discoverer string `json:"discoverer,omitempty"`

	// Running is the OS on the disk, and Pending the one being written.
	Running *deployment `json:"running,omitempty"`
	Pending *deployment `json:"pending,omitempty"`
	// Written is the last disk written. No wipe is whole without it.
	Written *api.Disk `json:"written,omitempty"`
	// AcceptMissingDisks is the latest clean's.
	AcceptMissingDisks bool `json:"acceptMissingDisks,omitempty"`
	// WipeShared is the latest clean's too.
	WipeShared bool `json:"wipeShared,omitempty"`
	// Wipe is the latest report from the agent.
	Wipe *api.WipeReport `json:"wipe,omitempty"`
	// Released is set from a claim's release until the host is available again.
	Released bool `json:"released,omitempty"`
	// EmptyControllers are those without a driver that an operator has said hold no disks.
	EmptyControllers []string `json:"emptyControllers,omitempty"`

	Hold *hold `json:"hold,omitempty"`
	// Debt is the index key that counts the host against a quota, while it is wiped for a claim that has gone.
	Debt      string   `json:"debt,omitempty"`
	Arrived   arrival  `json:"arrived,omitzero"`
	Errand    *errand  `json:"errand,omitempty"`
	Boot      bootSeen `json:"boot,omitzero"`
	Operation string   `json:"operation,omitempty"`
	Events    uint64   `json:"events"`
}

// link is what the BMC address resolved to. It is stored so that a host keeps
// its plans, and can be deleted, when its driver is gone.
type link struct {
	Driver       string           `json:"driver"`
	Capabilities api.Capabilities `json:"capabilities"`
	Endpoint     string           `json:"endpoint"`
	System       string           `json:"system,omitempty"`
	// Address stands in for a spec's that has no scheme, once the BMC has answered.
	Address string `json:"address,omitempty"`
	// Credential is a uid, so that a name that is reused is not trusted.
	Credential string `json:"credential,omitempty"`
	// Pin is the certificate that was accepted on first contact.
	Pin string `json:"pin,omitempty"`
	// Verified is set once the machine at this address has been identified.
	Verified bool `json:"verified,omitempty"`
}

// gate names what takes one call at a time: a BMC, or one machine of a backend.
func (l link) gate() string {
	if l.Capabilities.Deploy && l.System != "" {
		return l.Endpoint + "\x00" + l.System
	}
	return l.Endpoint
}

func (h *hostRecord) address() string { return cmp.Or(h.Link.Address, h.Spec.BMC.Address) }

// bootSeen is what the daemon has seen of the current boot.
type bootSeen struct {
	ID      string `json:"id"`
	Fetched bool   `json:"fetched,omitempty"`
	// Stage is the last of networkStages that was reached.
	Stage api.BootStage `json:"stage,omitempty"`
	// AgentKey is the key of the first agent that called, and the only one heard.
	AgentKey string `json:"agentKey,omitempty"`
	// Network is fixed when the boot starts, as a BMC may read its ISO across an edit of the spec.
	Network *api.Network  `json:"network,omitempty"`
	Ramdisk ramdiskChoice `json:"ramdisk,omitzero"`
}

func (h *hostRecord) meta() *api.Meta { return &h.Meta }
func (h *hostRecord) key() string     { return hosts.key(h.Ref) }

func (h *hostRecord) indexKeys() []string {
	keys := []string{byUID(h.UID)}
	add := func(prefix string) { keys = append(keys, prefix+h.UID) }
	if h.Link.Endpoint != "" {
		add(bySystem(h.Link.Endpoint, h.Link.System))
	}
	if h.Link.Credential != "" {
		add(byCredential(h.Link.Credential))
	}
	if h.Debt != "" {
		add(h.Debt)
	}
	if h.Errand != nil && h.Errand.Credential != "" {
		add(byCredential(h.Errand.Credential))
	}
	if prefix := byIdentity(h.Identity); prefix != "" {
		add(prefix)
	}
	for _, prefix := range systemPrefixes(h.hardware().System) {
		add(prefix)
	}
	if h.Discoverer != "" {
		add(byDiscoverer(h.Discoverer))
	}
	for _, mac := range h.macs() {
		add(byMAC(mac))
	}
	switch {
	case h.Life.Task.Admitted:
		add(deploying)
	case h.Life.Queued():
		add(queued + sortable(h.Life.Task.At))
	}
	return keys
}

// Prefixes of the index keys that find hosts.
const (
	deploying = "deploying/"
	queued    = "queued/"
)

func byEndpoint(endpoint string) string { return "endpoint/" + endpoint + "\x00" }
func byCredential(uid string) string    { return "credential/" + uid + "/" }
func byMAC(mac string) string           { return "mac/" + mac + "/" }

func bySystem(endpoint, system string) string { return byEndpoint(endpoint) + system + "\x00" }

// byIdentity is empty for a machine whose maker gave it no identity.
func byIdentity(s api.System) string {
	if agentapi.Placeholder(s.UUID) && agentapi.Placeholder(s.Serial) {
		return ""
	}
	return "identity/" + strings.ToLower(s.UUID+"\x00"+s.Serial) + "\x00"
}

// macs is every MAC known to be the host's.
func (h *hostRecord) macs() []string {
	macs := slices.Clone(h.BMCMACs)
	if h.Spec.MAC != "" {
		macs = append(macs, h.Spec.MAC)
	}
	if h.Hardware != nil {
		macs = append(macs, h.Hardware.MACs...)
	}
	slices.Sort(macs)
	return slices.Compact(macs)
}

func (s *state) host(uid string) *hostRecord { return find[*hostRecord](s, byUID(uid)) }

// Hosts returns the hosts.
func (p *Provisioner) Hosts() Collection[api.Host, api.NewHost] {
	return Collection[api.Host, api.NewHost]{
		Reader: Reader[api.Host]{p, hosts, func(s *state, o object) api.Host { return p.viewHost(s, o.(*hostRecord)) }},
		create: (*txn).createHost,
		patch: func(tx *txn, call Call, o object, patch mergePatch) error {
			return tx.patchHost(call, o.(*hostRecord), patch)
		},
		remove: func(tx *txn, call Call, o object, opts api.DeleteOptions) (*operationRecord, error) {
			return tx.deleteHost(call, edit(o.(*hostRecord)), tx.terms(opts))
		},
	}
}

func (p *Provisioner) viewHost(s *state, h *hostRecord) api.Host {
	life := h.Life
	status := api.HostStatus{
		State: life.State, Since: life.Since, Task: life.Task.Verb, Step: string(cmp.Or(life.Task.Step, life.Park.Step)), Waiting: p.waiting(h),
		Error: life.Failure(), Power: life.Power, Disks: life.Disks, Wipe: h.Wipe, Adopted: life.Adopted,
		NeedsRamdisk: statemachine.NeedsRamdisk(life, statemachine.Env{Spec: h.Spec, Driver: h.Link.Capabilities, Live: h.Pending.live()}),
		Boot:         h.bootStage(), Driver: h.Link.Driver, Address: h.Link.Address, Fingerprint: h.Link.Pin, Hardware: h.Hardware,
		Deployment: cmp.Or(h.Pending, h.Running).view(),
	}
	if h.Hold != nil {
		status.Claim = &h.Hold.Claim
	}
	if s.operation(h.Operation) != nil {
		status.Operation = h.Operation
	}
	if life.Deleting() {
		status.Deletion = &api.Deletion{
			RequestedAt: life.Deletion.RequestedAt, Deadline: life.Deletion.Deadline, Operation: h.Operation,
		}
	}
	if r, ok := p.running(h.UID); ok {
		status.PowerSeenAt, status.Progress = r.observed(life.Run)
	}
	return api.Host{Meta: viewMeta(h.Meta), Spec: h.Spec, Status: status}
}

// waiting says what holds the host up, other than its own work.
func (p *Provisioner) waiting(h *hostRecord) string {
	life := h.Life
	switch {
	case life.State == api.StateDiscovered:
		return "a BMC address"
	case life.Task.Paused:
		return "the end of maintenance: " + h.Spec.Maintenance
	case life.Queued():
		return fmt.Sprintf("a deploy slot: it is queued, as only %d hosts deploy at once", p.cfg.MaxDeploys)
	case life.Task.Halted && life.Error.Code == api.CodeCredentialsRejected:
		return "a new password, or a retry"
	case life.Task.Halted && life.Error.Code == api.CodeFoundPoweredOn:
		return "adoption, or leave to reboot"
	case life.Task.Halted:
		return "a retry"
	case life.Task.Step == statemachine.StepWaitAgent && h.Link.Capabilities.ByHand() && !h.Boot.Fetched && h.Boot.AgentKey == "":
		return "someone to boot the machine from the network"
	}
	return ""
}

func (h *hostRecord) bootStage() api.BootStage {
	switch {
	case h.Life.Boot.ID == "":
		return ""
	case h.Boot.AgentKey != "":
		return api.BootAgentCalled
	case h.Boot.Fetched:
		return api.BootFileFetched
	case h.Boot.Stage != "":
		return h.Boot.Stage
	case h.Life.Media && h.Life.Task.Step != statemachine.StepInsertMedia:
		return api.BootMediaInserted
	}
	return api.BootPrepared
}
