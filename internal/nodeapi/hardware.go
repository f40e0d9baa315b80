package nodeapi

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// Listing is what was last read of a machine's BIOS settings, or of its firmware. At is zero if nothing has been.
type Listing struct {
	At       time.Time           `json:"at"`
	BIOS     []api.BIOSAttribute `json:"bios,omitempty"`
	Firmware []api.Component     `json:"firmware,omitempty"`
}

// Steps is a conform to a profile that is not stored. Its firmware has no versions, and needs no checksums.
type Steps struct {
	Spec api.ProfileSpec
	// DeleteVolumes deletes every volume before the spec's are made. Without it none is deleted.
	DeleteVolumes bool
}

// Conformed is what conforms have done to a node's machine.
type Conformed struct {
	// Flashes has the last update of each component.
	Flashes map[string]Flash `json:"flashes,omitempty"`
	// Controllers are as a conform of the volumes last read them, at ReadAt, without their drives.
	Controllers []api.Controller `json:"controllers,omitempty"`
	ReadAt      time.Time        `json:"readAt,omitzero"`
}

// Flash is an update that a conform has seen bring a new version.
type Flash struct {
	At      time.Time `json:"at"`
	Digest  string    `json:"digest"`
	Version string    `json:"version"`
	// Initial is the version before the component's first update.
	Initial string `json:"initial"`
}
