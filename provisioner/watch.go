package provisioner

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/hostd-project/hostd/api"
)

// historySize is how many changes a watcher can be behind and still go on.
const historySize = 8192

// history is the latest changes to objects. Watchers read it at their own
// pace, so a slow one costs no memory and delays nobody.
type history struct {
	mu      sync.Mutex
	changes []change
	// floor is the version that the oldest change follows.
	floor uint64
	grown chan struct{}
}

func newHistory(revision uint64) *history {
	return &history{floor: revision, grown: make(chan struct{})}
}

func (h *history) add(changes []change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range changes {
		if _, ok := cmp.Or(c.after, c.before).(object); ok {
			h.changes = append(h.changes, c)
		}
	}
	if extra := len(h.changes) - historySize; extra > 0 {
		h.floor, h.changes = h.changes[extra-1].version, h.changes[extra:]
	}
	close(h.grown)
	h.grown = make(chan struct{})
}

// since returns the changes after a version, and a channel that closes when there are more.
func (h *history) since(version uint64) ([]change, <-chan struct{}, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if version < h.floor {
		return nil, nil, watchExpired(version)
	}
	i, _ := slices.BinarySearchFunc(h.changes, version+1, func(c change, v uint64) int { return cmp.Compare(c.version, v) })
	return h.changes[i:], h.grown, nil
}

func watchExpired(version uint64) error {
	return api.Errorf(api.CodeWatchExpired, "the changes since version %d are not kept; list again and watch from there", version)
}

// Watcher follows the changes to one kind of resource. It holds nothing that needs closing.
type Watcher[T any] struct {
	reader   Reader[T]
	prefix   string
	selector api.Selector
	version  uint64
	// existing is what is still to be reported of the objects that were there at the start.
	existing []object
}

// Watch follows the changes after a version. With version zero it first reports
// every resource as added.
func (r Reader[T]) Watch(scope api.Scope, selector string, version uint64) (*Watcher[T], error) {
	s := r.p.live.Load()
	parsed, err := r.selection(s, scope, selector)
	if err != nil {
		return nil, err
	}
	w := &Watcher[T]{reader: r, prefix: r.table.prefix(scope), selector: parsed, version: version}
	switch tenant := s.tenant(scope.Tenant); {
	case version > s.revision, version != 0 && tenant != nil && version < tenant.Born:
		return nil, watchExpired(version)
	case version == 0:
		w.version, w.existing = s.revision, slices.Collect(scan[object](s, w.prefix))
	}
	if _, _, err := r.p.history.since(w.version); err != nil {
		return nil, err
	}
	return w, nil
}

// Next waits for the next changes. A watcher that is too far behind gets api.CodeWatchExpired.
func (w *Watcher[T]) Next(ctx context.Context) ([]api.Change[T], error) {
	p := w.reader.p
	var out []api.Change[T]
	for len(w.existing) > 0 && len(out) < api.MaxPageSize {
		out = w.appendChange(out, change{after: w.existing[0]})
		w.existing = w.existing[1:]
	}
	for len(out) == 0 {
		changes, grown, err := p.history.since(w.version)
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			out, w.version = w.appendChange(out, c), c.version
		}
		if len(out) > 0 {
			break
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.ctx.Done():
			return nil, errStopping
		}
	}
	return out, nil
}

func (w *Watcher[T]) appendChange(out []api.Change[T], c change) []api.Change[T] {
	was, is := w.selects(c.before), w.selects(c.after)
	kind := api.Modified
	switch {
	case !was && !is:
		return out
	case !was:
		kind = api.Added
	case !is:
		kind = api.Deleted
	}
	view := w.reader.view(w.reader.p.live.Load(), cmp.Or(c.after, c.before).(object))
	return append(out, api.Change[T]{Type: kind, Version: c.version, Object: view})
}

func (w *Watcher[T]) selects(r record) bool {
	o, ok := r.(object)
	return ok && strings.HasPrefix(o.key(), w.prefix) && w.selector.Matches(o.meta().Labels)
}
