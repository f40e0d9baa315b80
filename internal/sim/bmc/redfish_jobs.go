package bmc

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"path"
	"strings"

	"github.com/hostd-project/hostd/api"
)

const (
	dellJobsSuffix   = "/Oem/Dell/Jobs"
	jobServiceSuffix = "/Oem/Dell/DellJobService"
	lcServiceSuffix  = "/Oem/Dell/DellLCService"
	deleteJobsSuffix = "/Actions/DellJobService.DeleteJobQueue"
	lcStatusSuffix   = "/Actions/DellLCService.GetRemoteServicesAPIStatus"
)

var (
	taskStates    = map[jobState]string{jobNew: "New", jobRunning: "Running", jobStaged: "Pending", jobDone: "Completed", jobFailed: "Exception"}
	dellJobStates = map[jobState]string{jobNew: "New", jobRunning: "Running", jobStaged: "Scheduled", jobDone: "Completed", jobFailed: "Failed"}

	noSuchJob = refusal{http.StatusNotFound, "ResourceMissingAtURI", "There is no such task."}
)

func (p *profile) jobRoutes(private router) {
	private("GET "+tasksPath+"/{id}", CallRead, exchange.readTask)
	if !p.isDell {
		private("DELETE "+tasksPath+"/{id}", CallJob, exchange.deleteTask)
		return
	}
	private("POST "+p.managerPath()+jobServiceSuffix+deleteJobsSuffix, CallJob, withBody(exchange.deleteJobQueue))
	private("POST "+p.managerPath()+lcServiceSuffix+lcStatusSuffix, CallRead, withBody(exchange.remoteServicesStatus))
}

func (j *job) taskPath() string { return tasksPath + "/" + j.id }

// accepted answers a write with 202 and the job's task. It needs b.mu.
func (x exchange) accepted(j *job) answer {
	x.w.Header().Set("Location", j.taskPath())
	if x.profile.isDell {
		return reply{status: http.StatusAccepted}
	}
	return reply{http.StatusAccepted, x.task(j)}
}

// startTask answers with the task of work that is over already, and has failed if err is set.
func (x exchange) startTask(err error) answer {
	x.mu.Lock()
	defer x.mu.Unlock()
	j := &job{name: "Task", fleeting: x.profile.isDell}
	j.finish(err)
	return x.accepted(x.addJob(j))
}

// message returns the id and the text that say how a job stands.
func (j *job) message() (id, text string) {
	if r, ok := errors.AsType[refusal](j.err); ok {
		return r.id, r.text
	}
	if j.err != nil {
		return "Base.1.16.GeneralError", j.err.Error()
	}
	return "Base.1.16.Success", "The task is " + strings.ToLower(taskStates[j.state]) + "."
}

func (j *job) percent() int {
	return map[jobState]int{jobRunning: 50, jobDone: 100, jobFailed: 100}[j.state]
}

// task needs b.mu.
func (b *BMC) task(j *job) object {
	id, text := j.message()
	health := "OK"
	if j.state == jobFailed {
		health = "Critical"
	}
	task := resource(j.taskPath(), "Task.v1_4_3", cmp.Or(j.name, "Task"), object{
		"TaskState": taskStates[j.state], "TaskStatus": health, "PercentComplete": j.percent(),
		"Messages": []object{{"MessageId": id, "Message": text, "Severity": health}},
	})
	if j.payload != nil {
		task["Payload"] = j.payload
	}
	if j.seemsDone {
		task["TaskState"] = taskStates[jobDone]
	}
	if j.handedTo != "" {
		maps.Copy(task, object{"TaskState": taskStates[jobDone], "TaskStatus": "OK", "PercentComplete": 100, "Messages": []object{
			{"MessageId": "Update.1.0.OperationTransitionedToJob", "Message": "A job goes on with the update.", "MessageArgs": []string{j.handedTo}},
		}})
	}
	if b.profile.isDell {
		task["Oem"] = object{"Dell": j.dellProperties()}
	}
	return task
}

func (j *job) dellProperties() object {
	id, text := j.message()
	state := j.state
	if j.seemsDone {
		state = jobDone
	}
	return object{
		"Id": j.id, "Name": j.name, "JobType": j.kind, "JobState": dellJobStates[state],
		"PercentComplete": j.percent(), "MessageId": id, "Message": text, "MessageArgs": []string{},
	}
}

func (b *BMC) addJobs(t tree) {
	t[rootPath]["Tasks"] = link(path.Dir(tasksPath))
	t.add(resource(path.Dir(tasksPath), "TaskService.v1_1_4", "Task service", object{"ServiceEnabled": true, "Status": healthy, "Tasks": link(tasksPath)}))
	at := b.profile.managerPath()
	b.mu.Lock()
	defer b.mu.Unlock()
	var tasks, dellJobs []object
	for _, j := range b.jobs {
		if !j.hidden && !j.fleeting {
			if !j.noTask {
				tasks = append(tasks, b.task(j))
			}
			dellJobs = append(dellJobs, resource(at+dellJobsSuffix+"/"+j.id, "DellJob.v1_2_0", j.name, j.dellProperties()))
		}
	}
	t.collect(tasksPath, "Task", tasks...)
	if !b.profile.isDell {
		return
	}
	t.collect(at+dellJobsSuffix, "DellJob", dellJobs...)
	t.add(resource(at+jobServiceSuffix, "DellJobService.v1_2_0", "Job service", object{
		"Actions": object{"#DellJobService.DeleteJobQueue": object{"target": at + jobServiceSuffix + deleteJobsSuffix}},
	}), resource(at+lcServiceSuffix, "DellLCService.v1_4_0", "Lifecycle Controller service", object{
		"Actions": object{"#DellLCService.GetRemoteServicesAPIStatus": object{"target": at + lcServiceSuffix + lcStatusSuffix}},
	}))
	t[at]["Links"].(object)["Oem"] = object{"Dell": object{
		"Jobs": link(at + dellJobsSuffix), "DellJobService": link(at + jobServiceSuffix), "DellLCService": link(at + lcServiceSuffix),
	}}
}

// jobWithID needs b.mu.
func (b *BMC) jobWithID(id string) *job {
	return b.findJob(func(j *job) bool { return !j.hidden && j.id == id })
}

func (x exchange) readTask() answer {
	x.mu.Lock()
	defer x.mu.Unlock()
	j := x.jobWithID(x.r.PathValue("id"))
	if j == nil {
		return noSuchJob
	}
	switch j.reads++; {
	case j.noTask, j.fleeting && j.reads != 2:
		return noSuchJob
	case x.profile.isDell && j.unfinished():
		return reply{http.StatusAccepted, x.task(j)}
	}
	return reply{http.StatusOK, x.task(j)}
}

func (x exchange) deleteTask() answer {
	return x.deleteJob(x.r.PathValue("id"), noSuchJob, refusal{http.StatusConflict, "ResourceInUse", "The task is running."})
}

func (x exchange) deleteJobQueue(req struct{ JobID string }) answer {
	if !strings.HasPrefix(req.JobID, "JID_CLEARALL") {
		return x.deleteJob(req.JobID, refusal{http.StatusBadRequest, "IDRAC.2.9.SUP011", "The job ID is not valid."},
			refusal{http.StatusBadRequest, "IDRAC.2.9.JCP015", "A job that is running cannot be deleted."})
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.disturbFlash()
	x.dropJobs(func(j *job) bool { return !j.hidden })
	return reply{http.StatusOK, object{}}
}

func (x exchange) deleteJob(id string, missing, running refusal) answer {
	x.mu.Lock()
	defer x.mu.Unlock()
	j := x.jobWithID(id)
	switch {
	case j == nil:
		return missing
	case j.state == jobRunning:
		return running
	}
	x.dropJobs(func(other *job) bool { return other == j })
	return reply{http.StatusOK, object{}}
}

// remoteServicesStatus says that real-time jobs can run only once the machine has started.
func (x exchange) remoteServicesStatus(struct{}) answer {
	lc, realTime, server := "Ready", "Ready", "OutOfPOST"
	switch {
	case load(x.BMC, &x.post) != nil:
		lc, realTime, server = "InUse", "NotReady", "InPOST"
	case x.Power() != api.PowerOn:
		realTime, server = "NotReady", "PoweredOff"
	}
	return reply{http.StatusOK, object{"LCStatus": lc, "RTStatus": realTime, "ServerStatus": server, "Status": lc}}
}
