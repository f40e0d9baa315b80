package provisioner

import (
	"context"
	"sync"
)

// gates lets one call at a time through to each BMC.
type gates struct {
	mu   sync.Mutex
	open map[string]*gate
}

type gate struct {
	held  chan struct{}
	users int
}

func (g *gates) enter(ctx context.Context, endpoint string) (leave func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	g.mu.Lock()
	if g.open == nil {
		g.open = map[string]*gate{}
	}
	one := g.open[endpoint]
	if one == nil {
		one = &gate{held: make(chan struct{}, 1)}
		g.open[endpoint] = one
	}
	one.users++
	g.mu.Unlock()

	forget := func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if one.users--; one.users == 0 {
			delete(g.open, endpoint)
		}
	}
	select {
	case one.held <- struct{}{}:
		return func() { <-one.held; forget() }, nil
	case <-ctx.Done():
		forget()
		return nil, ctx.Err()
	}
}
