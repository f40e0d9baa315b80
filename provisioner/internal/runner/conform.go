package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/images"
	"github.com/hostd-project/hostd/internal/base/backoff"
	"github.com/hostd-project/hostd/provisioner/internal/conform"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/disks"
	"github.com/hostd-project/hostd/provisioner/internal/drift"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
	"github.com/hostd-project/hostd/statemachine"
)

const (
	// showPatience is how long a change has to show once the BMC reports no work on it. A server can take ten minutes to start.
	showPatience = 20 * time.Minute
	// readPause is the longest pause between two readings, each of which can be a hundred requests.
	readPause = 30 * time.Second
	// shortestUpdate is less than any BMC takes to write its own firmware.
	shortestUpdate = time.Minute
	// powerWait is how long a person who asks for a plan waits for the power to be read.
	powerWait = 30 * time.Second
)

// PlanConform reads a host's BMC, and says what a request to conform it would do.
func (r *Runner) PlanConform(ctx context.Context, request rules.Request[api.Conform]) (api.ConformPlan, error) {
	s := r.DB.Snapshot()
	h, err := record.Hosts.Lookup(s.State, request.Target, request.UID)
	if err != nil {
		return api.ConformPlan{}, err
	}
	_, refusal := rules.AskHost(s.Begin(), request, (*rules.Tx).Conform)
	c, err := conform.New(s.State, h, "", request.Body)
	if err != nil {
		return api.ConformPlan{}, refusal
	}
	reading, err := r.Read(ctx, h, conform.ToRead(c.Profile.Spec)...)
	if err != nil {
		return api.ConformPlan{}, err
	}
	facts, err := r.conformFacts(ctx, h, c, reading)
	if err != nil {
		return api.ConformPlan{}, err
	}
	if w, ok := r.findWorker(h.UID); ok && refusal == nil { // the last poll can be a minute old
		limited, cancel := context.WithTimeout(ctx, powerWait)
		defer cancel()
		err := w.readNextStart(limited, &facts)
		if errors.Is(err, context.DeadlineExceeded) { // the call never got its turn
			err = api.Errorf(api.CodeTimeout, "the power was not read within %s, since hostd has other work on the BMC; try again", powerWait)
		}
		if err != nil {
			return api.ConformPlan{}, err
		}
	}
	plan := conform.Make(facts).ConformPlan
	if plan.Refusal != nil {
		plan.Refusal.Message = h.FillName(plan.Refusal.Message)
	}
	plan.Refusal = cmp.Or(api.AsError(refusal), plan.Refusal)
	return plan, nil
}

// readNextStart fills in whether the machine is on, and whether its next start would change volumes.
func (w *worker) readNextStart(ctx context.Context, f *conform.Facts) (err error) {
	if f.Power = api.PowerUnknown; !f.Host.Link.Capabilities.Power {
		return nil
	}
	if f.Power, err = w.conn.Power(ctx); err == nil {
		f.StagedVolumes, err = w.conn.HasStagedVolumes(ctx)
	}
	return err
}

func (r *Runner) conformFacts(ctx context.Context, h *record.Host, c *record.Conform, reading *record.Reading) (conform.Facts, error) {
	inventory, err := database.Read[*api.Inventory](ctx, r.DB, record.InventoryKey(h.UID))
	return conform.Facts{Host: h, Conform: c, Reading: reading, Drift: conform.Compare(r.DB.State(), h, c, reading, inventory), Power: h.Life.Power}, err
}

// checkQuiet waits until no update runs, whoever started it, and makes sure that the BMC is still in front of the host's machine.
func (a *attempt) checkQuiet(ctx context.Context) error {
	if err := a.conn.AwaitFlash(ctx, a.host.Life.Unsettled.Flashing); err != nil {
		return err
	}
	_, err := a.conn.Identify(ctx)
	return err
}

// quietFirst asks the BMC right before a conform, or a delete after one, stops the machine. That may have restarted by itself into a staged update.
func quietFirst(stop func(*attempt, context.Context) error) func(*attempt, context.Context) error {
	return func(a *attempt, ctx context.Context) error {
		if a.host.Life.InRounds() || a.host.Life.Unsettled.Staged {
			if err := a.checkQuiet(ctx); err != nil {
				return err
			}
		}
		return stop(a, ctx)
	}
}

func (a *attempt) planChanges(ctx context.Context) (err error) {
	if err := a.checkQuiet(ctx); err != nil {
		return err
	}
	c := a.host.Conform
	reading, err := a.conn.Read(ctx, conform.ToRead(c.Profile.Spec)...)
	if err != nil {
		return err
	}
	facts, err := a.conformFacts(ctx, a.host, c, reading)
	if err != nil {
		return err
	}
	if err := a.readNextStart(ctx, &facts); err != nil {
		return err
	}
	a.result.Power = facts.Power
	a.finding = compared(c, reading, facts.Drift).And(rules.Booting(c.Profile.Spec, reading))
	next, upkeep, err := conform.Make(facts).NextWithUpkeep()
	if err == nil {
		a.finding, a.result.Round = a.finding.And(rules.Conformed(next.Conform, next.Notes...)).And(rules.Upkept(upkeep)), next.Round
	}
	a.finding = a.finding.And(listed(a.host, reading, next.Round.Planned))
	return err
}

// compared is the finding of a plan's reading. A one-off profile is not the host's, so it gives no verdict.
func compared(c *record.Conform, reading *record.Reading, result drift.Result) rules.Finding {
	if c.OneOff {
		return noted(c, reading)
	}
	return rules.Compared(&c.Profile, reading, result).And(noted(c, reading))
}

// noted is the finding of what a reading shows of a conform's work.
func noted(c *record.Conform, reading *record.Reading) rules.Finding {
	return func(_ *rules.Tx, h *record.Host) error {
		if conform.NoteReading(h, c, reading); c.OneOff {
			disks.Look(h, reading.Controllers) // as a verdict would
		}
		return nil
	}
}

// fetchFirmware verifies every file that the plan needs, so that a wrong one is found before anything changes.
func (a *attempt) fetchFirmware(ctx context.Context) error {
	c := record.Edit(a.host.Conform)
	spec, err := c.Spec(a.DB.Site.Key)
	if err != nil {
		return err
	}
	digests := map[string]string{}
	maps.Copy(digests, c.Digests)
	for _, file := range spec.Firmware {
		if !slices.Contains(c.Unverified, file.Component) {
			continue
		}
		lease, digest, err := a.fetchFile(ctx, c.Origin(file), nil)
		defer lease.Release()
		if err != nil {
			return fmt.Errorf("the firmware of %s: %w", file.Component, err)
		}
		digests[file.Component] = digest
	}
	c.Digests, c.Unverified = digests, nil
	a.finding = rules.Conformed(c)
	return nil
}

// prepareMachine picks the next boot before anything is staged, since a Dell takes no override after that.
func (a *attempt) prepareMachine(ctx context.Context) error {
	round := a.host.Life.Task.Conform.Round
	err := a.checkQuiet(ctx)
	if err == nil && round.OffFirst {
		err = a.conn.SetPower(ctx, api.PowerOff)
	}
	if err == nil && round.ToSetup {
		err = othersPending(a.bootToSetup(ctx))
	}
	return err
}

// bootToSetup names no boot mode, which could undo the one that is staged.
func (a *attempt) bootToSetup(ctx context.Context) error {
	err := a.setBoot(ctx, drivers.Boot{Device: drivers.DeviceSetup})
	switch {
	case !api.HasCode(err, api.CodeUnsupported) && !api.HasCode(err, api.CodeBMCRefused):
		return err
	case conform.HasOldOS(a.host):
		return conform.ErrOldOS
	}
	return nil
}

// othersPending ends a conform that is in the way of someone else's staged job. Waiting is of no use, since nothing would start the machine.
func othersPending(err error) error {
	if api.HasCode(err, api.CodeSettingsPending) {
		final := *api.AsError(err) // the driver's words say what is staged, and what to do about it
		final.Code = api.CodeWrongState
		return &final
	}
	return err
}

// handOver gives the BMC the round's next change.
func (a *attempt) handOver(ctx context.Context) error {
	if a.host.Life.Task.Attempts == 0 {
		defer func() { a.handedAt.Store(new(time.Now())) }()
	}
	c := record.Edit(a.host.Conform)
	spec, err := c.Spec(a.DB.Site.Key)
	if err != nil {
		return err
	}
	if _, err = a.conn.Identify(ctx); err != nil {
		return err
	}
	var accepted drivers.Change
	if change := c.Round[c.Next]; change.Area == api.AreaFirmware {
		accepted, err = a.flash(ctx, spec, change)
	} else if err = a.checkVolumes(ctx, change); err == nil {
		accepted, err = a.conn.Change(ctx, change, spec.BIOSPassword)
	}
	switch {
	case err == nil:
		c.Round = slices.Clone(c.Round)
		c.Round[c.Next].Accepted = &accepted
	case api.HasCode(err, api.CodeNeedsPower) && !c.NeedsPower: // the round ends here, with a start
		c.Round, c.Handed, c.NeedsPower, err = c.Round[:c.Next], c.Next, true, nil
	case api.HasCode(err, api.CodeSettingsPending) && a.host.Life.Task.Attempts == 0: // what is staged there is not hostd's to take back
		c.Round, c.Handed = c.Round[:c.Next], c.Next
	default:
		return othersPending(err)
	}
	a.finding = rules.Conformed(c)
	return othersPending(err)
}

// checkVolumes makes sure that a round destroys only what it was planned to. So its first change of volumes takes back any that someone else has staged.
func (a *attempt) checkVolumes(ctx context.Context, change record.Change) error {
	c := a.host.Conform
	if slices.IndexFunc(c.Round, func(change record.Change) bool { return change.Area == api.AreaRAID }) == c.Next {
		if err := a.conn.Discard(ctx, drivers.Change{Area: api.AreaRAID}); err != nil {
			return err
		}
	}
	return a.checkDrives(ctx, change)
}

// checkDrives makes sure that a change's drives are still the ones that it was planned for.
func (a *attempt) checkDrives(ctx context.Context, change record.Change) error {
	if len(change.Drives) == 0 {
		return nil
	}
	reading, err := a.conn.Read(ctx, api.AreaRAID)
	switch {
	case err != nil:
		return err
	case reading.Unread[api.AreaRAID] != nil:
		return reading.Unread[api.AreaRAID]
	}
	return conform.CheckDrives(change, reading.Controllers)
}

func (a *attempt) flash(ctx context.Context, spec api.ProfileSpec, change record.Change) (drivers.Change, error) {
	contents, err := a.openHeld(ctx, a.uid, heldFile{a.host.Conform.ID, change.Component})
	if err != nil {
		return drivers.Change{}, err
	}
	defer contents.Close()
	a.flashed.Store(true)
	name := conform.FileName(spec, change.Component)
	return a.conn.Flash(ctx, change, drivers.FirmwareFile{
		Component: change.Component, Name: name, URL: a.Boots.FirmwareURL(a.host, change.Component, name), Contents: contents.SectionReader,
	})
}

// FirmwareFile opens the file of the update in a URL. The caller closes it.
func (r *Runner) FirmwareFile(ctx context.Context, name, secret string) (*images.Contents, error) {
	h, component, err := r.Boots.Flashed(name, secret)
	if err != nil {
		return nil, err
	}
	return r.openHeld(ctx, h.UID, heldFile{h.Conform.ID, component})
}

// awaitChange waits until the BMC has made the change that it was last given, or has staged it.
func (a *attempt) awaitChange(ctx context.Context) error {
	c := record.Edit(a.host.Conform)
	restart := c.Next == len(c.Round) // the change was turned down, because the machine is off
	if c.Next < len(c.Round) {
		change := c.Round[c.Next]
		err := backoff.Until(ctx, firstPause, longestPause, func() (bool, error) {
			state, err := a.conn.Progress(ctx, change)
			restart = restart || change.Accepted.Restart || state == drivers.ChangeStaged
			return state != drivers.ChangeRunning, err
		})
		switch {
		case err == nil:
			c.Next++
		case change.Area == api.AreaFirmware && api.HasCode(err, api.CodeChangeFailed) && !a.flashed.Load():
			// The BMC may have been downloading the file when hostd stopped, so it is handed over again.
		default:
			return err
		}
	}
	if refusal := conform.CheckRestart(a.host, c); restart && refusal != nil {
		return refusal
	}
	a.finding, a.result.Round = rules.Conformed(c), statemachine.Round{Next: conform.NextArea(c), Restart: restart}
	return nil
}

// startMachine only ever switches the power on, since the machine may begin an update at once. A provisioned host boots as it always does.
func (a *attempt) startMachine(ctx context.Context) error {
	if _, err := a.conn.Identify(ctx); err != nil {
		return err
	}
	power, err := a.conn.Power(ctx)
	if err != nil || power == api.PowerOn {
		return err
	}
	for _, change := range a.host.Conform.Round {
		if change.Accepted != nil && change.Accepted.Restart { // it names its drives by their bays, and one may have been swapped since
			if err := a.checkDrives(ctx, change); err != nil {
				return err
			}
		}
	}
	// Some BMCs forget an override within a minute. One that takes none now has kept the one from before the changes.
	if conform.StartsInSetup(a.host, a.host.Conform) {
		if err := a.bootToSetup(ctx); err != nil && !api.HasCode(err, api.CodeSettingsPending) {
			return err
		}
	}
	return a.conn.SetPower(ctx, api.PowerOn)
}

// readBack waits until the BMC has finished with the round's changes, and each has shown or never will. The next plan judges the result.
func (a *attempt) readBack(ctx context.Context) error {
	c, started := a.host.Conform, a.host.Life.Task.Conform.Round.Restart
	busyAt := database.Now()
	return backoff.Until(ctx, firstPause, readPause, func() (bool, error) {
		state, err := a.conn.Progress(ctx, c.Round...)
		if err != nil || state == drivers.ChangeRunning {
			busyAt = database.Now()
			return false, err
		}
		awaited := api.Errorf(api.CodeChangeFailed, "the BMC accepted the changes, and still has them staged although the machine has started")
		if state == drivers.ChangeOver {
			reading, err := a.conn.Read(ctx, conform.ToReadBack(c, started)...)
			if err != nil {
				return false, err
			}
			if awaited = conform.Awaited(c, reading, started); awaited == nil {
				a.finding = rules.Booting(c.Profile.Spec, reading)
				return true, a.conn.AwaitFlash(ctx, a.host.Life.Unsettled.Flashing)
			}
		}
		if a.DB.Since(busyAt) > showPatience {
			return false, awaited
		}
		return false, nil
	})
}

// settle waits for any update to end, and takes back what the conform may have staged.
func (a *attempt) settle(ctx context.Context) error {
	c, handedAt := a.host.Conform, a.handedAt.Swap(nil)
	if err := a.conn.AwaitRestart(ctx, a.host, handedAt != nil && time.Since(*handedAt) < shortestUpdate); err != nil {
		return err
	}
	if err := a.checkQuiet(ctx); err != nil {
		return err
	}
	spec, err := c.Spec(a.DB.Site.Key)
	if err != nil {
		return err
	}
	a.finding = a.finishedFlashes(ctx)
	for _, change := range conform.ToDiscard(c) {
		if change.Area == api.AreaBIOS {
			change.BIOSPassword = spec.BIOSPassword
		}
		if err := a.conn.Discard(ctx, change); err != nil {
			return err
		}
	}
	// A change that could no longer be taken back may have been to how the machine boots. A delete need not wait to find out.
	if slices.Contains(drift.Areas(c.Profile.Spec), api.AreaSecureBoot) && !a.host.Life.Deleting() {
		reading, err := a.conn.Read(ctx, api.AreaBIOS, api.AreaSecureBoot)
		if err != nil {
			return err
		}
		a.finding = a.finding.And(rules.Booting(c.Profile.Spec, reading))
	}
	return a.conn.AwaitFlash(ctx, a.host.Life.Unsettled.Flashing) // a staged update can have begun meanwhile
}

// finishedFlashes is the finding of the updates that a one-off conform made in the round that ended it, so that the next does not repeat them.
// It is nil where a new version may not be the file's: a failed update can bring a fallback, and a BMC that was out of reach may have been mended by hand.
func (a *attempt) finishedFlashes(ctx context.Context) rules.Finding {
	c, life := record.Edit(a.host.Conform), a.host.Life
	if !c.OneOff || c.Restored || life.Deleting() || life.Task.Verb != api.VerbConform || life.Unsettled.Tries > 0 {
		return nil
	}
	c.Round = slices.DeleteFunc(slices.Clone(c.Round), func(change record.Change) bool {
		if change.Area != api.AreaFirmware || change.Accepted == nil {
			return true
		}
		_, err := a.conn.Progress(ctx, change)
		return err != nil
	})
	if len(c.Round) == 0 {
		return nil
	}
	reading, err := a.conn.Read(ctx, api.AreaFirmware)
	if err != nil {
		return nil
	}
	return noted(c, reading)
}
