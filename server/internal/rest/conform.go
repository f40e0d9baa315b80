package rest

import (
	"context"

	"github.com/hostd-project/hostd/api"
)

type conformPlanInput struct {
	Request       request
	AllowReboot   bool `query:"allowReboot" doc:"As in a conform."`
	FirmwareFirst bool `query:"firmwareFirst" doc:"As in a conform."`
}

func (a *restAPI) addConformPlan(host kind) {
	r := host.detail("conform-plan", "Read the BMC, and say what a conform would do")
	r.load = waiting // so that slow BMCs do not use up their tenant's turns
	add(a, r, func(ctx context.Context, in *conformPlanInput) (api.ConformPlan, error) {
		return a.p.ConformPlan(ctx, in.Request.call("", ""), in.Request.ref, api.Conform{AllowReboot: in.AllowReboot, FirmwareFirst: in.FirmwareFirst})
	})
}
