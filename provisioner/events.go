package provisioner

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/hostd-project/hostd/api"
)

// maxEvents is how many of a host's events are kept.
const maxEvents = 1000

// hostData is the prefix of what is stored for a host and read on demand.
func hostData(uid string) string { return "host/" + uid + "/" }

func eventPrefix(uid string) string { return hostData(uid) + "event/" }

func seqKey(prefix string, seq uint64) string { return fmt.Sprintf("%s%016x", prefix, seq) }

func (tx *txn) addEvents(h *hostRecord, events ...api.Event) {
	for _, e := range events {
		h.Events++
		e.Seq = h.Events
		tx.putData(seqKey(eventPrefix(h.UID), e.Seq), mustJSON(e))
		if e.Seq > maxEvents {
			tx.putData(seqKey(eventPrefix(h.UID), e.Seq-maxEvents), nil)
		}
	}
}

func (tx *txn) requestEvent(call Call, h *hostRecord, message string) api.Event {
	if call.Actor != "" {
		message += " (by " + call.Actor + ")"
	}
	e := api.Event{At: tx.now, Type: api.EventRequest, State: h.Life.State, Message: message}
	if e.State == "" {
		e.State = api.StateDiscovered
	}
	return e
}

// Events returns a host's events after a sequence number, oldest first.
func (p *Provisioner) Events(ctx context.Context, ref api.Ref, after uint64, limit int) (api.List[api.Event], error) {
	h, err := lookup[*hostRecord](p.live.Load(), hosts, ref, "")
	if err != nil {
		return api.List[api.Event]{}, err
	}
	return readSeq(ctx, p, eventPrefix(h.UID), max(after, h.Arrived.Events), limit, eventSeq)
}

func eventSeq(e api.Event) uint64 { return e.Seq }

// readSeq reads a page of records that are stored under seqKey.
func readSeq[T any](ctx context.Context, p *Provisioner, prefix string, after uint64, limit int, seq func(T) uint64) (api.List[T], error) {
	list := api.List[T]{Items: []T{}}
	limit, err := pageSize(limit)
	if err != nil {
		return list, err
	}
	entries, err := p.store.Scan(ctx, prefix, seqKey(prefix, after), limit+1)
	if err != nil {
		return list, err
	}
	for _, entry := range entries[:min(limit, len(entries))] {
		var item T
		if err := json.Unmarshal(entry.Value, &item); err != nil {
			return list, fmt.Errorf("%s is damaged: %w", entry.Key, err)
		}
		list.Items = append(list.Items, item)
	}
	if len(entries) > limit {
		list.Next = strconv.FormatUint(seq(list.Items[limit-1]), 10)
	}
	return list, nil
}

// logChange writes to the daemon's log what an operator would want to find there.
func (p *Provisioner) logChange(c change) {
	h, _ := c.after.(*hostRecord)
	old, _ := c.before.(*hostRecord)
	switch {
	case h == nil && (old == nil || p.live.Load().host(old.UID) != nil): // not a host, or one that has moved
	case h == nil:
		p.log.Info("host removed", "host", old.String())
	case old == nil || old.Life.State != h.Life.State:
		p.log.Info("host changed state", "host", h.String(), "state", h.Life.State)
	}
	if h == nil || h.Life.Error == nil {
		return
	}
	if e := h.Life.Error; old == nil || old.Life.Error == nil || !old.Life.Error.At.Equal(e.At) {
		p.log.Warn("host has an error", "host", h.String(), "step", e.Step, "code", e.Code, "error", e.Message)
	}
}
