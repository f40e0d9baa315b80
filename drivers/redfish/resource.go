package redfish

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
)

type action struct {
	Target string `json:"target"`
}

// applyTimes lists when an operation can take effect.
type applyTimes struct{ SupportedValues []schemas.OperationApplyTime }

func (a applyTimes) listed() bool { return len(a.SupportedValues) > 0 }

func (a applyTimes) immediate() bool {
	return slices.Contains(a.SupportedValues, schemas.ImmediateOperationApplyTime)
}

func (a applyTimes) onReset() bool {
	return slices.Contains(a.SupportedValues, schemas.OnResetOperationApplyTime)
}

// applyTime is the part of a request that picks one of them.
type applyTime struct {
	When schemas.OperationApplyTime `json:"@Redfish.OperationApplyTime,omitempty"`
}

func onResetIf(staged bool) (t applyTime) {
	if staged {
		t.When = schemas.OnResetOperationApplyTime
	}
	return t
}

type status struct{ State, Health, HealthRollup string }

func (s status) absent() bool { return s.State == "Absent" }

type serviceRoot struct {
	brand
	Self           string `json:"@odata.id"`
	RedfishVersion string

	Systems, Managers, SessionService, AccountService, UpdateService, Tasks, JobService link
	Links                                                                               struct{ Sessions, ManagerProvidingService link }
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

// get reads a resource into a narrow struct. Such structs use gofish's enumerations and plain types, but not its
// resources, which fail whole on one odd field, and keep links, actions' targets and pending settings to themselves.
func get[T any](ctx context.Context, h *handle, path string) (T, error) {
	var resource T
	rep, err := h.send(ctx, request{method: http.MethodGet, link: path})
	if err == nil {
		err = decode(rep.body, &resource)
	}
	return resource, err
}

// allowedValues returns what an action's parameter can be. It follows the link to
// the action's description, which Supermicro, AMI and OpenBMC give in place of a list.
func allowedValues[T ~string](ctx context.Context, h *handle, listed []T, infoPath, parameter string) ([]T, error) {
	if len(listed) > 0 || infoPath == "" {
		return listed, nil
	}
	info, err := get[struct {
		Parameters []struct {
			Name            string
			AllowableValues []T
		}
	}](ctx, h, infoPath)
	for _, p := range info.Parameters {
		if p.Name == parameter {
			return p.AllowableValues, nil
		}
	}
	return nil, err
}

// members lists a collection. One that is not linked is empty.
func (h *handle) members(ctx context.Context, collection link) ([]link, error) {
	return membersAs(ctx, h, collection, func(l link) string { return l.Path })
}

// membersAs is members for a collection that may show more of each than its path.
func membersAs[T any](ctx context.Context, h *handle, collection link, pathOf func(T) string) ([]T, error) {
	var all []T
	err := eachMember(ctx, h, collection, maxPages, func(m T) (bool, error) {
		if at := pathOf(m); at == "" || slices.ContainsFunc(all, func(other T) bool { return samePath(pathOf(other), at) }) {
			return false, nil
		}
		if all = append(all, m); len(all) > maxMembers {
			return false, failf(api.CodeBMCRefused, "the BMC's list has more than %d members", maxMembers)
		}
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// eachMember goes through a collection's pages. take reports whether a member is new to it.
func eachMember[T any](ctx context.Context, h *handle, collection link, pageLimit int, take func(T) (bool, error)) error {
	var pages []string
	for next := collection.Path; next != "" && !slices.Contains(pages, next); {
		if pages = append(pages, next); len(pages) > pageLimit {
			return failf(api.CodeBMCRefused, "the BMC's list has more than %d pages", pageLimit)
		}
		page, err := get[struct {
			Members []T
			Next    link `json:"Members@odata.nextLink"`
			OldNext link `json:"@odata.nextLink"`
		}](ctx, h, next)
		if err != nil {
			return err
		}
		repeated := len(page.Members) > 0
		for _, m := range page.Members {
			isNew, err := take(m)
			if err != nil {
				return err
			}
			repeated = repeated && !isNew
		}
		if repeated {
			break // the same page under a new name
		}
		if next = cmp.Or(page.Next.Path, page.OldNext.Path); strings.HasPrefix(next, "?") {
			next = collection.Path + next
		}
	}
	return nil
}

// inBatches reads each member of a list that a call can do without, for as long as the BMC keeps up. Each batch
// has a time limit of its own. whole says that nothing was missed, and err is one that ends the call.
func (h *handle) inBatches(
	ctx context.Context, size int, list func(context.Context) ([]link, error), read func(context.Context, link) error,
) (whole bool, err error) {
	var all []link
	var failed error
	err = h.optional(ctx, func(ctx context.Context) error {
		all, failed = list(ctx)
		return failed
	})
	for batch := range slices.Chunk(all, size) {
		if err != nil || failed != nil {
			break
		}
		err = h.optional(ctx, func(ctx context.Context) error {
			for _, l := range batch {
				if failed = read(ctx, l); failed != nil {
					break
				}
			}
			return failed
		})
	}
	return err == nil && failed == nil, err
}

// declined reports whether the BMC is there, and will not serve this one thing.
func declined(err error) bool {
	return err != nil && slices.Contains([]api.Code{api.CodeBMCRefused, api.CodeUnsupported}, classify(err).code)
}

// answered reports whether err is the BMC's verdict on a write, after which its
// state is worth a read. A rejected login is not: the read would cost another.
func answered(err error) bool {
	return declined(err) || err != nil && classify(err).code == api.CodeBMCBusy
}

// sameResource ignores case, as iLO does.
func sameResource(a, b string) bool { return samePath(strings.ToLower(a), strings.ToLower(b)) }

func linksTo(links []link, path string) bool {
	return slices.ContainsFunc(links, func(l link) bool { return sameResource(l.Path, path) })
}

// within reports whether a path is that of one of the owners, or lies below one.
func within(path string, owners ...link) bool {
	folder := func(path string) string { return strings.ToLower(strings.TrimRight(path, "/")) + "/" }
	return slices.ContainsFunc(owners, func(owner link) bool {
		return owner.Path != "" && strings.HasPrefix(folder(path), folder(owner.Path))
	})
}
