package record

import (
	"time"

	"github.com/hostd-project/hostd/api"
)

// Profile is a declaration of what machines should be.
type Profile struct {
	api.Meta
	// Spec is as it is shown. Whole also has the secrets that it leaves out: the BIOS's password and the queries of URLs.
	Spec  api.ProfileSpec         `json:"spec"`
	Whole Sealed[api.ProfileSpec] `json:"whole"`
	// HasBIOSPassword saves opening Whole to show the profile.
	HasBIOSPassword bool `json:"hasBIOSPassword,omitempty"`
	// Digest is from SpecDigest.
	Digest string `json:"digest"`
}

// Metadata implements Object.
func (p *Profile) Metadata() *api.Meta { return &p.Meta }

// Key implements Record.
func (p *Profile) Key() string { return Profiles.Key(p.Ref) }

// IndexKeys implements Record.
func (p *Profile) IndexKeys() []string { return []string{ByUID(p.UID)} }

// ByProfile finds the hosts that name a profile, whether or not it exists.
func ByProfile(ref api.Ref) string { return "named/" + Profiles.Key(ref) + "/" }

// ProfileOf returns the profile that a host names, or nil.
func (s *State) ProfileOf(h *Host) *Profile {
	if h.Spec.Profile == "" {
		return nil
	}
	return Profiles.Get(s, h.Scope.Ref(h.Spec.Profile))
}

// Reading is what a BMC reported of the things that a profile can declare. A part that was not read is nil.
type Reading struct {
	At          time.Time           `json:"at"`
	BIOS        []api.BIOSAttribute `json:"bios"`
	SecureBoot  *api.SecureBoot     `json:"secureBoot"`
	Controllers []api.Controller    `json:"controllers"`
	Firmware    []api.Component     `json:"firmware"`
	// Unread is why a part that was asked for could not be read, such as a missing licence or a machine that is off.
	Unread map[api.Area]*api.Error `json:"unread,omitempty"`
}
