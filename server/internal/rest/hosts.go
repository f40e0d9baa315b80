package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/provisioner"
	"github.com/hostd-project/hostd/server/internal/access"
)

type verbInput struct {
	Request        request
	IdempotencyKey string `header:"Idempotency-Key" doc:"A repeat with the same key returns the first request's operation."`
	UID            string `query:"uid" doc:"Refuse if the name now belongs to another object."`
}

type actionInput[Body any] struct {
	Request        request
	IdempotencyKey string `header:"Idempotency-Key" doc:"A repeat with the same key returns the first request's operation."`
	UID            string `query:"uid" doc:"Refuse if the name now belongs to another object."`
	Body           *Body
}

type seqInput struct {
	Request request
	After   uint64 `query:"after" doc:"Return what follows this seq."`
	Limit   int    `query:"limit" minimum:"0" maximum:"1000"`
}

// addAction adds a verb whose body holds its options. The client may leave the body out.
func addAction[Body any](a *restAPI, r route, do func(context.Context, provisioner.Call, api.Ref, Body) (api.Operation, error)) {
	if _, deploys := any(new(Body)).(*api.Provision); deploys {
		r.body = firstBootBody
	}
	add(a, r, func(ctx context.Context, in *actionInput[Body]) (api.Operation, error) {
		if in.Body == nil {
			in.Body = new(Body)
		}
		return do(ctx, in.Request.call(in.IdempotencyKey, in.UID), in.Request.ref, *in.Body)
	})
}

// addVerb is addAction for a verb that takes no body.
func addVerb(a *restAPI, r route, do func(context.Context, provisioner.Call, api.Ref) (api.Operation, error)) {
	add(a, r, func(ctx context.Context, in *verbInput) (api.Operation, error) {
		return do(ctx, in.Request.call(in.IdempotencyKey, in.UID), in.Request.ref)
	})
}

// addSeq adds a list that is paged by sequence number, such as a log.
func addSeq[T any](a *restAPI, r route, read func(context.Context, api.Ref, uint64, int) (api.List[T], error)) {
	addList(a, r, func(ctx context.Context, in *seqInput) (api.List[T], error) {
		return read(ctx, in.Request.ref, in.After, in.Limit)
	})
}

// previewInput has the options that change what a request would do.
type previewInput struct {
	Request     request
	Force       bool             `query:"force" doc:"As in a delete."`
	Wipe        bool             `query:"wipe" doc:"As in a delete."`
	KeepRunning bool             `query:"keepRunning" doc:"As in a delete."`
	Evict       bool             `query:"evict" doc:"As in a delete."`
	Mode        api.CleaningMode `query:"mode" enum:"metadata,full" doc:"As in a clean."`
	Image       string           `query:"image" doc:"The name of the stored image to provision, or to rescue with. For a URL, give imageKind instead."`
	ImageKind   api.ImageKind    `query:"imageKind" enum:"disk,live-iso,netboot" doc:"As in a provision. For a rescue, netboot stands for a kernel with an initrd."`
	RootDisk    string           `query:"rootDisk" maxLength:"8192" doc:"As in a provision, in JSON."`
	Mirror      string           `query:"mirror" enum:"true,false" doc:"As in a provision."`
	MirrorDisk  string           `query:"mirrorDisk" maxLength:"8192" doc:"As in a provision, in JSON."`
}

func (in *previewInput) options() (api.ActionOptions, error) {
	o := api.ActionOptions{
		Delete: api.DeleteOptions{Force: in.Force, Wipe: in.Wipe, KeepRunning: in.KeepRunning, Evict: in.Evict},
		Mode:   in.Mode, Image: in.Image, ImageKind: in.ImageKind,
	}
	if in.Mirror != "" {
		o.Mirror = new(in.Mirror == "true")
	}
	if err := cmp.Or(json.Unmarshal([]byte(cmp.Or(in.RootDisk, "{}")), &o.RootDisk), json.Unmarshal([]byte(cmp.Or(in.MirrorDisk, "{}")), &o.MirrorDisk)); err != nil {
		return o, api.Errorf(api.CodeInvalid, "rootDisk and mirrorDisk must be disk hints in JSON: %v", err)
	}
	return o, nil
}

// addReports adds the routes that a host and a claim both have: why it is as it is, and what each request
// would do to it.
func addReports(a *restAPI, k kind, explain func(provisioner.Call, api.Ref) (api.Explanation, error),
	preview func(provisioner.Call, api.Ref, api.ActionOptions) ([]api.Action, error),
) {
	add(a, k.detail("explanation", "Say what a "+k.noun()+" is doing or waiting for, and what to try"),
		func(_ context.Context, in *plainInput) (api.Explanation, error) {
			return explain(in.Request.call("", ""), in.Request.ref)
		})
	addList(a, k.detail("actions", "Say what each request would do to a "+k.noun()+" now, or why it would be refused"),
		func(_ context.Context, in *previewInput) (api.List[api.Action], error) {
			options, err := in.options()
			if err != nil {
				return api.List[api.Action]{}, err
			}
			actions, err := preview(in.Request.call("", ""), in.Request.ref, options)
			return api.List[api.Action]{Items: actions}, err
		})
}

// addGet adds a route that needs only the object in its path.
func addGet[T any](a *restAPI, r route, get func(context.Context, api.Ref) (T, error)) {
	add(a, r, func(ctx context.Context, in *plainInput) (T, error) { return get(ctx, in.Request.ref) })
}

// addHostVerbs has one line for each verb of a host. Use addAction for a verb with a
// body, addVerb for one without, and do for one that Provisioner.Do takes.
func (a *restAPI) addHostVerbs(host kind) {
	do := func(verb api.Verb, summary string) {
		addVerb(a, host.action(verb, summary), func(ctx context.Context, call provisioner.Call, ref api.Ref) (api.Operation, error) {
			return a.p.Do(ctx, call, ref, verb)
		})
	}
	addAction(a, host.action(api.VerbProvision, "Write an OS and boot it"), a.p.Provision)
	addAction(a, host.action(api.VerbRebuild, "Write the root disk again"), a.p.Rebuild)
	addAction(a, host.action(api.VerbClean, "Wipe every disk"), a.p.Clean)
	addAction(a, host.action(api.VerbPower, "Switch on or off, or reboot"), a.p.SetPower)
	addAction(a, host.action(api.VerbRescue, "Boot a live system in place of the OS"), a.p.Rescue)
	addAction(a, host.action(api.VerbUnrescue, "End a rescue, and boot the OS"), a.p.Unrescue)
	addAction(a, host.action(api.VerbBootOnce, "Pick the device of the next boot"), a.p.BootOnce)
	addAction(a, host.action(api.VerbConform, "Make the machine as its profile declares"), a.p.Conform)
	do(api.VerbRegister, "Log in to a held host's BMC, and change nothing on the machine")
	do(api.VerbAdopt, "Make an available host provisioned, with whatever is on its disks")
	do(api.VerbDeprovision, "Stop the OS and wipe the disks")
	do(api.VerbInspect, "Read the hardware again, or only the BMC's part of it for a host in service")
	do(api.VerbRetry, "Go on after an error")
	do(api.VerbAbort, "Stop the running operation, wiping nothing")

	// A verb that crosses tenants, or acts on the BMC itself, is for administrators.
	admin := host
	admin.change = access.AdminOnly
	addAction(a, admin.action(api.VerbMove, "Put a host in another namespace"), a.p.Move)
	addVerb(a, admin.action(api.VerbForgetChanges, "Stop waiting for the BMC to say that a conform has left nothing on it"), a.p.ForgetChanges)
	addVerb(a, admin.action(api.VerbResetBMC, "Restart the BMC"), a.p.ResetBMC)
	addVerb(a, admin.action(api.VerbVerifyLogin, "Log in to the BMC once"), a.p.VerifyLogin)
	addAction(a, admin.action(api.VerbChangePassword, "Change the password on the BMC"), a.p.ChangePassword)
	addAction(a, admin.action(api.VerbReplaceHardware, "Accept a new motherboard as this host"), a.p.ReplaceHardware)
}

func (a *restAPI) addHosts() {
	// Only an administrator may create a host, because that sets a BMC address.
	host := addCollection(a, a.p.Hosts(), roles{read: access.OperatorsAndViewers, create: access.AdminOnly, change: access.Operators})
	a.addHostVerbs(host)
	a.addBurnIn(host)
	addGet(a, host.detail("inventory", "Get what the latest inspection found"), a.p.Inventory)
	a.addHardwareSummary(host)
	a.addDrift(host)
	a.addConformPlan(host)
	addReports(a, host, a.p.ExplainHost, a.p.HostActions)
	addSeq(a, host.detail("events", "Get a host's history, oldest first"), a.p.Events)
	addSeq(a, host.detail("logs", "Get the agent's log, oldest first"), a.p.Logs)
	a.addConsole(host.detail("console", "Attach to a host's serial console"), access.Operators, a.p.HostConsole)
	a.addConsoleLog(host.detail("console-log", "Get what a host's serial console last showed"), access.Operators, a.p.HostConsoleLog)
}

type selectorInput struct {
	Request  request
	Selector string `query:"selector" doc:"As in a list."`
}

func (a *restAPI) addHardwareSummary(host kind) {
	for _, scope := range scopes {
		add(a, route{
			id: "get-hardware" + scope.idSuffix, method: http.MethodGet, path: scope.path + "/hardware",
			summary: "Group the hosts" + scope.summarySuffix + " by identical hardware", roles: host.read, reach: access.OwnTenant, load: heavy,
		}, func(ctx context.Context, in *selectorInput) (api.HardwareSummary, error) {
			return a.p.HardwareSummary(ctx, in.Request.ref.Scope, in.Selector)
		})
	}
}

// maxWait is the longest that one request waits for an operation.
const maxWait = time.Minute

type operationInput struct {
	Request request
	Wait    string `query:"wait" default:"0s" doc:"Answer when the operation ends or after this long, at most 60s."`
}

func (a *restAPI) addOperations() {
	add(a, route{
		id: "get-operation", method: http.MethodGet, path: sitePath + "/operations/{name}",
		summary: "Get an operation, or wait for it", roles: access.Everyone, reach: access.OwnTenant, load: waiting,
	}, func(ctx context.Context, in *operationInput) (api.Operation, error) {
		wait, err := parseDuration("wait", in.Wait)
		if err != nil {
			return api.Operation{}, err
		}
		return a.p.Operation(ctx, in.Request.ref.Name, min(wait, maxWait))
	})
}
