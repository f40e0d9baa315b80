package client

import (
	"context"
	"net/http"
	"strconv"

	"github.com/hostd-project/hostd/api"
)

// Apply makes or changes resources, all or none. An item that names no tenant
// or namespace gets the scope's. If items are refused, the error is an
// *api.ApplyError.
func (c *Client) Apply(ctx context.Context, scope api.Scope, items []api.ApplyItem, o api.ApplyOptions) (api.Applied, error) {
	var refused api.ApplyError
	r := at("tenants", scope.Tenant, "namespaces", scope.Namespace, "apply")
	r.method, r.body, r.refusals = http.MethodPost, api.Apply{Items: items}, &refused.Refusals
	r.query = query("dryRun", strconv.FormatBool(o.DryRun), "allowWrites", strconv.FormatBool(o.AllowWrites))
	applied, err := call[api.Applied](ctx, c, r)
	if len(refused.Refusals) > 0 {
		return applied, &refused
	}
	return applied, err
}
