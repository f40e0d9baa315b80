package redfish

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

var (
	// occupiedIDs say that a drive holds something, whatever it shows.
	occupiedIDs = []string{"MaxVirtualMediaConnectionEstablished", "VRM0012", "VRM0021", "ResourceInUse", "ResourceAlreadyExists"}
	// unfetchedIDs say that the BMC could not read the image.
	unfetchedIDs = []string{"RAC0904", "RAC0720", "SYS446", "CouldNotEstablishConnection"}
)

type insertAction struct {
	action
	Protocols []string `json:"TransferProtocolType@Redfish.AllowableValues"`
	Info      string   `json:"@Redfish.ActionInfo"`
}

type insertRequest struct {
	Image                string
	Inserted             bool   `json:",omitempty"`
	WriteProtected       bool   `json:",omitempty"`
	TransferProtocolType string `json:",omitempty"`
	TransferMethod       string `json:",omitempty"`
	UserName             string `json:",omitempty"`
	Password             string `json:",omitempty"`
	MediaType            string `json:",omitempty"`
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
		v, err := h.vendor(ctx)
		if err != nil {
			return err
		}
		var worst error
		for _, s := range v.bootable(slots) {
			// Cisco lists drives that only its own console may use.
			err := h.insertByProtocol(ctx, s, isoURL, iso)
			if !answered(err) || ignored(err) || notYet(err) {
				return err
			}
			if f := *classify(err); f.hasID(unfetchedIDs...) {
				f.what += ", and may be unable to fetch the ISO; check that it can reach hostd's boot listener"
				return &f
			}
			worst = moreRelevant(worst, err)
		}
		return worst
	})
}

// insertByProtocol prefers HTTP, which needs no certificate, and turns to HTTPS if the BMC lists
// only that or refuses the URL. OpenBMC takes no HTTP, and lists nothing.
func (h *handle) insertByProtocol(ctx context.Context, s slot, isoURL string, iso *url.URL) error {
	if iso.Scheme != "http" || iso.Port() == "" { // without a port, another scheme would mean another server
		return h.insert(ctx, s, isoURL, strings.ToUpper(iso.Scheme))
	}
	listed, err := allowedValues(ctx, h, s.Actions.Insert.Protocols, s.Actions.Insert.Info, "TransferProtocolType")
	if err != nil && !answered(err) {
		return err
	}
	var plain error
	if slices.Contains(listed, "HTTP") || !slices.Contains(listed, "HTTPS") {
		plain = h.insert(ctx, s, isoURL, "HTTP")
		if !declined(plain) || absent(plain) || classify(plain).hasID(unfetchedIDs...) {
			return plain
		}
	}
	secure := *iso
	secure.Scheme = "https"
	err = h.insert(ctx, s, secure.String(), "HTTPS")
	if !answered(err) || ignored(err) {
		return err
	}
	if plain != nil && declined(err) && !classify(plain).hasID("ResourceAtUriInUnknownFormat") {
		return plain // nothing says that the protocol was at fault
	}
	f := *classify(err)
	f.what += " to an HTTPS URL; check that it can reach hostd's boot listener, and trusts its certificate"
	return &f
}

func (h *handle) insert(ctx context.Context, s slot, isoURL, protocol string) error {
	body, now := insertRequest{Image: isoURL}, s
	send := func() (rep reply, err error) {
		if s.Actions.Insert.Target != "" {
			if rep, err = body.negotiate(protocol, func() (reply, error) { return h.post(ctx, s.Actions.Insert.action, body) }); !absent(err) {
				return rep, err
			}
		}
		// Lenovo XCC has no actions, and attaches nothing without Inserted.
		rep, patchErr := firstAccepted([]insertRequest{{Image: isoURL, Inserted: true, WriteProtected: true}, {Image: isoURL, Inserted: true}},
			func(r insertRequest) (reply, error) {
				return r.negotiate(protocol, func() (reply, error) { return h.patch(ctx, s.path, r) })
			})
		if declined(patchErr) {
			return rep, cmp.Or(err, patchErr)
		}
		return rep, patchErr
	}
	resend := func() (reply, error) {
		if _, err := h.sendEject(ctx, now); err != nil && !answered(err) {
			return reply{}, err
		}
		return send()
	}
	return h.apply(ctx, change{
		awaited: "the media as inserted",
		write: func() (reply, error) {
			rep, err := send()
			if answered(err) && classify(err).hasID(occupiedIDs...) {
				return resend()
			}
			return rep, err
		},
		shows: func(accepted bool) (_ bool, err error) {
			now, err = h.slot(ctx, s.path)
			// Some BMCs respell the URL, so it counts only against a refusal.
			return err == nil && now.occupied() && (accepted || now.Image == isoURL), err
		},
		nudge: func() (err error) {
			if now.Image != "" && !body.Inserted { // it has the image, and waits to be told to attach it
				body.Inserted = true
				_, err = resend()
			}
			return err
		},
	})
}

// negotiate adds to the request what each refusal names, since Supermicro and
// iLO 4 refuse more than the image. A refusal that names nothing gets one guess.
func (r *insertRequest) negotiate(protocol string, send func() (reply, error)) (reply, error) {
	for {
		rep, err := send()
		if !answered(err) || absent(err) {
			return rep, err
		}
		f, sent := classify(err), *r
		if f.hasID(occupiedIDs...) || f.hasID(unfetchedIDs...) {
			return rep, err
		}
		if r.add(strings.ToLower(f.hints), protocol); *r != sent {
			continue
		}
		if !declined(err) {
			return rep, err
		}
		if r.add("inserted writeprotected transferprotocoltype", protocol); *r == sent {
			return rep, err
		}
		if guessed, guessErr := send(); !answered(guessErr) {
			return guessed, guessErr
		}
		*r = sent
		return rep, err
	}
}

// add sets the parameters that a text in lower case names.
func (r *insertRequest) add(text, protocol string) {
	names := func(name string) bool { return strings.Contains(text, name) }
	r.Inserted = r.Inserted || names("inserted")
	r.WriteProtected = r.WriteProtected || names("writeprotected")
	if names("transferprotocol") {
		r.TransferProtocolType = protocol
	}
	if names("transfermethod") {
		r.TransferMethod = "Stream"
	}
	if names("username") || names("password") { // NVIDIA DGX, even for anonymous HTTP
		r.UserName, r.Password = "none", "none"
	}
	if names("mediatype") {
		r.MediaType = "CD"
	}
}
