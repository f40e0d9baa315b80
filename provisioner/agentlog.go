package provisioner

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/hostd-project/hostd/api"
	"github.com/hostd-project/hostd/internal/agentapi"
)

// maxLogLines is how much of its agents' logs a host keeps.
const maxLogLines = 1000

// agentLog is the tail of the log. It is stored when a job ends, not line by line.
type agentLog struct {
	loaded bool
	lines  []api.LogLine
}

func logKey(uid string) string { return hostData(uid) + "log" }

// logLines returns the log, from the store if this daemon has not heard from the host's agent.
func (p *Provisioner) logLines(ctx context.Context, r *hostRun, uid string) (lines []api.LogLine, err error) {
	r.mu.Lock()
	log := r.log
	r.mu.Unlock()
	if log.loaded {
		return log.lines, nil
	}
	data, err := p.store.Read(ctx, logKey(uid))
	if err == nil && data != nil {
		err = json.Unmarshal(data, &lines)
	}
	return lines, err
}

func (p *Provisioner) appendLog(ctx context.Context, r *hostRun, uid string, texts []string) error {
	stored, err := p.logLines(ctx, r, uid)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.log.loaded {
		r.log = agentLog{loaded: true, lines: stored}
	}
	lines := r.log.lines
	for _, text := range texts[max(0, len(texts)-maxLogLines):] {
		line := api.LogLine{Seq: 1, At: now(), Text: clip(text, agentapi.MaxLineBytes)}
		if len(lines) > 0 {
			line.Seq = lines[len(lines)-1].Seq + 1
		}
		lines = append(lines, line)
	}
	r.log.lines = lines[max(0, len(lines)-maxLogLines):]
	return nil
}

// saveLog only logs a failure, since the job's result matters more.
func (p *Provisioner) saveLog(ctx context.Context, r *hostRun, uid string) {
	lines, err := p.logLines(ctx, r, uid)
	if err == nil && len(lines) > 0 {
		data := mustJSON(lines)
		err = p.update(ctx, func(tx *txn) error {
			if tx.host(uid) != nil {
				tx.putData(logKey(uid), data)
			}
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		p.log.Warn("cannot store an agent's log", "error", err)
	}
}

// Logs returns the lines of a host's agent log after a sequence number, oldest first.
func (p *Provisioner) Logs(ctx context.Context, ref api.Ref, after uint64, limit int) (api.List[api.LogLine], error) {
	list := api.List[api.LogLine]{Items: []api.LogLine{}}
	h, err := lookup[*hostRecord](p.live.Load(), hosts, ref, "")
	if err != nil {
		return list, err
	}
	if limit, err = pageSize(limit); err != nil {
		return list, err
	}
	r, ok := p.running(h.UID)
	if !ok {
		r = &hostRun{}
	}
	lines, err := p.logLines(ctx, r, h.UID)
	if first := slices.IndexFunc(lines, func(l api.LogLine) bool { return l.Seq > after && l.At.After(h.Arrived.At) }); first >= 0 {
		lines = lines[first:]
		list.Items = lines[:min(limit, len(lines))]
		if len(lines) > limit {
			list.Next = strconv.FormatUint(lines[limit-1].Seq, 10)
		}
	}
	return list, err
}
