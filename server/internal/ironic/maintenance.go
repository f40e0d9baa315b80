package ironic

import (
	"strings"

	"github.com/hostd-project/hostd/api"
)

// maintenanceMark starts the reason of a maintenance that a client began. Clients end any that they
// find, and must not end an operator's.
const maintenanceMark = "asked for through Ironic's API"

func maintenanceReason(spec *api.HostSpec) text {
	if rest, ours := strings.CutPrefix(spec.Maintenance, maintenanceMark); ours {
		return text(strings.TrimPrefix(rest, ": "))
	}
	return text(spec.Maintenance)
}

func (d *draft) setMaintenance(on bool, reason string) error {
	switch operators := d.spec.Maintenance != "" && !strings.HasPrefix(d.spec.Maintenance, maintenanceMark); {
	case operators && !on:
		return conflict("an operator has put the host in maintenance; `hostctl host set %s --maintenance ''` ends that", d.node.Name)
	case operators:
	case on && reason != "":
		d.spec.Maintenance = maintenanceMark + ": " + reason
	case on:
		d.spec.Maintenance = maintenanceMark
	default:
		d.spec.Maintenance = ""
	}
	return nil
}

func (r *request) beginMaintenance() error {
	var body struct {
		Reason string `json:"reason"`
	}
	if err := readBody(r, maxBody, &body); err != nil {
		return err
	}
	return r.changeNode("maintenance", func(d *draft) error {
		d.plain = true
		return d.setMaintenance(true, body.Reason)
	})
}

func (r *request) endMaintenance() error {
	return r.changeNode("the end of maintenance", func(d *draft) error {
		d.plain = true
		return d.setMaintenance(false, "")
	})
}
