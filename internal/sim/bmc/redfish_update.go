package bmc

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"time"
)

const maxFirmwareBytes = 30 << 20

var (
	// downloader takes any certificate, as BMCs do by default.
	downloader = &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // see above
	}}

	preserveOptions = map[Part][]string{
		PartBMC:  {"PreserveCfg", "PreserveSdr", "PreserveSsl"},
		PartBIOS: {"PreserveME", "PreserveNVRAM", "PreserveSMBIOS"},
	}
)

// bodyLimit is larger where firmware is uploaded.
func (p *profile) bodyLimit(at string) int64 {
	if ways := firmwareWaysOf[p.name]; at == ways.multipart || at == ways.push {
		return maxFirmwareBytes + maxRequestBytes
	}
	return maxRequestBytes
}

// updateParameters are common to a download and a multipart upload.
type updateParameters struct {
	Targets   []string
	ApplyTime string `json:"@Redfish.OperationApplyTime"`
	Oem       struct{ Supermicro map[Part]map[string]bool }
}

func (x exchange) updateWith(p updateParameters, fetch func() ([]byte, error)) answer {
	ways := firmwareWaysOf[x.profile.name]
	u := update{fetch: fetch, applyTime: p.ApplyTime, losesPassword: ways.needsPreserve && !p.Oem.Supermicro[PartBMC]["PreserveCfg"]}
	targets := map[string]Part{x.profile.managerPath(): PartBMC, x.profile.systemPath() + "/Bios": PartBIOS}
	for part, member := range ways.members {
		targets[member.path(part, x.FirmwareVersion(part))] = part
	}
	for _, target := range p.Targets {
		if u.target = targets[target]; u.target == "" || !ways.needsTarget && x.profile.name != "" {
			return refusal{http.StatusBadRequest, "PropertyValueNotInList", "A value of Targets is not among those allowed."}
		}
	}
	for part, options := range p.Oem.Supermicro {
		for name := range options {
			if !ways.needsPreserve || !slices.Contains(preserveOptions[part], name) {
				return refusal{http.StatusBadRequest, "PropertyUnknown", name}
			}
		}
	}
	switch {
	case ways.needsTarget && u.target == "":
		return refusal{http.StatusBadRequest, "PropertyMissing", "The update needs Targets."}
	case p.ApplyTime != "" && !slices.Contains(ways.applyTimes, p.ApplyTime):
		return refusal{http.StatusBadRequest, "PropertyValueNotInList", "The apply time is not among those allowed."}
	}
	return x.startUpdate(u)
}

type simpleUpdateRequest struct {
	updateParameters
	ImageURI, TransferProtocol string
}

func (x exchange) simpleUpdate(req simpleUpdateRequest) answer {
	get, err := http.NewRequestWithContext(x.life, http.MethodGet, req.ImageURI, nil)
	if err != nil || get.URL.Host == "" || !slices.Contains([]string{"", "HTTP", "HTTPS"}, req.TransferProtocol) {
		return refusal{http.StatusBadRequest, "ActionParameterValueFormatError", "The ImageURI is not an HTTP URL."}
	}
	// Real BMCs quote the URL too, and clients have to cope.
	failed := refusal{id: "Update.1.0.TransferFailed", text: "The transfer of " + req.ImageURI + " failed."}
	return x.updateWith(req.updateParameters, func() ([]byte, error) {
		resp, err := downloader.Do(get)
		if err != nil {
			return nil, failed
		}
		defer resp.Body.Close()
		file, err := io.ReadAll(io.LimitReader(resp.Body, maxFirmwareBytes+1))
		if err != nil || resp.StatusCode != http.StatusOK || len(file) > maxFirmwareBytes {
			return nil, failed
		}
		return file, nil
	})
}

func (x exchange) multipartUpdate() answer {
	ways := firmwareWaysOf[x.profile.name]
	if ways.needsLength && x.r.ContentLength < 0 {
		return refusal{http.StatusLengthRequired, "HeaderMissing", "The upload needs a Content-Length."}
	}
	_, header, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type")) // without a boundary there are no parts
	form := multipart.NewReader(bytes.NewReader(x.body), header["boundary"])
	var (
		params *updateParameters
		oem    struct{ ImageType string }
		file   []byte
	)
	for {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a form that was cut short
			break
		}
		switch {
		case err != nil:
		case part.FormName() == "UpdateParameters":
			decoder := json.NewDecoder(part)
			decoder.DisallowUnknownFields()
			err = decoder.Decode(&params)
		case part.FormName() == "OemParameters":
			err = json.NewDecoder(part).Decode(&oem)
		case part.FormName() == "UpdateFile" && part.FileName() != "" && params != nil:
			file, err = io.ReadAll(part)
		}
		if err != nil {
			return refusal{http.StatusBadRequest, "UnrecognizedRequestBody", "The form is not valid: " + err.Error()}
		}
	}
	switch {
	case file == nil || params == nil:
		return refusal{http.StatusBadRequest, "PropertyMissing", "The form needs UpdateParameters, and then an UpdateFile with a file name."}
	case ways.needsImageType && oem.ImageType == "":
		return refusal{http.StatusBadRequest, "PropertyMissing", "The form needs OemParameters with an ImageType."}
	}
	return x.updateWith(*params, func() ([]byte, error) { return file, nil })
}

func (x exchange) pushUpdate() answer {
	if firmwareWaysOf[x.profile.name].oemPush || x.r.Header.Get("Content-Type") != "application/octet-stream" {
		return refusal{http.StatusUnsupportedMediaType, "HeaderInvalid", "The upload is not in the form that this BMC takes."}
	}
	return x.startUpdate(update{fetch: func() ([]byte, error) { return x.body, nil }})
}
