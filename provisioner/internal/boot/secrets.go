package boot

import (
	"cmp"
	"crypto/ed25519"
	"crypto/subtle"
	"fmt"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

// Purpose is what a secret is good for. A boot's URL and its token have
// different secrets, because a BMC shows the URL to whoever logs in to it.
type Purpose string

// The purposes.
const (
	ForPhoneHome Purpose = "phone-home"

	forURL   Purpose = "boot-url"
	ForToken Purpose = "boot-token"
	ForLive  Purpose = "live-url"
	ForKexec Purpose = "kexec-ticket"
	// forRescue is known to a tenant's rescue system, and leads to nothing but that system's own files.
	forRescue   Purpose = "rescue-url"
	forFirmware Purpose = "firmware-url"
)

func (s *Service) secret(purpose Purpose, name string) string {
	return record.Digest(s.DB.Site.Key, string(purpose), name)
}

// Verify checks that a secret is the one of a name, which is a boot's, a deployment's or a rescue's.
func (s *Service) Verify(purpose Purpose, name, secret string) error {
	if subtle.ConstantTimeCompare([]byte(secret), []byte(s.secret(purpose, name))) != 1 {
		return api.Errorf(api.CodeUnauthenticated, "this is not one of this daemon's boots")
	}
	return nil
}

func nameOf(h *record.Host) string { return h.UID + "." + h.Life.Boot.ID }

// Host returns the host whose current boot has a name.
func (s *Service) Host(name string) (*record.Host, error) {
	uid, _, _ := strings.Cut(name, ".")
	h := s.DB.State().Host(uid)
	if h == nil || h.Life.Boot.ID == "" || nameOf(h) != name {
		return nil, rules.ErrBootOver
	}
	return h, nil
}

// KexecTicket is the secret with which the agent of the current boot asks, once that boot is over, whether to start the OS.
func (s *Service) KexecTicket(h *record.Host) api.Secret {
	return api.Secret(nameOf(h) + "/" + s.secret(ForKexec, nameOf(h)))
}

// ISOURL is where the ISO of the host's current boot is served.
func (s *Service) ISOURL(h *record.Host) string { return s.folder(nameOf(h)) + "/boot.iso" }

func (s *Service) folder(name string) string {
	return fmt.Sprintf("%s/boot/%s/%s", s.BootURL, name, s.secret(forURL, name))
}

// LiveURL is where the live ISO that the host is to boot is served.
func (s *Service) LiveURL(h *record.Host) string {
	name := h.UID + "." + cmp.Or(h.Pending, h.Running).ID()
	return fmt.Sprintf("%s/live/%s/%s/live.iso", s.BootURL, name, s.secret(ForLive, name))
}

// PhoneHomeURL is where the OS that is being written to the host says that it is up. It fails if there is no listener for that.
func (s *Service) PhoneHomeURL(h *record.Host) (string, error) {
	base, name := s.DB.Site.Readiness.PhoneHomeURL, h.UID+"."+h.Pending.ID()
	if base == "" {
		return "", api.Errorf(api.CodeNotConfigured, "the OS has nowhere to phone home to: start hostd with --ready-listen or --boot-listen")
	}
	return fmt.Sprintf("%s/phone-home/%s/%s", base, name, s.secret(ForPhoneHome, name)), nil
}

// TLSKey is the agent listener's key, which agents pin. It follows from the sealing key, so it lasts as long as the store.
func TLSKey(key record.Key) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(key.Derive("agent-tls"))
}
