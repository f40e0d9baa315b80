package api

import "time"

// BIOS is a machine's BIOS settings, as its BMC reports them.
type BIOS struct {
	At time.Time `json:"at,omitzero"`
	// Attributes are sorted by name.
	Attributes []BIOSAttribute `json:"attributes"`
	SecureBoot *SecureBoot     `json:"secureBoot,omitempty" doc:"Left out if the BMC does not tell."`
}

// BIOSAttribute is one setting. Type and all that follows it are from the BMC's registry, if it has one.
type BIOSAttribute struct {
	Name     string  `json:"name"`
	Portable string  `json:"portable,omitempty" doc:"The name that means the same on other vendors' machines."`
	Value    string  `json:"value" doc:"Numbers, true and false are given as text. Empty for a secret."`
	Pending  *string `json:"pending,omitempty" doc:"The value that it takes when the machine next starts, if that differs."`

	PortableValue string `json:"portableValue,omitempty" doc:"The value as it is spelled under the portable name, if it has such a spelling."`

	Type      AttributeType `json:"type,omitempty"`
	Title     string        `json:"title,omitempty"`
	Allowed   []string      `json:"allowed,omitempty" doc:"Of an enumeration, spelled as value is."`
	Min       *int64        `json:"min,omitempty" doc:"Of an integer, or of a string's length."`
	Max       *int64        `json:"max,omitempty"`
	ReadOnly  bool          `json:"readOnly,omitempty"`
	DependsOn []string      `json:"dependsOn,omitempty" doc:"The attributes whose values can lock or unlock this one."`
	Unique    bool          `json:"unique,omitempty" doc:"It differs from one machine to the next, as a serial number does."`
}

// AttributeType is the kind of value that a BIOS attribute has.
type AttributeType string

// The types of attribute.
const (
	AttributeEnumeration AttributeType = "enumeration"
	AttributeString      AttributeType = "string"
	AttributeInteger     AttributeType = "integer"
	AttributeBoolean     AttributeType = "boolean"
	// AttributeSecret is a password, or its hash or salt. Its value never leaves the driver.
	AttributeSecret AttributeType = "secret"
)

// SecureBoot is the state of Secure Boot.
type SecureBoot struct {
	Enabled   bool `json:"enabled" doc:"What the last boot did."`
	NextBoot  bool `json:"nextBoot" doc:"What the next boot is set to do."`
	SetupMode bool `json:"setupMode,omitempty" doc:"There is no platform key, so nothing is enforced."`
}

// Component is a part of a machine that has firmware.
type Component struct {
	Name       string `json:"name" doc:"The same from one version to the next. BIOS and BMC mean the same on every machine."`
	Version    string `json:"version"`
	Updateable bool   `json:"updateable,omitempty"`
}

// The components that every machine has under the same name.
const (
	ComponentBIOS = "BIOS"
	ComponentBMC  = "BMC"
)

// SELEntry is one entry in a BMC's log of hardware events.
type SELEntry struct {
	ID       string    `json:"id"`
	At       time.Time `json:"at,omitzero" doc:"By the BMC's clock. Left out if that was not set."`
	Severity string    `json:"severity" doc:"OK, Warning or Critical."`
	Message  string    `json:"message"`
	Count    int       `json:"count,omitempty" doc:"How often it has happened, if the BMC folds repeats into one entry."`
}

// MaxSELEntries is the most entries that are read of an event log. They are the newest.
const MaxSELEntries = 4096
