package redfish

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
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

	MediaTypes []schemas.VirtualMediaType
	Image      string
	Inserted   *bool
	Actions    struct {
		Insert action `json:"#VirtualMedia.InsertMedia"`
		Eject  action `json:"#VirtualMedia.EjectMedia"`
	}
}

func (s slot) takesISO() bool {
	if len(s.MediaTypes) == 0 { // Gigabyte lists none
		return strings.HasPrefix(strings.ToUpper(path.Base(s.path)), "CD")
	}
	return slices.Contains(s.MediaTypes, schemas.CDVirtualMediaType) || slices.Contains(s.MediaTypes, schemas.DVDVirtualMediaType)
}

func (s slot) occupied() bool {
	if s.Inserted != nil {
		return *s.Inserted
	}
	return s.Image != ""
}

type insertRequest struct {
	Image                string
	Inserted             bool   `json:",omitempty"`
	WriteProtected       bool   `json:",omitempty"`
	TransferProtocolType string `json:",omitempty"`
	TransferMethod       string `json:",omitempty"`
	UserName             string `json:",omitempty"`
	Password             string `json:",omitempty"`
}

// InsertMedia empties every virtual CD drive, so that no other can boot, and
// puts the ISO in the first that takes it. It does so even if that URL seems to
// be there already, as iDRAC goes on showing media that it has ejected.
func (h *handle) InsertMedia(ctx context.Context, isoURL string) error {
	iso, err := url.Parse(isoURL)
	if err != nil || iso.Host == "" {
		return api.Errorf(api.CodeInvalid, "virtual media needs an absolute URL")
	}
	h.hideMedia(isoURL)
	return h.call(ctx, "insert virtual media", func(ctx context.Context) error {
		slots, err := h.emptySlots(ctx)
		if err != nil {
			return err
		}
		if len(slots) == 0 {
			return failf(api.CodeUnsupported, "the BMC has no virtual CD drive; check its licence, or boot from the network with a redfish:// address")
		}
		var first error
		for _, s := range slots {
			rep, err := h.insert(ctx, s, isoURL, iso.Scheme)
			if declined(err) {
				// Cisco lists drives that only its own console may use.
				first = cmp.Or(first, err)
				continue
			}
			if err != nil {
				return err
			}
			return h.confirm(ctx, rep, "the media as inserted", func() (bool, error) {
				now, err := h.slot(ctx, s.path)
				return err == nil && now.occupied(), err
			})
		}
		return first
	})
}

// EjectMedia empties every virtual CD drive.
func (h *handle) EjectMedia(ctx context.Context) error {
	return h.call(ctx, "eject virtual media", func(ctx context.Context) error {
		_, err := h.emptySlots(ctx)
		return err
	})
}

// insert starts with the image alone, since Supermicro and iLO 4 refuse more,
// and adds what each refusal names.
func (h *handle) insert(ctx context.Context, s slot, isoURL, protocol string) (reply, error) {
	if s.Actions.Insert.Target == "" { // Lenovo XCC has no actions
		return h.patch(ctx, s.path, insertRequest{Image: isoURL, Inserted: true, WriteProtected: true})
	}
	body := insertRequest{Image: isoURL}
	for {
		rep, err := h.post(ctx, s.Actions.Insert, body)
		f := refusal(err, http.StatusBadRequest)
		if f == nil {
			return rep, err
		}
		sent := body
		if strings.Contains(f.hints, "TransferProtocolType") {
			body.TransferProtocolType = strings.ToUpper(protocol)
		}
		if strings.Contains(f.hints, "TransferMethod") {
			body.TransferMethod = "Stream"
		}
		if strings.Contains(f.hints, "UserName") { // NVIDIA DGX, even for anonymous HTTP
			body.UserName, body.Password = "none", "none"
		}
		if body == sent {
			return rep, err
		}
	}
}

// emptySlots returns the virtual CD drives, all emptied.
func (h *handle) emptySlots(ctx context.Context) ([]slot, error) {
	slots, err := h.slots(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range slots {
		if s.occupied() {
			if err := h.eject(ctx, s); err != nil {
				return nil, err
			}
		}
	}
	return slots, nil
}

func (h *handle) eject(ctx context.Context, s slot) error {
	isEmpty := func() (bool, error) {
		now, err := h.slot(ctx, s.path)
		return err == nil && !now.occupied(), err
	}
	var rep reply
	var err error
	if s.Actions.Eject.Target == "" {
		rep, err = h.patch(ctx, s.path, struct {
			Image    *string
			Inserted bool
		}{})
	} else {
		rep, err = h.post(ctx, s.Actions.Eject, struct{}{}) // iLO refuses an empty body
	}
	if answered(err) {
		// Dell and HPE refuse to eject what has just gone.
		if empty, readErr := isEmpty(); empty || readErr != nil && !answered(readErr) {
			return readErr
		}
	}
	if err != nil {
		return err
	}
	return h.confirm(ctx, rep, "the drive as empty", isEmpty)
}

// slots finds the CD drives under the system, or else under its managers. A
// BMC that has both shows the same drives twice.
func (h *handle) slots(ctx context.Context) ([]slot, error) {
	sys, err := h.system(ctx)
	if err != nil {
		return nil, err
	}
	if slots, err := h.slotsIn(ctx, sys.VirtualMedia); err != nil || len(slots) > 0 {
		return slots, err
	}
	managers, err := h.managers(ctx, sys)
	if err != nil {
		return nil, err
	}
	for _, m := range managers {
		manager, err := get[struct{ VirtualMedia link }](ctx, h, m.Path)
		if err != nil {
			return nil, err
		}
		if slots, err := h.slotsIn(ctx, manager.VirtualMedia); err != nil || len(slots) > 0 {
			return slots, err
		}
	}
	return nil, nil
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
		if err != nil {
			return nil, err
		}
		if s.takesISO() {
			slots = append(slots, s)
		}
	}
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
	for _, secret := range redact.URLSecrets(isoURL[:min(len(isoURL), api.MaxURLLength)]) {
		if !slices.Contains(h.mediaSecrets, secret) {
			h.mediaSecrets = append(h.mediaSecrets, secret)
		}
	}
	h.mediaSecrets = h.mediaSecrets[max(0, len(h.mediaSecrets)-maxMediaSecrets):]
}
