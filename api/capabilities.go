package api

// BootMethod is how a driver gets the agent onto a machine.
type BootMethod string

// The boot methods.
const (
	BootByNetwork      BootMethod = "network"
	BootByVirtualMedia BootMethod = "virtual-media"
	// BootByHTTP is UEFI HTTP boot from a URL that the BMC is given.
	BootByHTTP BootMethod = "http"
)

// Capabilities is what a driver can do for one address.
type Capabilities struct {
	Power      bool       `json:"power"`
	BootDevice bool       `json:"bootDevice"`
	Inventory  bool       `json:"inventory"`
	Boot       BootMethod `json:"boot,omitempty" doc:"Empty for a driver that deploys by itself."`
	Deploy     bool       `json:"deploy" doc:"The driver inspects, writes and wipes by itself, so no step runs in the agent."`
	Console    bool       `json:"console"`
	Reset      bool       `json:"reset" doc:"The driver can restart the BMC."`
	Password   bool       `json:"password" doc:"The driver can change the password on the BMC."`

	BIOS       bool `json:"bios,omitempty" doc:"This and those after it are what the driver can ask for. The BMC may still lack it."`
	SecureBoot bool `json:"secureBoot,omitempty"`
	RAID       bool `json:"raid,omitempty"`
	Firmware   bool `json:"firmware,omitempty"`
	EventLog   bool `json:"eventLog,omitempty"`
	Locator    bool `json:"locator,omitempty"`
}

// ByHand reports whether it takes a person to boot the agent.
func (c Capabilities) ByHand() bool { return c.Boot != "" && !c.Power }

// Driver is one way to reach machines.
type Driver struct {
	Name         string       `json:"name"`
	Scheme       string       `json:"scheme"`
	Example      string       `json:"example" doc:"The form of an address."`
	NeedsLogin   bool         `json:"needsLogin"`
	Capabilities Capabilities `json:"capabilities"`
}
