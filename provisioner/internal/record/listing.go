package record

import (
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

// listingLife is how long a listing is trusted, since someone can change a machine without hostd.
const listingLife = 24 * time.Hour

// ListedAreas are those that have a Listing.
var ListedAreas = []api.Area{api.AreaBIOS, api.AreaFirmware}

// Listing is one area of a reading, kept for Ironic's clients, which ask for it far too often to read the BMC each time.
type Listing struct {
	nodeapi.Listing
	Machine api.System `json:"machine"`
	// Changing is set if a conform went on to change the machine.
	Changing bool `json:"changing,omitempty"`
}

// ListingKey holds a host's Listing of an area.
func ListingKey(uid string, area api.Area) string {
	return HostDataPrefix(uid) + "listing/" + string(area)
}

// Listing returns nil if the area was not read, unless that is because the machine has none.
func (r *Reading) Listing(h *Host, area api.Area) *Listing {
	l := &Listing{Listing: nodeapi.Listing{At: r.At}, Machine: h.Identity}
	switch {
	case area == api.AreaBIOS && r.BIOS != nil:
		l.BIOS = r.BIOS
	case area == api.AreaFirmware && r.Firmware != nil:
		l.Firmware = r.Firmware
	case r.Unread[area] == nil || r.Unread[area].Code != api.CodeUnsupported:
		return nil
	}
	return l
}

// Due reports whether the area is to be read again. A host that is at work is left alone, unless there is nothing to show.
func (l *Listing) Due(h *Host, now time.Time) bool {
	outdated := l.Changing || l.At.Before(h.Life.Since) || now.Sub(l.At) > listingLife
	return l.At.IsZero() || (outdated && !h.Life.Busy())
}
