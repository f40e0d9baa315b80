package client

import (
	"context"

	"github.com/hostd-project/hostd/api"
)

// Ramdisks returns the daemon's ramdisks.
func (c *Client) Ramdisks(ctx context.Context) ([]api.Ramdisk, error) {
	list, err := call[api.List[api.Ramdisk]](ctx, c, at("ramdisks"))
	return list.Items, err
}
