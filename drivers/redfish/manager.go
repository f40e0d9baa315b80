package redfish

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
)

// manager is the BMC as Redfish describes it.
type manager struct {
	path string

	Manufacturer, Model, FirmwareVersion, ManagerType, LastResetTime string
	Actions                                                          struct {
		Reset resetAction `json:"#Manager.Reset"`
	}
}

// manager finds the system's BMC, or else the one that is answering. Its path is
// empty if that would be a guess: another manager can be a whole enclosure's.
func (h *handle) manager(ctx context.Context, root serviceRoot, sys system) (manager, error) {
	links := slices.Concat(sys.Links.ManagedBy, sys.Links.Managers)
	linked := len(links) > 0
	switch {
	case linked:
	case root.Links.ManagerProvidingService.Path != "":
		links = []link{root.Links.ManagerProvidingService}
	default:
		var err error
		if links, err = h.members(ctx, link{cmp.Or(root.Managers.Path, rootPath+"/Managers")}); err != nil {
			return manager{}, err
		}
	}
	var found []manager
	for _, l := range links[:min(len(links), maxMembers)] {
		m, err := get[manager](ctx, h, l.Path)
		m.path = l.Path
		switch {
		case err != nil:
			return manager{}, err
		case linked && m.ManagerType == "BMC":
			return m, nil
		case m.ManagerType != "AuxiliaryController":
			found = append(found, m)
		}
	}
	if len(found) != 1 {
		return manager{}, nil
	}
	return found[0], nil
}

// ResetBMC restarts the BMC. It works on one that has lost its systems, as that is the cure.
func (h *handle) ResetBMC(ctx context.Context) error {
	return h.call(ctx, "restart the BMC", func(ctx context.Context) error {
		sys, err := h.system(ctx)
		if err != nil && !answered(err) && classify(err).code != api.CodeAmbiguousSystem {
			return err
		}
		root, err := get[serviceRoot](ctx, h, rootPath+"/")
		if err != nil {
			return err
		}
		m, err := h.manager(ctx, root, sys)
		if err != nil {
			return err
		}
		reset := m.Actions.Reset
		if reset.Target == "" {
			return failf(api.CodeUnsupported, "the BMC offers no restart, or does not say which of its managers it is")
		}
		types := []schemas.ResetType{schemas.GracefulRestartResetType, schemas.ForceRestartResetType}
		if slices.Contains(reset.Allowed, types[1]) && !slices.Contains(reset.Allowed, types[0]) {
			slices.Reverse(types)
		}
		var first error
		for _, t := range append(types, "") { // iLO 4 takes no type
			_, err := h.post(ctx, reset.action, struct {
				ResetType schemas.ResetType `json:",omitempty"`
			}{t})
			if !declined(err) || refusal(err, http.StatusBadRequest) == nil {
				return err
			}
			first = cmp.Or(first, err)
		}
		return first
	})
}
