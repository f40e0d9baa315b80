package merge

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// CheckTenantEdit refuses the changes to a spec that only an administrator may make.
func CheckTenantEdit(old, spec api.HostSpec, patch Patch) error {
	// JSON is compared, in which an empty list is the same as none.
	networks := func(s api.HostSpec) string { return string(record.JSON([]*api.Network{s.Network, s.AgentNetwork})) }
	switch {
	// Naming the present address is refused too, or a tenant could test a guess at it.
	case patch.Login != nil || patch.BMC() != api.BMC{} || spec.BMC != old.BMC || spec.MAC != old.MAC:
		return api.Errorf(api.CodeForbidden, "only an administrator can change a host's BMC, login or MAC address")
	case spec.Serial != old.Serial:
		return api.Errorf(api.CodeForbidden, "only an administrator can change a host's serial number")
	case spec.Ramdisk != old.Ramdisk || spec.Arch != old.Arch:
		return api.Errorf(api.CodeForbidden, "only an administrator can change a host's ramdisk or architecture")
	case networks(spec) != networks(old):
		return api.Errorf(api.CodeForbidden, "only an administrator can change a host's network settings")
	}
	return nil
}
