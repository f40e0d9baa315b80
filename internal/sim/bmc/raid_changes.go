package bmc

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/sim/raid"
)

const maxVolumeName = 15

var (
	noSuchStorage = refusal{http.StatusNotFound, "ResourceMissingAtURI", "There is no resource at this URI."}
	fixedVolumes  = refusal{http.StatusMethodNotAllowed, "OperationNotAllowed", "This controller's volumes cannot be changed."}
	wrongDrive    = refusal{http.StatusBadRequest, "IDRAC.2.9.STOR009", "The physical disk is not valid for this operation."}
	notConfigured = refusal{http.StatusBadRequest, "IDRAC.2.16.STOR060", "Configuration operations are not supported on the specified storage controller."}
)

func unknownProperty(name string) refusal {
	return refusal{http.StatusBadRequest, "PropertyUnknown", "The property " + name + " is not known here."}
}

func (p *profile) raidRoutes(private router) {
	storage := p.systemPath() + "/Storage/{storage}"
	private("POST "+storage+"/Volumes", CallRAID, exchange.findRAID, withBody(exchange.createVolume))
	private("DELETE "+storage+"/Volumes/{volume}", CallRAID, exchange.findRAID, exchange.deleteVolume)
	for _, owner := range []string{storage, chassisPath} {
		private("POST "+owner+"/Drives/{drive}"+eraseSuffix, CallRAID, exchange.findRAID, withBody(exchange.eraseDrive))
	}
	if p.isDell {
		action := "POST " + p.systemPath() + raidServiceSuffix + "/Actions/DellRaidService."
		private(action+"ConvertToRAID", CallRAID, exchange.findRAID, withBody(exchange.convertToRAID))
		private(action+"ClearForeignConfig", CallRAID, exchange.findRAID, withBody(exchange.clearForeignConfig))
		private(action+"ResetConfig", CallRAID, exchange.findRAID, withBody(exchange.resetConfig))
	}
}

func (x exchange) findRAID() answer {
	if x.raid == nil || !x.discovered() || cmp.Or(x.r.PathValue("storage"), x.raid.ID) != x.raid.ID {
		return noSuchStorage
	}
	return nil
}

type applyTime struct {
	When string `json:"@Redfish.OperationApplyTime"`
}

// changeRAID does work when the controller can: at once, in a job, or at the next start. done answers for work that has no job.
func (x exchange) changeRAID(t applyTime, work func() error, done func() answer) answer {
	card, running := x.raid.Card, x.Power() == api.PowerOn && load(x.BMC, &x.post) == nil
	staged := t.When == "OnReset" || t.When == "" && x.profile.isDell && (!card.Immediate || !running)
	if x.Faults().RAIDIgnored {
		work, done = func() error { return nil }, func() answer { return noContent }
	}
	switch {
	case t.When != "" && !card.OnReset:
		return unknownProperty("@Redfish.OperationApplyTime")
	case !staged && (!card.Immediate || cmp.Or(t.When, "Immediate") != "Immediate"):
		return refusal{http.StatusBadRequest, "PropertyValueNotInList", "The controller does not offer that apply time."}
	case !staged && !running:
		return refusal{http.StatusConflict, "ResourceInStandby", "The controller works only while the system is running."}
	case !staged && !card.Tasks && !x.profile.isDell:
		if err := work(); err != nil {
			return refusal{http.StatusInternalServerError, "InternalError", err.Error()}
		}
		return done()
	}
	j := &job{area: api.AreaRAID, name: "Configure: " + card.ID, kind: "RealTimeNoRebootConfiguration", now: work}
	if staged {
		j.kind, j.now, j.atPOST = "RAIDConfiguration", nil, work
	}
	if !x.profile.isDell {
		j.payload = object{"HttpOperation": x.r.Method, "TargetUri": x.r.URL.Path, "JsonBody": string(x.body)}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if card.OnReset && x.findJob(func(j *job) bool { return j.area == api.AreaRAID && j.unfinished() }) != nil {
		if x.profile.isDell {
			return refusal{http.StatusBadRequest, "IDRAC.2.9.STOR023", "A configuration job exists for this controller already."}
		}
		return refusal{http.StatusConflict, "ResourceInUse", "The controller has a task already."}
	}
	return x.accepted(x.addJob(j))
}

func (x exchange) changeDrives(t applyTime, work func() error) answer {
	return x.changeRAID(t, work, func() answer { return noContent })
}

type reference struct {
	Path string `json:"@odata.id"`
}

type volumeRequest struct {
	applyTime
	Name, DisplayName, RAIDType, VolumeType string
	CapacityBytes                           int64
	Drives                                  []reference
	Links                                   struct{ Drives []reference }
}

func (x exchange) createVolume(req volumeRequest) answer {
	card, s := x.raid.Card, x.raid.State()
	spec := raid.Spec{Name: cmp.Or(req.DisplayName, req.Name), Level: api.RAIDLevel(strings.TrimPrefix(req.RAIDType, "RAID")), SizeBytes: req.CapacityBytes}
	switch {
	case card.Fixed:
		return fixedVolumes
	case x.Faults().RAIDNeedsReset:
		return notConfigured
	case card.VolumeTypes && req.RAIDType != "":
		return unknownProperty("RAIDType")
	case !card.VolumeTypes && req.VolumeType != "":
		return unknownProperty("VolumeType")
	case !x.profile.isDell && req.Drives != nil:
		return unknownProperty("Drives")
	case !card.OwnNames && req.DisplayName != "":
		return unknownProperty("DisplayName")
	case card.OwnNames && card.PassesThrough && req.Name != "":
		return unknownProperty("Name")
	case card.NeedsName && req.Name == "":
		return refusal{http.StatusBadRequest, "CreateFailedMissingReqProperties", "The property Name is required."}
	case len(spec.Name) > maxVolumeName:
		return refusal{http.StatusBadRequest, "PropertyValueFormatError", "The name is too long."}
	}
	if i := slices.IndexFunc(card.Levels, func(l api.RAIDLevel) bool { return volumeTypes[l] == req.VolumeType }); i >= 0 {
		spec.Level = card.Levels[i]
	}
	for _, ref := range slices.Concat(req.Drives, req.Links.Drives) {
		spec.Drives = append(spec.Drives, slices.IndexFunc(s.Drives, func(d raid.Drive) bool { return x.raidDrivePath(d) == ref.Path }))
	}
	if _, err := card.Place(s, spec); err != nil {
		return refusal{http.StatusBadRequest, "PropertyValueIncorrect", err.Error()}
	}
	var made raid.Volume
	return x.changeRAID(req.applyTime, func() (err error) {
		made, err = x.raid.Create(spec)
		return err
	}, func() answer {
		x.w.Header().Set("Location", x.volumesPath()+"/"+made.ID)
		return reply{http.StatusCreated, x.volumeResource(s, made)}
	})
}

func (x exchange) deleteVolume() answer {
	if len(x.body) == 0 {
		return x.deleteVolumeAt(applyTime{})
	}
	return withBody(exchange.deleteVolumeAt)(x)
}

func (x exchange) deleteVolumeAt(t applyTime) answer {
	s := x.raid.State()
	i := slices.IndexFunc(s.Volumes, func(v raid.Volume) bool { return v.ID == x.r.PathValue("volume") })
	for d := range s.Drives {
		if x.rawVolumePath(s, d) == x.r.URL.Path && !x.profile.isDell {
			return x.changeDrives(t, func() error { return x.raid.Free(d) })
		}
	}
	switch {
	case i < 0:
		return noSuchStorage
	case x.raid.Fixed:
		return fixedVolumes
	case x.profile.isDell && t.When != "":
		return unknownProperty("@Redfish.OperationApplyTime")
	}
	a := x.changeDrives(t, func() error { return x.raid.Delete(s.Volumes[i].WWN) })
	x.mu.Lock()
	defer x.mu.Unlock()
	x.power.notReady = x.profile.isDell
	return a
}

func (x exchange) eraseDrive(t applyTime) answer {
	s := x.raid.State()
	i := slices.IndexFunc(s.Drives, func(d raid.Drive) bool { return x.raidDrivePath(d)+eraseSuffix == x.r.URL.Path })
	switch {
	case i >= 0 && x.raid.Erases && s.VolumeOf(i) == nil:
		return x.changeDrives(t, func() error { return x.raid.Erase(i) })
	case x.profile.isDell:
		return wrongDrive
	}
	return noSuchStorage
}

func (x exchange) convertToRAID(req struct{ PDArray []string }) answer {
	if x.raid.PassesThrough {
		return notConfigured
	}
	var drives []int
	for _, id := range req.PDArray {
		i := slices.IndexFunc(x.raid.State().Drives, func(d raid.Drive) bool { return d.ID == id && d.Use == raid.Direct })
		if i < 0 {
			return wrongDrive
		}
		drives = append(drives, i)
	}
	return x.changeDrives(applyTime{}, func() error { return x.raid.Free(drives...) })
}

type dellTarget struct{ TargetFQDD string }

var wrongController = refusal{http.StatusBadRequest, "IDRAC.2.9.STOR030", "The controller is not known."}

func (x exchange) clearForeignConfig(req dellTarget) answer {
	var foreign []int
	for i, d := range x.raid.State().Drives {
		if d.Use == raid.Foreign {
			foreign = append(foreign, i)
		}
	}
	switch {
	case req.TargetFQDD != x.raid.ID:
		return wrongController
	case len(foreign) == 0:
		return refusal{http.StatusBadRequest, "IDRAC.2.9.STOR018", "No foreign drives were detected."}
	}
	return x.changeDrives(applyTime{}, func() error { return x.raid.Free(foreign...) })
}

func (x exchange) resetConfig(req dellTarget) answer {
	if req.TargetFQDD != x.raid.ID {
		return wrongController
	}
	return x.changeDrives(applyTime{}, func() error {
		x.mu.Lock()
		x.faults.RAIDNeedsReset = false
		x.mu.Unlock()
		return x.raid.Set(raid.Layout{})
	})
}
