package provisioner

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/images"
)

func validateNetworks(spec *api.HostSpec) error {
	if spec.Network != nil && len(spec.Network.Interfaces) == 0 {
		return api.Errorf(api.CodeInvalid, "network.interfaces: give at least one, or remove the network")
	}
	if _, err := spec.Network.Resolve(spec.MAC); err != nil {
		return api.Errorf(api.CodeInvalid, "network.%v", err)
	}
	agent, err := spec.AgentNetwork.Resolve(spec.MAC)
	if err != nil {
		return api.Errorf(api.CodeInvalid, "agentNetwork.%v", err)
	}
	if agent == nil {
		return nil
	}
	for i, nic := range agent.Interfaces {
		dhcp6 := nic.DHCP6
		for _, vlan := range nic.VLANs {
			dhcp6 = dhcp6 || vlan.DHCP6
		}
		if dhcp6 {
			return api.Errorf(api.CodeInvalid, "agentNetwork.interfaces[%d]: the agent has no DHCPv6 client; give slaac or an address", i)
		}
	}
	return nil
}

// sameNetworks compares JSON, in which an empty list is the same as none.
func sameNetworks(a, b api.HostSpec) bool {
	return bytes.Equal(mustJSON([]*api.Network{a.Network, a.AgentNetwork}), mustJSON([]*api.Network{b.Network, b.AgentNetwork}))
}

// agentNetwork is what a boot that starts now would be given.
func (h *hostRecord) agentNetwork() *api.Network {
	network, _ := cmp.Or(h.Spec.AgentNetwork, h.Spec.Network).Resolve(h.Spec.MAC) // a stored spec has been checked
	return network
}

// onHost returns the deployment with the host's network as it is now, so that a
// later edit changes neither what is written nor what the status says was.
func (d *deployment) onHost(h *hostRecord) *deployment {
	if d == nil || d.OwnNetwork {
		return d
	}
	d = edit(d)
	d.Network, _ = h.Spec.Network.Resolve(h.Spec.MAC) // a stored spec has been checked
	return d
}

// configDrive is a deployment's first-boot data as it goes to the disk. The
// generated part is not stored with the rest, or a rebuild would inherit it.
func (p *Provisioner) configDrive(ctx context.Context, d *deployment) (api.FirstBoot, error) {
	boot, err := p.firstBoot(ctx, d.ID)
	if err != nil || d.Network == nil || len(boot.NetworkData) > 0 {
		return boot, err
	}
	render := images.NetworkData
	if boot.ConfigDrive == api.ConfigDriveNoCloud {
		render = images.NetworkConfig
	}
	if boot.NetworkData, err = render(d.Network); err != nil {
		return boot, fmt.Errorf("make the network data: %w", err)
	}
	return boot, nil
}
