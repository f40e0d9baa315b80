package rest

import (
	"context"
	"net/http"

	"github.com/hostd-project/hostd/api"
)

type locateInput struct {
	Request request
	UID     string `query:"uid" doc:"Refuse if the name now belongs to another object."`
	Body    api.Locate
}

// addBurnIn adds the routes by which faulty hardware is found.
func (a *restAPI) addBurnIn(host kind) {
	addAction(a, host.action(api.VerbBurnIn, "Test the CPUs, memory and disks under load, writing no disk"), a.p.BurnIn)
	addGet(a, host.detail("burn-in-report", "Get what the latest burn-in covered and found"), a.p.BurnInReport)

	sel, locate := host.detail("sel", "Read a host's log of hardware events from its BMC, oldest first"), host.action(api.VerbLocate, "Switch the locator light")
	sel.load, locate.load, locate.status = waiting, waiting, http.StatusOK // both wait for the BMC
	addList(a, sel, func(ctx context.Context, in *plainInput) (api.List[api.SELEntry], error) {
		log, err := a.p.EventLog(ctx, in.Request.ref)
		return api.List[api.SELEntry]{Items: append([]api.SELEntry{}, log...)}, err
	})
	add(a, locate, func(ctx context.Context, in *locateInput) (api.Locate, error) {
		return in.Body, a.p.Locate(ctx, in.Request.call("", in.UID), in.Request.ref, in.Body)
	})
}
