package e2e

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/noauth"
	"github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim"
	"github.com/hostd-project/hostd/internal/sim/bmc"
	"github.com/hostd-project/hostd/internal/sim/raid"
	"github.com/hostd-project/hostd/internal/testkit/expect"
)

// stepSite is a conformSite whose machine is a manageable node, driven through gophercloud.
type stepSite struct {
	*conformSite
	ironic *gophercloud.ServiceClient
}

func startStepSite(t *testing.T, vendor sim.Profile) stepSite {
	t.Helper()
	address := freePort(t)
	s := stepSite{conformSite: startConformSite(t, sim.Config{Profile: vendor}, "--ironic-listen", address, "--ironic-auth", "none")}
	s.ironic = must(noauth.NewBareMetalNoAuth(noauth.EndpointOpts{IronicEndpoint: "http://" + address + "/v1"}))(t)
	s.ironic.Microversion, s.ironic.HTTPClient.Transport = "1.89", &http.Transport{DisableKeepAlives: true}
	at := must(url.Parse(s.machine.BMC))(t)
	must(nodes.Create(t.Context(), s.ironic, nodes.CreateOpts{
		Name: s.machine.Name, Driver: "redfish", BootInterface: "redfish-virtual-media", InspectInterface: "redfish",
		DriverInfo: map[string]any{
			"redfish_address": "https://" + at.Host, "redfish_system_id": at.Path,
			"redfish_username": sim.Username, "redfish_password": s.machine.Login().Password.Reveal(),
		},
	}).Extract())(t)
	s.move(nodes.TargetManage, nodes.Manageable)
	return s
}

func (s stepSite) ask(target nodes.TargetProvisionState, steps ...nodes.CleanStep) {
	s.t.Helper()
	opts := nodes.ProvisionStateOpts{Target: target, CleanSteps: steps}
	if target == nodes.TargetService {
		opts.CleanSteps, opts.ServiceSteps = nil, steps
	}
	check(s.t, nodes.ChangeProvisionState(s.t.Context(), s.ironic, s.machine.Name, opts).ExtractErr())
}

func (s stepSite) await(want nodes.ProvisionState) (n *nodes.Node) {
	s.t.Helper()
	eventually(s.t, "the node rests", func() bool {
		n = must(nodes.Get(s.t.Context(), s.ironic, s.machine.Name).Extract())(s.t)
		return n.TargetProvisionState == ""
	})
	if n.ProvisionState != string(want) {
		s.t.Fatalf("the node is in %q, want %q; its last error is %q", n.ProvisionState, want, n.LastError)
	}
	return n
}

func (s stepSite) move(target nodes.TargetProvisionState, want nodes.ProvisionState, steps ...nodes.CleanStep) *nodes.Node {
	s.t.Helper()
	s.ask(target, steps...)
	return s.await(want)
}

func (s stepSite) biosStep() nodes.CleanStep {
	setting := changedSettings[s.vendor]
	return nodes.CleanStep{Interface: nodes.InterfaceBIOS, Step: "apply_configuration", Args: map[string]any{
		"settings": []map[string]string{{"name": setting[0], "value": setting[1]}},
	}}
}

func (s stepSite) firmwareStep(components ...string) nodes.CleanStep {
	var settings []map[string]string
	for _, component := range components {
		part, _, _ := strings.Cut(strings.ToUpper(component), ":")
		settings = append(settings, map[string]string{"component": component, "url": s.files + "/" + part + ".bin"})
	}
	return nodes.CleanStep{Interface: nodes.InterfaceFirmware, Step: "update", Args: map[string]any{"settings": settings}}
}

// mirrorSteps are those with which Metal3 replaces the volumes.
func (s stepSite) mirrorSteps() []nodes.CleanStep {
	check(s.t, nodes.SetRAIDConfig(s.t.Context(), s.ironic, s.machine.Name, nodes.RAIDConfigOpts{
		LogicalDisks: []nodes.LogicalDisk{{RAIDLevel: nodes.RAID1, IsRootVolume: new(true)}},
	}).ExtractErr())
	return []nodes.CleanStep{{Interface: nodes.InterfaceRAID, Step: "delete_configuration"}, {Interface: nodes.InterfaceRAID, Step: "create_configuration"}}
}

// wantListed waits until the listings show the machine as the simulator has it. A first reading can outlast a request.
func (s stepSite) wantListed() {
	s.t.Helper()
	h, name := s.machine, changedSettings[s.vendor][0]
	eventually(s.t, "the listings show the machine", func() bool {
		settings := must(nodes.ListBIOSSettings(s.t.Context(), s.ironic, h.Name, nodes.ListBIOSSettingsOpts{Detail: true}).Extract())(s.t)
		var versions []string
		for _, c := range must(nodes.ListFirmware(s.t.Context(), s.ironic, h.Name).Extract())(s.t) {
			versions = append(versions, c.CurrentVersion)
		}
		return slices.Equal(versions, []string{h.FirmwareVersion(sim.PartBIOS), h.FirmwareVersion(sim.PartBMC), h.FirmwareVersion(sim.PartNIC)}) &&
			slices.ContainsFunc(settings, func(is nodes.BIOSSetting) bool { return is.Name == name && is.Value == h.BIOSSetting(name) })
	})
}

func (s stepSite) wantFlashes(n int) {
	s.t.Helper()
	if got := s.machine.Counters(); got.Flashes != n || got.DisturbedFlashes+got.FailedLogins > 0 {
		s.t.Errorf("want %d updates, none disturbed, and no failed login; got %+v", n, got)
	}
}

func TestIronicStepsChangeAMachine(t *testing.T) {
	t.Parallel()
	for vendor, nic := range map[sim.Profile]string{"dell": "nic:NIC.Integrated.1", "hpe": "nic:Simulated NIC (PCI-E Slot 1)", "supermicro": "nic:NIC1"} {
		t.Run(vendorName(vendor), func(t *testing.T) {
			t.Parallel()
			s := startStepSite(t, vendor)
			check(t, s.machine.SetRAID(raid.Layout{Volumes: []raid.Spec{{Name: "old", Level: api.RAID1, Drives: []int{0, 1}}}}))
			s.wantListed()
			steps := []nodes.CleanStep{s.biosStep(), s.firmwareStep("bios", "bmc", nic)}
			n := s.move(nodes.TargetClean, nodes.Manageable, append(s.mirrorSteps(), steps...)...)
			s.wantHardware(hardware{setting: changedSettings[vendor][1], bmc: newVersion, bios: newVersion, levels: "1"})
			expect.Equal(t, "the NIC's version", s.machine.FirmwareVersion(sim.PartNIC), newVersion)
			expect.Equal(t, "whether the old volume is left", s.volumes()[0].Name == "old", false)
			expect.Equal(t, "the volumes in raid_config", len(n.RAIDConfig["logical_disks"].([]any)), 1)
			s.wantListed()
			s.withoutWrites(func() { s.move(nodes.TargetClean, nodes.Manageable, steps...) })
			s.wantFlashes(3)
		})
	}
}

func TestIronicStepsThatFailCanBeAskedForAgain(t *testing.T) {
	t.Parallel()
	for _, vendor := range []sim.Profile{"dell", "hpe"} {
		t.Run(vendorName(vendor), func(t *testing.T) {
			t.Parallel()
			s := startStepSite(t, vendor)
			want := s.hardware()
			s.breakBMC(sim.BMCFaults{FailJobs: true})
			n := s.move(nodes.TargetClean, nodes.CleanFail, s.firmwareStep("bios"))
			if h := s.host(s.machine.Name); n.LastError == "" || n.Maintenance || h.Status.State != api.StateAvailable {
				t.Errorf("the node is %+v, and its host %+v", n, h.Status)
			}
			s.wantHardware(want)
			s.wantListed()

			s.breakBMC(sim.BMCFaults{})
			s.move(nodes.TargetManage, nodes.Manageable)
			s.move(nodes.TargetClean, nodes.Manageable, s.firmwareStep("bios"))
			want.bios = newVersion
			s.wantHardware(want)
			s.wantListed()
		})
	}
}

func TestAbortedIronicStepsLeaveNothingStaged(t *testing.T) {
	t.Parallel()
	s := startStepSite(t, "dell")
	before := s.hardware()
	s.breakBMC(sim.BMCFaults{Hang: bmc.CallPower})
	s.ask(nodes.TargetClean, append(s.mirrorSteps(), s.biosStep())...)
	s.awaitStep("start-machine")
	expect.Text(t, s.move(nodes.TargetAbort, nodes.CleanFail).LastError, "aborted")
	s.startByHand()
	s.wantHardware(before)
	s.wantListed()
}

func TestIronicServiceOutlastsARestartOfTheDaemon(t *testing.T) {
	t.Parallel()
	for _, vendor := range []sim.Profile{"hpe", "supermicro"} {
		t.Run(vendorName(vendor), func(t *testing.T) {
			t.Parallel()
			s := startStepSite(t, vendor)
			check(t, s.machine.SetRAID(raid.Layout{Volumes: []raid.Spec{{Level: api.RAID1, Drives: []int{0, 1}}}}))
			s.provisionVolume()
			s.breakBMC(sim.BMCFaults{HoldJobs: true})
			s.ask(nodes.TargetService, s.biosStep(), s.firmwareStep("bios", "bmc"))
			s.awaitStep("wait-for-change")
			s.kill()
			s.start()
			s.breakBMC(sim.BMCFaults{})
			expect.Equal(t, "the power", s.await(nodes.Active).PowerState, "power on")
			s.wantHardware(hardware{setting: changedSettings[vendor][1], bmc: newVersion, bios: newVersion, levels: "1"})
			expect.Equal(t, "whether the volume holds the image", s.holdsImage(s.volumes()[0].File), true)
			s.wantListed()
			s.wantFlashes(2)
		})
	}
}
