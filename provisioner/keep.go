package provisioner

import (
	"fmt"
	"reflect"

	"github.com/hostd-project/hostd/api"
)

func validateKeepList(spec *api.HostSpec) error {
	if len(spec.KeepDisks) == 0 {
		spec.KeepDisks = nil
	}
	if len(spec.KeepDisks) > api.MaxKeepDisks {
		return api.Errorf(api.CodeInvalid, "keepDisks has more than %d entries", api.MaxKeepDisks)
	}
	for i, hints := range spec.KeepDisks {
		field := fmt.Sprintf("keepDisks[%d]", i)
		if hints == (api.DiskHints{}) {
			return api.Errorf(api.CodeInvalid, "%s has no hint", field)
		}
		if err := validateHintsOf(field, hints); err != nil {
			return err
		}
	}
	return nil
}

// adoptKeepList checks that the host can honour its keep list, which was old before.
func (h *hostRecord) adoptKeepList(old []api.DiskHints) error {
	task := h.Life.Task
	switch {
	case len(h.Spec.KeepDisks) == 0:
		return nil
	case h.Link.Capabilities.Deploy:
		return api.Errorf(api.CodeUnsupported, "the %s driver does its own wiping and writing, so it cannot honour keepDisks", h.Link.Driver)
	case reflect.DeepEqual(h.Spec.KeepDisks, old):
		return nil
	case h.claimData():
		return api.Errorf(api.CodeInUse, "no disk of host %q can be kept until its claim has been released and every disk wiped", h.Name)
	case task.Touched && !task.Halted:
		return api.Errorf(api.CodeWrongState, "it is too late to keep a disk of host %q from the %s that is under way; abort that, or wait", h.Name, task.Verb)
	}
	if h.Life.WipedTo(api.CleanMetadata) {
		h.Life.Disks = api.DisksUnknown // a disk is kept for the data on it
	}
	return nil
}

// hasTwin reports whether two of the known disks could pass for this one, as some RAID controllers' volumes can.
func hasTwin(disk *api.Disk, known []api.Disk) bool {
	return disk != nil && len(missingDisks([]api.Disk{*disk, *disk}, known)) == 0
}

// claimData reports whether the disks may hold a claim's data, which was promised a whole wipe.
func (h *hostRecord) claimData() bool { return h.Hold != nil || h.Released }

// ownDisks are the disks that nothing written on them can pass off as shared:
// the root disk, and those that were wiped before a claim got the host.
func (h *hostRecord) ownDisks() (own []api.Disk) {
	if h.Written != nil {
		own = append(own, *h.Written)
	}
	if h.claimData() && h.Wipe != nil {
		for _, entry := range h.Wipe.Disks {
			if entry.Method != "" {
				own = append(own, entry.Disk)
			}
		}
	}
	return own
}
