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
