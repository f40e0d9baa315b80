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

	"github.com/hostd-project/hostd/internal/sim/machine"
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

// drive returns the index of the request's drive, or -1.
func (x exchange) drive() int {
	return x.profile.driveAt(x.profile.drivesPath() + "/" + x.r.PathValue("drive"))
}

// checkDrive refuses unless the request's drive can be changed by its method.
func (x exchange) checkDrive() answer {
	switch p, i := x.profile, x.drive(); {
	case i < 0:
		return refusal{http.StatusNotFound, "ResourceMissingAtURI", "There is no such drive."}
	case p.drives[i].kind == driveNoAction, p.patchedMedia != (x.r.Method == http.MethodPatch):
		return refusal{http.StatusMethodNotAllowed, "OperationNotAllowed", "This drive does not allow the method."}
	case p.drives[i].kind == driveConsole:
		return refusal{http.StatusBadRequest, "ActionNotSupported", "This drive belongs to the remote console."}
	}
	return nil
}

// mediaRequest is the body of a PATCH to a drive.
type mediaRequest struct {
	Image                    string
	Inserted, WriteProtected bool
}

type insertRequest struct {
	mediaRequest
	TransferMethod, TransferProtocolType, UserName, Password string
}

func (x exchange) insert(req insertRequest) answer {
	p := x.profile
	var given map[string]json.RawMessage
	_ = json.Unmarshal(x.body, &given) // withBody has checked it
	if p.imageOnly && len(given) > 1 {
		return refusal{http.StatusBadRequest, "ActionParameterUnknown", "The action takes only Image."}
	}
	for _, name := range p.insertNeeds {
		if given[name] == nil {
			return refusal{http.StatusBadRequest, "ActionParameterMissing", "The action needs the parameter " + name + "."}
		}
	}
	switch refused := x.attach(req.Image); {
	case refused != nil:
		return refused
	case p.dropsInsert && x.Counters().Inserts == 1:
		panic(http.ErrAbortHandler)
	case p.insertTask:
		return x.startTask(nil)
	}
	return noContent
}

// attach puts an image in the request's drive and returns nil, or else refuses.
func (x exchange) attach(image string) answer {
	u, err := url.Parse(image)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" ||
		x.profile.plainISOURL && (!strings.HasSuffix(image, ".iso") || strings.ContainsAny(image, "?=")) {
		// Real BMCs quote the URL too, and clients have to cope.
		return refusal{http.StatusBadRequest, "ActionParameterValueFormatError", fmt.Sprintf("The Image %q is not an HTTP URL that this BMC takes.", image)}
	}
	if x.profile.httpsOnly && u.Scheme != "https" {
		return refusal{http.StatusBadRequest, "ResourceAtUriInUnknownFormat", fmt.Sprintf("The resource at %q is in a format that is not recognised.", image)}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	held := &x.discs[x.drive()]
	if held.image != "" || held.staleReads > 0 {
		held.staleReads = max(0, held.staleReads-1)
		return cmp.Or[answer](x.profile.occupied, refusal{http.StatusConflict, "ResourceInUse", fmt.Sprintf("The drive already holds %q.", held.image)})
	}
	held.image = image
	x.counters.Inserts++
	return nil
}

func (x exchange) eject() answer {
	if len(x.body) == 0 && !x.profile.fussyEject {
		return x.detach()
	}
	return withBody(func(x exchange, _ struct{}) answer { return x.detach() })(x)
}

func (x exchange) detach() answer {
	x.mu.Lock()
	defer x.mu.Unlock()
	held := &x.discs[x.drive()]
	if held.image == "" {
		return cmp.Or[answer](x.profile.empty, noContent)
	}
	*held = disc{ejected: held.image}
	if drive, ok := x.machine.(machine.Ejecter); ok {
		drive.Eject()
	}
	if n := x.profile.staleReads; n > 0 {
		held.staleReads = n + 1 // a read counts before it is answered
	}
	return noContent
}

func (x exchange) patchDrive(req mediaRequest) answer {
	call := CallInsert
	if req.Image == "" {
		call = CallEject
	}
	switch failed := x.injectFault(call); {
	case failed != nil:
		return failed
	case req.Image == "":
		return x.detach()
	case !req.Inserted: // it is accepted, and nothing attaches
		return noContent
	}
	return cmp.Or[answer](x.attach(req.Image), noContent)
}
