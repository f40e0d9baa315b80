package conform

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/statemachine"
)

// maxTries is how often a setting is handed over, since others can lock it or undo it.
const maxTries = 3

// Step is what a conform does with a plan.
type Step struct {
	// Conform is the record to store, and Round is for the lifecycle.
	Conform *record.Conform
	Round   statemachine.Round
	// Notes are for the host's events.
	Notes []string
}

// Next takes the plan's first round, unless the plan is refused or the last round came to nothing.
func (p *Plan) Next() (Step, error) {
	f := p.facts
	if err := cmp.Or(p.Refusal, p.checkConsent(), checkProgress(f.Conform, f.Reading)); err != nil {
		return Step{}, err
	}
	c := record.Edit(f.Conform)
	next := Step{Conform: c}
	if c.Round, c.Next, c.Handed = nil, 0, 0; !c.Checked && len(p.blind) == 0 {
		c.Checked, c.MayLose = true, p.Loses
	}
	noteCleared(c, f.Reading)
	c.Unverified = nil
	for _, file := range f.Drift.Flashes {
		if c.Digests[file.Component] == "" {
			c.Unverified = append(c.Unverified, file.Component)
		}
	}
	switch {
	case len(p.rounds) == 0:
		for _, item := range p.Left {
			if !item.Unknown { // its problem is in the BMC's words, which a tenant may not see
				next.Notes = append(next.Notes, fmt.Sprintf("left %s %s as %s, and not %s: %s", item.Area, item.Name, item.Found, item.Wanted, item.Problem))
			}
		}
		return next, nil
	case len(c.Unverified) > 0:
		next.Round = statemachine.Round{Planned: true, Fetch: true}
		return next, nil
	}

	r := p.rounds[0]
	c.Round = r.changes
	lines := slices.DeleteFunc(slices.Clone(p.Changes), func(line api.PlannedChange) bool { return line.Round != 1 })
	if err := count(c, lines); err != nil {
		return Step{}, err
	}
	for _, line := range lines {
		next.Notes = append(next.Notes, "changing "+lineText(line))
	}
	next.Round = statemachine.Round{Planned: true, Next: NextArea(c), Restart: r.restart, ToSetup: r.restart && StartsInSetup(f.Host, c)}
	// Some BMCs take no change from a machine that sits in its set-up, and an agent that loses its boot restarts the machine.
	next.Round.OffFirst = !f.inService() && f.Power != api.PowerOff && !r.needsPower && !c.NeedsPower && (r.restart || f.Host.Life.Boot.On)
	return next, nil
}

// NextArea is that of the round's next change, or "" if there is none.
func NextArea(c *record.Conform) api.Area {
	if c.Next >= len(c.Round) {
		return ""
	}
	return c.Round[c.Next].Area
}

// allowance returns the key under which a change's tries are counted, and how many it gets.
func allowance(line api.PlannedChange) (key string, tries int) {
	switch name := string(line.Area) + " " + line.Name; {
	case line.Area == api.AreaFirmware:
		return name, 1
	case line.Area != api.AreaRAID:
		return name, maxTries
	case line.From == none: // the first call for a new volume may only clear the way
		return lineText(line), 2
	}
	return lineText(line), 1
}

// count notes a round's changes in c, and fails if one has been tried too often.
func count(c *record.Conform, lines []api.PlannedChange) error {
	before := c.Tried
	c.Tried = map[string]int{}
	maps.Copy(c.Tried, before)
	if len(lines) == 0 {
		if c.Tried["start"]++; c.Tried["start"] > maxTries {
			return api.Errorf(api.CodeChangeFailed, "the machine has been started %d times, and does not stay on", maxTries)
		}
	}
	for _, line := range lines {
		key, most := allowance(line)
		if c.NeedsPower { // a round was cut short
			most++
		}
		if c.Tried[key] = before[key] + 1; c.Tried[key] > most {
			return api.Errorf(api.CodeChangeFailed, "the BMC accepted the change of %.512s, and it was not made or did not last", lineText(line))
		}
	}
	return nil
}

// outcome is what a reading shows of one line of a round.
type outcome struct {
	line api.PlannedChange
	made bool
	// coming is set if it is not made, and the BMC has not shown that it never will be.
	coming bool
}

func outcomes(c *record.Conform, r *record.Reading) (all []outcome) {
	for _, change := range c.Round {
		for _, line := range describe(0, change, r) {
			o := outcome{line: line, made: line.From == line.To}
			switch change.Area {
			case api.AreaFirmware:
				running, _ := versionOf(r, change.Component)
				o.made, o.coming = change.ShownBy(running), true
			case api.AreaBIOS:
				pending := attribute(r, line.Name).Pending != nil
				o.made, o.coming = o.made && !pending, pending
			case api.AreaSecureBoot:
				o.coming = r.SecureBoot != nil && r.SecureBoot.NextBoot == change.SecureBoot
			default:
				o.made, o.coming = volumesChanged(change, r.Controllers), change.Accepted == nil || change.Accepted.ID == ""
			}
			if r.Unread[change.Area] != nil {
				o.made, o.coming = false, true
			}
			o.coming = o.coming && !o.made
			all = append(all, o)
		}
	}
	return all
}

func volumesChanged(change record.Change, controllers []api.Controller) bool {
	i := slices.IndexFunc(controllers, func(c api.Controller) bool { return c.ID == change.Controller })
	switch {
	case i < 0:
		return false
	case change.Delete != nil:
		return !slices.ContainsFunc(controllers[i].Volumes, change.Delete.Same)
	case change.Create != nil:
		alike := slices.DeleteFunc(slices.Clone(controllers[i].Volumes), func(v api.Volume) bool {
			return !slices.Equal(slices.Sorted(slices.Values(v.Drives)), slices.Sorted(slices.Values(change.Create.Drives)))
		})
		return len(alike) > change.Create.Beside
	}
	return slices.ContainsFunc(change.Drives, func(was api.Drive) bool {
		return slices.ContainsFunc(controllers[i].Drives, func(is api.Drive) bool { return is.ID == was.ID && driveState(is) != driveState(was) })
	})
}

func notMade(list []outcome) *api.Error {
	var texts []string
	for _, o := range list {
		texts = append(texts, lineText(o.line))
	}
	err := api.Errorf(api.CodeChangeFailed, "the BMC accepted these changes and did not make them: %.2048s", someOf(texts, "; "))
	if slices.ContainsFunc(list, func(o outcome) bool { return o.line.To == record.UnknownVersion }) {
		err.Message += "; if a file has the version that runs already, leave its component out"
	}
	return err
}

// checkProgress fails if the last round made none of its changes, since another would only repeat it.
func checkProgress(c *record.Conform, r *record.Reading) *api.Error {
	all := outcomes(c, r)
	worthAnother := func(o outcome) bool {
		key, tries := allowance(o.line)
		return o.made || (o.line.Area == api.AreaRAID && c.Tried[key] < tries)
	}
	if len(all) == 0 || slices.ContainsFunc(all, worthAnother) {
		return nil
	}
	return notMade(all)
}

// Awaited returns nil if nothing more can come of a round. Otherwise it is the error for when the wait is given up.
// started says that the round has started the machine, which some parts of a reading have to wait for.
func Awaited(c *record.Conform, r *record.Reading, started bool) *api.Error {
	if coming := slices.DeleteFunc(outcomes(c, r), func(o outcome) bool { return !o.coming }); len(coming) > 0 {
		return notMade(coming)
	}
	for _, area := range slices.Sorted(maps.Keys(r.Unread)) {
		if started && needsPower(r, area) {
			return r.Unread[area]
		}
	}
	return nil
}

// ToRead lists what a plan is made from. Any restart would apply the BIOS's staged settings, so those are always read.
func ToRead(spec api.ProfileSpec) []api.Area {
	areas := drift.Areas(spec)
	if !slices.Contains(areas, api.AreaBIOS) {
		areas = append(areas, api.AreaBIOS)
	}
	return areas
}

// ToReadBack lists what has to be read to see what came of a round. One that only starts the machine is for all that is declared.
func ToReadBack(c *record.Conform, started bool) (areas []api.Area) {
	for _, area := range drift.Areas(c.Profile.Spec) {
		changed := slices.ContainsFunc(c.Round, func(change record.Change) bool { return change.Area == area })
		if changed || len(c.Round) == 0 || (started && area == api.AreaRAID) {
			areas = append(areas, area)
		}
	}
	return areas
}

// FollowSpec sets the host's boot mode and Secure Boot to the machine's, where the profile has a say in them.
// Otherwise the next network boot would get the wrong loader, or its boot override would change the mode back.
func FollowSpec(h *record.Host, spec api.ProfileSpec, r *record.Reading) {
	if r.SecureBoot != nil {
		h.Spec.SecureBoot = r.SecureBoot.Enabled && !r.SecureBoot.SetupMode
	}
	if _, mode := drift.BootMode(r.BIOS); mode != "" && slices.Contains(drift.Areas(spec), api.AreaSecureBoot) {
		h.Spec.BootMode = mode
	}
	if h.Spec.SecureBoot {
		h.Spec.BootMode = api.BootUEFI
	}
}

// ToDiscard lists what a conform may have staged, the latest first. A change that was never answered has no id, and so stands for its whole area.
func ToDiscard(c *record.Conform) (changes []drivers.Change) {
	for _, change := range slices.Backward(c.Round[:c.Handed]) {
		changes = append(changes, *cmp.Or(change.Accepted, &drivers.Change{Area: change.Area}))
	}
	if c.Restored {
		for _, area := range drift.Areas(c.Profile.Spec) {
			changes = append(changes, drivers.Change{Area: area})
		}
	}
	return changes
}

var oddCharacters = regexp.MustCompile(`[^\w.+-]`)

// FileName is the end of the name that a component's file has in its URL. Some BMCs tell its format by that.
func FileName(spec api.ProfileSpec, component string) string {
	const longest = 100
	i := slices.IndexFunc(spec.Firmware, func(file api.FirmwareFile) bool { return file.Component == component })
	name := oddCharacters.ReplaceAllString(path.Base(record.WithoutQuery(spec.Firmware[i].URL)), "_")
	return cmp.Or(strings.TrimLeft(name[max(0, len(name)-longest):], "."), "firmware")
}
