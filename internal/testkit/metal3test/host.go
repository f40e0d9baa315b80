package metal3test

import "github.com/gophercloud/gophercloud/v2/openstack/baremetal/v1/nodes"

// Host is a BareMetalHost. A test edits its spec between passes, and reads its status.
type Host struct {
	Spec
	Status
}

// Spec is what a user writes in a BareMetalHost, its annotations and the objects that go with it.
type Spec struct {
	Name, UID string
	// BMC is an address such as redfish-virtualmedia://HOST/PATH.
	BMC, Username, Password string
	BootMAC                 string

	Online, ExternallyProvisioned, CleaningDisabled, SecureBoot, FastInspection bool
	// RamdiskNetwork is the network_data of the node, and NetworkData that of the config drive.
	RamdiskNetwork, NetworkData map[string]any

	Image        Image
	CustomDeploy string
	RootDevice   map[string]string
	UserData     string

	// BIOS has settings by name, and Firmware the URL of an update by component.
	BIOS, Firmware map[string]string
	RAID           []nodes.LogicalDisk

	// Reboot is cleared once the machine is off, and InspectAgain once the inspection has begun.
	Reboot, InspectAgain, Detached, ForceDetach, Deleted bool
}

// Image is what is to be deployed. With no ChecksumType the checksum can be a URL.
type Image struct {
	URL, Checksum, ChecksumType, Format string
}

// LiveISO is the format of an image that is booted and not written.
const LiveISO = "live-iso"

// Status is what the operator keeps about a host. It moves with the host to another cluster.
type Status struct {
	State  State
	NodeID string
	// Failures has the message of each failure that the operator has counted.
	Failures []string
	// Hardware is the result of the inspection.
	Hardware *nodes.InventoryData
	// Settings and Versions are the BIOS settings and the firmware, as they were last read.
	Settings, Versions map[string]string

	// failed is the kind of the failure that is still shown, and count is the failures since the last success.
	failed failure
	count  int
	// tried is the login that the node was last given.
	tried         string
	failedDeploys int
	deployed      bool
	// applied has the firmware and the volumes that were last asked for, and working is set until those steps end.
	applied struct {
		firmware map[string]string
		raid     []nodes.LogicalDisk
	}
	working bool
	// aborted is set if the last verb was abort, and switched if a change of power has followed that verb.
	aborted, switched bool
	inMaintenance     bool
}

// State is a host's provisioning state.
type State string

// The states. A new host is Registering, and Gone is one whose finalizer has been removed.
const (
	Registering           State = ""
	Inspecting            State = "inspecting"
	Preparing             State = "preparing"
	Available             State = "available"
	Provisioning          State = "provisioning"
	Provisioned           State = "provisioned"
	ExternallyProvisioned State = "externally provisioned"
	Deprovisioning        State = "deprovisioning"
	PoweringOff           State = "powering off before delete"
	Deleting              State = "deleting"
	Gone                  State = "gone"
)

// failure is a kind of failure. The next pass starts the work of that kind again, where it would otherwise count it.
type failure string

const (
	inRegistration failure = "registration"
	inAdoption     failure = "adoption"
	inInspection   failure = "inspection"
	inPreparation  failure = "preparation"
	inProvisioning failure = "provisioning"
	inPower        failure = "power"
	inService      failure = "service"
)

// Move gives the host what a copy in another cluster has: a new UID, and a Secret that the operator has not seen.
func (h *Host) Move(uid string) { h.UID, h.tried = uid, "" }

func (h *Host) nodeName() string { return "metal3~" + h.Name }

func (h *Host) hasImage() bool { return h.Image.URL != "" || h.CustomDeploy != "" }
