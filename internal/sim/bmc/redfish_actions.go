package bmc

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

const (
	resetPath  = SystemPath + "/Actions/ComputerSystem.Reset"
	insertPath = mediaPath + "/Actions/VirtualMedia.InsertMedia"
	ejectPath  = mediaPath + "/Actions/VirtualMedia.EjectMedia"
)

var (
	resetTypes  = []string{"On", "ForceOn", "ForceOff", "GracefulShutdown", "GracefulRestart", "ForceRestart", "PowerCycle", "PushPowerButton"}
	bootSpans   = []Span{Disabled, Once, Continuous}
	bootTargets = map[string]drivers.Device{"None": "", "Pxe": drivers.DeviceNetwork, "Cd": drivers.DeviceCD, "Hdd": drivers.DeviceDisk}
	bootModes   = map[string]api.BootMode{"UEFI": api.BootUEFI, "Legacy": api.BootLegacy}
)

// nameOf returns Redfish's name for a value.
func nameOf[V comparable](names map[string]V, value V) string {
	for name, v := range names {
		if v == value {
			return name
		}
	}
	return ""
}

func (x exchange) reset() {
	var req struct{ ResetType string }
	if !x.parse(&req) {
		return
	}
	on := x.machine.Power() == api.PowerOn
	var err error
	switch t := req.ResetType; {
	case !slices.Contains(resetTypes, t):
		x.refuse(http.StatusBadRequest, "ActionParameterValueNotInList", fmt.Sprintf("%q is not a ResetType of this system.", t))
		return
	case t == "On", t == "ForceOn", t == "PushPowerButton" && !on:
		err = x.command(api.PowerOn)
	case t == "ForceOff":
		err = x.command(api.PowerOff)
	case t == "GracefulShutdown", t == "PushPowerButton":
		if on {
			err = x.machine.PressPowerButton()
		}
	default:
		if err = x.command(api.PowerOff); err == nil {
			err = x.command(api.PowerOn)
		}
	}
	if err != nil {
		x.refuse(http.StatusInternalServerError, "InternalError", "The machine failed: "+err.Error())
		return
	}
	x.reply(http.StatusNoContent, nil)
}

func (x exchange) patchSystem() {
	if match := x.r.Header.Get("If-Match"); match != "" && match != "*" && match != etag(x.resource(SystemPath)) {
		x.refuse(http.StatusPreconditionFailed, "PreconditionFailed", "The ETag is not that of the resource.")
		return
	}
	var req struct {
		Boot struct {
			Target string `json:"BootSourceOverrideTarget"`
			Mode   string `json:"BootSourceOverrideMode"`
			Span   Span   `json:"BootSourceOverrideEnabled"`
		}
	}
	if !x.parse(&req) {
		return
	}
	boot := req.Boot
	device, hasDevice := bootTargets[boot.Target]
	mode, hasMode := bootModes[boot.Mode]
	hasSpan := slices.Contains(bootSpans, boot.Span)
	if boot.Target != "" && !hasDevice || boot.Mode != "" && !hasMode || boot.Span != "" && !hasSpan {
		x.refuse(http.StatusBadRequest, "PropertyValueNotInList", "A value of Boot is not among those allowed.")
		return
	}
	x.mu.Lock()
	if hasDevice {
		x.override.Device = device
	}
	if hasMode {
		x.override.Mode = mode
	}
	if hasSpan {
		x.override.Span = boot.Span
	}
	x.mu.Unlock()
	x.reply(http.StatusNoContent, nil)
}

func (x exchange) insert() {
	var req struct {
		Image, TransferMethod, TransferProtocolType, UserName, Password string
		Inserted, WriteProtected                                        bool
	}
	if !x.parse(&req) {
		return
	}
	if u, err := url.Parse(req.Image); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// Real BMCs quote the URL too, and clients have to cope.
		x.refuse(http.StatusBadRequest, "ActionParameterValueFormatError", fmt.Sprintf("The Image %q is not an HTTP URL.", req.Image))
		return
	}
	x.mu.Lock()
	held := x.media
	if held == "" {
		x.media = req.Image
		x.counters.Inserts++
	}
	x.mu.Unlock()
	if held != "" {
		x.refuse(http.StatusConflict, "ResourceInUse", fmt.Sprintf("The drive already holds %q.", held))
		return
	}
	x.reply(http.StatusNoContent, nil)
}

func (x exchange) eject() {
	if len(x.body) > 0 && !x.parse(&struct{}{}) {
		return
	}
	x.mu.Lock()
	x.media = ""
	x.mu.Unlock()
	x.reply(http.StatusNoContent, nil)
}
