package bmc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// disc is what a drive holds. b.mu guards it.
type disc struct {
	image      string
	ejected    string // the image before
	staleReads int    // left before the eject shows
}

// bootMedia returns the image that the firmware sees. It needs b.mu.
func (b *BMC) bootMedia() string {
	for i, d := range b.profile.drives {
		if d.kind == driveBoots && b.discs[i].image != "" {
			return b.discs[i].image
		}
	}
	return ""
}

// driveAt returns the index of the drive at a path, or -1.
func (p *profile) driveAt(at string) int {
	return slices.IndexFunc(p.drives, func(d drive) bool { return at == p.drivesPath()+"/"+d.id })
}

func (b *BMC) driveResources() (all []object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.profile
	for i, d := range p.drives {
		at, held := p.drivesPath()+"/"+d.id, b.discs[i]
		r := resource(at, "VirtualMedia.v1_3_0", "Virtual drive", object{
			"WriteProtected": true, "Image": nil, "Inserted": false, "ConnectedVia": "NotConnected",
		})
		if d.types != nil {
			r["MediaTypes"] = d.types
		}
		actions := object{"#VirtualMedia.InsertMedia": object{"target": at + insertSuffix}, "#VirtualMedia.EjectMedia": object{"target": at + ejectSuffix}}
		if !p.patchedMedia && d.kind != driveNoAction {
			r["Actions"] = actions
		}
		if held.staleReads > 0 {
			held.image = held.ejected
		}
		if held.image != "" {
			maps.Copy(r, object{"Image": held.image, "ImageName": path.Base(held.image), "Inserted": true, "ConnectedVia": "URI"})
		} else if p.keepsImageName {
			r["ImageName"] = held.ejected[strings.LastIndex(held.ejected, "/")+1:]
			delete(actions, "#VirtualMedia.EjectMedia")
		}
		all = append(all, r)
	}
	return all
}

// drive finds the request's drive, if it can be changed by this method.
func (x exchange) drive() (int, bool) {
	p := x.profile
	i := p.driveAt(p.drivesPath() + "/" + x.r.PathValue("drive"))
	switch {
	case i < 0:
		x.refuse(http.StatusNotFound, "ResourceMissingAtURI", "There is no such drive.")
	case p.drives[i].kind == driveNoAction, p.patchedMedia != (x.r.Method == http.MethodPatch):
		x.refuse(http.StatusMethodNotAllowed, "OperationNotAllowed", "This drive does not allow the method.")
	case p.drives[i].kind == driveConsole:
		x.refuse(http.StatusBadRequest, "ActionNotSupported", "This drive belongs to the remote console.")
	default:
		return i, true
	}
	return 0, false
}

func (x exchange) insert() {
	var req struct {
		Image, TransferMethod, TransferProtocolType, UserName, Password string
		Inserted, WriteProtected                                        bool
	}
	i, ok := x.drive()
	if !ok || !x.parse(&req) {
		return
	}
	p := x.profile
	var given map[string]json.RawMessage
	_ = json.Unmarshal(x.body, &given) // parse has checked it
	if p.imageOnly && len(given) > 1 {
		x.refuse(http.StatusBadRequest, "ActionParameterUnknown", "The action takes only Image.")
		return
	}
	for _, name := range p.insertNeeds {
		if given[name] == nil {
			x.refuse(http.StatusBadRequest, "ActionParameterMissing", "The action needs the parameter "+name+".")
			return
		}
	}
	switch {
	case !x.load(i, req.Image):
	case p.dropsInsert && x.Counters().Inserts == 1:
		panic(http.ErrAbortHandler)
	case p.insertTask:
		x.startTask("Completed")
	default:
		x.reply(http.StatusNoContent, nil)
	}
}

// load puts an image in a drive, or else refuses.
func (x exchange) load(i int, image string) bool {
	u, err := url.Parse(image)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" ||
		x.profile.plainISOURL && (!strings.HasSuffix(image, ".iso") || strings.ContainsAny(image, "?=")) {
		// Real BMCs quote the URL too, and clients have to cope.
		x.refuse(http.StatusBadRequest, "ActionParameterValueFormatError", fmt.Sprintf("The Image %q is not an HTTP URL that this BMC takes.", image))
		return false
	}
	x.mu.Lock()
	held := x.discs[i]
	free := held.image == "" && held.staleReads == 0
	if free {
		x.discs[i].image = image
		x.counters.Inserts++
	} else {
		x.discs[i].staleReads = max(0, held.staleReads-1)
	}
	x.mu.Unlock()
	if !free {
		x.refuseWith(cmp.Or(x.profile.occupied, refusal{http.StatusConflict, "ResourceInUse", fmt.Sprintf("The drive already holds %q.", held.image)}))
	}
	return free
}

func (x exchange) eject() {
	i, ok := x.drive()
	if ok && (len(x.body) == 0 && !x.profile.fussyEject || x.parse(&struct{}{})) {
		x.unload(i)
	}
}

func (x exchange) unload(i int) {
	x.mu.Lock()
	held := x.discs[i].image
	if held != "" {
		x.discs[i] = disc{ejected: held}
		if n := x.profile.staleReads; n > 0 {
			x.discs[i].staleReads = n + 1 // a read counts before it is answered
		}
	}
	x.mu.Unlock()
	if held != "" || !x.refuseWith(x.profile.empty) {
		x.reply(http.StatusNoContent, nil)
	}
}

func (x exchange) patchDrive() {
	var req struct {
		Image                    string
		Inserted, WriteProtected bool
	}
	i, ok := x.drive()
	if !ok || !x.checkETag() || !x.parse(&req) {
		return
	}
	call := CallInsert
	if req.Image == "" {
		call = CallEject
	}
	switch {
	case x.injectFault(call):
	case req.Image == "":
		x.unload(i)
	case !req.Inserted || x.load(i, req.Image): // without Inserted, nothing attaches
		x.reply(http.StatusNoContent, nil)
	}
}
