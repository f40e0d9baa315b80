package record

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/hostd-project/hostd/api"
)

// Verdict is the part of a comparison of a host with a profile that is kept in memory.
type Verdict struct {
	api.Conformance
	// Digest is that of the profile as it was then.
	Digest string `json:"digest"`
	// Settings is the state without the contents, which each inspection decides anew.
	Settings api.ConformanceState `json:"settings"`
}

// SpecDigest differs from one profile to the next, and changes with the spec but not with the labels.
func (p *Profile) SpecDigest() string {
	sum := sha256.Sum256(append(JSON(p.Spec), p.UID...))
	return hex.EncodeToString(sum[:12])
}

// For reports whether there is a verdict, and it is about the profile as that is now. The profile can be nil.
func (v *Verdict) For(p *Profile) bool { return v != nil && p != nil && v.Digest == p.Digest }

var notCompared = &api.Conformance{State: api.ConformanceUnknown}

// Conformance is nil for a host that names no profile. The pointer stays the same while the host and its profile do.
func (s *State) Conformance(h *Host) *api.Conformance {
	switch {
	case h.Spec.Profile == "":
		return nil
	case h.Verdict.For(s.ProfileOf(h)):
		return &h.Verdict.Conformance
	}
	return notCompared
}
