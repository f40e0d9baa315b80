package redfish

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// system is the part of a ComputerSystem that the driver uses.
type system struct {
	path string // where it was read

	Self                                    string `json:"@odata.id"`
	Manufacturer, Model, SerialNumber, UUID string
	PowerState                              schemas.PowerState
	Boot                                    bootState
	MemorySummary                           struct{ TotalSystemMemoryGiB number }
	ProcessorSummary                        struct {
		Count, LogicalProcessorCount number
		Model                        string
	}

	Processors, Memory, EthernetInterfaces, Storage, SimpleStorage, VirtualMedia link
	// Huawei iBMC has Managers in place of ManagedBy.
	Links   struct{ ManagedBy, Managers []link }
	Actions struct {
		Reset resetAction `json:"#ComputerSystem.Reset"`
	}
}

// Identify logs in and reads who the machine is.
func (h *handle) Identify(ctx context.Context) (drivers.Identity, error) {
	var id drivers.Identity
	err := h.call(ctx, "identify the machine", func(ctx context.Context) error {
		sys, err := h.system(ctx)
		if err != nil {
			return err
		}
		// iLO ignores case in paths. Its own spelling keeps one machine from having two ids.
		id.System = sys.path
		if own := systemID(sys.Self); strings.EqualFold(own, sys.path) {
			id.System = own
		}
		id.Hardware, id.Power = sys.identity(), sys.power()

		// A machine whose NICs cannot be listed can still be powered and deleted.
		nics, err := h.nics(ctx, sys)
		if err != nil && !answered(err) {
			return err
		}
		for _, nic := range nics {
			id.MACs = append(id.MACs, nic.MAC)
		}
		return nil
	})
	id.Fingerprint = h.wire.verifier.Learned()
	return id, err
}

func (s system) identity() api.System {
	return api.System{
		Manufacturer: tidy(s.Manufacturer),
		Model:        tidy(s.Model),
		Serial:       tidy(s.SerialNumber),
		UUID:         strings.ToLower(tidy(s.UUID)),
	}
}

// system reads the machine: in one request, once it has been found.
func (h *handle) system(ctx context.Context) (system, error) {
	h.mu.Lock()
	path := h.systemPath
	h.mu.Unlock()
	if path == "" {
		sys, err := h.findSystem(ctx)
		if err == nil {
			h.mu.Lock()
			h.systemPath = sys.path
			h.mu.Unlock()
		}
		return sys, err
	}

	sys, err := get[system](ctx, h, path)
	if refusal(err, http.StatusNotFound) != nil {
		// Not CodeGone, which would let a cleanup pass for done.
		return sys, &failure{code: api.CodeBMCRefused, what: "the BMC has no such system; correct the address's path, or leave it out", quote: path}
	}
	sys.path = path
	return sys, err
}

// findSystem picks the only system, or else the only one that can boot: NVIDIA
// lists a GPU baseboard beside the host.
func (h *handle) findSystem(ctx context.Context) (system, error) {
	root, err := get[serviceRoot](ctx, h, rootPath+"/")
	if err != nil {
		return system{}, err
	}
	links, err := h.members(ctx, link{cmp.Or(root.Systems.Path, systemsPath)})
	if err != nil {
		return system{}, err
	}

	var all, bootable []string
	var found system
	for _, l := range links {
		sys, err := get[system](ctx, h, l.Path)
		if err != nil {
			return system{}, err // to skip it would be to guess
		}
		sys.path = systemID(l.Path)
		all = append(all, sys.path)
		if sys.Boot.canOverride() || len(links) == 1 {
			bootable, found = append(bootable, sys.path), sys
		}
	}
	switch {
	case len(all) == 0:
		return system{}, failf(api.CodeBMCBusy, "the BMC lists no system; it may still be starting")
	case len(bootable) == 1:
		return found, nil
	case len(bootable) > 1:
		all = bootable
	}
	f := failf(api.CodeAmbiguousSystem, "the BMC has %d systems; add the path of one to the address", len(all))
	f.quote = strings.Join(all, ", ")
	return system{}, f
}
