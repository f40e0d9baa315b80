package boot

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Machine is what a machine that boots from the network says of itself. None of
// it is proved, and all but the MAC may be empty.
type Machine struct {
	// MAC is spelt as api.ParseMAC returns it.
	MAC string
	// UUID and Serial are from SMBIOS. Some firmware swaps the UUID's byte order.
	UUID, Serial string
	// Arch is amd64 or arm64.
	Arch string
}

// Plan is what to do with a machine that boots from the network.
type Plan struct {
	// Known says that DHCP may answer the machine.
	Known bool
	// Agent says that it should run the agent, and Rescue its rescue system. Any other goes to its disk.
	Agent, Rescue bool
	// SecureBoot says that its firmware runs only signed loaders.
	SecureBoot bool

	service *Service
	machine Machine
	// host is set if Agent or Rescue is, unless the machine is being discovered.
	host *record.Host
}

// Plan says what to do with a machine. It reads only memory, so it can be asked for every packet.
func (s *Service) Plan(m Machine) Plan {
	plan := Plan{service: s, machine: m}
	var booting []*record.Host
	now, system := s.DB.Snapshot(), api.System{UUID: m.UUID, Serial: m.Serial}
	candidates := now.HostsWithMAC(m.MAC)
	if len(candidates) == 0 {
		candidates = now.HostWithoutMAC(system)
	}
	for _, h := range candidates {
		plan.Known, plan.SecureBoot = true, plan.SecureBoot || h.Spec.SecureBoot
		// Once an agent has called, the boot's token is of no use to another, so the machine goes to its disk.
		if h.Life.Boot.ID != "" && h.Boot.AgentKey == "" && h.Link.Capabilities.Boot == api.BootByNetwork || rescuedByNetwork(h) {
			booting = append(booting, h)
		}
	}
	if len(booting) == 1 {
		plan.Rescue = rescuedByNetwork(booting[0])
		plan.Agent, plan.host, plan.SecureBoot = !plan.Rescue, booting[0], booting[0].Spec.SecureBoot
	} else if _, err := now.DiscoveredAs(m.MAC, system, nil); err == nil && s.mayDiscover(m.MAC) {
		plan.Known, plan.Agent = true, true
	}
	return plan
}

// Files returns the agent's files. It is api.CodeNotFound if the machine has no
// reason to run the agent.
func (plan Plan) Files() (Files, error) {
	if !plan.Agent {
		return Files{}, api.Errorf(api.CodeNotFound, "the machine has no reason to run the agent")
	}
	if plan.host == nil {
		return plan.service.beginDiscovery(plan.machine)
	}
	return plan.service.hostFiles(plan.host, plan.machine.Arch)
}

// OpenRamdisk opens the ramdisk whose loaders suit the machine. Loaders hold no
// secret, so any machine may have them.
func (plan Plan) OpenRamdisk() (*images.Ramdisk, error) {
	choice := plan.service.DB.State().RamdiskFor(plan.machine.MAC, plan.machine.Arch)
	if plan.host != nil {
		choice = plan.host.Ramdisk(plan.machine.Arch)
	}
	return plan.service.open(choice)
}

// Reached notes how far the machine's boot of the agent has got.
func (plan Plan) Reached(ctx context.Context, stage api.BootStage) {
	if plan.Agent && plan.host != nil {
		plan.service.note(ctx, plan.host, record.BootSeen{Stage: stage})
	}
}

const (
	// discoveryPrefix starts the name of a discovery boot, and no host's uid.
	discoveryPrefix = "discovery."
	// discoveryLifetime is how long an unknown machine has to boot and report.
	discoveryLifetime = 20 * time.Minute
)

// Discovery is one boot of an unknown machine. Its name holds all of it and its
// secrets are derived from the name, so nothing is stored and it outlasts a restart.
type Discovery struct {
	MAC   string
	began time.Time
}

func (d Discovery) name() string {
	return fmt.Sprintf("%s%s.%d", discoveryPrefix, strings.ReplaceAll(d.MAC, ":", "-"), d.began.Unix())
}

// ParseDiscovery returns the discovery boot with a name, if it is the name of one.
func ParseDiscovery(name string) (Discovery, bool) {
	name, ok := strings.CutPrefix(name, discoveryPrefix)
	mac, began, _ := strings.Cut(name, ".")
	seconds, err := strconv.ParseInt(began, 10, 64)
	return Discovery{MAC: strings.ReplaceAll(mac, "-", ":"), began: time.Unix(seconds, 0)}, ok && err == nil
}

// Over reports whether it is too late for a discovery boot to report, or discovery has been turned off.
func (s *Service) Over(d Discovery) bool {
	return !s.DB.Site.Discovery.Enabled || time.Since(d.began) > discoveryLifetime
}

// mayDiscover reports whether the limit on discovery boots has room for a machine.
func (s *Service) mayDiscover(mac string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasRoom(mac)
}

// countDiscovery counts a boot against the limit, if that has room for it.
func (s *Service) countDiscovery(d Discovery) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hasRoom(d.MAC) {
		return false
	}
	s.discovering[d.MAC] = d
	return true
}

// hasRoom needs s.mu held.
func (s *Service) hasRoom(mac string) bool {
	limit := s.DB.Site.Discovery.MaxBoots
	if len(s.discovering) >= limit {
		maps.DeleteFunc(s.discovering, func(other string, d Discovery) bool { return other != mac && s.Over(d) })
	}
	_, counted := s.discovering[mac]
	return counted || len(s.discovering) < limit
}

// beginDiscovery gives an unknown machine a boot of the agent.
func (s *Service) beginDiscovery(m Machine) (Files, error) {
	d := Discovery{MAC: m.MAC, began: database.Now()}
	if !s.countDiscovery(d) {
		return Files{}, api.Errorf(api.CodeUnavailable, "%d machines are being discovered, which is the limit", s.DB.Site.Discovery.MaxBoots)
	}
	files, err := s.discoveryFiles(d, m.Arch)
	if err != nil {
		s.EndDiscovery(d)
	}
	return files, err
}

// EndDiscovery stops counting a discovery boot against the limit.
func (s *Service) EndDiscovery(d Discovery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.discovering, d.MAC)
}

func (s *Service) discoveryFiles(d Discovery, arch string) (Files, error) {
	if s.Over(d) {
		return Files{}, rules.ErrBootOver
	}
	return s.files(d.name(), s.DB.State().RamdiskFor(d.MAC, arch), arch, agentapi.BootConfig{})
}
