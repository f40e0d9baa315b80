package record

import (
	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/base/jsonsize"
)

// Rescue is a live system for one host. Like a Deployment, it holds all that booting it needs.
type Rescue struct {
	ID     string         `json:"id"`
	Image  string         `json:"image"`
	Kind   api.ImageKind  `json:"kind"`
	Origin Sealed[Origin] `json:"origin"`
	// Digests has one for each of the origin's Files once they have been verified, and fixes the bytes that are served.
	Digests []string `json:"digests,omitempty"`

	AllowUnbootable bool `json:"allowUnbootable,omitempty"`
}

func (r *Rescue) textBytes() int {
	if r == nil {
		return 0
	}
	return jsonsize.Text(r.Image) + len(r.Origin)
}

// SettleRescues makes the host's rescues those that its lifecycle names.
func (h *Host) SettleRescues() {
	if h.NextRescue != nil && h.NextRescue.ID == h.Life.Rescue.ID {
		h.Rescue, h.NextRescue = h.NextRescue, nil
	}
	if h.Life.Rescue.ID == "" {
		h.Rescue = nil
	}
	if h.Life.Task.Rescue == "" {
		h.NextRescue = nil
	}
}

// RescueKind is the kind of image that can rescue the host.
func (h *Host) RescueKind() api.ImageKind {
	if h.Link.Capabilities.Boot == api.BootByNetwork {
		return api.ImageNetboot
	}
	return api.ImageLiveISO
}

// CheckRescueKind says why the host cannot be rescued with a kind of image.
func (h *Host) CheckRescueKind(kind api.ImageKind) error {
	switch kind {
	case h.RescueKind():
		return nil
	case api.ImageLiveISO:
		return api.Errorf(api.CodeUnsupported, "the host boots only from the network, so it cannot boot an ISO; "+
			"use an image of the kind netboot, or give the URL of a kernel with --initrd")
	case api.ImageNetboot:
		return api.Errorf(api.CodeUnsupported, "the host boots ISOs and not from the network; "+
			"use an image of the kind live-iso, or give the URL of a live ISO")
	}
	return api.Errorf(api.CodeInvalid, "a disk image is only ever written; this host is rescued with an image of the kind %s", h.RescueKind())
}
