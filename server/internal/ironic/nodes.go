package ironic

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
)

func (r *request) createNode() (object, error) {
	var body struct {
		fields
		UUID string `json:"uuid"`
		// hostd has none of these, and takes them only if they ask for nothing. Clients send them by default.
		DisablePowerOff flag            `json:"disable_power_off"`
		ConsoleEnabled  flag            `json:"console_enabled"`
		Chassis         json.RawMessage `json:"chassis_uuid"`
		Parent          json.RawMessage `json:"parent_node"`
	}
	if err := readBody(r, maxBody, &body); err != nil {
		return nil, err
	}
	if bool(body.DisablePowerOff || body.ConsoleEnabled || body.Protected) || given(body.Chassis) || given(body.Parent) {
		return nil, badRequest("hostd makes no node with disable_power_off, console_enabled, protected, chassis_uuid or parent_node")
	}
	d := &draft{now: time.Now().UTC(), stored: stored{fields: body.fields}}
	var badUUID error
	d.record.UUID, badUUID = parseUUID("uuid", body.UUID)
	if err := cmp.Or(badUUID, r.checkDriver(d.Driver, http.StatusBadRequest), d.check(fields{})); err != nil {
		return nil, err
	}
	n, err := r.store(d, "a new node")
	if err != nil {
		return nil, err
	}
	return nodeEntry{n}.show(r, nil)
}

func (r *request) getNode() (object, error) {
	n, err := r.node()
	if err != nil {
		return nil, err
	}
	return showOne(r, nodeEntry{n})
}

func (r *request) patchNode() (object, error) {
	p, err := r.readPatch()
	if err != nil {
		return nil, err
	}
	if p.touches("driver", "driver_info", "boot_interface") && !r.isAdmin() {
		return nil, api.Errorf(api.CodeForbidden, "only an administrator can change a node's driver, driver_info or boot_interface")
	}
	reset, err := parseFlag(cmp.Or(r.URL.Query().Get("reset_interfaces"), "false"))
	if err != nil || (bool(reset) && !p.touches("driver")) {
		return nil, cmp.Or(err, badRequest("reset_interfaces goes only with a change of driver"))
	}
	n, err := r.change(r.PathValue("node"), p.String(), func(d *draft) (err error) {
		if reset {
			d.interfaces = interfaces{}
		}
		if key := d.passwordKey(); d.DriverInfo.text(key) != "" { // so that it shows whether the patch gives the password
			d.DriverInfo[key] = encode(mask)
		}
		if d.fields, err = applyPatch(p, d.fields, fields{}); err != nil {
			return err
		}
		if err := d.checkRedirect(d.before); err != nil {
			return err
		}
		keepSecrets(d.DriverInfo, d.before.DriverInfo)
		keepSecrets(d.InstanceInfo, d.before.InstanceInfo)
		if d.Driver != d.before.Driver {
			err = r.checkDriver(d.Driver, http.StatusBadRequest)
		}
		return cmp.Or(err, d.check(d.before), d.checkEdit())
	})
	if err != nil {
		return nil, err
	}
	return nodeEntry{n}.show(r, nil)
}

// checkEdit refuses the edits that the node's state does not allow.
func (d *draft) checkEdit() error {
	switch was, now := d.before, standingOf(d.node).state; {
	case was.InstanceUUID != "" && d.InstanceUUID != "" && d.InstanceUUID != was.InstanceUUID:
		return conflict("the node has the instance %s already", was.InstanceUUID)
	case bool(d.Protected && !was.Protected) && now != active:
		return conflict("only an active node can be protected, and this one is in the state %q", now)
	case bool(d.Retired && !was.Retired) && now == available:
		return conflict("an available node cannot be retired; make it manageable first")
	case !bool(d.Protected) && d.ProtectedReason != "" && d.ProtectedReason != was.ProtectedReason:
		return badRequest("protected_reason goes only with protected")
	case !bool(d.Retired) && d.RetiredReason != "" && d.RetiredReason != was.RetiredReason:
		return badRequest("retired_reason goes only with retired")
	}
	if !d.Protected {
		d.ProtectedReason = ""
	}
	if !d.Retired {
		d.RetiredReason = ""
	}
	return nil
}

// deleteNode leaves the machine alone, since Metal3 deletes the node of a running host in order to detach it.
func (r *request) deleteNode() error {
	var op api.Operation
	err := whileStale(func() (err error) {
		n, err := r.node()
		if err == nil {
			err = checkDeletable(n)
		}
		if err == nil {
			op, err = r.nodes.Delete(r.Context(), r.call(), n)
		}
		return err
	})
	if err == nil {
		// The host can have media to eject. Its name and BMC are taken until then, and a client may want them at once.
		_, _ = r.Provisioner.Operation(r.Context(), op.ID, 2*time.Second)
	}
	return err
}

func checkDeletable(n *nodeapi.Node) error {
	switch now := standingOf(n).state; {
	case n.Spec.Maintenance != "", n.Spec.Protected, n.Claimed: // the host refuses the last two
	case recordOf(n).Instance != "":
		return conflict("the node has the instance %s; remove that, or put the node in maintenance", n.Record.Instance)
	case !slices.Contains([]state{enroll, manageable, available, adoptFailed}, now):
		return conflict("a node in the state %q can be deleted only in maintenance", now)
	}
	return nil
}
