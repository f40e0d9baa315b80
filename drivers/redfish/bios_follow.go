package redfish

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/redfish/internal/bios"
)

func (h *handle) followBIOS(ctx context.Context, c drivers.Change) (drivers.ChangeState, error) {
	if c.ID == "" || dellJobID.MatchString(c.ID) {
		return h.followJob(ctx, c)
	}
	b, err := h.rereadBIOS(ctx)
	if err != nil {
		return "", err
	}
	s, pending := bios.ParseChange(c.ID), b.pending()
	if f := b.rejection(s); f != nil {
		return drivers.ChangeOver, f
	}
	if slices.ContainsFunc(s.Free, func(name string) bool { _, ok := pending[name]; return ok }) {
		return drivers.ChangeStaged, nil
	}
	return drivers.ChangeOver, nil
}

// rejection returns what the BIOS had against a change when it last started, or nil.
func (b biosState) rejection(s bios.Change) *failure {
	if !s.Tried(b.current.Settings.Time) {
		return nil
	}
	var all []struct {
		message
		Severity, MessageSeverity string
	}
	_ = decode(b.current.Settings.Messages, &all) // without them, reading back still tells
	var against messages
	for _, m := range all {
		var ours, others bool
		for _, arg := range slices.Concat(m.MessageArgs, m.RelatedProperties) {
			name := arg[strings.LastIndex(arg, "/")+1:]
			_, known := b.current.Attributes[name]
			ours, others = ours || slices.Contains(s.Free, name), others || known
		}
		// iLO gives no severity.
		if m.Severity != "OK" && m.MessageSeverity != "OK" && !strings.HasSuffix(m.MessageID, ".Success") && (ours || !others) {
			against = append(against, m.message)
		}
	}
	if against == nil {
		return nil
	}
	f := failf(api.CodeChangeFailed, "the BIOS rejected it when the machine started")
	f.add(against)
	return f
}

func (h *handle) discardBIOS(ctx context.Context, c drivers.Change) error {
	v, err := h.vendor(ctx)
	if err != nil {
		return err
	}
	if v.maker == makerDell { // a job takes its values with it
		if err := h.discardJobs(ctx, c, isBIOSJob); err != nil || c.ID != "" {
			return err
		}
	}
	b, err := h.rereadBIOS(ctx)
	if err != nil && classify(err).code == api.CodeUnsupported {
		return nil
	}
	back := bios.Values{}
	for name := range b.pending() {
		back[name] = b.current.Attributes[name]
	}
	if ours := bios.ParseChange(c.ID).All; c.ID != "" {
		maps.DeleteFunc(back, func(name string, _ json.RawMessage) bool { return !slices.Contains(ours, name) })
	}
	if err != nil || len(back) == 0 {
		return err
	}
	return h.apply(ctx, change{
		awaited: "the pending values as cleared",
		write: func() (reply, error) {
			for name, clearPending := range b.settings.Actions.Oem {
				if strings.HasSuffix(name, ".ClearPending") && v.maker == makerDell {
					return h.post(ctx, clearPending, struct{}{})
				}
			}
			return h.patchBIOS(ctx, v, b, back)
		},
		shows: func(bool) (bool, error) {
			now, err := h.rereadBIOS(ctx)
			return err == nil && len(now.values().Unstaged(back)) == 0, err
		},
	})
}
