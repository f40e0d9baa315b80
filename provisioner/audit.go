package provisioner

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hostd-project/hostd/api"
)

const (
	auditPrefix   = "audit/"
	auditCountKey = string(counts) + "audit"
)

// auditCount is the length of the audit trail, which is too long to count at each start.
type auditCount struct {
	Entries int `json:"entries"`
}

func (*auditCount) key() string         { return auditCountKey }
func (*auditCount) indexKeys() []string { return nil }

func (s *state) auditLength() int {
	if c := get[*auditCount](s, auditCountKey); c != nil {
		return c.Entries
	}
	return 0
}

// audit records a client's change in the transaction that makes it. A request
// that changed nothing leaves no entry.
func (tx *txn) audit(call Call, entry api.AuditEntry, target *api.Meta) {
	if len(tx.writes) > 0 {
		tx.addAudit(call, entry, target)
	}
}

func (tx *txn) addAudit(call Call, entry api.AuditEntry, target *api.Meta) {
	tx.revision++
	entry.Seq, entry.At, entry.Actor, entry.Detail = tx.revision, tx.now, call.Actor, call.detail
	entry.TargetKind, entry.Target, entry.TargetUID = target.Kind, target.Ref, target.UID
	tx.putData(seqKey(auditPrefix, entry.Seq), mustJSON(entry))
	tx.put(&auditCount{Entries: tx.auditLength() + 1})
}

// Audit returns the audit trail after a sequence number, oldest first.
func (p *Provisioner) Audit(ctx context.Context, after uint64, limit int) (api.List[api.AuditEntry], error) {
	return readSeq(ctx, p, auditPrefix, after, limit, func(e api.AuditEntry) uint64 { return e.Seq })
}

// describe names the fields that a patch sets, and never their values.
func (patch mergePatch) describe() string {
	var fields []string
	for part, raw := range map[string]json.RawMessage{"labels": patch.Labels, "annotations": patch.Annotations, "spec": patch.Spec} {
		var keys map[string]json.RawMessage
		if len(raw) > 0 && (json.Unmarshal(raw, &keys) != nil || keys == nil) {
			fields = append(fields, part)
		}
		for key := range maps.Keys(keys) {
			fields = append(fields, part+"."+key)
		}
	}
	if patch.Login != nil {
		fields = append(fields, "login")
	}
	slices.Sort(fields)
	return clip(strings.Join(fields, " "), api.MaxTextLength)
}

func describeDelete(opts api.DeleteOptions) string {
	var words []string
	for word, set := range map[string]bool{
		"deadline=" + opts.Deadline.String(): opts.Deadline > 0,
		"force":                              opts.Force, "wipe": opts.Wipe, "keep-running": opts.KeepRunning, "evict": opts.Evict,
	} {
		if set {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func describe(m api.Meta) string {
	if m.Kind == api.KindClaimBatch {
		return "batch " + m.Name
	}
	return strings.ToLower(string(m.Kind)) + " " + m.Name
}
