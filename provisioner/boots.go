package provisioner

import (
	"context"
	"crypto/ed25519"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/agentapi"
	"github.com/hostd-project/hostd/provisioner/internal/boot"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/provisioner/internal/runner"
	"github.com/hostd-project/hostd/statemachine"
)

// Boots is the provisioner as machines see it, through the boot and agent listeners.
type Boots struct{ p *Provisioner }

type (
	// Agent is a call from the agent of one boot. Next takes its poll, Report
	// its progress and log lines, and Image and Draft open the image of its job.
	Agent struct{ *agentCall }
	// BootFiles is what one boot is made of. The caller closes its Ramdisk.
	BootFiles boot.Files
	// Machine is what a machine that boots from the network says of itself. None of it is proved.
	Machine boot.Machine
	// DHCPLease is the last use of an address. It is kept when it expires, so that a machine gets the same address again.
	DHCPLease record.DHCPLease

	agentCall = runner.Agent
	bootPlan  = boot.Plan
)

// BootPlan is what to do with a machine that boots from the network. OpenRamdisk opens
// the ramdisk whose loaders suit it, and Reached notes how far its boot has got. If Rescue is set,
// the machine should run the rescue system that RescueKernel returns.
type BootPlan struct {
	// Known says that DHCP may answer the machine. Agent says that it should run the agent,
	// and not go to its disk. SecureBoot says that its firmware runs only signed loaders.
	Known, Agent, SecureBoot bool
	bootPlan
}

// Files returns the agent's files. It is api.CodeNotFound if the machine has no reason to run the agent.
func (plan BootPlan) Files() (BootFiles, error) {
	files, err := plan.bootPlan.Files()
	return BootFiles(files), err
}

// Boots returns the machines' side of the provisioner.
func (p *Provisioner) Boots() Boots { return Boots{p} }

// TLSKey is the key that agents pin. It follows from the sealing key, so it lasts as long as the store.
func (b Boots) TLSKey() ed25519.PrivateKey { return boot.TLSKey(b.p.db.Site.Key) }

// Plan says what to do with a machine. It reads only memory, so it can be asked for every packet.
func (b Boots) Plan(m Machine) BootPlan {
	plan := b.p.runner.Boots.Plan(boot.Machine(m))
	return BootPlan{plan.Known, plan.Agent, plan.SecureBoot, plan}
}

// Files returns the files of the boot in a URL, and notes that they were fetched.
func (b Boots) Files(ctx context.Context, name, secret string) (BootFiles, error) {
	files, err := b.p.runner.Boots.Files(ctx, name, secret)
	return BootFiles(files), err
}

// LiveISO opens the live ISO in a URL. The caller closes it.
func (b Boots) LiveISO(ctx context.Context, name, secret string) (*images.Contents, error) {
	return b.p.runner.LiveISO(ctx, name, secret)
}

// Agent checks a boot token. The first caller's key is bound to the boot, and
// from then on the token is of no use without that key.
func (b Boots) Agent(ctx context.Context, token api.Secret, key string) (*Agent, error) {
	call, err := b.p.runner.Agent(ctx, token, key)
	if err != nil {
		return nil, err
	}
	return &Agent{call}, nil
}

// Kexec takes the word of an agent that has tried to load an OS's kernel, and returns nil if it is to start it.
func (b Boots) Kexec(ctx context.Context, ticket api.Secret, loaded agentapi.Loaded) error {
	return b.p.runner.Kexec(ctx, ticket, loaded)
}

// PhoneHome says that the OS whose URL has the name and the secret is up. The caller has checked the keys. The address can be empty.
func (b Boots) PhoneHome(ctx context.Context, name, secret, address string, sshHostKeys []string) error {
	return b.p.runner.PhoneHome(ctx, name, secret, statemachine.Up{Address: address, SSHHostKeys: sshHostKeys})
}

// DHCPLeases returns the stored leases.
func (b Boots) DHCPLeases() (all []DHCPLease) {
	for l := range record.DHCPLeases.All(b.p.db.State()) {
		all = append(all, DHCPLease(*l))
	}
	return all
}

// SaveDHCPLease replaces the lease of an address, and returns once that is durable.
func (b Boots) SaveDHCPLease(ctx context.Context, l DHCPLease) error {
	return b.p.db.Store(ctx, func(tx *rules.Tx) { tx.SaveDHCPLease(record.DHCPLease(l)) })
}
