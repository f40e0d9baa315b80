package redfish

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/schemas"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
	"github.com/hostd-project/hostd/drivers/redfish/internal/upload"
)

type updateService struct {
	ServiceEnabled                    toggle
	FirmwareInventory                 link
	MaxImageSizeBytes                 number
	MultipartHTTPPushURI, HTTPPushURI string
	MultipartTimes                    applyTimes `json:"MultipartHttpPushUri@Redfish.OperationApplyTimeSupport"`
	Actions                           struct {
		Simple struct {
			action
			Protocols []schemas.TransferProtocolType `json:"TransferProtocol@Redfish.AllowableValues"`
			Times     applyTimes                     `json:"@Redfish.OperationApplyTimeSupport"`
		} `json:"#UpdateService.SimpleUpdate"`
	}
	Oem struct{ Hpe struct{ State string } }
}

// updateService returns an empty one if the BMC has none.
func (h *handle) updateService(ctx context.Context) (updateService, error) {
	root, err := get[serviceRoot](ctx, h, rootPath+"/")
	if err != nil || root.UpdateService.Path == "" {
		return updateService{}, err
	}
	return get[updateService](ctx, h, root.UpdateService.Path)
}

// preserveOptions has what keeps a Supermicro's configuration through an update: for the BIOS,
// that of newer boards and then that of older ones. Without them a BMC can lose its accounts.
var preserveOptions = map[string][][]string{
	api.ComponentBMC: {{"PreserveCfg", "PreserveSdr", "PreserveSsl"}},
	api.ComponentBIOS: {
		{"PreserveSMBIOS", "PreserveOA", "PreserveSETUPCONF", "PreserveSETUPPWD", "PreserveSECBOOTKEY", "PreserveBOOTCONF"},
		{"PreserveSMBIOS", "PreserveME", "PreserveNVRAM"},
	},
}

// flash is all that decides how one file is handed over.
type flash struct {
	file      drivers.FirmwareFile
	component component
	service   updateService
	vendor    vendorInfo
	system    string
	off       bool // the machine
}

// targets is empty for the BMCs that tell the component from the file, and refuse to be told.
func (f flash) targets() []string {
	switch name, by := f.component.Name, f.vendor.maker; {
	case by == makerDell, by == makerHPE, by == makerLenovo:
	case name == api.ComponentBMC && (by == makerSupermicro || meaninglessID.MatchString(shortName(f.component.path))):
		return []string{f.vendor.managerPath}
	case name == api.ComponentBIOS && by == makerSupermicro:
		return []string{f.system + "/Bios"}
	default:
		return []string{f.component.path}
	}
	return []string{}
}

// applyTime asks to wait for a reset wherever it can. iDRAC and Supermicro take Immediate as leave
// to reboot the machine, so while that is on they must wait, or else refuse.
func (f flash) applyTime(times applyTimes) applyTime {
	wouldReboot := !f.off && (f.vendor.maker == makerDell || f.vendor.maker == makerSupermicro)
	switch {
	case !times.listed() && f.vendor.maker == makerAMI:
		return applyTime{}
	case f.component.Name == api.ComponentBMC, times.listed() && !times.onReset() && !wouldReboot:
		return applyTime{schemas.ImmediateOperationApplyTime}
	}
	return onResetIf(true)
}

// requests returns the ways to hand the file over, best first. An upload comes before
// a download, since it sends the bytes that hostd verified over the connection that it trusts.
func (f flash) requests() ([]request, error) {
	all, err := f.multipart()
	if err != nil {
		return nil, err
	}
	simple := f.service.Actions.Simple
	if u, err := url.Parse(f.file.URL); err == nil && u.Host != "" && simple.Target != "" {
		body := struct {
			schemas.UpdateServiceSimpleUpdateParameters
			applyTime
		}{}
		body.ImageURI, body.Targets, body.TransferProtocol = f.file.URL, f.targets(), schemas.TransferProtocolType(strings.ToUpper(u.Scheme))
		if simple.Times.listed() {
			body.applyTime = f.applyTime(simple.Times)
		}
		// A download takes none of Supermicro's options.
		if f.vendor.maker != makerSupermicro && (len(simple.Protocols) == 0 || slices.Contains(simple.Protocols, body.TransferProtocol)) {
			all = append(all, request{link: simple.Target, body: body})
		}
	}
	// For these makers a plain upload is one step of a protocol of their own.
	if f.service.HTTPPushURI != "" && !slices.Contains([]maker{makerDell, makerHPE, makerLenovo, makerSupermicro}, f.vendor.maker) {
		all = append(all, request{link: f.service.HTTPPushURI, upload: upload.Plain(f.file)})
	}
	switch {
	case len(all) > 0:
		return all, nil
	case simple.Target != "" && f.file.URL == "" && f.vendor.maker != makerSupermicro:
		return nil, failf(api.CodeNotConfigured, "the BMC can only download firmware; start hostd with --boot-listen")
	}
	return nil, failf(api.CodeUnsupported, "the BMC offers no way to update firmware that hostd can use")
}

func (f flash) multipart() ([]request, error) {
	if f.service.MultipartHTTPPushURI == "" {
		return nil, nil
	}
	type options map[string]map[string]map[string]bool // by vendor, component and name
	oems := []options{nil}
	if sets := preserveOptions[f.component.Name]; f.vendor.maker == makerSupermicro && sets != nil {
		oems = nil
		for _, names := range sets {
			set := map[string]bool{}
			for _, name := range names {
				set[name] = true
			}
			oems = append(oems, options{"Supermicro": {f.component.Name: set}})
		}
	}
	var all []request
	for _, oem := range oems {
		fields := []upload.Field{{Name: "UpdateParameters", Value: struct {
			Targets []string
			applyTime
			Oem options `json:",omitempty"`
		}{f.targets(), f.applyTime(f.service.MultipartTimes), oem}}}
		if f.vendor.maker == makerAMI {
			fields = append(fields, upload.Field{Name: "OemParameters", Value: struct{ ImageType string }{f.component.Name}})
		}
		form, err := upload.Form(f.file, fields...)
		if err != nil {
			return nil, err
		}
		all = append(all, request{link: f.service.MultipartHTTPPushURI, upload: form})
	}
	return all, nil
}

// handOver goes on to the next request only when it is sure that the last has started nothing: the BMC
// lacks the method, or has refused parameters for which there are others.
func (h *handle) handOver(ctx context.Context, requests []request) (reply, error) {
	var first error
	for i, r := range requests {
		r.method, r.once = http.MethodPost, true
		rep, err := h.send(ctx, r)
		otherParameters := i+1 < len(requests) && requests[i+1].link == r.link && declined(err) && refusal(err, http.StatusBadRequest) != nil
		if !absent(err) && !otherParameters {
			return rep, err
		}
		first = cmp.Or(first, err)
	}
	return reply{}, first
}
