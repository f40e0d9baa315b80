package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers/internal/redact"
)

// maxMediaSecrets covers the new URL and those in several drives.
const maxMediaSecrets = 64

// slot is a virtual drive.
type slot struct {
	path string

	MediaTypes   []schemas.VirtualMediaType
	Image        string
	ConnectedVia string
	Inserted     *bool
	Actions      struct {
		Insert insertAction `json:"#VirtualMedia.InsertMedia"`
		Eject  action       `json:"#VirtualMedia.EjectMedia"`
	}
}

func (s slot) takesISO() bool {
	if len(s.MediaTypes) == 0 { // Gigabyte lists none
		id := strings.ToUpper(path.Base(s.path))
		return strings.Contains(id, "CD") || strings.Contains(id, "DVD") || s.Actions.Insert.Target != "" && strings.Trim(id, "0123456789") == ""
	}
	return slices.Contains(s.MediaTypes, schemas.CDVirtualMediaType) || slices.Contains(s.MediaTypes, schemas.DVDVirtualMediaType)
}

func (s slot) occupied() bool {
	if s.Inserted != nil {
		return *s.Inserted
	}
	return s.Image != "" && s.ConnectedVia != "NotConnected"
}

// EjectMedia empties every virtual CD drive, and then stops the machine from booting from one.
func (h *handle) EjectMedia(ctx context.Context) error {
	return h.callOnSystem(ctx, "eject virtual media", func(ctx context.Context, sys system) error {
		if _, err := h.emptySlots(ctx); err != nil {
			return err
		}
		// Firmware moves on from an empty drive, so a BMC that will not end the override does not fail the eject.
		if err := h.endCDBoot(ctx, sys); !answered(err) {
			return err
		}
		return nil
	})
}

// emptySlots returns the virtual CD drives, all emptied. One that fails does not stop the rest.
func (h *handle) emptySlots(ctx context.Context) ([]slot, error) {
	var all []slot
	var failed error
	for slots, err := range h.slotLists(ctx) {
		if err != nil {
			return nil, err
		}
		for _, s := range slots {
			if s.occupied() {
				err := h.eject(ctx, s)
				if err != nil && !answered(err) {
					return nil, err
				}
				failed = cmp.Or(failed, err)
			}
		}
		all = append(all, slots...)
	}
	return all, failed
}

func (h *handle) eject(ctx context.Context, s slot) error {
	return h.apply(ctx, change{
		awaited: "the drive as empty",
		write:   func() (reply, error) { return h.sendEject(ctx, s) },
		shows: func(bool) (bool, error) {
			now, err := h.slot(ctx, s.path)
			return err == nil && !now.occupied(), err
		},
	})
}

func (h *handle) sendEject(ctx context.Context, s slot) (reply, error) {
	if s.Actions.Eject.Target != "" {
		if rep, err := h.post(ctx, s.Actions.Eject, struct{}{}); !absent(err) { // iLO refuses an empty body
			return rep, err
		}
	}
	bodies := []json.RawMessage{[]byte(`{"Image":null,"Inserted":false}`), []byte(`{"Image":null}`), []byte(`{"Image":"","Inserted":false}`)}
	return firstAccepted(bodies, func(body json.RawMessage) (reply, error) { return h.patch(ctx, s.path, body) })
}

// slots returns the CD drives under the system, or else under a manager, best
// first. A BMC that has both mostly shows the same drives twice.
func (h *handle) slots(ctx context.Context) ([]slot, error) {
	for slots, err := range h.slotLists(ctx) {
		if err != nil || len(slots) > 0 {
			return slots, err
		}
	}
	return nil, nil
}

// slotLists yields the drives of the system, and then of each manager. Each
// list is read when it is reached, so it shows what was done to the one before.
func (h *handle) slotLists(ctx context.Context) iter.Seq2[[]slot, error] {
	return func(yield func([]slot, error) bool) {
		sys, err := h.system(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		var found bool
		var refused error // matters only if there is no drive elsewhere
		offer := func(slots []slot, err error) bool {
			if declined(err) {
				refused = cmp.Or(refused, err)
				return true
			}
			found = found || len(slots) > 0
			return yield(slots, err) && err == nil
		}
		if !offer(h.slotsIn(ctx, sys.VirtualMedia)) {
			return
		}
		managers, err := h.managers(ctx, sys)
		if !offer(nil, err) {
			return
		}
		for _, m := range managers {
			manager, err := get[struct {
				VirtualMedia link
				Links        struct{ ManagerForServers []link }
			}](ctx, h, m.Path)
			if found && len(manager.Links.ManagerForServers) > 1 {
				continue // its drives could be another machine's
			}
			if !offer(nil, err) || manager.VirtualMedia != sys.VirtualMedia && !offer(h.slotsIn(ctx, manager.VirtualMedia)) {
				return
			}
		}
		if !found && refused != nil {
			yield(nil, refused)
		}
	}
}

// managers falls back on the BMC's only manager. One of several could be another machine's.
func (h *handle) managers(ctx context.Context, sys system) ([]link, error) {
	if linked := slices.Concat(sys.Links.ManagedBy, sys.Links.Managers); len(linked) > 0 {
		return linked[:min(len(linked), maxMembers)], nil
	}
	root, err := get[serviceRoot](ctx, h, rootPath+"/")
	if err != nil {
		return nil, err
	}
	all, err := h.members(ctx, root.Managers)
	if len(all) != 1 {
		return nil, err
	}
	return all, nil
}

func (h *handle) slotsIn(ctx context.Context, collection link) ([]slot, error) {
	links, err := h.members(ctx, collection)
	if err != nil && refusal(err, http.StatusNotFound) == nil {
		return nil, err
	}
	var slots []slot
	for _, l := range links {
		s, err := h.slot(ctx, l.Path)
		if err != nil && !absent(err) {
			return nil, err
		}
		if err == nil && s.takesISO() {
			slots = append(slots, s)
		}
	}
	slices.SortStableFunc(slots, func(a, b slot) int { return cmp.Compare(a.rank(), b.rank()) })
	return slots, nil
}

func (h *handle) slot(ctx context.Context, path string) (slot, error) {
	s, err := get[slot](ctx, h, path)
	s.path = path
	h.hideMedia(s.Image)
	return s, err
}

// hideMedia keeps an ISO's URL out of the handle's errors from now on.
func (h *handle) hideMedia(isoURL string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := unique(append(h.mediaSecrets, redact.URLSecrets(isoURL[:min(len(isoURL), api.MaxURLLength)])...))
	h.mediaSecrets = all[max(0, len(all)-maxMediaSecrets):]
}
