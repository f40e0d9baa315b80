package bmc

import (
	"cmp"
	"encoding/xml"
	"errors"
	"strings"
)

const (
	attributesSuffix = "/Attributes"
	importSuffix     = "/Actions/Oem/EID_674_Manager.ImportSystemConfiguration"
	dellVirtualCD    = "VCD-DVD"
)

// serverBoot is iDRAC's own override, the only way to its virtual CD. b.mu guards it.
type serverBoot struct {
	Device string `json:"ServerBoot.1.FirstBootDevice"`
	Once   string `json:"ServerBoot.1.BootOnce"`
}

func (b *BMC) addDell(t tree, manager object) {
	at := b.profile.managerPath()
	manager["Actions"].(object)["Oem"] = object{"#OemManager.ImportSystemConfiguration": object{"target": at + importSuffix}}
	b.mu.Lock()
	defer b.mu.Unlock()
	t.add(resource(at+attributesSuffix, "DellAttributes.v1_0_0", "Attributes", object{
		"Attributes": serverBoot{cmp.Or(b.serverBoot.Device, "Normal"), cmp.Or(b.serverBoot.Once, "Enabled")},
	}))
}

func (x exchange) patchAttributes(req struct{ Attributes serverBoot }) answer {
	x.setServerBoot(req.Attributes)
	return noContent
}

func (b *BMC) setServerBoot(s serverBoot) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.serverBoot = serverBoot{cmp.Or(s.Device, b.serverBoot.Device), cmp.Or(s.Once, b.serverBoot.Once)}
}

type importRequest struct {
	ShareParameters struct{ Target []string }
	ImportBuffer    string
}

func (x exchange) importConfiguration(req importRequest) answer {
	var config struct {
		Attributes []struct {
			Name  string `xml:"Name,attr"`
			Value string `xml:",chardata"`
		} `xml:"Component>Attribute"`
	}
	// Stray white space fails the job, not the request.
	if xml.Unmarshal([]byte(req.ImportBuffer), &config) != nil || strings.Contains(req.ImportBuffer, "\n") || strings.Contains(req.ImportBuffer, "> ") {
		return x.startTask(errors.New("the configuration cannot be parsed"))
	}
	for _, a := range config.Attributes {
		switch a.Name {
		case "ServerBoot.1#FirstBootDevice":
			x.setServerBoot(serverBoot{Device: a.Value})
		case "ServerBoot.1#BootOnce":
			x.setServerBoot(serverBoot{Once: a.Value})
		}
	}
	return x.startTask(nil)
}
