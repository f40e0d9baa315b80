package ironic

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/hostd-project/hostd/api"
)

const (
	metadataStep = `"clean_steps": [{"interface": "deploy", "step": "erase_devices_metadata"}]`
	unknownStep  = `[{"interface": "vendor", "step": "polish"}]`
	cleaningOn   = `"automated_clean": true`
	cleaningOff  = `"automated_clean": false`
)

// scene is a place in a node's lifecycle, and how a client gets there.
type scene struct {
	// after is the scene before it. With none, the node is new.
	after string
	// fail is a call that fails with code until the node has stopped.
	fail bmcCall
	code api.Code
	// verb is asked for, if it is set. The scene is the moment after that if it has a target, and otherwise the end of the work.
	verb          verb
	state, target state
	// lastError is a part of the node's, or empty if that is null.
	lastError string
}

var scenes = map[string]scene{
	"new":               {state: enroll},
	"verifying":         {verb: verbManage, fail: callLogin, code: hangs, state: verifying, target: manageable},
	"dead BMC":          {verb: verbManage, fail: anyCall, code: api.CodeBMCUnreachable, state: enroll, lastError: "BMCUnreachable"},
	"rejected password": {verb: verbManage, fail: anyCall, code: api.CodeCredentialsRejected, state: enroll, lastError: "CredentialsRejected"},
	"manageable":        {verb: verbManage, state: manageable},

	"inspecting":         {after: "manageable", verb: verbInspect, state: inspectWait, target: manageable},
	"failed inspection":  {after: "manageable", verb: verbInspect, fail: callInspect, code: api.CodeBMCRefused, state: inspectFailed, lastError: "BMCRefused"},
	"aborted inspection": {after: "inspecting", verb: verbAbort, state: inspectFailed, lastError: "aborted"},

	"cleaning":     {after: "manageable", verb: verbClean, state: cleanWait, target: manageable},
	"failed wipe":  {after: "manageable", verb: verbClean, fail: callWipe, code: api.CodeDiskFailed, state: cleanFailed, lastError: "DiskFailed"},
	"aborted wipe": {after: "cleaning", verb: verbAbort, state: cleanFailed, lastError: "aborted"},
	"stopped wipe": {after: "manageable", verb: verbClean, fail: anyCall, code: api.CodeCredentialsRejected, state: cleanFailed, lastError: "CredentialsRejected"},
	"quarantined":  {after: "failed wipe", verb: verbManage, state: manageable},
	"failed adopt": {after: "quarantined", verb: verbAdopt, state: adoptFailed, lastError: "quarantined"},

	"available":    {after: "manageable", verb: verbProvide, state: available},
	"deploying":    {after: "available", verb: verbDeploy, state: deployWait, target: active},
	"failed write": {after: "available", verb: verbDeploy, fail: callWrite, code: api.CodeDiskFailed, state: deployFailed, lastError: "DiskFailed"},
	"active":       {after: "available", verb: verbDeploy, state: active},
	"adopted":      {after: "manageable", verb: verbAdopt, state: active},
	"rebuilding":   {after: "active", verb: verbRebuild, state: deployWait, target: active},

	"failed service":   {after: "active", verb: verbService, state: serviceFailed, lastError: "polish"},
	"undeploying":      {after: "active", verb: verbUndeploy, state: cleanWait, target: available},
	"stopped undeploy": {after: "active", verb: verbUndeploy, fail: anyCall, code: api.CodeCredentialsRejected, state: deleteFailed, lastError: "CredentialsRejected"},
	"half an undeploy": {after: "active", verb: verbUndeploy, fail: callWipe, code: api.CodeCredentialsRejected, state: deleteFailed, lastError: "CredentialsRejected"},
	"failed undeploy":  {after: "active", verb: verbUndeploy, fail: anyCall, code: api.CodeBMCUnreachable, state: cleanFailed, lastError: "BMCUnreachable"},
}

// stepsFor has what a verb cannot be asked without.
var stepsFor = map[verb][]string{verbClean: {metadataStep}, verbService: {`"service_steps": ` + unknownStep}}

// stage makes a node, and takes it to a scene. Its model then works again. more are further members of the node's JSON.
func (r *rig) stage(name string, more ...string) *model {
	r.t.Helper()
	s := scenes[name]
	var m *model
	if s.after == "" {
		m = r.add(fmt.Sprint("node-", len(r.models)), more...)
	} else {
		m = r.stage(s.after, more...)
	}
	m.fail[s.fail] = s.code
	if s.verb != "" {
		r.check(r.ask(m.name, s.verb, stepsFor[s.verb]...), http.StatusAccepted)
	}
	if s.target == "" {
		r.await(m.name, s.state)
	}
	clear(m.fail)
	return m
}

// inEachScene runs a test for each scene, on a rig of its own.
func inEachScene(t *testing.T, test func(r *rig, name string, s scene)) {
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withRig(t, func(r *rig) { test(r, name, s) })
		})
	}
}
