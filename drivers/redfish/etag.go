package redfish

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// post runs an action. It sends If-Match only if asked to, as iDRAC10 refuses it.
func (h *handle) post(ctx context.Context, a action, body any) (reply, error) {
	r := request{method: http.MethodPost, link: a.Target, body: body}
	rep, err := h.send(ctx, r)
	if owner, _, ok := strings.Cut(a.Target, "/Actions/"); ok && aboutETag(err) {
		return h.sendMatching(ctx, owner, r)
	}
	return rep, err
}

// patch changes a resource.
func (h *handle) patch(ctx context.Context, path string, body any) (reply, error) {
	return h.sendMatching(ctx, path, request{method: http.MethodPatch, link: path, body: body})
}

// sendMatching tries each form of a resource's ETag. It goes round twice, as
// some ETags change by themselves.
func (h *handle) sendMatching(ctx context.Context, resource string, r request) (rep reply, err error) {
	own := r.header
	for range 2 {
		current, readErr := h.send(ctx, request{method: http.MethodGet, link: resource})
		if readErr != nil && !declined(readErr) {
			return reply{}, readErr
		}
		for _, match := range etagForms(current) {
			r.header = map[string]string{}
			maps.Copy(r.header, own)
			if match != "" {
				r.header["If-Match"] = match
			}
			if rep, err = h.send(ctx, r); !aboutETag(err) {
				return rep, err
			}
		}
	}
	return rep, err
}

// etagForms lists the values of If-Match to try, with "" for none. AMI needs
// one, Lenovo XCC refuses its own weak one, and others refuse any.
func etagForms(current reply) []string {
	var resource struct {
		ETag string `json:"@odata.etag"`
	}
	_ = decode(current.body, &resource) // the header may do
	var forms []string
	for _, tag := range []string{current.header.Get("ETag"), resource.ETag} {
		bare := strings.Trim(strings.TrimPrefix(strings.Trim(tag, `"\`), "W/"), `"\`)
		if bare != "" {
			forms = append(forms, tag, `"`+bare+`"`, `W/"`+bare+`"`, bare)
		}
	}
	return unique(append(forms, "", "*"))
}

// aboutETag reports whether a write was refused for its If-Match, or for the lack of one.
func aboutETag(err error) bool {
	if !answered(err) {
		return false
	}
	f := classify(err)
	words := strings.ToLower(strings.Join(f.ids, " ") + f.hints)
	return f.status == http.StatusPreconditionFailed || f.status == http.StatusPreconditionRequired ||
		slices.ContainsFunc([]string{"precondition", "if-match", " etag"}, func(w string) bool { return strings.Contains(words, w) })
}

// unique keeps the first of each value.
func unique[T comparable](list []T) (kept []T) {
	for _, v := range list {
		if !slices.Contains(kept, v) {
			kept = append(kept, v)
		}
	}
	return kept
}
