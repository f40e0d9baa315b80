package bmc

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hostd-project/hostd/api"
)

// BIOSFaults is what goes wrong with BIOS settings and Secure Boot.
type BIOSFaults struct {
	// Unlicensed refuses to show or change either, as Supermicro does without its licence.
	Unlicensed bool `json:"unlicensed,omitempty"`
	// Lockdown refuses changes of settings, volumes and firmware, and the deletion of jobs, as iDRAC does.
	Lockdown bool `json:"lockdown,omitempty"`
	// IgnoreBIOS takes changes, and drops them without a word when the machine starts.
	IgnoreBIOS bool `json:"ignoreBIOS,omitempty"`
	// SlowBIOS takes a change and never answers.
	SlowBIOS bool `json:"slowBIOS,omitempty"`
	// NoRegistry hides the attribute registry.
	NoRegistry bool `json:"noRegistry,omitempty"`
	// SetupMode takes away the platform key, so that Secure Boot is not enforced.
	SetupMode bool `json:"setupMode,omitempty"`
	// NoPresence has Lenovo refuse to assert remote physical presence.
	NoPresence bool `json:"noPresence,omitempty"`
}

// biosState is what a BMC keeps about BIOS settings and Secure Boot. b.mu guards it.
type biosState struct {
	// changed holds the values that are no longer the initial ones, and staged those that have been written since the last start.
	changed, staged map[string]string
	job             *job // the latest that applies staged
	password        api.Secret
	present         bool // remote physical presence is asserted
	appliedAt       time.Time
	rejected        []string // the attributes that were not applied then
}

func (p *profile) bios() *biosWays { return biosVendors[p.name] }

// setting needs b.mu, as do all the unexported methods in this file.
func (b *BMC) setting(name string) string {
	if value, ok := b.bios.changed[name]; ok {
		return value
	}
	return b.profile.bios().find(name).initial
}

// nextSetting is the value that is staged, or else the current one.
func (b *BMC) nextSetting(name string) string {
	if value, ok := b.bios.staged[name]; ok {
		return value
	}
	return b.setting(name)
}

// put makes the map only when it is needed, since most BMCs never change.
func put[Name ~string](values *map[Name]string, name Name, value string) {
	if *values == nil {
		*values = map[Name]string{}
	}
	(*values)[name] = value
}

func (b *BMC) setSetting(name, value string) {
	if value == b.setting(name) {
		return
	}
	put(&b.bios.changed, name, value)
	if w := b.profile.bios(); name == w.bootMode {
		b.override.Mode = []api.BootMode{api.BootUEFI, api.BootLegacy}[slices.Index(w.find(name).values, value)]
	}
}

// either returns one of an attribute's two values.
func (w *biosWays) either(name string, second bool) string {
	if second {
		return w.find(name).values[1]
	}
	return w.find(name).values[0]
}

func (a *attribute) isLocked(setting func(string) string) bool {
	return a.lock != nil && (setting(a.lock.by) == a.lock.value) != a.lock.unless
}

// allows checks a value that is given as text.
func (a *attribute) allows(value string) bool {
	switch a.kind {
	case typeInteger:
		n, err := strconv.ParseUint(value, 10, 64)
		return err == nil && n >= a.min && n <= a.max && value == strconv.FormatUint(n, 10)
	case typeString, typePassword:
		return uint64(len(value)) <= a.max
	}
	return slices.Contains(a.values, value)
}

func (b *BMC) hasPendingSettings() bool {
	for name, value := range b.bios.staged {
		if value != b.setting(name) {
			return true
		}
	}
	return false
}

// enforcesSecureBoot is what the firmware does, which takes more than the setting.
func (b *BMC) enforcesSecureBoot() bool {
	w := b.profile.bios()
	legacy := w.bootMode != "" && b.setting(w.bootMode) == w.either(w.bootMode, true)
	return b.setting(w.secureBoot) == w.either(w.secureBoot, true) && !legacy && !b.faults.SetupMode
}

func (b *BMC) hasBIOSJob() bool {
	return b.bios.job != nil && b.bios.job.unfinished() && slices.Contains(b.jobs, b.bios.job)
}

// biosJob returns the job that applies the staged values, and makes one if there is none. Only iDRAC shows it.
func (b *BMC) biosJob() *job {
	if !b.hasBIOSJob() {
		b.bios.job = b.addJob(&job{
			area: api.AreaBIOS, name: "Configure: BIOS.Setup.1-1", kind: "BIOSConfiguration", hidden: !b.profile.isDell,
			dropped: func() { b.bios.staged = nil },
			atPOST: func() error {
				b.mu.Lock()
				defer b.mu.Unlock()
				b.applySettings()
				return nil
			},
		})
	}
	return b.bios.job
}

// beginBIOS is called as a POST begins. On iDRAC, values that have no job stay pending for ever.
func (b *BMC) beginBIOS() {
	if !b.profile.isDell && b.hasPendingSettings() {
		b.biosJob()
	}
}

// endBIOS is called as a POST ends. The mode of an override becomes the BIOS's own.
func (b *BMC) endBIOS(mode api.BootMode) {
	if j := b.bios.job; j != nil && j.state == jobFailed {
		b.bios.job = nil
		b.endApply(slices.Sorted(maps.Keys(b.bios.staged)))
	}
	if w := b.profile.bios(); w.bootMode != "" {
		b.setSetting(w.bootMode, w.either(w.bootMode, mode == api.BootLegacy))
	}
}

func (b *BMC) applySettings() {
	w, judgedBy := b.profile.bios(), b.nextSetting
	if w.unlocksLater {
		judgedBy = b.setting
	}
	var rejected []string
	taken := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(b.bios.staged)) {
		switch value := b.bios.staged[name]; {
		case value == b.setting(name), b.faults.IgnoreBIOS:
		case w.find(name).isLocked(judgedBy) && !b.profile.isDell: // which has judged already
			rejected = append(rejected, name)
		default:
			taken[name] = value
		}
	}
	b.setSettings(taken)
	if w.unlocksLater {
		rejected = nil // these say nothing of what they leave out
	}
	b.endApply(rejected)
}

func (b *BMC) setSettings(values map[string]string) {
	for name, value := range values {
		b.setSetting(name, value)
	}
	for _, a := range b.profile.bios().attributes {
		if a.isLocked(b.setting) {
			b.setSetting(a.name, cmp.Or(a.lock.forces, b.setting(a.name)))
		}
	}
}

func (b *BMC) endApply(rejected []string) {
	b.bios.appliedAt, b.bios.rejected = time.Now(), rejected
	if !b.profile.bios().keepsKeys {
		b.bios.staged = nil
	}
	for name := range b.bios.staged {
		b.bios.staged[name] = b.setting(name)
	}
}

// BIOSChange is what someone other than hostd does to a BIOS.
type BIOSChange struct {
	// Attributes has the vendor's names. Numbers, true and false are given as text.
	Attributes map[string]string `json:"attributes,omitempty"`
	SecureBoot *bool             `json:"secureBoot,omitempty"`
	// Staged leaves those two for the next start, where they would otherwise hold at once.
	Staged bool `json:"staged,omitempty"`
	// Password is the set-up password, which only iLO asks for. An empty one clears it.
	Password *api.Secret `json:"password,omitempty"`
}

// ChangeBIOS changes settings behind hostd's back, as a tenant could.
func (b *BMC) ChangeBIOS(c BIOSChange) error {
	w, values := b.profile.bios(), map[string]string{}
	for name, value := range c.Attributes {
		switch a := w.find(name); {
		case a == nil || a.unlisted || a.readOnly:
			return api.Errorf(api.CodeInvalid, "the BIOS has no attribute %q that can be changed", name)
		case !a.allows(value):
			return api.Errorf(api.CodeInvalid, "the BIOS attribute %s does not take that value", name)
		}
		values[name] = value
	}
	if c.SecureBoot != nil {
		values[w.secureBoot] = w.either(w.secureBoot, *c.SecureBoot)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.Password != nil {
		b.bios.password = *c.Password
	}
	for name, value := range values {
		if _, listed := b.bios.staged[name]; listed || c.Staged {
			put(&b.bios.staged, name, value)
		}
	}
	if !c.Staged {
		b.setSettings(values)
	} else if b.profile.isDell && b.hasPendingSettings() {
		b.biosJob()
	}
	return nil
}

// BIOSSetting returns the current value of an attribute as text, or "" if the BIOS has none of that name.
func (b *BMC) BIOSSetting(name string) string {
	if b.profile.bios().find(name) == nil {
		return ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.setting(name)
}

// SecureBoot reports whether the firmware enforces Secure Boot.
func (b *BMC) SecureBoot() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.enforcesSecureBoot()
}
