package bmc

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"path"
	"strings"
	"time"
)

const (
	updatePath       = rootPath + "/UpdateService"
	inventoryPath    = updatePath + "/FirmwareInventory"
	simpleUpdatePath = updatePath + "/Actions/UpdateService.SimpleUpdate"
	monitorsPath     = rootPath + "/TaskService/TaskMonitors"
	jobsPath         = rootPath + "/JobService/Jobs"
)

func (p *profile) firmwareRoutes(private router) {
	ways := firmwareWaysOf[p.name]
	if ways.simple {
		private("POST "+simpleUpdatePath, CallFlash, withBody(exchange.simpleUpdate))
	}
	if ways.multipart != "" {
		private("POST "+ways.multipart, CallFlash, exchange.multipartUpdate)
	}
	if ways.push != "" {
		private("POST "+ways.push, CallFlash, exchange.pushUpdate)
	}
	private("GET "+monitorsPath+"/{id}", CallRead, exchange.readMonitor)
}

func (b *BMC) describeFirmware(system object) { system["BiosVersion"] = b.FirmwareVersion(PartBIOS) }

func (b *BMC) addFirmware(t tree, at string) {
	ways, manager := firmwareWaysOf[b.profile.name], t[b.profile.managerPath()]
	t[rootPath]["UpdateService"] = link(updatePath)
	manager["FirmwareVersion"] = b.FirmwareVersion(PartBMC)
	if restarted := load(b, &b.firmware.restarted); !restarted.IsZero() {
		manager["LastResetTime"] = restarted.UTC().Format(time.RFC3339Nano)
	}
	if ways.reply == replyHandOver {
		t[rootPath]["JobService"] = link(path.Dir(jobsPath))
		b.addJobService(t)
	}
	if !strings.HasPrefix(at, updatePath) {
		return
	}
	t.add(b.updateService(ways))
	var members []object
	for _, part := range parts {
		version := b.FirmwareVersion(part)
		members = append(members, b.inventoryMember(ways.members[part], part, version))
		if b.profile.isDell && part != PartBMC { // listed twice
			twin := ways.members[part]
			twin.id = strings.Replace(twin.id, "Installed", "Current", 1)
			members = append(members, b.inventoryMember(twin, part, version))
		}
	}
	for _, spare := range ways.spares {
		members = append(members, b.inventoryMember(spare, "", "0.9"))
	}
	t.collect(inventoryPath, "SoftwareInventory", members...)
}

func (m firmwareMember) path(part Part, version string) string {
	inPath := strings.Map(func(r rune) rune {
		if strings.ContainsRune(" /?#%", r) {
			return '_'
		}
		return r
	}, version)
	hash := fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(string(part)+version)))
	return inventoryPath + "/" + strings.NewReplacer("VERSION", inPath, "HASH", hash).Replace(m.id)
}

func (b *BMC) inventoryMember(m firmwareMember, part Part, version string) object {
	member := resource(m.path(part, version), "SoftwareInventory.v1_4_0", m.name, object{"Version": version, "Updateable": true, "Status": healthy})
	if b.profile.name == "hpe" {
		member["Oem"] = object{"Hpe": object{"DeviceContext": m.description}}
	} else if m.description != "" {
		member["Description"] = m.description
	}
	return member
}

func (b *BMC) updateService(ways firmwareWays) object {
	service := resource(updatePath, "UpdateService.v1_11_0", "Update service", object{
		"ServiceEnabled": true, "Status": healthy, "FirmwareInventory": link(inventoryPath), "MaxImageSizeBytes": maxFirmwareBytes, "Actions": object{},
	})
	simple := object{"target": simpleUpdatePath, "TransferProtocol@Redfish.AllowableValues": []string{"HTTP", "HTTPS"}}
	if ways.simple {
		service["Actions"] = object{"#UpdateService.SimpleUpdate": simple}
	}
	if ways.multipart != "" {
		service["MultipartHttpPushUri"] = ways.multipart
	}
	if ways.push != "" {
		service["HttpPushUri"] = ways.push
	}
	if support := (object{"SupportedValues": ways.applyTimes}); ways.listsApplyTimes {
		simple["@Redfish.OperationApplyTimeSupport"] = support
		if !b.profile.isDell {
			service["MultipartHttpPushUri@Redfish.OperationApplyTimeSupport"] = support
		}
	}
	switch b.profile.name {
	case "dell":
		service["MaxImageSizeBytes"] = nil
	case "hpe":
		b.mu.Lock()
		defer b.mu.Unlock()
		state := "Idle"
		if j := b.firmware.update; j != nil {
			state = map[jobState]string{jobRunning: "Writing", jobDone: "Complete", jobFailed: "Error"}[j.state]
		}
		service["Oem"] = object{"Hpe": object{"State": state}}
	}
	return service
}

// acceptUpdate names the task in the vendor's way. It needs b.mu.
func (x exchange) acceptUpdate(j *job) answer {
	how := firmwareWaysOf[x.profile.name].reply
	switch how {
	case replyTask:
		return x.accepted(j)
	case replyNoTask:
		return reply{http.StatusAccepted, object{"Accepted": object{"code": "Base.v1_10_3.Accepted", "Message": "The request was accepted."}}}
	case replyHandOver:
		j.handedTo = jobsPath + "/JobR" + j.id + "-Update"
	}
	x.w.Header().Set("Location", monitorsPath+"/"+j.id)
	if how == replyMonitorOnly {
		return reply{status: http.StatusAccepted}
	}
	return reply{http.StatusAccepted, x.task(j)}
}

// readMonitor says only whether the task has ended. On Lenovo that deletes the task.
func (x exchange) readMonitor() answer {
	x.mu.Lock()
	defer x.mu.Unlock()
	j := x.jobWithID(x.r.PathValue("id"))
	switch {
	case j == nil || j.noTask:
		return noSuchJob
	case j.handedTo != "":
		j.noTask = true
	case j.unfinished():
		return reply{status: http.StatusAccepted}
	}
	return noContent
}

// addJobService lists the jobs that tasks have handed over to.
func (b *BMC) addJobService(t tree) {
	t.add(resource(path.Dir(jobsPath), "JobService.v1_0_3", "Job service", object{"ServiceEnabled": true, "Jobs": link(jobsPath)}))
	// This one is always there, for power changes on a schedule.
	jobs := []object{resource(jobsPath+"/PowerOff", "Job.v1_0_7", "PowerOff", object{"JobState": "Suspended"})}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range b.jobs {
		if j.handedTo != "" {
			id, text := j.message()
			jobs = append(jobs, resource(j.handedTo, "Job.v1_0_7", path.Base(j.handedTo), object{
				"JobState": taskStates[j.state], "PercentComplete": j.percent(), "Messages": []object{{"MessageId": id, "Message": text}},
			}))
		}
	}
	t.collect(jobsPath, "Job", jobs...)
}
