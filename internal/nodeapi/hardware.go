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

// Flash is an update that a BMC has accepted.
type Flash struct {
	At     time.Time `json:"at"`
	Digest string    `json:"digest"`
	// Initial is the version before the component's first update, and From that before this one. To is empty until a conform has read it.
	Initial string `json:"initial"`
	From    string `json:"from"`
	To      string `json:"to,omitempty"`
}

// Result returns the version that the file has brought, given the one that was running at some time. It is empty if that is not known.
func (f Flash) Result(running string, at time.Time) string {
	const longest = 24 * time.Hour // a later change may well be someone else's
	if f.To == "" && running != f.From && !at.Before(f.At) && at.Sub(f.At) < longest {
		return running
	}
	return f.To
}
