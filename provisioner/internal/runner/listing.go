package runner

import (
	"context"
	"time"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/nodeapi"
	"github.com/hostd-project/hostd/provisioner/internal/bmc"
	"github.com/hostd-project/hostd/provisioner/internal/database"
	"github.com/hostd-project/hostd/provisioner/internal/record"
	"github.com/hostd-project/hostd/provisioner/internal/rules"
)

const (
	// listingWait is for how long, from its start, clients wait for a read. It goes on without them.
	listingWait = 3 * time.Second
	// listingPause is how long a BMC is left alone after a read that failed.
	listingPause = 10 * time.Minute
)

// listingRead is a read of one area that is under way, or has failed.
type listingRead struct {
	began    time.Time
	done     chan struct{}
	failedAt time.Time
}

// Listing returns what was last read of a host's BIOS or firmware, and has the BMC read if that is due. Only the store can make it fail.
func (r *Runner) Listing(ctx context.Context, uid string, area api.Area) (nodeapi.Listing, error) {
	h := r.DB.State().Host(uid)
	if h == nil {
		return nodeapi.Listing{}, rules.ErrHostGone
	}
	stored, err := r.storedListing(ctx, h, area)
	w, ok := r.findWorker(uid)
	if err != nil || !ok || mayList(h) != nil || !stored.Due(h, database.Now()) {
		return stored.Listing, err
	}
	if read := w.startListing(h, area); read != nil {
		select {
		case <-read.done:
			stored, err = r.storedListing(ctx, h, area)
		case <-time.After(listingWait - time.Since(read.began)):
		case <-ctx.Done():
		}
	}
	return stored.Listing, err
}

func (r *Runner) storedListing(ctx context.Context, h *record.Host, area api.Area) (record.Listing, error) {
	stored, err := database.Read[record.Listing](ctx, r.DB, record.ListingKey(h.UID, area))
	if stored.Machine != h.Identity {
		stored = record.Listing{}
	}
	return stored, err
}

// mayList also leaves the BMC to a conform, which stores what it reads, and whose update can make the BMC reject a right password.
func mayList(h *record.Host) error {
	if h.Life.InRounds() || h.Life.Unsettled.Staged {
		return api.Errorf(api.CodeWrongState, "host %q is in the middle of a conform", h.Name)
	}
	return mayRead(h)
}

// startListing starts or joins the read of an area. It returns nil if there is to be none.
func (w *worker) startListing(h *record.Host, area api.Area) *listingRead {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch last := w.listings[area]; {
	case last != nil && last.failedAt.IsZero():
		return last
	case w.dropped, last != nil && time.Since(last.failedAt) < listingPause:
		return nil
	case w.listings == nil:
		w.listings = map[api.Area]*listingRead{}
	}
	read := &listingRead{began: time.Now(), done: make(chan struct{})}
	w.listings[area] = read
	w.calls.Go(func() {
		defer close(read.done)
		err := w.readListing(h, area)
		w.mu.Lock()
		defer w.mu.Unlock()
		if err == nil || api.HasCode(err, api.CodeWrongState) { // the BMC was not asked
			delete(w.listings, area)
			return
		}
		read.failedAt = time.Now()
		w.Log.Debug("cannot read a listing for Ironic's API", "host", h.String(), "area", area, "error", err)
	})
	return read
}

func (w *worker) readListing(h *record.Host, area api.Area) error {
	return w.forPerson(w.ctx, h, func(ctx context.Context, c bmc.Conn) error {
		reading, err := c.ReadPolitely(ctx, mayList, area)
		if err != nil {
			return err
		}
		listing := reading.Listing(h, area)
		if listing == nil {
			return reading.Unread[area]
		}
		data := record.JSON(listing)
		return w.DB.Store(ctx, func(tx *rules.Tx) {
			if now := tx.Host(h.UID); now != nil && mayList(now) == nil {
				tx.PutListing(h, area, data)
			}
		})
	})
}

// listed is the finding of the listings in a conform's reading. A host that is not managed as a node only loses any that it has.
func listed(h *record.Host, reading *record.Reading, changing bool) rules.Finding {
	data := map[api.Area][]byte{}
	for _, area := range record.ListedAreas {
		if listing := reading.Listing(h, area); listing != nil && h.Node != nil {
			listing.Changing = changing
			data[area] = record.JSON(listing)
		}
	}
	return func(tx *rules.Tx, h *record.Host) error {
		for _, area := range record.ListedAreas {
			if data[area] != nil || (h.Node == nil && changing) {
				tx.PutListing(h, area, data[area])
			}
		}
		return nil
	}
}
