package redfish

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

// The values of iDRAC's first boot device.
const (
	dellVirtualCD = "VCD-DVD"
	dellNormal    = "Normal"
)

// serverBoot is iDRAC's own boot override.
type serverBoot struct {
	Device string `json:"ServerBoot.1.FirstBootDevice"`
	Once   string `json:"ServerBoot.1.BootOnce"`
}

type dellAttributes struct{ Attributes serverBoot }

// setDellBoot boots iDRAC's virtual CD.
func (h *handle) setDellBoot(ctx context.Context, v vendorInfo, now overrides, boot drivers.Boot) error {
	if v.managerPath == "" {
		return &failure{code: api.CodeUnsupported, status: http.StatusNotFound, what: "the BMC names no manager to boot its virtual CD through"}
	}
	// The standard override sets the mode, and an old one must not compete.
	if now.enabled() || boot.Mode != "" && now.Mode != "" && now.Mode != bootModes[boot.Mode] {
		if err := h.setOverride(ctx, now, "Cd", boot); err != nil && !declined(err) {
			return err
		}
	}
	want := serverBoot{dellVirtualCD, "Enabled"}
	if boot.Persistent {
		want.Once = "Disabled"
	}
	return h.setServerBoot(ctx, v, want)
}

// clearDellBoot keeps the virtual CD from winning over the standard override.
func (h *handle) clearDellBoot(ctx context.Context, v vendorInfo) error {
	if v.managerPath == "" {
		return nil
	}
	now, err := get[dellAttributes](ctx, h, v.managerPath+"/Attributes")
	if declined(err) || err == nil && now.Attributes.Device != dellVirtualCD {
		return nil
	}
	if err != nil {
		return err
	}
	return h.setServerBoot(ctx, v, serverBoot{dellNormal, "Enabled"})
}

// setServerBoot writes the attributes, or else imports them, which is all that iDRAC8 can do.
func (h *handle) setServerBoot(ctx context.Context, v vendorInfo, want serverBoot) error {
	path := v.managerPath + "/Attributes"
	var job reply
	c := change{
		awaited: "the first boot device as " + want.Device,
		limit:   h.briefly(),
		write:   func() (reply, error) { return h.patch(ctx, path, dellAttributes{want}) },
		shows: func(bool) (bool, error) {
			now, err := get[dellAttributes](ctx, h, path)
			if err != nil && !declined(err) || now.Attributes == want {
				return err == nil, err
			}
			done, err := h.taskDone(ctx, job)
			return done && now.Attributes.Device == "", err // without attributes, it is the only witness
		},
	}
	direct := h.apply(ctx, c)
	if !answered(direct) || notYet(direct) {
		return direct
	}

	importer, err := h.dellImporter(ctx, v)
	if err != nil {
		return err
	}
	var body struct {
		ShareParameters struct{ Target []string }
		ImportBuffer    string
	}
	body.ShareParameters.Target = []string{"ALL"}
	// White space between the elements fails the job.
	body.ImportBuffer = fmt.Sprintf(`<SystemConfiguration><Component FQDD="iDRAC.Embedded.1">`+
		`<Attribute Name="ServerBoot.1#BootOnce">%s</Attribute><Attribute Name="ServerBoot.1#FirstBootDevice">%s</Attribute>`+
		`</Component></SystemConfiguration>`, want.Once, want.Device)
	c.limit, c.write = 0, func() (_ reply, err error) {
		job, err = h.post(ctx, importer, body)
		return reply{lost: job.lost}, err // shows follows the task
	}
	if err = h.apply(ctx, c); absent(err) || declined(err) && !declined(direct) && !ignored(direct) {
		return direct
	}
	return err
}

// dellImporter finds the action, whose name changes with the firmware.
func (h *handle) dellImporter(ctx context.Context, v vendorInfo) (action, error) {
	manager, err := get[struct {
		Actions struct{ Oem map[string]action }
	}](ctx, h, v.managerPath)
	var target string
	for name, a := range manager.Actions.Oem {
		if strings.HasSuffix(name, ".ImportSystemConfiguration") {
			target = a.Target
		}
	}
	return action{cmp.Or(target, v.managerPath+"/Actions/Oem/EID_674_Manager.ImportSystemConfiguration")}, err
}
