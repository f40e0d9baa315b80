package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// dellSecureBoot is the BIOS attribute in which iDRAC stages Secure Boot.
const dellSecureBoot = "SecureBoot"

type secureBootResource struct {
	SecureBootEnable, SecureBootCurrentBoot toggle
	SecureBootMode                          schemas.SecureBootModeType
}

// SecureBoot reads what the last boot did, and what the next will do.
func (h *handle) SecureBoot(ctx context.Context) (state api.SecureBoot, err error) {
	err = h.callOnSystem(ctx, "read the state of Secure Boot", func(ctx context.Context, sys system) (err error) {
		state, err = h.readSecureBoot(ctx, sys)
		return err
	})
	return state, err
}

func (h *handle) readSecureBoot(ctx context.Context, sys system) (state api.SecureBoot, err error) {
	var r secureBootResource
	if sys.SecureBoot.Path != "" {
		r, err = get[secureBootResource](ctx, h, sys.SecureBoot.Path)
	}
	last, next := r.SecureBootCurrentBoot.on, r.SecureBootEnable.on
	switch {
	case err != nil && !absent(err):
		return state, err
	case last == nil && next == nil:
		return state, failf(api.CodeUnsupported, "the BMC does not show Secure Boot")
	}
	state = api.SecureBoot{
		Enabled: *cmp.Or(last, next), NextBoot: *cmp.Or(next, last),
		SetupMode: r.SecureBootMode == schemas.SetupModeSecureBootModeType || r.SecureBootMode == schemas.AuditModeSecureBootModeType,
	}
	v, err := h.vendor(ctx)
	if err != nil || v.maker != makerDell {
		return state, err
	}
	// iDRAC's SecureBootEnable keeps its old value until the job has run.
	b, err := h.readBIOS(ctx, sys)
	if staged, ok := b.pending()[dellSecureBoot]; ok {
		state.NextBoot = staged == "Enabled"
	}
	if declined(err) {
		err = nil
	}
	return state, err
}

// SetSecureBoot stages Secure Boot for the next start. On iDRAC it joins the job that SetBIOS has made.
func (h *handle) SetSecureBoot(ctx context.Context, on bool) (drivers.Change, error) {
	c := drivers.Change{Area: api.AreaSecureBoot}
	err := h.callOnSystem(ctx, "turn Secure Boot "+onOff[on], func(ctx context.Context, sys system) error {
		now, err := h.readSecureBoot(ctx, sys)
		switch {
		case err != nil:
			return err
		case on && now.SetupMode:
			// Enrolling keys would replace any that the owner has put there, so it is left to the owner.
			return failf(api.CodeBMCRefused, "the firmware is in setup mode, where it enforces nothing; enrol a platform key, or restore the default keys, at the BMC")
		case now.Enabled == on:
			return h.unstageSecureBoot(ctx, c)
		}
		c.ID, err = h.stageSecureBoot(ctx, sys, now, on)
		c.Restart = err == nil
		return err
	})
	return c, err
}

var onOff = map[bool]string{true: "on", false: "off"}

func onlySecureBoot(staged map[string]string) bool {
	return len(staged) == 1 && staged[dellSecureBoot] != ""
}

// stageSecureBoot returns the id of the change.
func (h *handle) stageSecureBoot(ctx context.Context, sys system, now api.SecureBoot, on bool) (string, error) {
	v, err := h.vendor(ctx)
	if err != nil {
		return "", err
	}
	j, err := h.biosJob(ctx, v)
	if err != nil {
		return "", err
	}
	jobless := v.maker == makerDell && j.id == ""
	if v.maker == makerDell { // SetBIOS leaves both values and a job, so one without the other is someone else's
		b, err := h.readBIOS(ctx, sys)
		staged := b.pending()
		switch {
		case err != nil && !declined(err):
			return "", err
		case jobless && !onlySecureBoot(staged) && len(staged) > 0:
			return "", stagedByOthers(staged)
		case !jobless && len(staged) == 0 && err == nil:
			return "", jobInTheWay(j)
		}
	}
	write := h.secureBootChange(ctx, sys, on)
	if now.NextBoot == on && !jobless {
		write.write = func() (reply, error) { return reply{}, nil }
	}
	if staged := write.shows; v.maker == makerDell {
		write.shows = func(accepted bool) (done bool, err error) {
			if done, err = staged(accepted); done {
				j, err = h.biosJob(ctx, v)
			}
			return done && j.isScheduled(), err
		}
	}
	switch err := h.apply(ctx, write); {
	case pending(err) && j.state() == "Running":
		return "", jobInTheWay(j)
	case pending(err):
		return "", heldByJob(err)
	case err != nil:
		return "", err
	}
	return cmp.Or(j.id, onOff[on]), nil
}

func (h *handle) secureBootChange(ctx context.Context, sys system, on bool) change {
	const presenceID = "PhysicalPresenceError"
	patch := func() (reply, error) {
		rep, err := h.patch(ctx, sys.SecureBoot.Path, struct{ SecureBootEnable bool }{on})
		if f := newRefusal(&http.Response{StatusCode: rep.status}, rep.body); err == nil && f.hasID(presenceID) { // Lenovo refuses with a 200
			f.what = "the BMC wants physical presence; assert it at the machine, or allow remote physical presence in the BIOS"
			return rep, f
		}
		return rep, err
	}
	return change{
		awaited: "Secure Boot as " + onOff[on] + " for the next boot",
		write: func() (reply, error) {
			rep, refused := patch()
			if refused == nil || !classify(refused).hasID(presenceID) {
				return rep, refused
			}
			if _, err := h.patch(ctx, sys.path, json.RawMessage(`{"Oem":{"Lenovo":{"TPMSettings":{"AssertRPP":true}}}}`)); err != nil {
				return rep, moreRelevant(refused, err)
			}
			return patch()
		},
		shows: func(bool) (bool, error) {
			_, now, err := h.rereadSecureBoot(ctx)
			return err == nil && now.NextBoot == on, err
		},
	}
}

func (h *handle) rereadSecureBoot(ctx context.Context) (system, api.SecureBoot, error) {
	sys, err := h.system(ctx)
	if err != nil {
		return sys, api.SecureBoot{}, err
	}
	now, err := h.readSecureBoot(ctx, sys)
	return sys, now, err
}

func (h *handle) followSecureBoot(ctx context.Context, c drivers.Change) (drivers.ChangeState, error) {
	if c.ID == "" || dellJobID.MatchString(c.ID) {
		return h.followJob(ctx, c)
	}
	_, now, err := h.rereadSecureBoot(ctx)
	switch {
	case err != nil:
		return "", err
	case now.NextBoot != now.Enabled && c.ID == onOff[now.NextBoot]:
		return drivers.ChangeStaged, nil
	}
	return drivers.ChangeOver, nil
}

func (h *handle) discardSecureBoot(ctx context.Context, c drivers.Change) error {
	if c.ID != "" {
		// Once the change is over, what is staged is someone else's.
		if state, err := h.followSecureBoot(ctx, c); state == drivers.ChangeOver {
			return nil
		} else if err != nil {
			return err
		}
	}
	if err := h.unstageSecureBoot(ctx, c); err == nil || classify(err).code != api.CodeUnsupported {
		return err
	}
	return nil
}

// unstageSecureBoot has the next boot do as the last did. It leaves BIOS settings staged.
func (h *handle) unstageSecureBoot(ctx context.Context, c drivers.Change) error {
	sys, now, err := h.rereadSecureBoot(ctx)
	if err != nil || now.NextBoot == now.Enabled {
		return err
	}
	v, err := h.vendor(ctx)
	if err != nil {
		return err
	}
	if v.maker == makerDell {
		b, err := h.readBIOS(ctx, sys)
		if err != nil && !declined(err) {
			return err
		}
		if onlySecureBoot(b.pending()) { // the job is for nothing else
			return h.discardBIOS(ctx, c)
		}
	}
	err = h.apply(ctx, h.secureBootChange(ctx, sys, now.Enabled))
	if pending(err) {
		return &failure{code: api.CodeBMCBusy, what: "the BMC's BIOS job takes no more changes", quote: classify(err).quote}
	}
	return err
}
