package boot

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

func firmwareName(h *record.Host, component string) string {
	return fmt.Sprintf("%s.%s.%x", h.UID, h.Conform.ID, component)
}

// FirmwareURL is where the BMC can download a component's file while it is being updated. It is empty without a boot listener.
func (s *Service) FirmwareURL(h *record.Host, component, file string) string {
	if s.BootURL == "" {
		return ""
	}
	name := firmwareName(h, component)
	return fmt.Sprintf("%s/firmware/%s/%s/%s", s.BootURL, name, s.secret(forFirmware, name), url.PathEscape(file))
}

// Flashed returns the host and the component in a URL, from when the BMC is handed the update until that is over.
func (s *Service) Flashed(name, secret string) (_ *record.Host, component string, _ error) {
	if err := s.Verify(forFirmware, name, secret); err != nil {
		return nil, "", err
	}
	uid, _, _ := strings.Cut(name, ".")
	if h := s.DB.State().Host(uid); h != nil && h.Conform != nil && h.Life.Unsettled.Flashing {
		for _, change := range h.Conform.Round[:h.Conform.Handed] {
			if firmwareName(h, change.Component) == name {
				return h, change.Component, nil
			}
		}
	}
	return nil, "", api.Errorf(api.CodeGone, "this update is over")
}
