package provisioner

import (
	"cmp"
	"context"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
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

// BootPlan is what to do with a machine that boots from the network.
type BootPlan struct {
	// Known says that DHCP may answer the machine.
	Known bool
	// Agent says that it should run the agent. Any other goes to its disk.
	Agent bool
	// SecureBoot says that its firmware runs only signed loaders.
	SecureBoot bool

	p       *Provisioner
	machine Machine
	// host is set if Agent is, unless the machine is being discovered.
	host *hostRecord
}

// Plan says what to do with a machine. It reads only memory, so it can be asked for every packet.
func (b Boots) Plan(m Machine) BootPlan {
	plan := BootPlan{p: b.p, machine: m}
	var booting []*hostRecord
	s, system := b.p.live.Load(), api.System{UUID: m.UUID, Serial: m.Serial}
	candidates := slices.Collect(scanIndex[*hostRecord](s, byMAC(m.MAC)))
	if len(candidates) == 0 {
		candidates = s.hostWithoutMAC(system)
	}
	for _, h := range candidates {
		plan.Known, plan.SecureBoot = true, plan.SecureBoot || h.Spec.SecureBoot
		// Once an agent has called, the boot's token is of no use to anyone else.
		if h.Life.Boot.ID != "" && h.Boot.AgentKey == "" && h.Link.Capabilities.Boot == api.BootByNetwork {
			booting = append(booting, h)
		}
	}
	if len(booting) == 1 {
		plan.Agent, plan.host, plan.SecureBoot = true, booting[0], booting[0].Spec.SecureBoot
	} else if b.p.mayDiscover(s, m.MAC, system) {
		plan.Known, plan.Agent = true, true
	}
	return plan
}

// Files returns the agent's files. It is api.CodeNotFound if the machine has no
// reason to run the agent.
func (plan BootPlan) Files() (BootFiles, error) {
	if !plan.Agent {
		return BootFiles{}, api.Errorf(api.CodeNotFound, "the machine has no reason to run the agent")
	}
	if plan.host == nil {
		return plan.p.Boots().beginVisit(plan.machine.MAC, plan.machine.Arch)
	}
	return plan.p.Boots().files(plan.host, plan.machine.Arch)
}

// OpenRamdisk opens the ramdisk whose loaders suit the machine. Loaders hold no
// secret, so any machine may have them.
func (plan BootPlan) OpenRamdisk() (*images.Ramdisk, error) {
	choice := plan.p.live.Load().ramdiskFor(plan.machine.MAC, plan.machine.Arch)
	if plan.host != nil {
		choice = plan.host.ramdisk("")
	}
	choice.Arch = cmp.Or(plan.machine.Arch, choice.Arch) // firmware runs no other loader, whatever the spec says
	return plan.p.openRamdisk(choice)
}

// networkStages are the stages before the kernel is fetched, in order.
var networkStages = []api.BootStage{api.BootDHCPSeen, api.BootDHCPOffered, api.BootLoaderFetched, api.BootScriptFetched}

// Reached notes how far the machine's boot of the agent has got. Only a step
// forward is stored, so a boot costs a few commits however many packets it takes.
func (plan BootPlan) Reached(ctx context.Context, stage api.BootStage) {
	isNews := func(h *hostRecord) bool {
		return h != nil && h.Life.Boot.ID == plan.host.Life.Boot.ID &&
			slices.Index(networkStages, stage) > slices.Index(networkStages, h.Boot.Stage)
	}
	if plan.host == nil || !isNews(plan.host) {
		return
	}
	err := plan.p.update(ctx, func(tx *txn) error {
		if h := tx.host(plan.host.UID); isNews(h) {
			h = edit(h)
			h.Boot.Stage = stage
			tx.putHost(h)
		}
		return nil
	})
	if err != nil {
		plan.p.log.Warn("cannot store how far a boot has got", "host", plan.host.String(), "error", err)
	}
}

// checkLoaders says at once what DHCP would find missing when the host asks.
func (p *Provisioner) checkLoaders(h *hostRecord, ramdisk *images.Ramdisk) (err error) {
	if p.cfg.ServesLoaders && h.Link.Capabilities.Boot == api.BootByNetwork {
		_, err = ramdisk.PickLoader(h.Spec.BootMode, h.Spec.SecureBoot)
	}
	return err
}
