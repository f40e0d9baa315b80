package client

import (
	"context"
	"iter"

	"github.com/hostd-project/hostd/api"
)

// Tenants returns the tenants.
func (c *Client) Tenants() Collection[api.Tenant, api.NewScope] {
	return collection[api.Tenant, api.NewScope](c, api.Scope{}, "tenants")
}

// Namespaces returns a tenant's namespaces or, with no tenant, those of all.
func (c *Client) Namespaces(tenant string) Collection[api.Namespace, api.NewScope] {
	return collection[api.Namespace, api.NewScope](c, api.Scope{Tenant: tenant}, "namespaces")
}

// Pools returns the pools in a scope.
func (c *Client) Pools(scope api.Scope) Collection[api.Pool, api.NewPool] {
	return collection[api.Pool, api.NewPool](c, scope, "pools")
}

// Tokens returns the tokens of the TCP listener. Only Create returns a secret, and Delete revokes.
func (c *Client) Tokens() Collection[api.Token, api.NewToken] {
	return collection[api.Token, api.NewToken](c, api.Scope{}, "tokens")
}

// Offers returns the pools and images that a tenant may use.
func (c *Client) Offers(ctx context.Context, tenant string) ([]api.Offer, error) {
	list, err := call[api.List[api.Offer]](ctx, c, at("tenants", tenant, "offers"))
	return list.Items, err
}

// Audit yields the changes that clients made, oldest first. An error is the last thing yielded.
func (c *Client) Audit(ctx context.Context, o HistoryOptions) iter.Seq2[api.AuditEntry, error] {
	return history(ctx, c, at("audit"), o, func(e api.AuditEntry) uint64 { return e.Seq })
}

// WhoAmI returns who the daemon takes this client to be.
func (c *Client) WhoAmI(ctx context.Context) (api.Caller, error) {
	return call[api.Caller](ctx, c, at("whoami"))
}

// Drivers returns the daemon's drivers.
func (c *Client) Drivers(ctx context.Context) ([]api.Driver, error) {
	list, err := call[api.List[api.Driver]](ctx, c, at("drivers"))
	return list.Items, err
}

// Ramdisks returns the daemon's ramdisks.
func (c *Client) Ramdisks(ctx context.Context) ([]api.Ramdisk, error) {
	list, err := call[api.List[api.Ramdisk]](ctx, c, at("ramdisks"))
	return list.Items, err
}

// Leases yields the addresses that the daemon's DHCP has given out. An error is the last thing yielded.
func (c *Client) Leases(ctx context.Context) iter.Seq2[api.Lease, error] {
	return items(Lister[api.Lease]{client: c, plural: "leases"}.pages(ctx, api.ListOptions{}))
}
