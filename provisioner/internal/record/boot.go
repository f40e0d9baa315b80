package record

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/statemachine"
)

// BootSeen is what the daemon has seen of a host's current boot of the agent.
type BootSeen struct {
	ID      string `json:"id"`
	Fetched bool   `json:"fetched,omitempty"`
	// Stage is how far a network boot got before its kernel was fetched.
	Stage api.BootStage `json:"stage,omitempty"`
	// AgentKey is the key of the first agent that called. No other agent is heard.
	AgentKey string `json:"agentKey,omitempty"`
	// Network and Ramdisk are fixed when the boot starts. A BMC reads its ISO
	// piece by piece, so an edit of the spec must not change the bytes.
	Network *api.Network  `json:"network,omitempty"`
	Ramdisk RamdiskChoice `json:"ramdisk,omitzero"`
}

// networkStages are the stages of a network boot before the kernel is fetched, in order.
var networkStages = []api.BootStage{api.BootDHCPSeen, api.BootDHCPOffered, api.BootLoaderFetched, api.BootScriptFetched}

// Merge returns what is known of a boot after one more sighting of it. A boot only
// gets further, keeps the first agent that called, and learns nothing from another boot.
func (known BootSeen) Merge(seen BootSeen) BootSeen {
	if known.ID != seen.ID {
		return known
	}
	if slices.Index(networkStages, seen.Stage) > slices.Index(networkStages, known.Stage) {
		known.Stage = seen.Stage
	}
	known.Fetched, known.AgentKey = known.Fetched || seen.Fetched, cmp.Or(known.AgentKey, seen.AgentKey)
	return known
}

// RamdiskChoice is what picks a ramdisk. Either part can be unknown.
type RamdiskChoice struct {
	Name string `json:"name,omitempty"`
	Arch string `json:"arch,omitempty"`
}

// Architectures are those that there can be ramdisks for.
var Architectures = []string{"amd64", "arm64"}

// KnownArch returns the architecture that a machine reports if it is one of Architectures, or else "".
func KnownArch(arch string) string {
	if slices.Contains(Architectures, arch) {
		return arch
	}
	return ""
}

// WantedRamdisk is what a boot that starts now would be given.
func (h *Host) WantedRamdisk() RamdiskChoice {
	return RamdiskChoice{Name: h.Spec.Ramdisk, Arch: h.Arch()}
}

// Ramdisk is the choice of the current boot, or of the next if there is none.
// firmwareArch, which can be empty, wins, since firmware runs nothing else whatever the host says.
func (h *Host) Ramdisk(firmwareArch string) RamdiskChoice {
	choice := h.Boot.Ramdisk
	if h.Boot.ID == "" {
		choice = h.WantedRamdisk()
	}
	choice.Arch = cmp.Or(KnownArch(firmwareArch), choice.Arch)
	return choice
}

// RamdiskFor is Host.Ramdisk for a machine that may have no host.
func (s *State) RamdiskFor(mac, firmwareArch string) RamdiskChoice {
	if h := s.HostWithMAC(mac); h != nil {
		return h.Ramdisk(firmwareArch)
	}
	return RamdiskChoice{Arch: KnownArch(firmwareArch)}
}

// BootStage is how far the current boot has got, or "" if there is none.
func (h *Host) BootStage() api.BootStage {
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

// DHCPLease is the last use of an address. It is kept when it expires, so that
// a machine gets the same address again.
type DHCPLease struct {
	Address netip.Addr `json:"address"`
	// MAC is empty for an address that a client found to be in use.
	MAC     string    `json:"mac,omitempty"`
	Expires time.Time `json:"expires"`
}

// Key implements Record.
func (l *DHCPLease) Key() string { return string(DHCPLeases) + l.Address.String() }

// IndexKeys implements Record.
func (l *DHCPLease) IndexKeys() []string { return []string{LeasedTo(l.MAC) + l.Address.String()} }

// HostsWithMAC returns the hosts that have a MAC address or, if none has, those whose nodes have it as a port.
func (s *State) HostsWithMAC(mac string) []*Host {
	if hosts := slices.Collect(Hosts.Indexed(s, ByMAC(mac))); len(hosts) > 0 {
		return hosts
	}
	return slices.Collect(Hosts.Indexed(s, ByPort(mac)))
}

// HostWithMAC returns the first of HostsWithMAC, or nil.
func (s *State) HostWithMAC(mac string) *Host { return cmp.Or(s.HostsWithMAC(mac)...) }

// LeasedTo finds the leases of a MAC address.
func LeasedTo(mac string) string { return "leased/" + mac + "/" }

// Renews reports whether the lease only extends old, which can be nil.
func (l *DHCPLease) Renews(old *DHCPLease, now time.Time) bool {
	return old != nil && old.MAC == l.MAC && old.Expires.After(now) && l.Expires.After(now)
}
