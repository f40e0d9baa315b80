package rest

import (
	"context"
	"net/http"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/server/internal/access"
)

func (a *restAPI) addScopes() {
	addCollection(a, a.p.Tenants(), roles{read: access.Everyone})
	addCollection(a, a.p.Namespaces(), roles{read: access.Everyone, create: access.Operators, change: access.Operators})
	addList(a, route{
		id: "list-offers", method: http.MethodGet, path: tenantPath + "/offers", roles: access.Everyone,
		summary: "List the pools and images that a tenant may use",
	}, func(_ context.Context, in *plainInput) (api.List[api.Offer], error) {
		return a.p.Offers(in.Request.ref.Tenant)
	})
}

func (a *restAPI) addClaims() {
	claim := addCollection(a, a.p.Claims(), roles{read: access.Everyone, create: access.Users, change: access.Users})
	addAction(a, claim.action(api.VerbPower, "Switch a claim's host on or off, or reboot it"), a.p.SetClaimPower)
	addAction(a, claim.action(api.VerbRebuild, "Write the root disk of a claim's host again"), a.p.RebuildClaim)
	addAction(a, claim.action(api.VerbRescue, "Boot a live system on a claim's host, in place of its OS"), a.p.RescueClaim)
	addAction(a, claim.action(api.VerbUnrescue, "End the rescue of a claim's host, and boot its OS"), a.p.UnrescueClaim)
	addVerb(a, claim.action(api.VerbRetry, "Let a claim that a restore has held wait for a host again"), a.p.RetryClaim)
	addGet(a, claim.detail("inventory", "Get the hardware of a claim's host"), a.p.ClaimInventory)
	addReports(a, claim, a.p.ExplainClaim, a.p.ClaimActions)
	addSeq(a, claim.detail("events", "Get the history of a claim's host since it was bound"), a.p.ClaimEvents)
	a.addConsole(claim.detail("console", "Watch the serial console of a claim's host"), access.Users, a.p.ClaimConsole)
	a.addConsoleLog(claim.detail("console-log", "Get what the console of a claim's host last showed since it was bound"), access.Users, a.p.ClaimConsoleLog)

	const batches = namespacePath + "/claim-batches"
	addList(a, route{
		id: "create-claim-batch", method: http.MethodPost, path: batches, roles: access.Users,
		summary: "Claim several hosts, all or none", status: http.StatusCreated, body: firstBootBody, load: heavy,
	}, func(ctx context.Context, in *createInput[api.NewClaimBatch]) (api.List[api.Claim], error) {
		return a.p.CreateClaimBatch(ctx, in.Request.call(in.IdempotencyKey, ""), in.Request.ref.Scope, in.Body)
	})
	addDelete(a, route{
		id: "delete-claim-batch", path: batches + "/{name}", roles: access.Users, summary: "Release the claims of a batch",
	}, a.p.DeleteClaimBatch)
}

func (a *restAPI) addAccess() {
	addCollection(a, a.p.Tokens(), roles{read: access.AdminOnly, create: access.AdminOnly, change: access.AdminOnly})
	add(a, route{
		id: "get-caller", method: http.MethodGet, path: sitePath + "/whoami", roles: access.Everyone, reach: access.OwnTenant,
		summary: "Say who the client is taken to be",
	}, func(_ context.Context, in *plainInput) (api.Caller, error) { return in.Request.who.Caller, nil })
	addList(a, route{
		id: "list-audit", method: http.MethodGet, path: sitePath + "/audit", roles: access.Viewers,
		summary: "List every change that a client made, oldest first",
	}, func(ctx context.Context, in *seqInput) (api.List[api.AuditEntry], error) {
		return a.p.Audit(ctx, in.After, in.Limit)
	})
}
