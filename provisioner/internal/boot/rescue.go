package boot

import (
	"fmt"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// CheckRescue says what would keep a rescue system from being booted on the host.
func (s *Service) CheckRescue(h *record.Host) error {
	switch {
	case s.BootURL == "":
		return api.Errorf(api.CodeNotConfigured, "a rescue image cannot be served: start hostd with --boot-listen")
	case h.RescueKind() != api.ImageNetboot:
		return nil
	case s.ServesLoaders: // they come from the ramdisk
		return s.Check(h)
	}
	return s.DB.State().CheckRecognisable(h)
}

// RescueFolder is the URL of the folder that the files of the host's rescue are served from.
func (s *Service) RescueFolder(h *record.Host) string {
	name := h.UID + "." + h.Rescue.ID
	return fmt.Sprintf("%s/rescue/%s/%s", s.BootURL, name, s.secret(forRescue, name))
}

// Rescued returns the host whose current rescue is in a URL.
func (s *Service) Rescued(name, secret string) (*record.Host, error) {
	if err := s.Verify(forRescue, name, secret); err != nil {
		return nil, err
	}
	uid, id, _ := strings.Cut(name, ".")
	h := s.DB.State().Host(uid)
	if h == nil || h.Rescue == nil || h.Rescue.ID != id {
		return nil, api.Errorf(api.CodeGone, "this rescue is over")
	}
	return h, nil
}

// rescuedByNetwork reports whether a network boot of the host is to lead to its rescue system.
func rescuedByNetwork(h *record.Host) bool {
	return h.Rescue != nil && h.Rescue.Kind == api.ImageNetboot && h.Life.State == api.StateProvisioned
}

// RescueKernel returns the URL of the folder with the kernel and the initrd, and the kernel's arguments. The plan's Rescue must be set.
func (plan Plan) RescueKernel() (folder string, args []string, err error) {
	s, r := plan.service, plan.host.Rescue
	from, err := r.Origin.Open(s.DB.Site.Key, r.ID)
	return s.RescueFolder(plan.host), strings.Fields(from.KernelArgs), err
}
