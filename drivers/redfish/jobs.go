package redfish

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/drivers"
)

var (
	// dellJobID matches the id of an iDRAC job, which shows under several paths. RID_ is a reboot's.
	dellJobID = regexp.MustCompile(`^[JR]ID_\d+$`)
	// taskMonitor matches OpenBMC's old and new monitors, which say less than the task that they are for.
	taskMonitor = regexp.MustCompile(`/(?:Tasks/([^/]+)/Monitor|TaskMonitors/([^/]+))/?$`)

	failedStates = []string{"Exception", "Killed", "Cancelled", "Failed", "CompletedWithErrors", "RebootFailed"}
	doneStates   = []string{"Completed", "RebootCompleted"}
	stagedStates = []string{"Scheduled", "Pending", "PendingActivation", "RebootPending"}
)

// taskResource is a Task, a Job, or one of iDRAC's own jobs.
type taskResource struct {
	Self                                       string `json:"@odata.id"`
	PercentComplete                            number
	Name, JobType, StartTime                   string
	TaskState, TaskStatus, JobState, JobStatus string
	Messages                                   messages
	MessageID, Message                         string // iDRAC's jobs have one
	Payload                                    struct{ TargetURI, JSONBody string }
	Oem                                        struct {
		Dell struct{ JobState, JobType string }
	}
}

func (t taskResource) state() string { return cmp.Or(t.Oem.Dell.JobState, t.TaskState, t.JobState) }

// failure returns nil unless the task has failed.
func (t taskResource) failure(code api.Code) *failure {
	// JCP052 is an iDRAC job that has run out of time. Unlike its task, the job has no status to say so.
	critical := cmp.Or(t.TaskStatus, t.JobStatus) == "Critical" || strings.HasSuffix(t.MessageID, "JCP052")
	if !slices.Contains(failedStates, t.state()) && (t.state() != "Completed" || !critical) {
		return nil
	}
	f := failf(code, "the BMC's task failed")
	f.add(append(t.Messages, message{MessageID: t.MessageID, Message: t.Message}))
	return f
}

// job is a task or job as it was read. One that the BMC does not know has only its id.
type job struct {
	taskResource
	// id is what a Change holds: iDRAC's id, or else a path.
	id string
}

// kind is iDRAC's JobType. Other BMCs give none.
func (j job) kind() string { return cmp.Or(j.JobType, j.Oem.Dell.JobType) }

// progress takes a state that it does not know for running, which is the one that is left alone.
func (j job) progress() (drivers.ChangeState, error) {
	switch f, state := j.failure(api.CodeChangeFailed), j.state(); {
	case f != nil:
		return drivers.ChangeOver, f
	case state == "", slices.Contains(doneStates, state):
		return drivers.ChangeOver, nil
	case slices.Contains(stagedStates, state):
		return drivers.ChangeStaged, nil
	}
	return drivers.ChangeRunning, nil
}

// jobID returns the id of the task or job at a link, and "" if the link leads to something else.
func jobID(link string) string {
	u, err := url.Parse(link)
	if err != nil {
		return ""
	}
	switch at, lower := u.EscapedPath(), strings.ToLower(u.Path); {
	case dellJobID.MatchString(path.Base(at)):
		return path.Base(at)
	case strings.Contains(lower, "/task"), strings.Contains(lower, "/jobs/"):
		return taskMonitor.ReplaceAllString(at, "/Tasks/$1$2")
	}
	return ""
}

// jobOf returns the id of the job that the reply to a write names, or "".
// The body's task comes before the header's monitor, a read of which deletes the task on Lenovo XCC.
func jobOf(write reply) string {
	var body taskResource
	_ = decode(write.body, &body) // the header may do
	return cmp.Or(jobID(body.Self), jobID(write.header.Get("Location")))
}

// readJob reads the job with an id from jobOf or unfinishedJobs. With no id there is none.
func (h *handle) readJob(ctx context.Context, id string) (job, error) {
	if id == "" {
		return job{}, nil
	}
	paths := []string{id}
	if dellJobID.MatchString(id) {
		v, err := h.vendor(ctx)
		if err != nil {
			return job{}, err
		}
		// iDRAC's task can vanish while its job is still staged.
		paths = []string{v.managerPath + "/Oem/Dell/Jobs/" + id, v.managerPath + "/Jobs/" + id, rootPath + "/TaskService/Tasks/" + id}
	}
	for _, at := range paths {
		if task, err := get[taskResource](ctx, h, at); !missing(err) {
			return job{task, id}, err
		}
	}
	return job{id: id}, nil
}

// missing reports whether the BMC says that there is no such resource.
func missing(err error) bool {
	return refusal(err, http.StatusNotFound, http.StatusGone) != nil || declined(err) && classify(err).hasID("ResourceMissingAtURI", "ResourceNotFound")
}

// jobs lists iDRAC's jobs, or else the tasks and the jobs that they have handed over to.
func (h *handle) jobs(ctx context.Context) ([]job, error) {
	v, err := h.vendor(ctx)
	if err != nil {
		return nil, err
	}
	if v.maker == makerDell {
		// It keeps hundreds, which would take minutes to read one by one.
		for _, suffix := range []string{"/Oem/Dell/Jobs?$expand=*($levels=1)", "/Jobs"} {
			if jobs, err := h.jobsIn(ctx, link{v.managerPath + suffix}); !declined(err) {
				return jobs, err
			}
		}
	}
	root, err := get[serviceRoot](ctx, h, rootPath+"/")
	if err != nil {
		return nil, err
	}
	var all []job
	for _, at := range []link{root.Tasks, root.JobService} {
		if at.Path == "" {
			continue
		}
		service, err := get[struct{ Tasks, Jobs link }](ctx, h, at.Path)
		var jobs []job
		if err == nil {
			jobs, err = h.jobsIn(ctx, cmp.Or(service.Tasks, service.Jobs))
		}
		if err != nil && !missing(err) {
			return nil, err
		}
		all = append(all, jobs...)
	}
	return all, nil
}

// jobsIn reads only those members that the collection does not show whole.
func (h *handle) jobsIn(ctx context.Context, collection link) ([]job, error) {
	members, err := membersAs(ctx, h, collection, func(t taskResource) string { return t.Self })
	if err != nil {
		return nil, err
	}
	var jobs []job
	for _, task := range members {
		at := task.Self
		if task.state() == "" {
			if task, err = get[taskResource](ctx, h, at); err != nil && !missing(err) {
				return nil, err
			}
		}
		jobs = append(jobs, job{task, jobID(at)})
	}
	return jobs, nil
}

// unfinishedJobs lists this machine's jobs of an area that are running or staged, whoever started them.
// A write that may be a repeat looks here first.
func (h *handle) unfinishedJobs(ctx context.Context, owns func(job) bool) ([]job, error) {
	jobs, err := h.jobs(ctx)
	jobs = slices.DeleteFunc(jobs, func(j job) bool {
		state, _ := j.progress()
		return state == drivers.ChangeOver || !owns(j)
	})
	if !slices.ContainsFunc(jobs, func(j job) bool { return j.Payload.TargetURI != "" }) {
		return jobs, err
	}
	sys, err := h.system(ctx)
	if err != nil {
		return nil, err
	}
	others, err := h.otherHosts(ctx, sys)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(jobs, func(j job) bool { return within(j.Payload.TargetURI, others...) }), nil
}

// awaitJob waits a moment for a new job to show, since Follow takes one that does not for over.
func (h *handle) awaitJob(ctx context.Context, id string) (job, error) {
	j := job{id: id}
	err := h.confirm(ctx, reply{}, change{awaited: "its job", limit: h.briefly(), shows: func(bool) (bool, error) {
		read, err := h.readJob(ctx, id)
		if err == nil {
			j = read
		}
		return j.state() != "", err
	}})
	return j, err
}

// deleteJob deletes one job. Clearing iDRAC's whole queue would take other people's jobs too.
func (h *handle) deleteJob(ctx context.Context, id string) error {
	if !dellJobID.MatchString(id) {
		_, err := h.send(ctx, request{method: http.MethodDelete, link: id})
		return err
	}
	v, err := h.vendor(ctx)
	if err != nil {
		return err
	}
	_, err = h.post(ctx, action{v.managerPath + "/Oem/Dell/DellJobService/Actions/DellJobService.DeleteJobQueue"}, struct{ JobID string }{id})
	if absent(err) { // iDRAC8 and early iDRAC9
		_, err = h.send(ctx, request{method: http.MethodDelete, link: v.managerPath + "/Jobs/" + id})
	}
	return err
}
