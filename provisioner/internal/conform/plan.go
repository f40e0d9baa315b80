package conform

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// maxProfileBytes keeps a host's record, which holds a copy of the profile and a round's settings, within one value of any store.
const maxProfileBytes = 256 << 10

// Facts is all that a plan follows from.
type Facts struct {
	Host    *record.Host
	Conform *record.Conform
	Reading *record.Reading
	Drift   drift.Result
	Power   api.Power
	// StagedVolumes is set if the BMC holds a change of volumes. Between rounds, none is the conform's own.
	StagedVolumes bool
}

// Plan is what a conform has yet to do.
type Plan struct {
	api.ConformPlan
	facts  Facts
	rounds []round
	// blind are the areas that cannot be read until the machine is on.
	blind []api.Area
}

// New returns the record of a request to conform a host to the profile that it names.
func New(s *record.State, h *record.Host, id string, request api.Conform) (*record.Conform, error) {
	p := s.ProfileOf(h)
	switch {
	case h.Spec.Profile == "":
		return nil, api.Errorf(api.CodeWrongState, "it names no profile; give it one with `hostctl host set NAME --profile PROFILE`")
	case p == nil:
		return nil, api.Errorf(api.CodeMissing, "its profile, %q, is not there", h.Spec.Profile)
	case len(p.Whole) > maxProfileBytes:
		return nil, api.Errorf(api.CodeTooLarge, "a conform takes a profile of up to %d KiB, and %q is larger", maxProfileBytes>>10, p.Name)
	}
	c := &record.Conform{ID: id, Request: request, Profile: *p, Tenant: s.TenantUID(h.Tenant)}
	c.Profile.Labels, c.Profile.Annotations = nil, nil
	return c, nil
}

// Make plans the rest of a conform.
func Make(f Facts) *Plan {
	p := &Plan{facts: f, ConformPlan: api.ConformPlan{Profile: f.Conform.Profile.Name, ReadAt: f.Reading.At, Changes: []api.PlannedChange{}}}
	problems, later := p.sortItems()
	p.arrange()
	for i, r := range p.rounds {
		for _, change := range r.changes {
			p.Changes = append(p.Changes, describe(i+1, change, f.Reading)...)
			for _, loss := range change.Losses() {
				if !record.HasLoss(p.Loses, loss) {
					p.Loses = append(p.Loses, loss)
				}
			}
		}
		if r.restart {
			p.Reboots++
		}
	}
	for _, item := range later {
		p.Changes = append(p.Changes, api.PlannedChange{Round: len(p.rounds) + 1, Area: item.Area, Name: item.Name, From: item.Found, To: item.Wanted})
	}
	if len(later) > 0 && len(p.blind) == 0 { // for the settings after the update
		p.Reboots++
	}
	p.LosesData = len(p.Loses) > 0 || slices.Contains(p.blind, api.AreaRAID)
	p.Refusal = cmp.Or(p.refuseProblems(problems), p.refuseRestart(), refuseKept(f.Host, p.Loses))
	if p.inspectsByAgent() {
		p.Reboots++
	}
	p.Refusal = cmp.Or(p.Refusal, p.refuseOthersChanges())
	// A volume's or a drive's health can change without changing what was agreed to.
	sum := sha256.Sum256(record.JSON([]string{f.Host.UID, f.Conform.Profile.Digest, record.JSONText(p.Changes), lossesText(p.Loses)}))
	p.ID = hex.EncodeToString(sum[:12])
	return p
}

func (f Facts) inService() bool { return f.Host.Life.State == api.StateProvisioned }

// sortItems fills in what is left as it is. It returns the items that refuse the conform, and those that cannot be judged yet.
func (p *Plan) sortItems() (problems, later []api.DriftItem) {
	f := p.facts
	leave := func(item api.DriftItem, why string) {
		item.Problem = cmp.Or(item.Problem, why)
		p.Left = append(p.Left, item)
	}
	for _, item := range f.Drift.Items {
		switch {
		case item.Area == api.AreaContents:
			leave(item, "a conform cannot change what the machine contains")
		case item.Area == api.AreaRAID && f.inService():
			leave(item, "a provisioned host takes no change that loses data")
		case item.Problem == "":
		case item.Unknown && needsPower(f.Reading, item.Area) && f.Power != api.PowerOn:
			p.blind, later = append(p.blind, item.Area), append(later, item)
		case item.Area == api.AreaFirmware && f.hasNoFile(item.Name):
			leave(item, "")
		case f.Conform.Request.FirmwareFirst && p.mayBeRenamed(item):
			later = append(later, item)
		default:
			problems = append(problems, item)
		}
	}
	return problems, later
}

func needsPower(r *record.Reading, area api.Area) bool {
	return r.Unread[area] != nil && r.Unread[area].Code == api.CodeNeedsPower
}

// hasNoFile reports whether the machine has the component, and the profile only wants to hear of another version.
func (f Facts) hasNoFile(component string) bool {
	_, exists := versionOf(f.Reading, component)
	return exists && slices.ContainsFunc(f.Conform.Profile.Spec.Firmware, func(file api.FirmwareFile) bool { return file.Component == component && file.URL == "" })
}

// mayBeRenamed reports whether the plan updates the BIOS, which could end the item's problem.
func (p *Plan) mayBeRenamed(item api.DriftItem) bool {
	return item.Area == api.AreaBIOS && !item.Unknown &&
		slices.ContainsFunc(p.facts.Drift.Flashes, func(file api.FirmwareFile) bool { return file.Component == api.ComponentBIOS })
}

func (p *Plan) refuseProblems(problems []api.DriftItem) *api.Error {
	if len(problems) == 0 {
		return nil
	}
	var lines []string
	for _, item := range problems {
		what := string(item.Area)
		if item.Name != what { // an area that was not read has no other name
			what += " " + item.Name
		}
		lines = append(lines, what+": "+item.Problem)
	}
	err := api.Errorf(api.CodeInvalid, "the machine cannot be made as profile %q declares: %s", p.Profile, someOf(lines, "; "))
	if p.facts.Conform.OneOff {
		err.Message = "the machine cannot be made as the steps ask: " + someOf(lines, "; ")
	} else if slices.ContainsFunc(problems, p.mayBeRenamed) {
		err.Message += "; if the new BIOS brings that, --firmware-first checks the settings after the update"
	}
	err.FromBMC = slices.ContainsFunc(problems, func(item api.DriftItem) bool { return item.Unknown })
	return err
}

func (p *Plan) refuseRestart() *api.Error {
	if p.Reboots == 0 {
		return nil
	}
	return CheckRestart(p.facts.Host, p.facts.Conform)
}

// refuseOthersChanges keeps a restart from making what someone else has staged. A staged setting that the profile asks for is no surprise.
func (p *Plan) refuseOthersChanges() *api.Error {
	f := p.facts
	var staged []string
	for _, a := range f.Reading.BIOS {
		if a.Pending != nil && p.Reboots > 0 && !f.Drift.Wants(a.Name, *a.Pending) {
			staged = append(staged, a.Name)
		}
	}
	if f.StagedVolumes && (p.Reboots > 0 || p.LosesData) {
		staged = append(staged, "the RAID volumes")
	}
	if len(staged) == 0 {
		return nil
	}
	return api.Errorf(api.CodeWrongState, "someone else has staged a change of %.1024s; reboot the host to make that, or take it back on the BMC", someOf(staged, ", "))
}

// CheckRestart says why a conform may not start the machine, if it may not.
func CheckRestart(h *record.Host, c *record.Conform) *api.Error {
	switch inService, can := h.Life.State == api.StateProvisioned, h.Link.Capabilities; {
	case !can.Power:
		return api.Errorf(api.CodeUnsupported, "the changes need a restart, and the host's driver cannot switch its power")
	case inService && !c.Request.AllowReboot:
		return api.Errorf(api.CodeWrongState, "the changes need a restart, and the host is in service; --allow-reboot permits that")
	case inService && h.Life.NextBoot.Device != "":
		return api.Errorf(api.CodeWrongState, "the changes need a restart, which would boot the %s that boot-once has picked; reboot the host first", h.Life.NextBoot.Device)
	case !can.BootDevice && HasOldOS(h):
		return ErrOldOS
	}
	return nil
}

// ErrOldOS refuses a start that hostd could not keep from booting a dirty disk.
var ErrOldOS = api.Errorf(api.CodeUnsupported, "the changes need a restart, which would boot what is on the host's dirty disks, "+
	"since its BMC cannot be told to boot the firmware's set-up; clean the host first")

// HasOldOS reports whether the host is out of service, and is known to have something on its disks.
func HasOldOS(h *record.Host) bool {
	return h.Life.State != api.StateProvisioned && (h.Life.Disks == api.DisksDirty || h.Life.DisksAtBackup == api.DisksDirty)
}

// StartsInSetup reports whether a start of the machine is to end in the firmware's set-up, because a disk might boot.
func StartsInSetup(h *record.Host, c *record.Conform) bool {
	mightBoot := !h.Life.WipedTo(api.CleanMetadata) || slices.ContainsFunc(c.Round, func(change record.Change) bool { return change.Area == api.AreaRAID })
	return h.Life.State != api.StateProvisioned && h.Link.Capabilities.BootDevice && mightBoot
}

// inspectsByAgent reports whether the conform ends with a boot of the agent, as the lifecycle has it.
func (p *Plan) inspectsByAgent() bool {
	h := p.facts.Host
	changes := slices.ContainsFunc(p.rounds, func(r round) bool { return len(r.changes) > 0 })
	return changes && (p.Reboots > 0 || len(p.Loses) > 0) && h.Life.State == api.StateAvailable && h.Spec.Inspect == api.InspectAgent
}

// someOf joins a list for a message, up to a length that stays readable.
func someOf(list []string, separator string) string {
	const most = 8
	if len(list) > most {
		list = append(slices.Clone(list[:most]), fmt.Sprintf("and %d more", len(list)-most))
	}
	return strings.Join(list, separator)
}
