package redfish

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/redfish/internal/bios"
)

const (
	// iLO wants the hash of the BIOS's password in this header, and answers with this id if it is missing or wrong.
	tokenHeader     = "X-HPRESTFULAPI-AuthToken" //nolint:gosec // a header's name
	tokenRequiredID = "TokenRequired"
)

var isBIOSJob = ofKind("BIOSConfiguration")

// SetBIOS stages values for the next start. It refuses to do so beside what someone else has staged.
func (h *handle) SetBIOS(ctx context.Context, values map[string]string, password api.Secret) (drivers.Change, error) {
	c := drivers.Change{Area: api.AreaBIOS}
	h.keepBIOSPassword(password)
	err := h.callOnSystem(ctx, "change the BIOS settings", func(ctx context.Context, sys system) error {
		b, err := h.readBIOS(ctx, sys)
		if err != nil {
			return err
		}
		list, err := h.describeBIOS(ctx, sys, b)
		if err != nil {
			return err
		}
		w, err := bios.NewWrite(list, b.current.Attributes, values)
		if err != nil {
			return err
		}
		if err := stagedByOthers(b.values().InTheWay(w, values)); err != nil || len(w.All) == 0 {
			return err
		}
		c.ID, err = h.stageBIOS(ctx, b, w)
		c.Restart = err == nil // HPE's registry does not say so, and no BIOS changes while it runs
		return err
	})
	return c, err
}

const applyOrDiscard = "start the machine to apply that, or take it back at the BMC"

func stagedByOthers(pending map[string]string) error {
	if len(pending) == 0 {
		return nil
	}
	return failf(api.CodeSettingsPending, "someone else has staged a change of %s; %s", bios.List(slices.Sorted(maps.Keys(pending))), applyOrDiscard)
}

// stageBIOS returns the id of the change.
func (h *handle) stageBIOS(ctx context.Context, b biosState, w bios.Write) (string, error) {
	v, err := h.vendor(ctx)
	if err != nil {
		return "", err
	}
	j, err := h.biosJob(ctx, v)
	if err != nil {
		return "", err
	}
	missing := b.values().Unstaged(w.Free)
	if j.id != "" && len(missing) > 0 {
		return "", jobInTheWay(j)
	}
	repeated := len(missing) == 0 && (j.id != "" || v.maker != makerDell)

	var last reply
	err = h.apply(ctx, change{
		awaited: "the new values",
		write: func() (_ reply, err error) {
			if !repeated {
				bodies := slices.CompactFunc([]bios.Values{w.All, w.Free}, func(x, y bios.Values) bool { return len(x) == len(y) })
				last, err = firstAccepted(bodies, func(values bios.Values) (reply, error) { return h.patchBIOS(ctx, v, b, values) })
			}
			return last, err
		},
		shows: func(accepted bool) (bool, error) {
			if b.settingsPath == "" && accepted && !last.lost {
				return true, nil // there is nowhere to see them before the next start
			}
			now, err := h.rereadBIOS(ctx)
			if err != nil {
				return false, err
			}
			if missing = now.values().Unstaged(w.Free); len(missing) > 0 || v.maker != makerDell {
				return len(missing) == 0, nil
			}
			if id := jobOf(last); id != "" { // the list can hold hundreds
				j, err = h.readJob(ctx, id)
			} else {
				j, err = h.biosJob(ctx, v)
			}
			return j.isScheduled(), err
		},
	})
	id := w.ID(b.current.Settings.Time)
	if v.maker == makerDell {
		id = j.id
	}
	switch {
	case pending(err):
		return "", heldByJob(err)
	case ignored(err) && !last.lost && j.id == "" && ctx.Err() == nil:
		// The caller gets no change to discard, and a part of this one must not be left for the next start.
		if err := h.discardBIOS(ctx, drivers.Change{Area: api.AreaBIOS, ID: id}); err != nil {
			return "", err
		}
		if len(missing) == 0 {
			return "", failf(api.CodeChangeFailed, "the BMC accepted the values and made no job to apply them; update its firmware")
		}
		return "", failf(api.CodeChangeFailed, "the BMC accepted a change of %s and dropped it; another setting may lock it", bios.List(missing))
	case err != nil:
		return "", err
	}
	return id, nil
}

func (h *handle) rereadBIOS(ctx context.Context) (biosState, error) {
	sys, err := h.system(ctx)
	if err != nil {
		return biosState{}, err
	}
	return h.readBIOS(ctx, sys)
}

// biosJob returns iDRAC's unfinished BIOS job, of which there is at most one. Without one its id is empty.
func (h *handle) biosJob(ctx context.Context, v vendorInfo) (job, error) {
	if v.maker != makerDell {
		return job{}, nil
	}
	jobs, err := h.unfinishedJobs(ctx, isBIOSJob)
	if len(jobs) == 0 {
		return job{}, err
	}
	return jobs[0], err
}

// isScheduled is false while a start of the machine would still pass the job by.
func (j job) isScheduled() bool {
	return !slices.Contains([]string{"", "New", "Scheduling"}, j.state())
}

func jobInTheWay(j job) error {
	if j.state() == "Running" {
		return failf(api.CodeBMCBusy, "the BMC is running the BIOS job %s", tidy(j.id))
	}
	return failf(api.CodeSettingsPending, "someone else has staged the BIOS job %s; %s", tidy(j.id), applyOrDiscard)
}

// heldByJob explains a refusal for which pending holds.
func heldByJob(err error) error {
	return &failure{code: api.CodeSettingsPending, what: "the BMC holds another configuration job; " + applyOrDiscard, quote: classify(err).quote}
}

func (h *handle) patchBIOS(ctx context.Context, v vendorInfo, b biosState, values bios.Values) (reply, error) {
	type settingsTime struct{ ApplyTime schemas.SettingsApplyTime }
	body := struct {
		Attributes bios.Values
		ApplyTime  *settingsTime `json:"@Redfish.SettingsApplyTime,omitempty"`
	}{Attributes: values}
	if v.maker == makerDell { // iDRAC makes no job without it, and Lenovo refuses the very one that it lists
		body.ApplyTime = &settingsTime{schemas.OnResetSettingsApplyTime}
	}
	r := request{method: http.MethodPatch, link: b.settingsPath, body: body}
	if r.link == "" || v.maker == makerSupermicro {
		r.link = b.path
	}
	if token := h.biosToken(); token != "" && v.maker == makerHPE {
		r.header = map[string]string{tokenHeader: token}
	}
	rep, err := h.sendMatching(ctx, r.link, r)
	if err != nil && classify(err).hasID(tokenRequiredID) {
		err = failf(api.CodeBMCRefused, "the BIOS has a password, and it is missing or wrong; give it as the profile's biosPassword")
	}
	return rep, err
}

// keepBIOSPassword remembers it for the writes that follow, and to keep it out of errors.
func (h *handle) keepBIOSPassword(password api.Secret) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.biosLogin = nil
	if password != "" {
		h.biosLogin = []string{password.Reveal(), fmt.Sprintf("%X", sha256.Sum256([]byte(password.Reveal())))}
	}
}

func (h *handle) biosToken() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.biosLogin == nil {
		return ""
	}
	return h.biosLogin[1]
}
