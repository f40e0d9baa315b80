package redfish

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/internal/identity"
)

// system is the part of a ComputerSystem that the driver uses.
type system struct {
	path string // where it was read

	Self                                    string `json:"@odata.id"`
	Manufacturer, Model, SerialNumber, UUID string
	SKU, BiosVersion                        string
	Status                                  status
	PowerState                              schemas.PowerState
	Boot                                    bootState
	MemorySummary                           struct{ TotalSystemMemoryGiB number }
	ProcessorSummary                        struct {
		Count, LogicalProcessorCount number
		Model                        string
	}

	Processors, Memory, EthernetInterfaces, Storage, SimpleStorage, VirtualMedia link
	Bios, SecureBoot                                                             link
	Settings                                                                     struct{ SettingsObject link } `json:"@Redfish.Settings"`
	PCIeDevices                                                                  links

	// Huawei iBMC has Managers in place of ManagedBy.
	Links   struct{ ManagedBy, Managers, Chassis []link }
	Actions struct {
		Reset resetAction `json:"#ComputerSystem.Reset"`
	}
}

// Identify logs in and reads who the machine is.
func (h *handle) Identify(ctx context.Context) (drivers.Identity, error) {
	var id drivers.Identity
	err := h.callOnSystem(ctx, "identify the machine", func(ctx context.Context, sys system) error {
		// iLO ignores case in paths. Its own spelling keeps one machine from having two ids.
		id.System = sys.path
		if own := systemID(sys.Self); strings.EqualFold(own, sys.path) {
			id.System = own
		}
		id.Hardware, id.Power = sys.identity(), sys.power()
		if board := tidy(sys.SerialNumber); board != id.Hardware.Serial {
			id.BoardSerial = board
		}

		// A machine whose NICs or processors cannot be listed can still be powered and deleted.
		return h.optional(ctx, func(ctx context.Context) error {
			nics, err := h.nics(ctx, sys)
			for _, nic := range nics {
				id.MACs = append(id.MACs, nic.MAC)
			}
			if err == nil {
				id.Arch, err = h.arch(ctx, sys)
			}
			return err
		})
	})
	id.Fingerprint = h.wire.verifier.Learned()
	return id, err
}

func (s system) identity() api.System {
	return api.System{
		Manufacturer: tidy(s.Manufacturer),
		Model:        tidy(s.Model),
		Serial:       s.serial(),
		UUID:         strings.ToLower(tidy(s.UUID)),
	}
}

// serial is the number on the machine's label, which its OS sees too. On a Dell that is
// the service tag, in SKU, and SerialNumber is the board's.
func (s system) serial() string {
	if tag := tidy(s.SKU); identity.IsDell(s.Manufacturer, s.path) && !identity.Placeholder(tag) {
		return tag
	}
	return tidy(s.SerialNumber)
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

// findSystem picks the only system that is a host.
func (h *handle) findSystem(ctx context.Context) (system, error) {
	all, err := h.systems(ctx)
	if err != nil {
		return system{}, err
	}
	var paths []string
	hosts := hostsAmong(all)
	for _, sys := range hosts {
		paths = append(paths, sys.path)
	}
	switch len(hosts) {
	case 0:
		return system{}, failf(api.CodeBMCBusy, "the BMC lists no system that can boot; it may still be starting")
	case 1:
		return hosts[0], nil
	}
	f := failf(api.CodeAmbiguousSystem, "the BMC has %d systems; add the path of one to the address", len(hosts))
	f.quote = strings.Join(paths, ", ")
	return system{}, f
}

// systems reads every system of the BMC.
func (h *handle) systems(ctx context.Context) ([]system, error) {
	root, err := get[serviceRoot](ctx, h, rootPath+"/")
	if err != nil {
		return nil, err
	}
	links, err := h.members(ctx, link{cmp.Or(root.Systems.Path, systemsPath)})
	if err != nil {
		return nil, err
	}
	var all []system
	for _, l := range links {
		sys, err := get[system](ctx, h, l.Path)
		sys.path = systemID(l.Path)
		if err != nil && (!sys.isBaseboard() || !answered(err)) {
			return nil, err // to skip what may be a host would be to guess
		}
		all = append(all, sys)
	}
	return all, nil
}

// isBaseboard knows NVIDIA's GPU tray by name, since it can show a boot override that does nothing.
func (s system) isBaseboard() bool {
	return strings.HasPrefix(strings.ToUpper(path.Base(s.path)), "HGX_")
}

// hostsAmong returns the systems that can boot an OS: those with a boot override
// or, where none has one, as on a Cray blade, all but GPU baseboards.
func hostsAmong(all []system) []system {
	hosts := slices.DeleteFunc(slices.Clone(all), system.isBaseboard)
	if slices.ContainsFunc(hosts, func(s system) bool { return s.Boot.canOverride() }) {
		return slices.DeleteFunc(hosts, func(s system) bool { return !s.Boot.canOverride() })
	}
	return hosts
}

// otherHosts lists the BMC's other machines, whose jobs and firmware it shows among this one's.
// If the list does not have this one, it may be there under another name, and none counts as another.
func (h *handle) otherHosts(ctx context.Context, sys system) ([]link, error) {
	all, err := h.members(ctx, link{systemsPath})
	own := func(l link) bool { return sameResource(systemID(l.Path), sys.path) || sameResource(l.Path, sys.Self) }
	switch {
	case err != nil && !declined(err):
		return nil, err
	case !slices.ContainsFunc(all, own):
		return nil, nil
	}
	return slices.DeleteFunc(all, func(l link) bool { return own(l) || system{path: l.Path}.isBaseboard() }), nil
}
