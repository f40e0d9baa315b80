package redfish

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hostd-project/hostd/api"
)

// The pauses between the reads that confirm a write.
const (
	firstPoll   = 10 * time.Millisecond
	slowestPoll = 2 * time.Second
)

type action struct {
	Target string `json:"target"`
}

type status struct{ State, Health, HealthRollup string }

func (s status) absent() bool { return s.State == "Absent" }

type serviceRoot struct {
	brand
	Self           string `json:"@odata.id"`
	RedfishVersion string

	Systems, Managers, SessionService, AccountService, UpdateService link
	Links                                                            struct{ Sessions, ManagerProvidingService link }
}

// send takes a write whose reply is lost for accepted, and leaves it to the read
// that confirms it: iLO inserts media and then hangs up.
func (h *handle) send(ctx context.Context, r request) (reply, error) {
	rep, err := h.session.send(ctx, h.wire, r)
	if rep.lost {
		return rep, nil
	}
	return rep, err
}

// get reads a resource into a narrow struct.
func get[T any](ctx context.Context, h *handle, path string) (T, error) {
	var resource T
	rep, err := h.send(ctx, request{method: http.MethodGet, link: path})
	if err == nil {
		err = decode(rep.body, &resource)
	}
	return resource, err
}

// members lists a collection. One that is not linked is empty.
func (h *handle) members(ctx context.Context, collection link) ([]link, error) {
	var all []link
	var pages []string
	for next := collection.Path; next != "" && !slices.Contains(pages, next); {
		if pages = append(pages, next); len(pages) > maxPages {
			return nil, failf(api.CodeBMCRefused, "the BMC's list has more than %d pages", maxPages)
		}
		page, err := get[struct {
			Members []link
			Next    link `json:"Members@odata.nextLink"`
			OldNext link `json:"@odata.nextLink"`
		}](ctx, h, next)
		if err != nil {
			return nil, err
		}
		before := len(all)
		for _, m := range page.Members {
			if m.Path != "" && !slices.ContainsFunc(all, func(l link) bool { return samePath(l.Path, m.Path) }) {
				all = append(all, m)
			}
			if len(all) > maxMembers {
				return nil, failf(api.CodeBMCRefused, "the BMC's list has more than %d members", maxMembers)
			}
		}
		if len(page.Members) > 0 && len(all) == before {
			break // the same page under a new name
		}
		if next = cmp.Or(page.Next.Path, page.OldNext.Path); strings.HasPrefix(next, "?") {
			next = collection.Path + next
		}
	}
	return all, nil
}

// post runs an action. It sends no If-Match, which iDRAC10 refuses on actions.
func (h *handle) post(ctx context.Context, a action, body any) (reply, error) {
	return h.send(ctx, request{method: http.MethodPost, link: a.Target, body: body})
}

// patch changes a resource. AMI needs If-Match, Lenovo XCC refuses its own weak
// ETag and others refuse any, so each form gets one try.
func (h *handle) patch(ctx context.Context, path string, body any) (reply, error) {
	current, err := h.send(ctx, request{method: http.MethodGet, link: path})
	if err != nil {
		return reply{}, err
	}
	var resource struct {
		ETag string `json:"@odata.etag"`
	}
	if err := decode(current.body, &resource); err != nil {
		return reply{}, err
	}
	etag := cmp.Or(current.header.Get("ETag"), resource.ETag)

	var rep reply
	for _, match := range slices.Compact([]string{etag, strings.TrimPrefix(etag, "W/"), ""}) {
		r := request{method: http.MethodPatch, link: path, body: body}
		if match != "" {
			r.header = map[string]string{"If-Match": match}
		}
		if rep, err = h.send(ctx, r); refusal(err, http.StatusPreconditionFailed) == nil {
			break
		}
	}
	return rep, err
}

// confirm reads until a write shows. awaited completes "the BMC does not show ...".
func (h *handle) confirm(ctx context.Context, write reply, awaited string, shows func() (bool, error)) error {
	giveUp := time.Now().Add(h.driver.limits.confirm)
	notShown := failf(api.CodeBMCBusy, "the BMC accepted the request but does not show %s yet", awaited)
	for pause, heard := firstPoll, false; ; pause = min(2*pause, slowestPoll) {
		done, err := shows()
		if err == nil && !done {
			heard = true
			err = h.taskFailure(ctx, write)
		}
		switch {
		case heard && errors.Is(err, context.DeadlineExceeded):
			return notShown
		case err != nil || done:
			return err
		case time.Now().After(giveUp):
			return notShown
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done(): // the next read reports it
		}
	}
}

// taskFailure returns why a write that was answered with 202 has failed, if it
// has. Only the resource proves success, as iDRAC's tasks come late and vanish early.
func (h *handle) taskFailure(ctx context.Context, write reply) error {
	monitor := write.header.Get("Location")
	if write.status != http.StatusAccepted || monitor == "" {
		return nil
	}
	task, err := get[struct {
		TaskState string
		Messages  messages
	}](ctx, h, monitor)
	if err != nil {
		// A monitor answers as the write itself would have.
		if refusal(err, http.StatusBadRequest) != nil || !declined(err) {
			return err
		}
		return nil
	}
	if !slices.Contains([]string{"Exception", "Killed", "Cancelled"}, task.TaskState) {
		return nil
	}
	f := failf(api.CodeBMCRefused, "the BMC's task failed")
	f.add(task.Messages)
	return f
}

// declined reports whether the BMC is there, and will not serve this one thing.
func declined(err error) bool {
	if err == nil {
		return false
	}
	code := classify(err).code
	return code == api.CodeBMCRefused || code == api.CodeUnsupported
}

// answered reports whether err is the BMC's verdict on a write, after which its
// state is worth a read. A rejected login is not: the read would cost another.
func answered(err error) bool {
	return declined(err) || err != nil && classify(err).code == api.CodeBMCBusy
}
