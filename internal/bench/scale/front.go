//go:build linux

package main

import (
	"context"
	"path/filepath"

	"github.com/hostd-project/hostd/internal/bench/daemon"
)

// front is hostd in Ironic's place. All but its start is Ironic's, so it gets the very same requests.
type front struct {
	ironic
	bin string
}

func (f front) start(ctx context.Context) (*daemon.Process, error) {
	address, err := ironicAddress()
	if err != nil {
		return nil, err
	}
	p, err := daemon.StartHostd(ctx, filepath.Join(f.bin, "hostd"), filepath.Join(f.dir, "front"), nil,
		"--enable-fake-driver", "--ironic-listen", address, "--ironic-auth", "none")
	p.Network, p.Address, p.Headers = "tcp", address, ironicHeaders
	return p, err
}
