package rest

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hostd-project/hostd/api"
)

// These bound what one tenant's requests can cost at once, in memory and in places in the queue of transactions.
const (
	// maxOpen is how many can be under way, counting those that wait for a turn.
	maxOpen = 1024
	// streamPlaces is how many of those a watch, a console or an upload counts as, for its buffers.
	streamPlaces = 4
	// maxTurns is how many are worked on at once.
	maxTurns = 8
	// heavyTurns is how many turns a heavy request takes. It is over half, so they go one at a time.
	heavyTurns = 5
	// heavyBytes is the size of body from which any request is heavy.
	heavyBytes = 1 << 20
	turnWait   = 30 * time.Second
)

// load says what a route's requests take of their tenant's share.
type load int

const (
	ordinary load = iota
	// heavy requests can make many objects from a small body.
	heavy
	// waiting and streaming requests last long and do little, so they take no turn.
	waiting
	streaming
	// urgent requests stop something: a delete, an abort, a pause or a change of power. They
	// have a share of their own, so that the tenant's other requests cannot keep them out.
	urgent
)

// turns makes each tenant's requests wait for one another, and so not hold up other tenants'.
type turns struct {
	mu     sync.Mutex
	shares map[shareKey]share
}

type shareKey struct {
	tenant string
	urgent bool
}

type share struct{ open, working *semaphore.Weighted }

func (t *turns) of(key shareKey) share {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, ok := t.shares[key]; !ok {
		t.shares[key] = share{semaphore.NewWeighted(maxOpen), semaphore.NewWeighted(maxTurns)}
	}
	return t.shares[key]
}

// take waits for a request's turn, and returns what ends it. A caller of no tenant
// does not wait. A delete waits too, but goes ahead where another request would be refused.
func (t *turns) take(tenant string, l load, r *http.Request) (done func(), _ error) {
	if tenant == "" {
		return func() {}, nil
	}
	s, refusable := t.of(shareKey{tenant, l == urgent}), r.Method != http.MethodDelete
	places, needed := int64(1), int64(1)
	switch {
	case !refusable:
		places = 0
	case l == urgent:
	case l == streaming:
		places, needed = streamPlaces, 0
	case l == waiting:
		needed = 0
	case l == heavy || r.ContentLength > heavyBytes || r.ContentLength < 0:
		needed = heavyTurns
	}
	if !s.open.TryAcquire(places) {
		return nil, api.Errorf(api.CodeTooManyRequests, "tenant %q has %d requests under way, which is the limit, "+
			"with a watch, a console or an upload counted as %d; try again later", tenant, maxOpen, streamPlaces)
	}
	ctx, cancel := context.WithTimeout(r.Context(), turnWait)
	defer cancel()
	if needed > 0 && s.working.Acquire(ctx, needed) != nil {
		if needed = 0; refusable {
			s.open.Release(places)
			return nil, api.Errorf(api.CodeTooManyRequests,
				"the request waited %s behind others of tenant %q, of which %d are served at once; try again later", turnWait, tenant, maxTurns)
		}
	}
	return func() {
		s.working.Release(needed)
		s.open.Release(places)
	}, nil
}
