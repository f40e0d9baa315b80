package conform

import (
	"maps"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
)

// round is the changes that are handed over together, and then read back. One with no changes only starts the machine.
type round struct {
	changes []record.Change
	restart bool
	// needsPower is set if the machine has to be on while the changes are handed over.
	needsPower bool
}

// arrange puts the changes in order, and in as few restarts as the BMC allows.
func (p *Plan) arrange() {
	f := p.facts
	on := f.Power == api.PowerOn
	add := func(r round) {
		if r.needsPower && !on {
			p.rounds, on = append(p.rounds, round{restart: true}), true
		}
		if len(r.changes) > 0 {
			p.rounds, on = append(p.rounds, r), on || r.restart
		}
	}
	// Nothing changes until every part of the profile is known to be possible.
	add(round{needsPower: len(p.blind) > 0 && !f.Conform.Checked})

	bmc, others := round{}, round{restart: true}
	for _, file := range f.Drift.Flashes {
		r := &others
		if file.Component == api.ComponentBMC {
			r = &bmc
		}
		from, _ := versionOf(f.Reading, file.Component)
		r.changes = append(r.changes, record.Change{Area: api.AreaFirmware, Component: file.Component, Version: file.Version, From: from})
	}
	add(bmc)
	add(others)

	settings := settingRounds(f)
	var atOnce []round
	for _, wanted := range f.Drift.RAID {
		if f.inService() {
			break
		}
		// Staged volumes join the rounds of the settings, unless the first of those has to start the machine for them.
		at := 0
		if wanted.Controller.NeedsPower && !on && len(settings) > 0 {
			at = 1
		}
		for i, changes := range volumeRounds(wanted) {
			if !wanted.Controller.Staged {
				atOnce = append(atOnce, round{changes: changes, needsPower: wanted.Controller.NeedsPower})
				continue
			}
			if at+i == len(settings) {
				settings = append(settings, round{restart: true})
			}
			r := &settings[at+i]
			r.changes, r.needsPower = append(r.changes, changes...), r.needsPower || wanted.Controller.NeedsPower
		}
	}
	for _, r := range slices.Concat(settings, atOnce) {
		add(r)
	}
	add(round{needsPower: len(p.blind) > 0})
}

// settingRounds has one round for the BIOS and Secure Boot, and a second for what the first unlocks.
func settingRounds(f Facts) (rounds []round) {
	bootModeName, bootMode := drift.BootMode(f.Reading.BIOS)
	_, changesMode := f.Drift.BIOS[bootModeName]
	secureBoot := f.Drift.SecureBoot

	first, second := map[string]string{}, map[string]string{}
	for name, value := range f.Drift.BIOS {
		// Secure Boot needs UEFI, so it goes off before legacy mode comes, and on after that has gone.
		if slices.Contains(f.Drift.Locked, name) || (name == bootModeName && secureBoot != nil && !*secureBoot) {
			second[name] = value
		} else {
			first[name] = value
		}
	}
	secureBootLater := changesMode && bootMode == api.BootLegacy && secureBoot != nil && *secureBoot
	if len(first) == 0 && (secureBoot == nil || secureBootLater) { // what is locked can only wait for another of its kind
		first, second = second, nil
	}
	for i, values := range []map[string]string{first, second} {
		r := round{restart: true}
		if len(values) > 0 {
			r.changes = append(r.changes, record.Change{Area: api.AreaBIOS, BIOS: maps.Clone(values)})
		}
		if secureBoot != nil && secureBootLater == (i == 1) { // after the BIOS, or a Dell refuses that
			r.changes = append(r.changes, record.Change{Area: api.AreaSecureBoot, SecureBoot: *secureBoot})
		}
		if len(r.changes) > 0 {
			rounds = append(rounds, r)
		}
	}
	return rounds
}

// volumeRounds has the changes of one controller. Volumes are made only of drives that have been read back as free.
func volumeRounds(wanted drift.RAIDChange) (rounds [][]record.Change) {
	c := wanted.Controller
	change := func(drives []string) record.Change {
		members := slices.DeleteFunc(slices.Clone(c.Drives), func(d api.Drive) bool { return !slices.Contains(drives, d.ID) })
		return record.Change{Area: api.AreaRAID, Controller: c.ID, Drives: members}
	}
	var clearing, making []record.Change
	for _, volume := range wanted.Delete {
		next := change(nil)
		next.Delete = &volume
		clearing = append(clearing, next)
	}
	if len(wanted.Prepare) > 0 {
		var ids []string
		for _, drive := range wanted.Prepare {
			ids = append(ids, drive.ID)
		}
		next := change(ids)
		next.Prepare = ids
		clearing = append(clearing, next)
	}
	for _, volume := range wanted.Create {
		next := change(volume.Drives)
		next.Create = &volume
		making = append(making, next)
	}
	if c.OneAtATime && c.Staged {
		return slices.Collect(slices.Chunk(slices.Concat(clearing, making), 1))
	}
	return slices.DeleteFunc([][]record.Change{clearing, making}, func(changes []record.Change) bool { return len(changes) == 0 })
}
