package api

// BootMethod is how a driver gets the agent onto a machine.
type BootMethod string

// The boot methods.
const (
	BootByNetwork      BootMethod = "network"
	BootByVirtualMedia BootMethod = "virtual-media"
)

// Capabilities is what a driver can do for one address.
type Capabilities struct {
	Power      bool       `json:"power"`
	BootDevice bool       `json:"bootDevice"`
	Inventory  bool       `json:"inventory"`
	Boot       BootMethod `json:"boot,omitempty" doc:"Empty for a driver that deploys by itself."`
	Deploy     bool       `json:"deploy" doc:"The driver inspects, writes and wipes by itself, so no step runs in the agent."`
}
