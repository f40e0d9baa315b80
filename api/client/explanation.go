package client

import (
	"context"

	"github.com/hostd-project/hostd/api"
)

// Explain says what a host is doing or waiting for. A deleted one is explained by its tombstone.
func (h Hosts) Explain(ctx context.Context, name string) (api.Explanation, error) {
	return call[api.Explanation](ctx, h.client, h.at(h.plural, name, "explanation"))
}

// Explain says what a claim is doing or waiting for. A deleted one is explained by its tombstone.
func (c Claims) Explain(ctx context.Context, name string) (api.Explanation, error) {
	return call[api.Explanation](ctx, c.client, c.at(c.plural, name, "explanation"))
}
