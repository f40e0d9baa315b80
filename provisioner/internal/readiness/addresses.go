package readiness

import (
	"net/netip"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// maxDialled bounds the time that one round of tries takes.
const maxDialled = 16

// Show returns what the API says of the host's OS, or nil.
func Show(s *record.State, h *record.Host) *api.OS {
	os := &h.Life.OS
	if h.Life.State != api.StateProvisioned || os.State == "" || h.Life.Power == api.PowerOff || h.Running == nil || h.MayRunRescue() {
		return nil
	}
	shown := &api.OS{State: os.State, Since: os.Since}
	if os.Sign != nil {
		if shown.SSHHostKeys = os.Sign.SSHHostKeys; os.Sign.Address != "" {
			shown.Addresses = []string{os.Sign.Address}
		}
	}
	// A lease that has run out since is the last known address. So what is shown changes only when a record does.
	for _, ip := range assigned(s, h, h.Running.Network, os.Since) {
		if !slices.Contains(shown.Addresses, ip.String()) {
			shown.Addresses = append(shown.Addresses, ip.String())
		}
	}
	return shown
}

// Probed reports whether hostd has to find out by itself that the host's OS is up. It goes on for a day after a timeout.
func Probed(h *record.Host, now time.Time) bool {
	life := &h.Life
	late := life.OS.State == api.OSTimeout && !life.Busy() && now.Before(life.OS.Since.Add(api.MaxReadyTimeout))
	return (life.AwaitsOS() || late) && life.Power != api.PowerOff && h.Running != nil && (h.Running.Startup.Ready.Port() != 0 || Instant(h))
}

// Targets is where the port of the host's running OS may be tried.
func Targets(s *record.State, h *record.Host, now time.Time) (targets []netip.AddrPort) {
	network := h.Running.Network
	if h.Running.OwnNetwork { // the OS was not given the spec's addresses, but may have been set up with them
		network = h.Spec.Network
	}
	all := assigned(s, h, network, now)
	for _, ip := range all[:min(len(all), maxDialled)] {
		targets = append(targets, netip.AddrPortFrom(ip, h.Running.Startup.Ready.Port()))
	}
	return targets
}

// assigned is a network's static addresses, and those that were leased to the host at a time or later.
func assigned(s *record.State, h *record.Host, network *api.Network, at time.Time) (all []netip.Addr) {
	for _, static := range record.Addresses(network) {
		all = append(all, static.IP)
	}
	for _, mac := range h.MACs() {
		for lease := range record.DHCPLeases.Indexed(s, record.LeasedTo(mac)) {
			if lease.Expires.After(at) && !slices.Contains(all, lease.Address) {
				all = append(all, lease.Address)
			}
		}
	}
	return all
}
