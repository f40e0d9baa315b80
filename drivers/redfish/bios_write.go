package redfish

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

const (
	// iLO wants the hash of the BIOS's password in this header, and answers with this id if it is missing or wrong.
	tokenHeader     = "X-HPRESTFULAPI-AuthToken" //nolint:gosec // a header's name
	tokenRequiredID = "TokenRequired"
)

var (
	isBIOSJob = ofKind("BIOSConfiguration")
	// secureBootName matches the attributes in which Dell, Lenovo and Supermicro stage Secure Boot.
	secureBootName = regexp.MustCompile(`^SecureBoot(Configuration_SecureBootSetting|Enable([_#][0-9A-F]{4})?)?$`)
)

// biosWrite holds the values of a call that are not the current ones.
type biosWrite struct {
	all attributes
	// free leaves out those that are locked until another in the same write has changed.
	// A BMC may take them along, drop them or refuse them.
	free attributes
}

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
		w, err := newBIOSWrite(list, b.current.Attributes, values)
		if err != nil {
			return err
		}
		if err := checkOthers(b, w, values); err != nil || len(w.all) == 0 {
			return err
		}
		c.ID, err = h.stageBIOS(ctx, b, w)
		c.Restart = err == nil // HPE's registry does not say so, and no BIOS changes while it runs
		return err
	})
	return c, err
}

// newBIOSWrite checks every value before any is sent, since some BMCs take what they will never apply.
func newBIOSWrite(list []api.BIOSAttribute, current attributes, values map[string]string) (biosWrite, error) {
	w := biosWrite{attributes{}, attributes{}}
	changes := func(name string) bool {
		value, ok := values[name]
		return ok && value != valueText(current[name])
	}
	var locked error
	for _, name := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(list, func(a api.BIOSAttribute) bool { return a.Name == name })
		if i < 0 {
			return w, failf(api.CodeInvalid, "the BIOS has no attribute %q", tidy(name))
		}
		a := list[i]
		if a.Type == api.AttributeSecret {
			return w, failf(api.CodeInvalid, "%s is a secret, which cannot be read back and so cannot be set this way", name)
		}
		if !changes(name) {
			continue
		}
		var err error
		if w.all[name], err = encodeValue(a, current[name], values[name]); err != nil {
			return w, err
		}
		switch {
		case !a.ReadOnly:
			w.free[name] = w.all[name]
		case len(a.DependsOn) == 0:
			return w, failf(api.CodeInvalid, "%s is read-only", name)
		default:
			locked = failf(api.CodeInvalid, "%s is locked by %s; change that too", name, someOf(a.DependsOn))
			if !slices.ContainsFunc(a.DependsOn, changes) {
				return w, locked
			}
		}
	}
	if len(w.free) == 0 { // they lock each other
		return w, locked
	}
	return w, nil
}

// encodeValue gives a value the JSON type that the attribute's current one has, or else the registry's.
func encodeValue(a api.BIOSAttribute, current json.RawMessage, value string) (json.RawMessage, error) {
	sentAs := typeOf(current)
	if string(current) == "null" {
		sentAs = a.Type
	}
	is := func(t api.AttributeType) bool { return a.Type == t || sentAs == t }
	size := int64(utf8.RuneCountInString(value))
	if a.Type == api.AttributeInteger {
		size, _ = strconv.ParseInt(value, 10, 64) // one that is too large reads as the largest
	}
	switch {
	case len(a.Allowed) > 0 && !slices.Contains(a.Allowed, value):
		return nil, failf(api.CodeInvalid, "%s cannot be %q; use one of %s", a.Name, tidy(value), someOf(a.Allowed))
	case is(api.AttributeInteger) && !isInteger(value):
		return nil, failf(api.CodeInvalid, "%s must be a whole number", a.Name)
	case is(api.AttributeBoolean) && value != "true" && value != "false":
		return nil, failf(api.CodeInvalid, "%s must be true or false", a.Name)
	case value != printable(value):
		return nil, failf(api.CodeInvalid, "%s must be at most %d printable characters", a.Name, maxValueRunes)
	case a.Min != nil && size < *a.Min:
		return nil, failf(api.CodeInvalid, "the %s %s is below its limit of %d", a.Type, a.Name, *a.Min)
	case a.Max != nil && size > *a.Max:
		return nil, failf(api.CodeInvalid, "the %s %s is above its limit of %d", a.Type, a.Name, *a.Max)
	case sentAs == api.AttributeInteger, sentAs == api.AttributeBoolean:
		return json.RawMessage(value), nil
	}
	return json.Marshal(value)
}

// someOf lists names within the length of one message.
func someOf(names []string) string { return tidy(strings.Join(names, ", ")) }

// unstaged lists the values that the next start would not meet.
func (b biosState) unstaged(values attributes) (names []string) {
	pending := b.pending()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		next, ok := pending[name]
		if !ok {
			next = valueText(b.current.Attributes[name])
		}
		if next != valueText(values[name]) {
			names = append(names, name)
		}
	}
	return names
}

// checkOthers fails if the write would replace someone else's pending values, or its restart apply them.
func checkOthers(b biosState, w biosWrite, values map[string]string) error {
	repeated := len(b.unstaged(w.free)) == 0
	others := b.pending()
	maps.DeleteFunc(others, func(name, staged string) bool {
		if wanted, ok := values[name]; ok {
			return wanted == staged
		}
		// SetSecureBoot may have come between a call and its repeat.
		return len(w.all) == 0 || repeated && secureBootName.MatchString(name)
	})
	return stagedByOthers(others)
}

const applyOrDiscard = "start the machine to apply that, or take it back at the BMC"

func stagedByOthers(pending map[string]string) error {
	if len(pending) == 0 {
		return nil
	}
	return failf(api.CodeSettingsPending, "someone else has staged a change of %s; %s", someOf(slices.Sorted(maps.Keys(pending))), applyOrDiscard)
}

// stageBIOS returns the id of the change.
func (h *handle) stageBIOS(ctx context.Context, b biosState, w biosWrite) (string, error) {
	v, err := h.vendor(ctx)
	if err != nil {
		return "", err
	}
	j, err := h.biosJob(ctx, v)
	if err != nil {
		return "", err
	}
	missing := b.unstaged(w.free)
	if j.id != "" && len(missing) > 0 {
		return "", jobInTheWay(j)
	}
	repeated := len(missing) == 0 && (j.id != "" || v.maker != makerDell)

	var last reply
	err = h.apply(ctx, change{
		awaited: "the new values",
		write: func() (_ reply, err error) {
			if !repeated {
				bodies := slices.CompactFunc([]attributes{w.all, w.free}, func(x, y attributes) bool { return len(x) == len(y) })
				last, err = firstAccepted(bodies, func(values attributes) (reply, error) { return h.patchBIOS(ctx, v, b, values) })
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
			if missing = now.unstaged(w.free); len(missing) > 0 || v.maker != makerDell {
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
	id := settingsChange{b.current.Settings.Time, slices.Sorted(maps.Keys(w.free)), slices.Sorted(maps.Keys(w.all))}.id()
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
		return "", failf(api.CodeChangeFailed, "the BMC accepted a change of %s and dropped it; another setting may lock it", someOf(missing))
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

func (h *handle) patchBIOS(ctx context.Context, v vendorInfo, b biosState, values attributes) (reply, error) {
	type settingsTime struct{ ApplyTime schemas.SettingsApplyTime }
	body := struct {
		Attributes attributes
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

// keepBIOSPassword remembers it for Discard, which is given none.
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

// settingsChange is a change that has no job. Its id holds all that is needed to follow it.
type settingsChange struct {
	// after is when the BMC had last applied settings, which tells its old messages from the new.
	after string
	// free and all name the attributes, as in biosWrite.
	free, all []string
}

func (s settingsChange) id() string {
	locked := slices.DeleteFunc(slices.Clone(s.all), func(name string) bool { return slices.Contains(s.free, name) })
	return url.Values{"after": {printable(s.after)}, "set": s.free, "locked": locked}.Encode()
}

func parseSettingsChange(id string) settingsChange {
	query, _ := url.ParseQuery(id) // what is not our own id names no attribute
	return settingsChange{query.Get("after"), query["set"], slices.Concat(query["set"], query["locked"])}
}
